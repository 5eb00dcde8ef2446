"""Makes the ledger's mark of a table's refresh: what it depended on, and what came of it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tablewright import __version__
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.engines.heads import Versions
from tablewright.engines.location import name_digest
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.table_marks import TableMark

if TYPE_CHECKING:
    from tablewright.declarations.table import Table
    from tablewright.refresh.report import StageRefresh


def rules_of(table: Table, heads: Versions) -> list[object]:
    """What decides how a source is read, and the versions of the tables that checks read."""
    declared = [table.source, table.columns, table.key, table.options(), __version__]
    read = []
    if table.checks:
        from tablewright.declarations.conditions import other_table

        read = [list(heads.get(fold(other_table(check) or ""), ())) for check in table.checks]
    return [name_digest(ascii(declared)), *read]


def failure_mark(error: BaseException) -> TableMark:
    return TableMark(state="failed", reason=redact(str(error)), error=type(error).__name__)


def _error_location(table: TableNode, error: BaseException) -> str:
    """Return the file and line where a table's function raised, if it ran in this process."""
    from traceback import walk_tb

    code = getattr(table.derived and table.derived.function, "__code__", None)
    file = getattr(code, "co_filename", None)
    trace = error.__cause__ and error.__cause__.__traceback__
    lines = [line for frame, line in walk_tb(trace or None) if frame.f_code.co_filename == file]
    return f" (at {os.path.basename(str(file))}:{lines[-1]})" if lines else ""


def mark_of(table: TableNode, stage: StageRefresh | None, sink: StageRefresh | None) -> TableMark:
    notices = [list(map(redact, notice)) for notice in stage.notices] if stage else []
    if stage and stage.error is not None:
        mark = failure_mark(stage.error)._replace(notices=notices)
        return mark._replace(reason=mark.reason + _error_location(table, stage.error))
    if stage and stage.held is not None:
        return TableMark(state="waiting" if stage.waiting_for else "held", reason=stage.held)
    if sink and sink.error is not None:
        return failure_mark(sink.error)._replace(state="unsynced", notices=notices)
    if stage and stage.quarantined:
        rows = counted(stage.quarantined, "row")
        return TableMark(state="quarantined", reason=f"{rows} set aside")
    return TableMark(notices=notices)
