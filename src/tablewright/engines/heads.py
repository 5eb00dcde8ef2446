"""Each table's latest version, and a cache of them so that an idle tick need not open DuckDB.

A writer removes the cache file before its first commit and writes it again as it closes the file.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tablewright.engines.location import Location

_FILE = "versions.json"
# A commit of format 1 goes by its time in microseconds, which is shorter than a random id.
_LONGEST_FORMAT_1_ID = 16


class TableVersion(NamedTuple):
    """A version of a table, to remember outside its store.

    A store that is restored or made anew uses the number again, but never the commit's id.
    `commit` is empty if release 0.1 remembered the version.
    """

    number: int
    commit: str = ""

    @property
    def key(self) -> int | str:
        """The commit's id, or for a commit of format 1 the number that release 0.1 knew it by."""
        return self.commit if len(self.commit) > _LONGEST_FORMAT_1_ID else self.number

    def matches(self, remembered: "TableVersion") -> bool:
        return self == remembered if remembered.commit else self.key == remembered.number


Versions = dict[str, TableVersion]


def versions_from_json(stored: Mapping[str, Any]) -> Versions:
    return {
        table: TableVersion(value) if isinstance(value, int) else TableVersion(*value)
        for table, value in stored.items()
    }


def same_versions(now: Versions, remembered: Versions | None) -> bool:
    if remembered is None or now.keys() != remembered.keys():
        return False
    return all(version.matches(remembered[table]) for table, version in now.items())


def cached_heads(location: Location) -> Versions | None:
    """Each table's latest version, or None if the store must be opened to find out."""
    if location.is_postgres:
        return None
    try:
        note = json.loads((location.side_folder / _FILE).read_bytes())
        return versions_from_json(note["heads"]) if note["file"] == _signature(location) else None
    except (OSError, ValueError):
        return None


def forget_heads(location: Location) -> None:
    with suppress(OSError):
        (location.side_folder / _FILE).unlink()


def remember_heads(location: Location, heads: Versions) -> None:
    with suppress(OSError):
        note = {"file": _signature(location), "heads": heads}
        (location.side_folder / _FILE).write_text(json.dumps(note))


def _signature(location: Location) -> list[int]:
    # Catches a file put back from a backup, and a removal of the cache that a power cut undid.
    status = os.stat(location.url)
    has_log = location.wal.exists()
    return [status.st_ino, status.st_size, status.st_mtime_ns, has_log]
