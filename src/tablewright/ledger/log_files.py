"""Keeps track of the log files that runs have written, and masks text in them."""

import json
import os
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from tablewright.engines.location import Location
from tablewright.ledger.drivers import connect

_MARK = "log file "


def record_log_file(location: Location, path: Path) -> None:
    """Note a log file in the ledger, since one run's options may name any."""
    place = json.dumps([socket.gethostname(), str(path)])
    with closing(connect(location, create=True)) as ledger:
        ledger.execute(
            "insert into ledger_marks values (?, ?) on conflict do nothing", [_MARK + place, place]
        )


def mask_log_files(
    location: Location,
    further: Iterable[str | os.PathLike[str]],
    mask: Callable[[str], str],
    *,
    dry_run: bool,
) -> tuple[int, list[str]]:
    """Mask the recorded files and `further` ones. Count the lines, and name the files missed."""
    with closing(connect(location, create=False)) as ledger:
        marks = ledger.execute("select value from ledger_marks where key like ?", [f"{_MARK}%"])
    here, count, missed = socket.gethostname(), 0, []
    places = [*(json.loads(mark) for (mark,) in marks), *((here, path) for path in further)]
    for path, host in {Path(path).resolve(): host for host, path in places}.items():
        try:
            files = _with_rotated(path)
            count += sum(_mask_file(file, mask, dry_run=dry_run) for file in files)
            if not files and host != here:
                missed.append(f"the log file {path} on {host}: run forget there too")
        except OSError as error:
            missed.append(f"the log file {error.filename or path}: {error.strerror}")
    return count, missed


def _with_rotated(path: Path) -> list[Path]:
    """The file if it exists, and its older parts: `NAME.1`, `NAME.2` and so on."""
    beside = path.parent.iterdir() if path.parent.exists() else ()
    return [file for file in beside if re.fullmatch(rf"{re.escape(path.name)}(\.\d+)?", file.name)]


def _mask_file(path: Path, mask: Callable[[str], str], *, dry_run: bool) -> int:
    """Overwrite the lines that `mask` changes, and count them. It must keep their size in bytes.

    This is done in place, so that a run which has the file open goes on writing to it.
    """
    count = 0
    with path.open("rb" if dry_run else "r+b") as file:
        while line := file.readline():
            masked = mask(line.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            count += masked != line
            if masked != line and not dry_run:
                file.seek(-len(line), 1)
                file.write(masked)
    return count
