"""What needs a person, and what they should do about it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from tablewright.declarations.durations import positive_seconds
from tablewright.pipelines.health import Problem
from tablewright.pipelines.nodes import Node, reachable
from tablewright.pipelines.project import Project
from tablewright.pipelines.standing import Standing
from tablewright.report.tables import StoreView, TableView
from tablewright.report.words import TONES, Tone, counted, distance

_MISSED_TICKS = 3


class Finding(NamedTuple):
    """`subject` is a name, which `text` follows. `kind` is pipeline, table, file or empty."""

    tone: Tone
    kind: str
    subject: str
    text: str
    advice: str
    commands: tuple[str, ...] = ()


def findings(
    project: Project, standing: Standing, store: StoreView, now: datetime
) -> list[Finding]:
    """The worst first. A problem's `detail` may quote an exception, and is never used."""
    found = [*_of_ticks(project, standing, now), *_of_files(project)]
    if store.error:
        text = f"The store could not be read ({store.error}), so tables are not described."
        found.append(Finding("bad", "", "", text, "See why:", (_command("log"),)))
    for problem in standing.problems:
        if problem.kind != "file" and problem.condition != "quarantined":
            found.append(_of_problem(project, problem))
    for table in store.tables:
        found += _of_table(table)
    return sorted(dict.fromkeys(found), key=lambda finding: TONES.index(finding.tone))


def _of_ticks(project: Project, standing: Standing, now: datetime) -> Iterator[Finding]:
    run, tick = (_command("run"),), project.settings.tick
    if standing.last_tick is None:
        yield Finding("warn", "", "", "No tick has run yet.", "Have cron call:", run)
    elif tick:
        silence = (now - standing.last_tick).total_seconds()
        if silence > max(_MISSED_TICKS * positive_seconds(tick, "tick"), 60):
            last = distance(standing.last_tick, now)
            text = f"The last tick was {last}, but the project's tick is {tick}."
            yield Finding("bad", "", "", text, "Check that cron still calls:", run)


def _of_files(project: Project) -> Iterator[Finding]:
    for error in project.build_errors:
        where = f" at line {error.line}" if error.line else ""
        text = f"does not build{where}, so {error.name or 'what it declares'} is left out."
        yield Finding("bad", "file", error.file, text, "See the error:", (_command("check"),))


def _of_problem(project: Project, problem: Problem) -> Finding:
    name, graph = problem.name, project.graph
    commands: tuple[str, ...]
    if problem.kind == "pipeline":
        text = f"is failing: {problem.brief}.{_affected(graph.pipelines[name])}"
        commands = (_command("logs", problem.brief.split()[-1]), _command("retry", name))
        return Finding(
            "bad", "pipeline", name, text, "Fix what its log shows, then retry:", commands
        )
    node = next(table for table in graph.tables.values() if table.name == name)
    if problem.condition == "stale":
        text = "is stale: no load has succeeded within its stale_after."
        commands = tuple(_command("logs", writer.name) for writer in node.parents[:1])
        advice = "Look at what loads it:" if commands else "Load it."
        return Finding("warn", "table", name, text, advice, commands)
    if problem.condition == "held":
        text = f"is held at its last good state: an input breaks its contract.{_affected(node)}"
        advice = "See which condition, and fix the input:"
    else:
        text = f"could not be refreshed: {problem.brief}.{_affected(node)}"
        advice = "See the error:"
    return Finding("bad", "table", name, text, advice, (_command("status"),))


def _of_table(table: TableView) -> Iterator[Finding]:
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


def _affected(node: Node) -> str:
    below = reachable([node], lambda each: each.children)[1:]
    if not below:
        return ""
    more = f" and {len(below) - 3} more" if below[3:] else ""
    return f" Downstream: {', '.join(each.name for each in below[:3])}{more}."


def _command(verb: str, *names: str) -> str:
    """A line that is safe to paste, whatever the names hold."""
    dashes = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["tablewright", *verb.split(), *dashes, *names])
