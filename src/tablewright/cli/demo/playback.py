"""Runs the demo's ticks and prints what they did. Every number is read from the store."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from textwrap import fill
from typing import Any

from tablewright.api.store import Store
from tablewright.cli.output import say
from tablewright.declarations.wording import counted
from tablewright.errors import PipelineError
from tablewright.pipelines.project import Project
from tablewright.pipelines.tick.result import Run

RELEASE = "paper"
_MONDAY_MORNING = time(6, tzinfo=UTC)
_ROW = "  {:<12}{:<37}{:<13}{}"


def tick_after(day: date) -> datetime:
    """Return the first slot of `load` that sees the file of this date."""
    return datetime.combine(day + timedelta(days=-day.weekday() % 7), _MONDAY_MORNING)


def play(project: Project, days: Iterable[date], now: datetime) -> None:
    """Run a tick for each file, with a release after the first. Then correct a cell, and tick."""
    with project.open_store() as store:
        say(_ROW.format("Tick", "Rows of admissions", "Refresh", "Quarantine"))
        runs: list[Run] = []
        versions: dict[date, int] = {}
        for tick in dict.fromkeys(map(tick_after, days)):
            runs.append(_tick(project, tick))
            say(_ROW.format(str(tick.date()), *_changes(runs[-1])).rstrip())
            if not store.table("counts").count():
                raise PipelineError(f"On {tick.date()} the feed has no usable count but for 'US'.")
            if not versions:
                store.release(RELEASE)
            versions[tick.date()] = store.version
        say("")
        _print_topic("History", _describe_history(store, versions))
        _print_topic("Contracts", _describe_contracts(runs[0]))
        _print_topic("Correction", _make_correction(project, store, now))
    files = sorted(path.name for path in (project.settings.root / "out").glob("*.csv"))
    _print_topic("Export", f"A second pipeline kept {' and '.join(files)} in out/ current.")


def _tick(project: Project, now: datetime) -> Run:
    run = project.run(now=now, quiet=True)
    if not run.ok:
        raise PipelineError(f"The tick of {now.date()} failed.\n{run.trouble()}")
    return run


def _changes(run: Run) -> tuple[str, str, str]:
    write = run.artifacts["load"]
    moves = [move for stage in run.stages for move in stage.quarantine]
    strategies = dict.fromkeys(s.strategy for s in run.stages if s.strategy != "unchanged")
    return (
        _amounts(new=write.added, revised=write.changed, withdrawn=write.removed) or "no change",
        ", ".join(strategies),
        _amounts(
            set_aside=sum(move.quarantined for move in moves),
            released=sum(move.released for move in moves),
        ),
    )


def _amounts(**counts: int) -> str:
    return ", ".join(f"{n:,} {word.replace('_', ' ')}" for word, n in counts.items() if n)


def _describe_history(store: Store, versions: dict[date, int]) -> str:
    week = _value(store, "select max(date) from weekly", release=RELEASE)
    totals = {tick: _total(store, week, version=version) for tick, version in versions.items()}
    steps = [f"{n:,} on {next(ticks)}" for n, ticks in groupby(totals, key=totals.__getitem__)]
    return (
        f"Every version stays readable. The week of {week} had a total of "
        f"{', '.join(steps[:-1][:2] + steps[-1:])}. The release {RELEASE!r}, made after the "
        f"first tick, still says {_total(store, week, release=RELEASE):,}."
    )


def _describe_contracts(first: Run) -> str:
    ensured = [each for stage in first.stages for each in stage.postconditions]
    proved = [each for each in ensured if each.how != "data"]
    example = "".join(f", such as `{each.condition}` in {each.table}," for each in proved[-2:-1])
    return (
        f"{len(proved)} of {len(ensured)} promises{example} are proved from the SQL and never "
        "checked on data. A row that breaks `value >= 0` waits in quarantine until it is mended."
    )


def _make_correction(project: Project, store: Store, now: datetime) -> str:
    """Correct a quarantined cell, or else the latest one, run a tick, and describe the effect."""
    cells = store.quarantined("counts", "admissions")
    cells = cells if len(cells) else store.table("counts").read()
    [cell] = cells.sort_by([("date", "descending"), ("location", "ascending")])[:1].to_pylist()
    week, prior = cell["date"], cell["value"]
    value, before = max(prior or 0, 0) + 40, _total(store, week)
    corrections = store.corrections("admissions")
    proposal = corrections.propose(
        {"date": week, "location": cell["location"]},
        "value",
        prior=prior,
        value=value,
        evidence_type="source_document",
        evidence_ref="made up for the demo",
    )
    corrections.decide(proposal.id, "accept", reason="made up for the demo")
    left = _tick(project, now).refresh["counts"].quarantined
    return (
        f"A made-up review sets {cell['location_name']} in the week of {week} from "
        f"{'missing' if prior is None else prior} to {value}. Today's tick takes that week's "
        f"total from {before:,} to {_total(store, week):,}, and leaves "
        f"{counted(left, 'row') if left else 'nothing'} in quarantine."
    )


def _total(store: Store, week: object, **when: int | str) -> int:
    query = "select coalesce(sum(total), 0) from weekly where date = ?"
    return int(_value(store, query, [week], **when))


def _value(store: Store, *query: Any, **when: Any) -> Any:
    return store.sql(*query, **when)[0][0].as_py()


def _print_topic(topic: str, text: str) -> None:
    first, rest = f"{topic:<12}", " " * 12
    say(fill(text, 80, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False))
