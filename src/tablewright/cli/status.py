"""The `status` and `logs` commands. `pipelines/status/health.py` lists the findings."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated

from cyclopts import Parameter

from tablewright.cli.options import HERE, Json, Where
from tablewright.cli.output import print_result
from tablewright.declarations.names import suggestion
from tablewright.errors import NotFoundError
from tablewright.ledger.history import History
from tablewright.ledger.records import RunDetails, RunRecord
from tablewright.pipelines.listing import Listing, cell_text, printable
from tablewright.schedule.instants import zone

_RUN_COLUMNS = ("id", "pipeline", "state", "cause", "slot", "last_slot", "slots", "seconds")


def status(*, now: str | None = None, json: Json = False, where: Where = HERE) -> int:
    """Show how each pipeline and table stands. Exits with 1 if there is a problem to fix.

    Parameters
    ----------
    now
        Judge staleness and next runs as of this time.
    """
    summary = where.load(or_store=True).standing(now)
    print_result(vars(summary), repr(summary), json)
    return 0 if all(problem.is_notice for problem in summary.problems) else 1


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
    settings = where.settings()
    tz = zone(settings.tz)
    with History(settings.location) as ledger:
        if run is None or history:
            runs = ledger.runs(run, limit=limit)[::-1]
            if run is not None and not ledger.runs(run, limit=1):
                raise _no_run_error(ledger, run)
            shown = Listing((_in_zone(record, tz) for record in runs), empty="No runs yet.")
            table = shown.table(*_RUN_COLUMNS, "reason")
            print_result([record._asdict() for record in runs], table, json)
            return
        record = _find_run(ledger, run)
        details = ledger.details(record.id)
    document = record._asdict() | {
        "logs": [line._asdict() for line in details.logs],
        "failures": [error._asdict() for error in details.errors],
        "metrics": [{"name": name, "value": value} for name, value in details.metrics],
        "events": [event._asdict() for event in details.events],
    }
    print_result(document, printable("\n".join(_run_lines(record, details, tz))), json)


def _find_run(ledger: History, run: str) -> RunRecord:
    if records := ledger.runs(run, limit=1):
        return records[0]
    if run.isdecimal() and len(run) < 20:
        return ledger.run(int(run))
    raise _no_run_error(ledger, run)


def _no_run_error(ledger: History, pipeline: str) -> NotFoundError:
    hint = suggestion(pipeline, ledger.states().keys() - {pipeline})
    return NotFoundError(
        f"No run of {pipeline!r} is recorded.{hint} `tablewright logs` lists the latest runs."
    )


def _in_zone(run: RunRecord, tz: tzinfo) -> RunRecord:
    last_slot = run.last_slot and run.last_slot.astimezone(tz)
    return run._replace(slot=run.slot.astimezone(tz), last_slot=last_slot)


def _run_lines(run: RunRecord, details: RunDetails, tz: tzinfo) -> Iterator[str]:
    took = "" if run.seconds is None else f" in {run.seconds:.1f} s"
    slot = cell_text(run.slot.astimezone(tz))
    yield f"Run {run.id}: {run.pipeline} for {slot} ({run.cause}), {run.state}{took}"
    if run.reason and not details.errors:
        yield run.reason
    yield from (record.line(tz) for record in details.logs)
    yield from (f"Metric {name} = {value}" for name, value in details.metrics)
    for error in details.errors:
        if error.plan:
            yield f"In plan {error.plan}:"
        yield error.traceback.rstrip() or str(error)
