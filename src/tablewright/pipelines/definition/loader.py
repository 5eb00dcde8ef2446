"""Collects the declarations in a project's .py and .sql files. A broken file stops no other."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tablewright.declarations.pipeline import BrokenPipeline, Pipeline
from tablewright.declarations.registry import Registration, collecting
from tablewright.errors import DefinitionError
from tablewright.pipelines.definition.importer import PACKAGE, ProjectModules
from tablewright.pipelines.secrets import redact

# Recognised by module name, since a project without tables need not import these.
_TABLE_MODULES = ("tablewright.declarations.table", "tablewright.declarations.derived")
# The end of a .sql file's name in Python source. After `*` or `{name}` it is empty and matches all.
_QUERY_FILE = r"""(\w*)\.sql["']"""


class BuildError(NamedTuple):
    """Why a file, or the pipeline or table `name` in it, is not part of the project."""

    file: str
    line: int | None
    message: str
    name: str | None = None
    lacks: str | None = None
    """The input, or the imported file, whose absence is the fault."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(filter(None, [place, self.name, self.message]))


class Declarations:
    """The declarations of the files under `root`, and the errors of those that did not load."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")
        self.errors: list[BuildError] = []
        self.modules = ProjectModules(root)
        self.modules.activate()
        self.entries = self.modules.declarations
        files = list(visible_files(root / PACKAGE))
        self._read_each([path for path in files if path.suffix == ".py"], self.modules.import_file)
        self._add_preimported_tables()
        # Before any pipeline runs, and perhaps fills a cache that a derived function shares.
        for entry in self.entries:
            if code := getattr(entry.declaration, "code_version", None):
                code.freeze()
        self._failed_files = [error.file for error in self.errors]
        self._read_each([path for path in files if path.suffix == ".sql"], self._read_query)

    @property
    def pipelines(self) -> list[Pipeline | BrokenPipeline]:
        """The pipelines, in file and line order."""
        found = [d for d, _, _ in self.entries if isinstance(d, Pipeline | BrokenPipeline)]
        return sorted(found, key=lambda pipeline: (pipeline.file.split(os.sep), pipeline.line))

    def relative(self, file: str) -> str:
        """Return a file's path from the project's folder, with forward slashes."""
        return file.removeprefix(self._prefix).replace(os.sep, "/")

    def _read_each(self, paths: list[Path], read: Callable[[Path], object]) -> None:
        for path in paths:
            try:
                read(path)
            except (Exception, SystemExit) as error:
                self.errors.append(self._file_error(path, error))

    def _add_preimported_tables(self) -> None:
        """Add the tables of modules that were imported before loading, and so not collected."""
        candidates = [
            (value, module.__file__ or "", 1)
            for module in self.modules.imported
            for value in vars(module).values()
        ]
        for pipeline in self.pipelines:
            if isinstance(pipeline, Pipeline):
                values = [source for _, source in pipeline.inputs]
                values += [target.declaration for target in pipeline.work.writes.tables]
                candidates += [(value, pipeline.file, pipeline.line) for value in values]
        known = {id(entry.declaration) for entry in self.entries}
        for value, file, line in candidates:
            if type(value).__module__ in _TABLE_MODULES and id(value) not in known:
                known.add(id(value))
                self.entries.append(Registration(value, file, line))
                candidates += [(source, file, line) for source in getattr(value, "upstream", ())]

    def _read_query(self, path: Path) -> None:
        from tablewright.declarations.derived import Derived, derived_from_file

        if any(part.startswith("_") for part in path.relative_to(self.root).parts):
            return
        with collecting():
            derived = derived_from_file(path)
        # A file that Python code gave to tw.derived, to add a contract, is declared already.
        if not any(
            isinstance(other, Derived) and other.query == derived.query and file.endswith(".py")
            for other, file, _ in self.entries
        ):
            self._check_not_in_failed_file(path)
            self.entries.append(Registration(derived, str(path), 1))

    def _check_not_in_failed_file(self, query: Path) -> None:
        """Raise if a broken Python file names this .sql file, since it may add a contract."""
        for file in self._failed_files:
            source = (self.root / file).read_text(encoding="utf-8", errors="replace")
            for stem in re.findall(_QUERY_FILE, source):
                if query.stem.endswith(stem):
                    raise DefinitionError(
                        f"{file} does not load, and may give this query a contract. Fix it first."
                    )

    def _file_error(self, path: Path, error: BaseException) -> BuildError:
        places: list[tuple[str, int | None]] = []
        modules = []
        trace = error.__traceback__
        while trace:
            places.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
            if trace.tb_frame.f_code.co_name == "<module>":
                modules.append(places[-1][0])
            trace = trace.tb_next
        message = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            modules.append(places[-1][0])
            message = error.msg
        in_project = [place for place in places if self._is_project_file(place[0])]
        line = next((line for file, line in reversed(in_project) if file == str(path)), None)
        if in_project and in_project[-1][0] != str(path):
            message += f" (in {self.relative(in_project[-1][0])}:{in_project[-1][1]})"
        message = redact(f"{type(error).__name__}: {message}")
        imported = [file for file in modules if self._is_project_file(file) and file != str(path)]
        lacks = self.relative(imported[-1]) if imported else None
        return BuildError(self.relative(str(path)), line, message, lacks=lacks)

    def _is_project_file(self, file: str) -> bool:
        return file.startswith(self._prefix) and "site-packages" not in file


def visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth, in order, without hidden files and bytecode."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
