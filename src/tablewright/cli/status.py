"""`status`, `logs`, `schedule`, `next`, `slots` and `graph`. None of them changes anything."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import report, say
from tablewright.declarations.names import suggestion
from tablewright.errors import NotFoundError
from tablewright.ledger.history import History
from tablewright.ledger.records import RunRecord
from tablewright.pipelines.listing import Listing, cell_text, printable

if TYPE_CHECKING:
    from tablewright.ledger.records import RunDetails
    from tablewright.pipelines.definition.nodes import Node
    from tablewright.pipelines.project import Project

Json = Annotated[bool, Parameter(help="Print JSON.")]
_RUN_COLUMNS = ("id", "pipeline", "state", "cause", "slot", "last_slot", "slots", "seconds")


def status(*, now: str | None = None, json: Json = False, where: Where = HERE) -> int:
    """Show how each pipeline and table stands. Exits with 1 if one is failing, held or unbuilt.

    Parameters
    ----------
    now
        Judge staleness and next runs as of this time.
    """
    standing = where.load(or_store=True).standing(now)
    document = vars(standing) | {"problems": [problem._asdict() for problem in standing.problems]}
    report(document, repr(standing), json)
    return 0 if all(problem.is_notice for problem in standing.problems) else 1


def logs(
    run: str | None = None,
    /,
    *,
    limit: Annotated[int, Parameter(alias="-n")] = 20,
    history: bool = False,
    json: Json = False,
    where: Where = HERE,
) -> None:
    """List the latest runs, or show what one logged.

    Parameters
    ----------
    run
        A run's id, or a pipeline's name for its latest run.
    limit
        How many runs to list.
    history
        List the pipeline's runs, and not the log of its latest.
    """
    with History(where.settings().location) as ledger:
        if run is None or history:
            runs = ledger.runs(run, limit=limit)[::-1]
            if run is not None and not ledger.runs(run, limit=1):
                raise _no_run(ledger, run)
            table = Listing(runs, empty="No runs yet.").table(*_RUN_COLUMNS, "reason")
            report([record._asdict() for record in runs], table, json)
            return
        record = _find_run(ledger, run)
        details = ledger.details(record.id)
    document = record._asdict() | {
        "logs": [line._asdict() for line in details.logs],
        "failures": [error._asdict() for error in details.errors],
        "metrics": [{"name": name, "value": value} for name, value in details.metrics],
        "events": [event._asdict() for event in details.events],
    }
    report(document, printable("\n".join(_story(record, details))), json)


def _find_run(ledger: History, run: str) -> RunRecord:
    if records := ledger.runs(run, limit=1):
        return records[0]
    if run.isdecimal() and len(run) < 20:
        return ledger.run(int(run))
    raise _no_run(ledger, run)


def _no_run(ledger: History, pipeline: str) -> NotFoundError:
    hint = suggestion(pipeline, ledger.states().keys() - {pipeline})
    return NotFoundError(
        f"No run of {pipeline!r} is recorded.{hint} `tablewright logs` lists the latest runs."
    )


def _story(run: RunRecord, details: RunDetails) -> Iterator[str]:
    took = "" if run.seconds is None else f" in {run.seconds:.1f} s"
    slot = cell_text(run.slot)
    yield f"Run {run.id}: {run.pipeline} for {slot} ({run.cause}), {run.state}{took}"
    if run.reason and not details.errors:
        yield run.reason
    yield from map(str, details.logs)
    yield from (f"Metric {name} = {value}" for name, value in details.metrics)
    for error in details.errors:
        if error.plan:
            yield f"In plan {error.plan}:"
        yield error.traceback.rstrip() or str(error)


def schedule(*, json: Json = False, where: Where = HERE) -> int:
    """List the pipelines with their files and keywords."""
    project = where.load()
    return _show(project, project.schedule(), json)


def next_runs(
    n: Annotated[int | None, Parameter(name=["--count", "-n"])] = None,
    *,
    start: Annotated[str | None, Parameter(name=["--from", "--now"])] = None,
    end: Annotated[str | None, Parameter(name="--to")] = None,
    only_primary: bool = False,
    include_skipped: bool = False,
    json: Json = False,
    where: Where = HERE,
) -> int:
    """List the coming runs.

    Parameters
    ----------
    n
        How many. By default ten, or all up to --to.
    start
        List those after this time. By default now.
    end
        List those up to this time.
    only_primary
        Leave out pipelines that have inputs.
    include_skipped
        Include pipelines that have skip=True.
    """
    project = where.load()
    runs = project.run_sequence(
        n, start=start, end=end, only_primary=only_primary, include_skipped=include_skipped
    )
    return _show(project, runs, json)


def slots(
    *,
    by: Literal["minute", "hour", "weekday", "day", "month"] = "hour",
    tick: str | None = None,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    end: Annotated[str | None, Parameter(name="--to")] = None,
    json: Json = False,
    where: Where = HERE,
) -> int:
    """Show how many runs start in each slot, in UTC, to find a quiet one.

    Parameters
    ----------
    by
        What makes a slot.
    tick
        How often run is called. By default the project's.
    start
        Count the runs after this time. By default now.
    end
        Count up to this time. By default until every pipeline has come up.
    """
    project = where.load()
    return _show(project, project.slot_usage(tick, by, start=start, end=end), json)


def graph(*, mermaid: bool = False, json: Json = False, where: Where = HERE) -> int:
    """Show what depends on what.

    Parameters
    ----------
    mermaid
        Print a Mermaid flowchart, which GitHub and Quarto draw.
    """
    project = where.load()
    nodes = project.graph.nodes
    lines = _flowchart(nodes) if mermaid else map(_neighbourhood, nodes)
    return _show(project, project.network(), json, printable("\n".join(lines)))


def _neighbourhood(node: Node) -> str:
    from tablewright.pipelines.status.overview import kind_of

    children = ", ".join(child.name for child in node.children)
    return f"{kind_of(node):<8}  {node.name}" + (f" -> {children}" if children else "")


def _flowchart(nodes: list[Node]) -> Iterator[str]:
    from tablewright.pipelines.status.overview import kind_of

    shapes = {"pipeline": '["{}"]', "table": '[("{}")]', "derived": '[["{}"]]'}
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    yield "flowchart LR"
    for node in nodes:
        label = "".join(c if c.isalnum() or c in "_. " else f"#{ord(c)};" for c in node.name)
        yield f"  {ids[node]}{shapes[kind_of(node)].format(label)}"
    yield from (f"  {ids[node]} --> {ids[child]}" for node in nodes for child in node.children)


def _show(project: Project, listing: Listing[Any], json: bool, text: str = "") -> int:
    """Print a listing, and what it lacks because it did not build."""
    report(listing, text or listing.table(), json)
    for error in project.build_errors:
        say(printable(f"Did not build: {error}"), aside=True)
    return 1 if project.build_errors else 0
