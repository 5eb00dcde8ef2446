"""A cache of each table's latest version, so that an idle tick need not open DuckDB.

A writer removes the cache file before its first commit and writes it again as it closes the file.
"""

import json
import os
from contextlib import suppress

from tablewright.engines.location import Location


def cached_heads(location: Location) -> dict[str, int] | None:
    """Each table's latest version, or None if the store must be opened to find out."""
    if location.is_postgres:
        return None
    try:
        note = json.loads((location.side_folder / "heads.json").read_bytes())
        return dict(note["heads"]) if note["file"] == _signature(location) else None
    except (OSError, ValueError):
        return None


def forget_heads(location: Location) -> None:
    with suppress(OSError):
        (location.side_folder / "heads.json").unlink()


def remember_heads(location: Location, heads: dict[str, int]) -> None:
    with suppress(OSError):
        note = {"file": _signature(location), "heads": heads}
        (location.side_folder / "heads.json").write_text(json.dumps(note))


def _signature(location: Location) -> list[int]:
    # Catches a file put back from a backup, and a removal of the cache that a power cut undid.
    status = os.stat(location.url)
    has_log = os.path.exists(location.url + ".wal")
    return [status.st_ino, status.st_size, status.st_mtime_ns, has_log]
