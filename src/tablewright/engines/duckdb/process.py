"""The DuckDB files that this process uses, and what becomes of them when it forks or exits."""

import atexit
import os
import threading

from tablewright.engines.duckdb.file import SharedFile
from tablewright.engines.location import Location
from tablewright.errors import LockError

_FORK_WAIT_SECONDS = 5

_files: dict[str, SharedFile] = {}
# Files that were in use when the parent forked. Closing one here would write to it.
_inherited: dict[str, SharedFile] = {}
_forking = threading.local()


def shared_file(location: Location) -> SharedFile:
    if location.url in _inherited:
        raise LockError(
            f"This process was forked while its parent was using {location.display}, so DuckDB "
            "cannot open it here. Fork outside store.transaction(), or start processes with "
            "multiprocessing.get_context('spawn')."
        )
    return _files.get(location.url) or _files.setdefault(location.url, SharedFile(location))


def _before_fork() -> None:
    """Close the files, and keep them closed until the fork: a child cannot use an open one."""
    _forking.locked = []
    for file in list(_files.values()):
        if file.changed.acquire(timeout=_FORK_WAIT_SECONDS):
            _forking.locked.append(file)
            file.close_when_free(_FORK_WAIT_SECONDS)


def _after_fork_in_parent() -> None:
    for file in _forking.locked:
        file.changed.release()


def _after_fork_in_child() -> None:
    _inherited.update({url: file for url, file in _files.items() if file.connection or file.ticket})
    _files.clear()


@atexit.register
def _close_all() -> None:
    """A daemon thread that is inside DuckDB when Python exits aborts the process."""
    SharedFile.may_linger = False
    for file in list(_files.values()):
        file.close_when_free()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
