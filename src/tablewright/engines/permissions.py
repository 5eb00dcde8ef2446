"""Keeps the files written from a store no more open than the store. Windows has no such modes."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from tablewright.engines.location import Location

_OWNER, _GROUP, _OTHERS = 0o600, 0o070, 0o007
_ACL = "system.posix_acl_access"


def open_restricted(path: str, flags: int, store: Location) -> int:
    """Like `os.open`, for a file that nobody may use who cannot use the store."""
    descriptor = os.open(path, flags, _mode_of(store))
    restrict(Path(path), store)
    return descriptor


def restrict(path: Path, store: Location) -> None:
    """Take from a file the permissions that the store does not give."""
    if path.is_file():
        _set_mode(path, store, path.stat().st_mode & _mode_of(store))


def match_store(path: Path, store: Location) -> None:
    """Give a part of the store its owner and permissions, so that the same accounts can use it."""
    _set_mode(path, store, _mode_of(store))
    with suppress(OSError, AttributeError):
        os.chown(path, store.path.stat().st_uid, -1)


def restrict_side_folder(store: Location) -> None:
    """Close the side folder to the group, or to others, if the store is closed to them."""
    with suppress(OSError):
        closed = sum(bits for bits in (_GROUP, _OTHERS) if not _mode_of(store) & bits)
        mode = stat.S_IMODE(store.side_folder.stat().st_mode)
        if mode & closed:
            store.side_folder.chmod(mode & ~closed)


def _mode_of(store: Location) -> int:
    """A server admits roles, not accounts, so what comes from one is for its owner only."""
    if store.is_postgres or store.is_missing:
        return _OWNER
    return store.path.stat().st_mode & 0o666 | _OWNER


def _set_mode(path: Path, store: Location, mode: int) -> None:
    # The group's bits mean the same only with the same group and access list.
    if mode & _GROUP:
        try:
            os.chown(path, -1, store.path.stat().st_gid)
        except (OSError, AttributeError):
            mode &= ~_GROUP
        with suppress(OSError, AttributeError):
            os.setxattr(path, _ACL, os.getxattr(store.path, _ACL))
    # Another account's file, and a file system without modes, stay as they are.
    with suppress(OSError):
        path.chmod(mode)
