"""Keeps track of the log files that runs have written, and masks text in them."""

import json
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


def recorded_log_files(location: Location) -> tuple[list[Path], list[str]]:
    """The recorded paths, and a description of each file that only another machine has."""
    with closing(connect(location, create=False)) as ledger:
        marks = ledger.execute("select value from ledger_marks where key like ?", [f"{_MARK}%"])
    places = [(host, Path(path)) for host, path in (json.loads(mark) for (mark,) in marks)]
    away = [
        f"{p} on {host}" for host, p in places if host != socket.gethostname() and not p.exists()
    ]
    return [path for _, path in places], away


def with_rotated(paths: Iterable[Path]) -> list[Path]:
    """Those of the files that exist, and their older parts: `NAME.1`, `NAME.2` and so on."""
    found = {
        file.resolve()
        for path in paths
        for file in path.parent.glob("*")
        if file.name == path.name or (file.stem == path.name and file.suffix[1:].isdecimal())
    }
    return sorted(filter(Path.is_file, found))


def mask_file(path: Path, mask: Callable[[str], str], *, dry_run: bool) -> int:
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
