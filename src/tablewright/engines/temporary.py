"""Temporary folders for rows, and the removal of those that killed processes left."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tablewright.errors import StoreError

# Release 0.1 put the process id in some names.
_NAME = re.compile(r"tablewright-(\d+-)?[a-z0-9_]{8}")
_LOCK, _FILES = "in-use.lock", "files"


class TemporaryFolder:
    """A private folder at `path`, beside a file that is locked for as long as its process lives.

    A lock shows that even to another container, where a process id would mean nothing.
    """

    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="tablewright-", ignore_cleanup_errors=True)
        self._lock = FileLock(Path(self._root.name, _LOCK), thread_local=False)
        self._lock.acquire()
        # Made last, so that it is there only once the lock has been taken.
        self.path = Path(self._root.name, _FILES)
        self.path.mkdir(mode=0o700)

    def cleanup(self) -> None:
        self._lock.release()
        self._root.cleanup()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self.cleanup()


@contextmanager
def temporary_folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Rows could not be kept in {tempfile.gettempdir()}: "
            f"{os.strerror(error.errno or errno.EIO)}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None


def remove_abandoned(*, dry_run: bool = False) -> Iterator[str]:
    """Remove this user's folders whose processes are dead. Describe the others that hold files."""
    for root in sorted(Path(tempfile.gettempdir()).glob("tablewright-*")):
        try:
            if _NAME.fullmatch(root.name) and (why := _remove(root, dry_run)):
                yield f"the temporary folder {root}, {why}"
        except FileNotFoundError:
            continue  # its process has just removed it


def _remove(root: Path, dry_run: bool) -> str | None:
    """Return why the folder stays, if it may hold rows."""
    if root.is_symlink() or not root.is_dir():
        return None
    if not os.access(root, os.R_OK) or (
        hasattr(os, "getuid") and root.stat().st_uid != os.getuid()
    ):
        return "which is another user's"
    if not (root / _FILES).is_dir():
        why = "from release 0.1: delete it when that is not running"
        return why if _has_files(root) else None
    try:
        with FileLock(root / _LOCK, blocking=False):
            if not dry_run:
                shutil.rmtree(root / _FILES)
    except Timeout:
        return "which a running process is using" if _has_files(root) else None
    if not dry_run:
        shutil.rmtree(root)
    return None


def _has_files(root: Path) -> bool:
    return any(set(names) - {_LOCK} for _, _, names in os.walk(root))
