"""Words the report's findings, with advice. `pipelines/status/problems.py` detects most."""

import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted, first_few
from tablewright.pipelines.definition.nodes import Node, reachable
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.problems import Problem
from tablewright.pipelines.status.summary import ProjectSummary
from tablewright.report.formatting import TONES, Tone, relative_time
from tablewright.report.tables import StoreView, TableView


class Finding(NamedTuple):
    """A finding, shown as `subject` and then `text`. `kind` is pipeline, table, file or empty."""

    tone: Tone
    kind: str
    subject: str
    text: str
    advice: str
    commands: tuple[str, ...] = ()


def findings(
    project: Project, summary: ProjectSummary, store: StoreView, now: datetime
) -> list[Finding]:
    """Return all findings, the worst first."""
    found = list(_file_findings(project))
    if summary.last_tick is None and project.graph.nodes:
        text = "No tick has run yet."
        found.append(Finding("warn", "", "", text, "Have cron call:", (_command("run"),)))
    if store.error:
        text = f"The store could not be read ({store.error}), so tables are not described."
        found.append(Finding("bad", "", "", text, "See why:", (_command("log"),)))
    for problem in summary.problems:
        if problem.condition == "overdue" and summary.last_tick:
            last, tick = relative_time(summary.last_tick, now), project.settings.tick
            text = f"The last tick was {last}, but the project's tick is {tick}."
            advice = "Check that cron still calls:"
            found.append(Finding("bad", "", "", text, advice, (_command("run"),)))
        elif problem.kind != "file" and problem.condition != "quarantined":
            found.append(_problem_finding(project, problem))
    for table in store.tables:
        found += _table_findings(table)
    return sorted(dict.fromkeys(found), key=lambda finding: TONES.index(finding.tone))


def _file_findings(project: Project) -> Iterator[Finding]:
    for error in project.build_errors:
        where = f" at line {error.line}" if error.line else ""
        text = f"does not build{where}, so {error.name or 'what it declares'} is left out."
        yield Finding("bad", "file", error.file, text, "See the error:", (_command("check"),))


def _problem_finding(project: Project, problem: Problem) -> Finding:
    """Word a problem. Its `detail` may quote an exception, so it is used only for counts."""
    name, graph = problem.name, project.graph
    node = graph.pipelines[name] if problem.kind == "pipeline" else graph.tables.get(fold(name))
    text, advice, commands = f"is {problem.condition}.", "See why:", [_command("status")]
    match problem.kind, problem.condition:
        case "pipeline", "failing":
            text, advice = f"is failing: {problem.brief}.", "Fix what its log shows, then retry:"
            commands = [_command("logs", problem.brief.split()[-1]), _command("retry", name)]
        case "table", "failing":
            text = f"could not be refreshed: {problem.brief}."
        case "table", "held":
            text = "is held at its last good state: an input breaks its contract."
            advice = "See which condition, and fix the input:"
        case "table", "stale":
            text = "is stale: no load has succeeded within its stale_after."
            commands = [_command("logs", writer.name) for writer in node.parents] if node else []
            advice = "Look at what loads it:" if commands else "Load it."
        case "pipeline", "ahead":
            text = "will not run on time: a tick with a time in the future used up its slots."
            advice, commands = "Take them back:", [_command("rewind")]
        case "table", "undeclared":
            text = "is still read, but no longer declared, so nothing refreshes it."
        case "table", "missing":
            text = "is read, but the store has no such table, and no pipeline writes it."
        case "table", "behind":
            text = f"is behind its parent master: {problem.detail}."
            advice, commands = "Build it again from the corrected parent, and lift it.", []
    if problem.is_notice:
        return Finding("warn", problem.kind, name, text, advice, tuple(commands[:3]))
    start: list[Node] = [node] if node else []
    if downstream := reachable(start, lambda each: each.children)[1:]:
        text += f" Downstream: {first_few([each.name for each in downstream], 3)}."
    return Finding("bad", problem.kind, name, text, advice, tuple(commands))


def _table_findings(table: TableView) -> Iterator[Finding]:
    name = table.name
    for source, count in table.quarantined.items():
        if count:
            text = f"has set aside {counted(count, 'row')} of {source}."
            advice = "See which, then mend them:"
            command = _command("quarantine", name, source)
            yield Finding("warn", "table", name, text, advice, (command,))
    for state, text, advice in (
        ("stale", "that the table's rows no longer match", "See why:"),
        ("pending", "waiting for a decision", "Review:"),
    ):
        if count := table.corrections.get(state, 0):
            text = f"has {counted(count, 'correction')} {text}."
            command = _command(f"correct {state}", name)
            yield Finding("warn", "table", name, text, advice, (command,))


def _command(verb: str, *names: str) -> str:
    """Return a command line that is safe to paste, whatever the names hold."""
    dashes = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["tablewright", *verb.split(), *dashes, *names])
