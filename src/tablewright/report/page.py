"""`tw.write_report`: gathers the report's data and renders the templates as one HTML file."""

import os
from datetime import timedelta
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
from tablewright.report import formatting
from tablewright.report.findings import findings
from tablewright.report.graph import BOX_HEIGHT, drawings
from tablewright.report.pipelines import pipeline_views
from tablewright.report.swimlanes import ACTIONS
from tablewright.report.tables import store_view
from tablewright.schedule.instants import Moment, local, parse_instant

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
    instant = time() if now is None else parse_instant(now, "now")
    context = _template_context(project, instant, history)
    with replacing(target) as draft:
        if target.exists():
            with target.open("rb") as earlier:
                start = earlier.read(1024)
            if start and _SIGNATURE.encode() not in start:
                raise DataError(f"{target} is not a report, so it was kept. Give another path.")
        draft.write_text(_environment().get_template("page.html").render(context), "utf-8")
    return target


def _template_context(project: Project, instant: float, history: int) -> dict[str, Any]:
    now, graph = local(instant), project.graph
    summary = project.standing(now)
    pipelines = pipeline_views(project, summary, history)
    store = store_view(project, summary, history)
    states: dict[Node, str] = {graph.pipelines[view.name]: view.state for view in pipelines}
    for table in store.tables:
        if node := graph.tables.get(fold(table.name)):
            states[node] = table.state
    try:
        # The shortest tick counts each run at its own slot, as the list beside the chart does.
        tick, end = "1 second", now + timedelta(days=7)
        load = {by: project.slot_usage(tick, by, start=now, end=end) for by in ("hour", "weekday")}
    except LimitError:
        load = {}
    # Anchors are numbered, so that no name needs escaping for a URL.
    anchors = {("pipeline", view.name): f"p{n}" for n, view in enumerate(pipelines)}
    anchors |= {("table", fold(view.name)): f"t{n}" for n, view in enumerate(store.tables)}
    return {
        "name": project.settings.root.name,
        "engine": project.settings.location.engine_title,
        "now": now,
        "last_tick": summary.last_tick,
        "findings": findings(project, summary, store, now),
        "drawings": drawings(graph.nodes, states),
        "pipelines": pipelines,
        "store": store,
        "coming": project.run_sequence(_COMING_RUNS, start=now),
        "load": load,
        "history": history,
        "anchor": lambda kind, name: anchors.get(
            (kind, name) if kind in ("pipeline", "file") else ("table", fold(name))
        ),
    }


def _environment() -> Environment:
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
        "timestamp": formatting.timestamp,
        "relative_time": formatting.relative_time,
        "duration": formatting.duration,
        "log_percent": formatting.log_percent,
        "number": "{:,}".format,
    }
    environment.globals |= {"version": __version__, "actions": ACTIONS, "box_height": BOX_HEIGHT}
    return environment
