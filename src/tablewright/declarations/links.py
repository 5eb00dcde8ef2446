"""What can be a table's `source=` or `sink=`, and what a tick asks of each without an engine.

The package `api.KIND` does the work: its `source.py` has `load` and `notices`, and its `sink.py`
has `publish`.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from tablewright.declarations.files import File


class TableSource(Protocol):
    """Where a table's rows come from. Relative paths start at `root`."""

    @property
    def kind(self) -> str: ...

    def address(self) -> str:
        """Where it is, to tell it from the table's sink."""

    def table_columns(
        self, table: str, declared: dict[str, str] | None, vintages: bool
    ) -> dict[str, str] | None:
        """The declared columns, with those that the source adds. Raises if they do not suit it."""

    def source_signature(self, root: Path) -> object:
        """JSON that changes whenever there may be something to load, or None if it cannot tell."""


class TableSink(Protocol):
    """Where a copy of a table is kept."""

    @property
    def kind(self) -> str: ...

    def address(self) -> str: ...

    def sink_signature(self, root: Path) -> object:
        """JSON that changes whenever the copy does, or None if it cannot tell."""


def as_source(given: Any, table: str) -> TableSource | None:
    if given is None or hasattr(given, "source_signature"):
        return given  # type: ignore[no-any-return]
    from tablewright.declarations.folder import FileSource

    file = _file(given, f"{table}: a source is a tw.file(...), a tw.folder(...) or a tw.delta(...)")
    _refuse(table, file.writing, "source")
    return FileSource(str(file.path), file.options() | {"format": file.given_format}, single=True)


def as_sink(given: Any, table: str, source: TableSource | None = None) -> TableSink | None:
    sink: TableSink | None = given
    if given is not None and not hasattr(given, "sink_signature"):
        from tablewright.declarations.folder import FileSink

        file = _file(given, f"{table}: a sink is a tw.file(...) or a tw.delta(...)")
        options = file.options() | file.writing | {"format": file.given_format}
        _refuse(table, options.keys() - {"format", "tz", *file.writing}, "sink")
        sink = FileSink(str(file.path), bool(options.pop("overwrite", False)), options)
    if source and sink and source.address() == sink.address():
        raise DefinitionError(f"{table}: the source and the sink are the same. Move the sink.")
    return sink


def _file(given: object, expected: str) -> File:
    from tablewright.declarations.files import File

    if not isinstance(given, File) or given.stream is not None:
        raise DefinitionError(f"{expected}, made from a path.")
    return given


def _refuse(table: str, options: Iterable[str], role: str) -> None:
    for name in sorted(options):
        raise DefinitionError(f"{table}: the option {name} does not apply to a {role}.")
