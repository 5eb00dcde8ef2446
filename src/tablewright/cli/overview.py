"""The commands that list what a project declares: `schedule`, `next`, `slots` and `graph`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tablewright.cli.options import HERE, Json, Where
from tablewright.cli.output import print_result, say
from tablewright.pipelines.definition.nodes import Node
from tablewright.pipelines.listing import Listing, printable
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.overview import node_type


def schedule(*, json: Json = False, where: Where = HERE) -> int:
    """List the pipelines with their files and keywords."""
    project = where.load()
    return _print_listing(project, project.schedule(), json)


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
    return _print_listing(project, runs, json)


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
    return _print_listing(project, project.slot_usage(tick, by, start=start, end=end), json)


def graph(*, mermaid: bool = False, json: Json = False, where: Where = HERE) -> int:
    """Show what depends on what.

    Parameters
    ----------
    mermaid
        Print a Mermaid flowchart, which GitHub and Quarto draw.
    """
    project = where.load()
    nodes = project.graph.nodes
    lines = _flowchart(nodes) if mermaid else map(_node_line, nodes)
    return _print_listing(project, project.network(), json, printable("\n".join(lines)))


def _node_line(node: Node) -> str:
    children = ", ".join(child.name for child in node.children)
    return f"{node_type(node):<8}  {node.name}" + (f" -> {children}" if children else "")


def _flowchart(nodes: list[Node]) -> Iterator[str]:
    shapes = {"pipeline": '["{}"]', "table": '[("{}")]', "derived": '[["{}"]]'}
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    yield "flowchart LR"
    for node in nodes:
        label = "".join(c if c.isalnum() or c in "_. " else f"#{ord(c)};" for c in node.name)
        yield f"  {ids[node]}{shapes[node_type(node)].format(label)}"
    yield from (f"  {ids[node]} --> {ids[child]}" for node in nodes for child in node.children)


def _print_listing(project: Project, listing: Listing[Any], json: bool, text: str = "") -> int:
    """Print a listing, and the build errors of what is missing from it. Return the exit code."""
    print_result(listing, text or listing.table(), json)
    for error in project.build_errors:
        say(printable(f"Did not build: {error}"), aside=True)
    return 1 if project.build_errors else 0
