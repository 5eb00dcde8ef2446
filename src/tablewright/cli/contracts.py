"""The commands `check` and `quarantine`."""

from __future__ import annotations

import contextlib
import json as json_text
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import print_json, print_rows, say
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError, NotFoundError, SchemaError, StoreError

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.contracts.prover import Prover
    from tablewright.declarations.table import Table
    from tablewright.engines.location import Location
    from tablewright.refresh.enforcement.review import ReviewItem
    from tablewright.storage.snapshot import Snapshot

_HOW_LABELS = {
    "schema": "follows from the table's key and checks",
    "upstream": "follows from what the input ensures",
    "proof": "proved",
    "data": "checked on data",
    "unknown": "cannot be validated yet",
    "refused": "REFUSED",
}


def check(*, json: bool = False, where: Where = HERE) -> int:
    """Load the project, validate its queries and conditions, and prove what can be proved.

    No row is read. Columns that the project does not declare are taken from the store.

    Parameters
    ----------
    json
        Print the findings as JSON.
    """
    from tablewright.engines.registry import dialect_of
    from tablewright.refresh.enforcement.catalog import Catalog
    from tablewright.refresh.enforcement.review import review

    project = where.load()
    location = project.settings.location
    snap = _catalog_snapshot(location)
    catalog = Catalog(snap, dialect_of(location))
    with _cached_prover(location.side_folder / "proofs.json") as prover:
        findings = review(project.tables.values(), project.derived.values(), catalog, prover)
    findings = [*_conflicts(project.tables.values(), snap), *findings]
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
    json: bool = False,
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
    json
        Print JSON.
    """
    if (admit and node is None) or (condition is not None and not admit) or limit < 0:
        raise DefinitionError(
            "--admit needs a derived table, --where needs --admit, and --limit cannot be negative."
        )
    with at.open_existing() as store:
        if node is None:
            print_rows(_counts(store), json=json, empty="Nothing is in quarantine.")
            return 0
        source = source or _only_source(store, node)
        if not admit:
            rows = store.quarantined(node, source)
            print_rows(rows.slice(0, limit or None), json=json, empty="Nothing is in quarantine.")
            if 0 < limit < len(rows):
                say(f"{len(rows) - limit:,} more; --limit 0 shows all.", aside=True)
            return 0
        say(f"Admitted {counted(store.admit_late(node, source, condition), 'late row')}.")
    from tablewright.cli.derived import refresh

    return refresh(node, json=json, where=at)


def _catalog_snapshot(location: Location) -> Snapshot | None:
    """Return an ended snapshot. Its catalog stays readable, so proofs do not lock the store."""
    from tablewright.storage.database import Database

    try:
        with contextlib.closing(Database(location, create=False)) as db, db.read() as snap:
            return snap
    except NotFoundError:
        return None
    except StoreError as error:
        say(f"Going by the declarations alone. {error}", aside=True)
        return None


def _conflicts(tables: Iterable[Table], snap: Snapshot | None) -> Iterator[ReviewItem]:
    """Yield the declarations that the stored tables would reject at their next load."""
    from tablewright.api.declare import grown
    from tablewright.refresh.enforcement.review import ReviewItem

    for table in tables:
        stored = snap.find(table.name) if snap else None
        try:
            if stored and stored.columns:
                grown(stored, table)
        except SchemaError as error:
            yield ReviewItem(table.name, "definition", "", "refused", [str(error)])


@contextlib.contextmanager
def _cached_prover(path: Path) -> Iterator[Prover]:
    """Yield a prover whose answers are cached in a file. Losing the file only costs time."""
    from tablewright.contracts.prover import Prover

    earlier = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        earlier = dict(json_text.loads(path.read_bytes()))
    prover = Prover(earlier)
    yield prover
    if prover.answers != earlier:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json_text.dumps(prover.answers), encoding="ascii")


def _finding_lines(findings: list[ReviewItem]) -> Iterator[str]:
    for table, own in groupby(findings, key=lambda finding: finding.table):
        yield table
        for finding in own:
            about = f"{finding.place} `{finding.condition}`" if finding.condition else finding.place
            yield f"  {about}: {_HOW_LABELS[finding.how]}"
            yield from (f"    {note}" for note in finding.notes)


def _counts(store: Store) -> list[dict[str, object]]:
    from tablewright.refresh.enforcement.quarantine import census

    with store.database.read() as snap:
        return census(snap)


def _only_source(store: Store, node: str) -> str:
    from tablewright.refresh.graph import find

    with store.database.read() as snap:
        sources = list(find(snap, node).contract.requires)
    if len(sources) != 1:
        choice = f"Name one of them: {', '.join(sources)}." if sources else "It has no quarantine."
        raise DefinitionError(f"{node} has requires for {counted(len(sources), 'input')}. {choice}")
    return sources[0]
