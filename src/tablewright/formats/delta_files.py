"""The files of a Delta table, wherever it is stored: what `deltalake.DeltaTable` does not show."""

import hashlib
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector, PyFileSystem

from tablewright.declarations.delta import Delta

# Only names that Delta writers give, so that no other file or table in the folder is deleted.
_DATA = re.compile(r"(_change_data/)?([^/]+=[^/]*/)*(part-|cdc-|deletion_vector_)[^/]+")
_LOG = re.compile(r"_delta_log/(\d{20}\.|_sidecars/)[^/]+")


class DeltaFiles:
    def __init__(self, delta: Delta) -> None:
        self._folder = Path(delta.uri.removeprefix("file://"))
        self._files = PyFileSystem(DeltaStorageHandler(delta.uri, delta.storage_options or None))

    def commit_id(self, version: int) -> str | None:
        """A hash of a version's entry in the log, or None if the log no longer has it."""
        try:
            with self._files.open_input_stream(f"_delta_log/{version:020}.json") as entry:
                return hashlib.sha256(entry.read()).hexdigest()
        except FileNotFoundError:
            return None

    def history(self, current: Collection[str]) -> list[str]:
        """The log's files, oldest first, after the data files other than the `current` ones."""
        kept = {uri.rpartition("/")[2] for uri in current}
        listed = self._files.get_file_info(FileSelector("", recursive=True))
        paths = sorted(f.path for f in listed if f.is_file and f.base_name not in kept)
        return [*filter(_DATA.fullmatch, paths), *filter(_LOG.fullmatch, paths)]

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):  # another refresh was first
                self._files.delete_file(path)
        # On a disk, an empty partition's folder stays, and its name is a value.
        for partition in sorted(self._folder.rglob("*=*"), reverse=True):
            with suppress(OSError):
                partition.rmdir()
