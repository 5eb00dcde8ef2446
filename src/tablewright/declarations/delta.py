"""`tw.delta`: declares a Delta Lake table as the source or the sink of a table."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tablewright.errors import DefinitionError


@dataclass(frozen=True, repr=False)
class Delta:
    """What `tw.delta` returns."""

    uri: str
    storage_options: dict[str, str] = field(hash=False)
    overwrite: bool
    kind = "delta"

    def __repr__(self) -> str:
        return f"delta({str(self)!r}{', overwrite=True' * self.overwrite})"

    def __str__(self) -> str:
        """The address, without a password or a signature."""
        if "://" not in self.uri:
            return self.uri
        return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", self.uri.partition("?")[0])

    def address(self) -> str:
        return self.uri

    def table_columns(
        self, table: str, declared: dict[str, str] | None, vintages: bool
    ) -> dict[str, str] | None:
        return declared

    def source_signature(self, root: Path) -> None:
        """Only a refresh can tell whether there is a new version."""

    def sink_signature(self, root: Path) -> int | None:
        try:
            return os.stat(os.path.join(self.uri, "_delta_log")).st_mtime_ns
        except OSError:
            return None


def delta(
    uri: str | os.PathLike[str],
    *,
    storage_options: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Delta:
    """A Delta table to give as `source=` or `sink=`. Nothing is read until a refresh.

    Args:
        uri: A folder, or an address such as `s3://bucket/table`.
        storage_options: Credentials and settings for the `deltalake` package. Never stored.
            One that is None, such as an unset environment variable, is left out.
        overwrite: Let a sink take over a Delta table that something else made.
    """
    if not isinstance(uri, str | os.PathLike) or not os.fspath(uri).strip():
        raise DefinitionError("tw.delta takes a folder, or an address such as s3://bucket/table.")
    options = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (storage_options or {}).items()
        if value is not None
    }
    return Delta(os.path.expanduser(uri), options, overwrite)
