"""A first-come, first-served queue for the processes that share a DuckDB file.

A ticket is a lock file named by its time of arrival; the OS lock proves that its owner is alive.
The queue gives fairness only. DuckDB's own lock gives safety, so a race here costs just a retry.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

POLL_SECONDS = 0.004


def make_side_folder(folder: Path) -> None:
    """The folder also holds logs and spilled rows, so only its owner may read it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class Ticket:
    def __init__(self, folder: Path, *, write: bool) -> None:
        make_side_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._name = f"{time.time_ns():020d}-{os.getpid()}-{'write' if write else 'read'}"
        self._lock = self._take()

    def blocker(self) -> int | None:
        """The process id of a live ticket that goes before this one."""
        names = sorted(os.listdir(self._folder), reverse=True)
        if self._name not in names:
            # Another process removed it as dead, between its creation and its lock.
            self._lock.release()
            self._lock = self._take()
        for name in names:
            if name < self._name and self._conflicts(name) and self._alive(name):
                return int(name.split("-")[1])
        return None

    def keeps_others_waiting(self) -> bool:
        try:
            names = os.listdir(self._folder)
        except FileNotFoundError:
            return False
        return any(
            name != self._name and self._conflicts(name) and self._alive(name) for name in names
        )

    def leave(self) -> None:
        self._lock.release()
        with suppress(OSError):
            (self._folder / self._name).unlink()

    def _take(self) -> FileLock:
        lock = FileLock(self._folder / self._name, thread_local=False)
        lock.acquire(poll_interval=POLL_SECONDS)
        return lock

    def _conflicts(self, name: str) -> bool:
        return name.endswith("-write") or (name.endswith("-read") and self._name.endswith("-write"))

    def _alive(self, name: str) -> bool:
        try:
            with FileLock(self._folder / name, timeout=0):
                pass
        except Timeout:
            return True
        except PermissionError:
            # Another user's ticket cannot be probed; DuckDB's own lock decides.
            return False
        with suppress(OSError):
            (self._folder / name).unlink()
        return False
