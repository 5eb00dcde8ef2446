"""Keeps the write-ahead log of a killed writer from replaying onto a backup that was put back.

DuckDB refuses a log unless the file has had just as many checkpoints as the one that it is from.
So each writer begins with a checkpoint, which no earlier copy of the file has had. A copy from
another line of history may have had as many, so that checkpoint also leaves a random mark in the
file, which is noted in the side folder.
"""

import logging
import os
import re
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import duckdb

from tablewright.engines.location import CATALOG_SCHEMA, Location
from tablewright.engines.permissions import match_store
from tablewright.errors import StoreError

Connection = duckdb.DuckDBPyConnection

_OF_ANOTHER_FILE = re.compile("WAL (checkpoint iteration )?does not match (the )?database file")
_UNMARKED = "-"


def connect_checked(
    location: Location, connect: Callable[[bool], Connection], write: bool
) -> Connection:
    """Deal with a log that is not this file's, then return `connect(write)`."""
    with suppress(FileNotFoundError):
        if location.wal.stat().st_size:
            _check_log(location, connect)
    connection = connect(write)
    try:
        if write:
            _mark_file(location, connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _check_log(location: Location, connect: Callable[[bool], Connection]) -> None:
    try:
        # A reader replays the log in memory only.
        with closing(connect(False)) as reader:
            mark = _mark_of(reader) or _UNMARKED
            noted = _note(location).read_text().split()
    except PermissionError:  # the side folder is closed to this account
        return
    except duckdb.Error as error:
        if _OF_ANOTHER_FILE.search(str(error)):
            _set_aside(location)
        elif "replaying WAL" in str(error):
            raise _refusal(location) from None
        else:
            raise
        return
    if noted and mark not in noted:
        # The file and its log may have been put back together, so only the user can tell.
        raise _refusal(location, f" If you put back both, delete {_note(location)} instead.")


def _set_aside(location: Location) -> None:
    """Keep the log, since the file that it belongs to may still be somewhere."""
    aside = location.side_folder / f"replaced-{os.urandom(4).hex()}.wal"
    try:
        location.wal.rename(aside)
    except FileNotFoundError:  # another reader was first
        return
    except OSError:
        raise _refusal(location) from None
    logging.getLogger("tablewright").warning(
        "%s was left by a writer of the file that %s has replaced. It was not applied, and is now "
        "%s, which you may delete.",
        location.wal,
        location.display,
        aside,
    )


def _refusal(location: Location, otherwise: str = "") -> StoreError:
    return StoreError(
        f"{location.wal} was left by a killed writer, and does not fit {location.display}. "
        f"If you put that file back from a backup, move {location.wal.name} away.{otherwise}"
    )


def _mark_file(location: Location, connection: Connection) -> None:
    connection.execute("checkpoint")
    old, new = _mark_of(connection), os.urandom(8).hex()
    # Both marks are noted first, so that the note is true wherever this is interrupted.
    try:
        with _note(location).open("w") as note:
            match_store(_note(location), location)
            note.write(f"{old or _UNMARKED} {new}")
            note.flush()
            os.fsync(note.fileno())
    except OSError as error:
        raise StoreError(f"Cannot write {_note(location)}: {error.strerror}.") from None
    if old is not None:
        connection.execute(f"comment on table {CATALOG_SCHEMA}.entries is '{new}'; checkpoint")


def _mark_of(connection: Connection) -> str | None:
    """The file's mark, which is empty at first. None if the file holds no store yet."""
    found = connection.execute(
        "select coalesce(comment, '') from duckdb_tables() "
        f"where schema_name = '{CATALOG_SCHEMA}' and table_name = 'entries'"
    ).fetchall()
    return found[0][0] if found else None


def _note(location: Location) -> Path:
    return location.side_folder / "marks"
