"""Child processes that start in milliseconds, because their parent has done the imports."""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import tablewright as tw
from tablewright.cli import main

PATIENCE_SECONDS = 300
_UNUSED = ("__main__", "dask", "delta", "excel", "sas")


class Ended(NamedTuple):
    code: int
    output: str

    def is_clean(self, code):
        """Whether it ended with this code, in Tablewright's own words."""
        return self.code == code and "Traceback" not in self.output


def child_context():
    context = multiprocessing.get_context("forkserver")
    modules = [module.name for module in pkgutil.walk_packages(tw.__path__, "tablewright.")]
    wanted = [name for name in modules if not any(word in name for word in _UNUSED)]
    context.set_forkserver_preload(["pytest", "pyarrow.dataset", "pandas", *wanted])
    return context


def command(folder, url, *arguments, setup=None, meanwhile=None):
    """Run `tablewright` in a child, which first calls `setup`, while this one calls `meanwhile`."""
    with tempfile.NamedTemporaryFile() as output:
        environment = {"TABLEWRIGHT_STORE": url, "TABLEWRIGHT_HOME": str(folder / "home")}
        given = folder, environment, [str(word) for word in arguments], setup, output.name
        child = child_context().Process(target=_command, args=given)
        child.start()
        try:
            if meanwhile:
                meanwhile()
            child.join(PATIENCE_SECONDS)
        finally:
            child.kill()
        return Ended(child.exitcode, Path(output.name).read_text())


def _command(folder, environment, arguments, setup, output):
    os.chdir(folder)
    os.environ.update(environment)
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    if setup:
        setup()
    sys.exit(main(arguments))
