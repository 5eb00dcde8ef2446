"""Tells whether a file is still being written, and hashes one that is not."""

import errno
import hashlib
import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from tablewright.declarations.file_pattern import NO_STAMP, stamp

# Two writes within a tick of the file system's clock get the same time.
_TICK_SECONDS = 0.02
# For a file whose writer we cannot see, or whose times are whole seconds.
_QUIET_SECONDS = 2.0
# A file that is open, but has not changed for this long, is taken as it is.
_ABANDONED_SECONDS = 600.0
_REMOTE = ("nfs", "cifs", "smb")


def let_settle(paths: Iterable[Path]) -> None:
    """Wait until the newest file is old enough that a writer would show in its stamp."""
    until = 0.0
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            is_ours = sys.platform == "win32" or os.geteuid() in (0, status.st_uid)
            is_local = sys.platform != "linux" or not _is_remote(status.st_dev)
            is_exact = status.st_ctime_ns % 10**9 != 0
            quiet = _TICK_SECONDS if is_ours and is_local and is_exact else _QUIET_SECONDS
            # A server's clock may be ahead of ours.
            until = max(until, min(status.st_ctime, time.time()) + quiet)
    time.sleep(max(0.0, until - time.time()))


def finished_hash(path: Path) -> str | None:
    """The hash of the file's bytes, or None if a program has it open for writing."""
    with path.open("rb") as file:
        return None if _is_open(file) else hashlib.file_digest(file, "sha256").hexdigest()[:32]


def has_changed(path: Path, listed: str) -> bool:
    """Whether the file is no longer the one whose stamp `listed` starts with."""
    try:
        return not listed.startswith(f"{stamp(path.stat())} ")
    except OSError:
        return not listed.startswith(NO_STAMP)


def _is_open(file: IO[bytes]) -> bool:
    if sys.platform != "linux":
        return False
    import fcntl

    status = os.fstat(file.fileno())
    if time.time() - status.st_ctime > _ABANDONED_SECONDS:
        return False
    try:
        # Linux grants a lease only if there is no writer. One who comes meanwhile causes a signal,
        # and this one is ignored by default.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        # Network file systems refuse a lease for other reasons too.
        return error.errno == errno.EAGAIN and not _is_remote(status.st_dev)
    return False


@cache
def _is_remote(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        own = (line for line in mounts if line.split()[2] == number)
        return any(line.partition(" - ")[2].startswith(_REMOTE) for line in own)
    return False
