"""Runs the demo's ticks and prints what they did. Every number is read from the store."""

from collections.abc import Mapping
from datetime import date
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
_ROW = "  {:<12}{:<42}{}"


def play(project: Project, files: Mapping[date, bytes]) -> None:
    """Tick on all files but the last, and make a release. Tick on that one, and on a correction."""
    runs, days = [], list(files)
    with project.open_store() as store:
        for arriving in filter(None, (days[:-1], days[-1:])):
            for day in arriving:
                (project.settings.root / "feed" / f"flu_{day}.csv").write_bytes(files[day])
            runs.append(_tick(project))
            if not store.table("counts").count():
                raise PipelineError(f"On {day} the feed has no usable count but for 'US'.")
            if len(runs) == 1:
                store.release(RELEASE)
        _print_vintages(store)
        _print_topic("Vintages", _describe_vintages(store, days[0]))
        if len(runs) > 1:
            _print_topic("Refresh", _describe_refresh(runs[-1]))
        _print_topic("Contracts", _describe_contracts(runs[0]))
        _print_topic("Correction", _make_correction(project, store))
    out = sorted(path.name for path in (project.settings.root / "out").glob("*.csv"))
    _print_topic("Export", f"A pipeline kept {' and '.join(out)} in out/ current.")


def _tick(project: Project) -> Run:
    run = project.run(quiet=True)
    if not run.ok:
        raise PipelineError(f"The tick failed.\n{run.trouble()}")
    return run


def _print_vintages(store: Store) -> None:
    say(_ROW.format("Vintage", "Rows of admissions", "In quarantine"))
    for row in store.sql("from admissions_vintage_dates order by as_of").to_pylist():
        changes = _amounts(new=row["added"], revised=row["changed"], withdrawn=row["removed"])
        aside = store.table("admissions_quarantine_counts").count(as_of=row["as_of"])
        say(_ROW.format(str(row["as_of"]), changes or "no change", aside or "").rstrip())
    say("")


def _amounts(**counts: int) -> str:
    return ", ".join(f"{n:,} {word}" for word, n in counts.items() if n)


def _describe_vintages(store: Store, first: date) -> str:
    week = _value(store, "select max(date) from triangle", as_of=first)
    cells = store.sql("from triangle where date = ? order by as_of", [week]).to_pylist()
    by_total = groupby(cells, key=lambda cell: cell["total"] or 0)
    steps = [f"{total:,} on {next(same)['as_of']}" for total, same in by_total]
    return (
        f"The week of {week} had a total of {', '.join(steps[:-1][:2] + steps[-1:])}. "
        f"As of {first}, weekly still says {_total(store, week, as_of=first):,}."
    )


def _describe_refresh(last: Run) -> str:
    maintained = [stage.node for stage in last.stages if stage.strategy == "incremental"]
    return (
        f"The last file came after the release {RELEASE!r}. From its changes alone, a tick "
        f"updated {', '.join(maintained) or 'nothing'}."
    )


def _describe_contracts(first: Run) -> str:
    ensured = [each for stage in first.stages for each in stage.postconditions]
    proved = [each for each in ensured if each.how != "data"]
    example = "".join(f", such as `{each.condition}` in {each.table}," for each in proved[-2:-1])
    return (
        f"{len(proved)} of {len(ensured)} promises{example} are proved from the SQL and never "
        "checked on data. A row that breaks `value >= 0` waits in quarantine until it is mended."
    )


def _make_correction(project: Project, store: Store) -> str:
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
    left = _tick(project).refresh["counts"].quarantined
    return (
        f"A made-up review sets {cell['location_name']} in the week of {week} from "
        f"{'missing' if prior is None else prior} to {value}. The next tick takes that week's "
        f"total from {before:,} to {_total(store, week):,}, and leaves "
        f"{counted(left, 'row') if left else 'nothing'} in quarantine."
    )


def _total(store: Store, week: object, **when: date) -> int:
    query = "select coalesce(sum(total), 0) from weekly where date = ?"
    return int(_value(store, query, [week], **when))


def _value(store: Store, *query: Any, **when: Any) -> Any:
    return store.sql(*query, **when)[0][0].as_py()


def _print_topic(topic: str, text: str) -> None:
    first, rest = f"{topic:<12}", " " * 12
    say(fill(text, 80, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False))
