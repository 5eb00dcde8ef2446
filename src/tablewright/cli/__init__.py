"""The `tablewright` command line. `commands.py` lists the commands and the module of each."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from importlib import import_module
from io import TextIOWrapper
from typing import TYPE_CHECKING

from tablewright.errors import Error

if TYPE_CHECKING:
    from tablewright.pipelines.definition.settings import Settings
    from tablewright.pipelines.project import Project
    from tablewright.pipelines.tick.result import Run

# Cron calls these. They skip the parser, which takes longer to import than an idle tick takes.
_PLAIN_TICKS = (["run"], ["run", "--quiet"])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 0 fine, 1 failed, 2 misused, 130 interrupted."""
    owns_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        # A console that cannot show an arrow must not fail a run that has already happened.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments in _PLAIN_TICKS:
            if owns_process:
                _import_without_gc("tablewright.pipelines.project")
            from tablewright.pipelines.definition.settings import read_settings

            quiet = "--quiet" in arguments
            with in_project(read_settings()) as project:
                return exit_code(project.run(quiet=quiet), quiet=quiet)
        if owns_process:
            _import_without_gc("tablewright.cli.commands")
        from tablewright.cli.commands import dispatch

        return dispatch(arguments)
    except Error as error:
        from tablewright.pipelines.secrets import redact

        print(f"Error: {redact(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Silence the final flush too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1


def _import_without_gc(module: str) -> None:
    """Import a module, and exempt all that is loaded from garbage collection, to save time."""
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()


@contextmanager
def in_project(settings: Settings, *, may_be_empty: bool = False) -> Iterator[Project]:
    """Load a project and change to its folder, so that its relative paths start there."""
    from tablewright.pipelines.project import Project

    with chdir(settings.root):
        yield Project(settings, may_be_empty=may_be_empty)


def exit_code(run: Run, *, quiet: bool) -> int:
    """Return 0 if the run is ok. A quiet run still prints its errors, so that cron mails them."""
    if quiet and not run.ok:
        print(run.trouble(), file=sys.stderr)
    return 0 if run.ok else 1
