"""Hashes the part of a project that a pipeline's rows depend on, for `skip_unchanged`."""

import re
from itertools import chain
from pathlib import Path, PurePath

from tablewright.declarations.code import CodeUsed, first_digest
from tablewright.declarations.plans import Work
from tablewright.pipelines.calls.files import source_files
from tablewright.pipelines.calls.job import Job
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.loader import visible_files
from tablewright.pipelines.digests import digest, file_digest

# Code that uses one of these may run any module.
_RUNS_BY_NAME = {"import_module", "__import__", "run_module", "exec", "eval"}
_LISTS_FILES = {"glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk"}
_BETWEEN_NAMES = re.compile(r"""[/\\\s"'`*?{}()<>[\],;:=]""")
_SEARCHED_BYTES = 2**20


def code_digest(job: Job) -> str:
    """Hash the function, its resources' functions, the files they may read, and its tables."""
    function, work = job.pipeline.function, job.pipeline.work
    used = [first_digest(f) for f in (function, *job.resources.factories_for(function))]
    files = [
        # A file edited since loading matches neither its old nor its new hash.
        (
            path.relative_to(job.root).as_posix(),
            file_digest(path),
            path.stat().st_mtime > job.loaded_at,
        )
        for path in _files_named(job.root, _words(work, used))
    ]
    declared = [target.declaration for target in work.writes.tables]
    tables = [table and (table.columns, table.key, table.options()) for table in declared]
    return digest([[each.digest for each in used], files, tables])


def _words(work: Work, used: list[CodeUsed]) -> set[str]:
    """Return the parts of all texts from which the function could get a file's name."""
    code = [*used, *map(first_digest, work.functions)]
    listed = [each for each in (work.for_each, work.analyses) if isinstance(each, list)]
    given = (value for arguments in chain([work.args], *listed) for value in arguments.values())
    texts = {str(value) for value in given if isinstance(value, str | PurePath)}
    texts.update(*(each.texts for each in code))
    return {word for text in texts for word in _BETWEEN_NAMES.split(text)}


def _files_named(root: Path, words: set[str]) -> list[Path]:
    """Return the files that these words may name, and those that such a script or template may."""
    files = set(filter(Path.is_file, chain(source_files(root), visible_files(root / PACKAGE))))
    found: set[Path] = set()
    while new := {path for path in files - found if _may_be_read(path.relative_to(root), words)}:
        found |= new
        # The words of a module came with its code, without its comments.
        for path in (path for path in new if path.suffix != ".py"):
            with path.open(encoding="utf-8", errors="replace") as file:
                words = words.union(_BETWEEN_NAMES.split(file.read(_SEARCHED_BYTES)))
    return sorted(found)


def _may_be_read(name: Path, words: set[str]) -> bool:
    """Whether code with these words may open the file: by its name's end, or through its folder."""
    endings = {name.name[start:] for start in range(len(name.stem) + 1)}
    if not words.isdisjoint({".", f"{name.stem}."}):
        endings.add(name.suffix[1:])
    ways = _RUNS_BY_NAME if name.suffix == ".py" else {*_LISTS_FILES, *name.parent.parts}
    return not words.isdisjoint((endings | ways) - {PACKAGE, ""})
