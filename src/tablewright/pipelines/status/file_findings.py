"""Judges a project's build errors: one finding for each cause, with all that it leaves out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tablewright.declarations.names import fold
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.loader import BuildError
from tablewright.pipelines.definition.nodes import reachable
from tablewright.pipelines.status.findings import Finding, ProjectPart, command, downstream
from tablewright.pipelines.status.ledger_facts import Origins
from tablewright.pipelines.status.store_facts import StoreFacts


def file_findings(graph: Graph, origins: Origins, store: StoreFacts) -> Iterator[Finding]:
    followers = partial(_followers, graph.errors, origins)
    following = {follower for error in graph.errors for follower in followers(error)}
    covered: set[BuildError] = set()
    for error in sorted(graph.errors, key=following.__contains__):
        if error in covered:
            continue
        covered.update(group := reachable([error], followers))
        affected = list(_left_out(graph, origins, store, {each.file for each in group}))
        known = {part.name for part in affected}
        for each in group[1:]:
            if each.name not in known:
                affected.append(
                    ProjectPart("declaration" if each.name else "file", each.name or each.file)
                )
        place = f"{error.file}:{error.line}" if error.line else error.file
        brief = f"{error.name or 'what it declares'} is left out, for an error at {place}"
        finding = Finding("file", error.file, "not building", brief, str(error), "See the error:")
        yield finding._replace(
            commands=(command("check"),), place=place, affected=tuple(dict.fromkeys(affected))
        )


def _followers(errors: list[BuildError], origins: Origins, cause: BuildError) -> list[BuildError]:
    """Return the errors that are only for lack of what `cause` leaves out."""

    def follows(lacks: str) -> bool:
        if cause.name:
            return lacks == cause.name
        origin = origins.pipelines.get(lacks) or origins.tables.get(fold(lacks))
        # Files that import one broken helper share a cause, which is no error of its own.
        return cause.file in (lacks, origin) or lacks == cause.lacks

    return [error for error in errors if error.lacks and error != cause and follows(error.lacks)]


def _left_out(
    graph: Graph, origins: Origins, store: StoreFacts, files: set[str]
) -> Iterator[ProjectPart]:
    """Yield what these files defined or wrote at earlier ticks and no longer do."""
    for name, file in origins.pipelines.items():
        if file in files and name not in graph.pipelines:
            yield ProjectPart("pipeline", name)
    for key, file in origins.tables.items():
        table, stored = graph.tables.get(key), store.tables.get(key)
        if file not in files or (table and table.has_writer):
            continue
        if table:
            yield from downstream(table)
        elif stored or store.error:
            yield ProjectPart("table", stored.name if stored else key)
