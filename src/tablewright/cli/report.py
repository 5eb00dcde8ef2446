"""The `report` command."""

from typing import Annotated

from cyclopts import Parameter

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import say
from tablewright.report.page import DEFAULT_HISTORY, write_report


def report(
    *,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    history: int = DEFAULT_HISTORY,
    now: str | None = None,
    where: Where = HERE,
) -> None:
    """Write one HTML file that shows how the project stands. It holds no cell values.

    Parameters
    ----------
    output
        The file to write, or a folder for it. By default report.html in the project's folder.
    history
        How many runs of each pipeline, and versions of each table, to show.
    now
        Judge staleness and next runs as of this time.
    """
    say(f"Wrote {write_report(where.load(or_store=True), output, now=now, history=history)}")
