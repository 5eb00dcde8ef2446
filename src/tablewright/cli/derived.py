"""The commands for derived tables and contracts: `refresh`, `explain`, `check`, `quarantine`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from tablewright.cli.options import HERE, Json, Where
from tablewright.cli.output import print_json, print_rows, progress, say
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from tablewright.declarations.derived import Derived
    from tablewright.declarations.table import Table
    from tablewright.refresh.enforcement.review import ReviewItem

_HOW_LABELS = {
    "schema": "follows from the table's key and checks",
    "upstream": "follows from what the input ensures",
    "proof": "proved",
    "data": "checked on data",
    "unknown": "cannot be validated yet",
    "refused": "REFUSED",
}


def refresh(
    *names: str,
    strategy: Literal["auto", "incremental", "full"] = "auto",
    audit: bool = False,
    json: bool = False,
    where: Where = HERE,
) -> int:
    """Load sources, and bring derived tables and sinks up to date with everything they read.

    Parameters
    ----------
    names
        The tables. By default all those of the project and of the store.
    strategy
        Force maintaining from the changes, or recomputing. A source that is named is read in full.
    audit
        Verify each table, as `verify` does, before committing it.
    json
        Print the reports as JSON.
    """
    known, linked, built = _declared(where)
    # Create the store only if the project declares something to refresh.
    with where.open_store() if known or linked else where.open_existing() as store:
        store.linked |= linked
        result = store.refresh(
            *names, known=known, strategy=strategy, audit=audit, raise_errors=False
        )
    if json:
        print_json(result.to_dict())
    else:
        say(result.summary() or "There are no derived tables.")
    return 0 if result.ok and built else 1


def explain(name: str, *, where: Where = HERE) -> None:
    """Show how a derived table is maintained: each operator's strategy, and the SQL.

    Parameters
    ----------
    name
        The derived table.
    """
    from tablewright.api.refresh import explain

    known, *_ = _declared(where)
    with where.open_existing() as store:
        say(explain(store, name, known))


def check(*, json: bool = False, where: Where = HERE) -> int:
    """Load the project, validate its queries and conditions, and prove what can be proved.

    No row is read. Columns that the project does not declare are taken from the store.

    Parameters
    ----------
    json
        Print the findings as JSON.
    """
    from tablewright.api.review import review_declarations

    project = where.load()
    tables, derived = project.tables.values(), project.derived.values()
    warn = partial(say, aside=True)
    with progress("Checking", len(derived)) as update:
        findings = review_declarations(project.settings.location, tables, derived, warn, update)
    errors = [str(error) for error in project.build_errors]
    warnings = [str(doubt) for doubt in project.doubts()]
    problems = len(errors) + sum(finding.how == "refused" for finding in findings)
    if json:
        found = {"build_errors": errors, "warnings": warnings, "findings": findings}
        print_json({"ok": not problems, **found})
    else:
        for line in (*errors, *_finding_lines(findings), *(f"Warning: {w}" for w in warnings)):
            say(line)
        sizes = (len(project.graph.pipelines), len(project.tables), len(project.derived))
        parts = map(counted, sizes, ("pipeline", "table", "derived table"))
        say(f"{', '.join(parts)}: {counted(problems, 'problem') if problems else 'no problems'}.")
    return 1 if problems else 0


def quarantine(
    node: str | None = None,
    source: str | None = None,
    *,
    admit: bool = False,
    condition: Annotated[str | None, Parameter(name="--where")] = None,
    limit: int = 100,
    json: Json = False,
    at: Where = HERE,
) -> int:
    """Count the rows that are set aside, show those of one derived table, or admit late ones.

    Parameters
    ----------
    node
        The derived table whose rows to show. Without it, only counts are shown.
    source
        The input they are from, if the table requires something of several.
    admit
        Take the rows that broke arrives_within as on time, and refresh the table.
    condition
        With --admit: only the rows for which this SQL condition is true.
    limit
        The most rows to show; 0 for all.
    """
    if (admit and node is None) or (condition is not None and not admit) or limit < 0:
        raise DefinitionError(
            "--admit needs a derived table, --where needs --admit, and --limit cannot be negative."
        )
    from tablewright.api.quarantine import quarantine_counts, required_sources

    with at.open_existing() as store:
        if node is None:
            print_rows(quarantine_counts(store), json=json, empty="Nothing is in quarantine.")
            return 0
        source = source or _only_source(node, required_sources(store, node))
        if not admit:
            rows = store.quarantined(node, source)
            print_rows(rows.slice(0, limit or None), json=json, empty="Nothing is in quarantine.")
            if 0 < limit < len(rows):
                say(f"{len(rows) - limit:,} more; --limit 0 shows all.", aside=True)
            return 0
        say(f"Admitted {counted(store.admit_late(node, source, condition), 'late row')}.")
    return refresh(node, json=json, where=at)


def _declared(where: Where) -> tuple[list[Derived], dict[str, Table], bool]:
    """Return a project's derived tables, those with a source or sink, and whether all built."""
    if not (where.settings().root / "pipelines").is_dir():
        return [], {}, True
    project = where.load()
    for error in project.build_errors:
        say(str(error), aside=True)
    linked = {fold(t.name): t for t in project.tables.values() if t.source or t.sink}
    return list(project.derived.values()), linked, not project.build_errors


def _finding_lines(findings: list[ReviewItem]) -> Iterator[str]:
    for table, own in groupby(findings, key=lambda finding: finding.table):
        yield table
        for finding in own:
            about = f"{finding.place} `{finding.condition}`" if finding.condition else finding.place
            yield f"  {about}: {_HOW_LABELS[finding.how]}"
            yield from (f"    {note}" for note in finding.notes)


def _only_source(node: str, sources: list[str]) -> str:
    if len(sources) != 1:
        choice = f"Name one of them: {', '.join(sources)}." if sources else "It has no quarantine."
        raise DefinitionError(f"{node} has requires for {counted(len(sources), 'input')}. {choice}")
    return sources[0]
