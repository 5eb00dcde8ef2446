"""`tw.write_report`: gathers the report's data and renders the templates as one HTML file."""

import os
from datetime import tzinfo
from functools import partial
from pathlib import Path
from time import time
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tablewright import __version__
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.errors import DataError, DefinitionError, LimitError
from tablewright.formats.export import replacing
from tablewright.pipelines.definition.nodes import Node
from tablewright.pipelines.listing import printable
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.findings import headline
from tablewright.pipelines.status.forecast import first_runs, planned_runs
from tablewright.pipelines.status.overview import slot_usage
from tablewright.pipelines.status.summary import examine, summarize
from tablewright.report import formatting
from tablewright.report.graph import BOX_HEIGHT, drawings
from tablewright.report.pipelines import pipeline_views
from tablewright.report.swimlanes import ACTIONS
from tablewright.report.tables import table_views
from tablewright.schedule.instants import DAY, Moment, parse_instant

DEFAULT_HISTORY = 20
_SIGNATURE = '<meta name="generator" content="Tablewright report">'
_COMING_RUNS = 8


def write_report(
    project: Project,
    path: str | os.PathLike[str] | None = None,
    *,
    now: Moment | None = None,
    history: int = DEFAULT_HISTORY,
) -> Path:
    """Write the project's report, by default to `report.html` in its folder, and return the path.

    `history` is how many runs of each pipeline, and versions of each table, are shown. A file
    that is not an earlier report is never replaced.
    """
    if type(history) is not int or history < 1:
        raise DefinitionError(f"history={history!r} must be a whole number from 1.")
    target = project.settings.root / "report.html" if path is None else Path(path)
    if target.is_dir() or os.fspath(path or "").endswith(("/", os.sep)):
        target /= "report.html"
    tz = project.graph.tz
    instant = time() if now is None else parse_instant(now, "now", tz)
    context = _template_context(project, instant, history)
    with replacing(target) as draft:
        if target.exists():
            with target.open("rb") as earlier:
                start = earlier.read(1024)
            if start and _SIGNATURE.encode() not in start:
                raise DataError(f"{target} is not a report, so it was kept. Give another path.")
        draft.write_text(_environment(tz).get_template("page.html").render(context), "utf-8")
    return target


def _template_context(project: Project, now: float, history: int) -> dict[str, Any]:
    graph = project.graph
    health = examine(graph, project.settings, now, history)
    summary, served = summarize(health), health.ledger.states
    pipelines, tables = pipeline_views(health, summary, history), table_views(health, summary)
    states: dict[Node, str] = {graph.pipelines[view.name]: view.state for view in pipelines}
    states |= {node: t.state for t in tables if (node := graph.tables.get(fold(t.name)))}
    try:
        # The shortest tick counts each run at its own slot, as the list beside the chart does.
        week = partial(slot_usage, graph, served, 1, start=now, end=now + 7 * DAY, tz=graph.tz)
        load = {by: week(by=by) for by in ("hour", "weekday")}
    except LimitError:
        load = {}
    coming = first_runs(planned_runs(graph, served, now), _COMING_RUNS)
    # Anchors are numbered, so that no name needs escaping for a URL.
    anchors = {("pipeline", view.name): f"p{n}" for n, view in enumerate(pipelines)}
    anchors |= {("table", fold(view.name)): f"t{n}" for n, view in enumerate(tables)}
    return {
        "name": project.settings.root.name,
        "engine": project.settings.location.engine_title,
        "now": summary.now,
        "zone": project.settings.tz,
        "last_tick": summary.last_tick,
        "findings": health.findings,
        "headline": headline(health.findings),
        "drawings": drawings(graph.nodes, states),
        "pipelines": pipelines,
        "tables": tables,
        "store": health.store,
        "ledger": health.ledger,
        "unbuilt": bool(graph.errors),
        "coming": [] if health.ledger.error else [(node.name, when) for node, when in coming],
        "load": load,
        "history": history,
        "anchor": lambda kind, name: anchors.get(
            ("table", fold(name)) if kind in ("table", "derived") else (kind, name)
        ),
    }


def _environment(tz: tzinfo) -> Environment:
    environment = Environment(
        loader=PackageLoader("tablewright.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # In users' text (but not in markup), escape what would hide or reorder characters.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "tone": formatting.tone,
        "counted": counted,
        "timestamp": partial(formatting.timestamp, tz=tz),
        "relative_time": formatting.relative_time,
        "duration": formatting.duration,
        "log_percent": formatting.log_percent,
        "number": "{:,}".format,
    }
    environment.globals |= {"version": __version__, "actions": ACTIONS, "box_height": BOX_HEIGHT}
    return environment
