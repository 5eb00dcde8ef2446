"""The `demo` command."""

import os
import shlex
import shutil
from datetime import date, timedelta
from pathlib import Path

from tablewright.cli.demo.feed import generate, vintages
from tablewright.cli.demo.playback import RELEASE, play
from tablewright.cli.output import say
from tablewright.errors import Error
from tablewright.pipelines.definition.settings import SETTINGS_FILE, STORE_VARIABLE
from tablewright.pipelines.project import load
from tablewright.report.page import write_report

PROJECT = Path(__file__).with_name("project")
_NEXT = f"""
Try next:
  cd {{folder}}
  tablewright status
  tablewright diff admissions --since {RELEASE} --limit 10
  tablewright sql "from weekly order by date desc limit 3" --as-of {{first}}
  tablewright check
Then read pipelines/flu.py: it is the whole project."""


def demo(folder: Path, /, *, data: Path | None = None) -> None:
    """Create an example project, and load some weeks of a feed that revises its past.

    Parameters
    ----------
    folder
        Where to create it. The folder must be new or empty.
    data
        A folder of files such as flu_2024-11-30.csv, to play in place of the made-up feed.
        They have the columns date, location, location_name and value.
    """
    files = _create(folder, data)
    # Name the store, so that the demo never writes to the one in TABLEWRIGHT_STORE.
    project = load(folder, store=folder / "warehouse.duckdb")
    feed = "the feed you gave" if data else "a made-up flu feed"
    say(f"Created a project in {folder}.")
    say(f"It loads {feed} from feed/, and keeps what was known when.\n")
    play(project, files)
    say(f"{'Report':<12}Open {write_report(project, folder / 'report.html')} in a browser.")
    quoted = shlex.quote(str(folder)) if os.name != "nt" else f'"{folder}"'
    say(_NEXT.format(folder=quoted, first=min(files)))
    if os.environ.get(STORE_VARIABLE):
        say(f"Unset {STORE_VARIABLE} first, or those commands will use that store.")


def _create(folder: Path, data: Path | None) -> dict[date, bytes]:
    """Create the project with an empty feed, and return the files that are to arrive in it."""
    today = date.today()
    try:
        files = vintages(data) if data else generate(today - timedelta(today.isoweekday() % 7 + 1))
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise Error(f"{folder} already exists, and was left alone. Name a new or empty folder.")
        for name in ("pipelines", "feed"):
            (folder / name).mkdir(parents=True)
        for name in (SETTINGS_FILE, "pipelines/flu.py"):
            # Copy contents but not modes: an installed package's files may be read-only.
            shutil.copyfile(PROJECT / name, folder / name)
    except OSError as error:
        raise Error(f"The project could not be created: {error}") from None
    return files
