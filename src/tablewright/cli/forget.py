"""The `forget` command."""

from pathlib import Path

from tablewright.cli.history import print_purge
from tablewright.cli.options import HERE, JsonOutcome, Where, split_pairs
from tablewright.cli.output import print_result, progress
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.pipelines.tick.log_output import log_path


def forget(
    *identity: str,
    yes: bool = False,
    lose: bool = False,
    undo: bool = False,
    log: list[Path] | None = None,
    message: str | None = None,
    json: JsonOutcome = False,
    place: Where = HERE,
) -> None:
    """Erase one person from every table and log, for good, and keep them out of later writes.

    Parameters
    ----------
    identity
        A column and its value, as in patient_id=K7. Several are the parts of one id.
    yes
        Go ahead. Without it, the command only shows what it would do, and fails.
    lose
        Go ahead even if a release would lose a table that cannot be made again.
    undo
        Let the person's rows in again. What was erased stays erased.
    log
        A further log file to mask, such as cron's output. May be repeated.
    message
        A note for the log, such as the request's reference.
    """
    values = split_pairs(list(identity), "forget", "patient_id=ID")
    if len(values) < len(identity):
        raise DefinitionError("A column is given twice. Forget one person at a time.")
    if not all(path.is_file() for path in log or ()):
        raise NotFoundError("A file given with --log is not there. Check its path.")
    with place.open_existing() as store, progress("Forgetting"):
        if undo:
            store.forget(values, undo=True, message=message)
            print_result({"barred": False}, "The bar is lifted. Load the rows again.", json)
            return
        logs = [log_path(place.settings()), *(log or ())]
        outcome = store.forget(values, message=message, lose=lose, dry_run=not yes, logs=logs)
    print_purge(outcome, json)
