"""Hashes the part of a project that a pipeline's rows depend on, for `skip_unchanged`."""

import re
from itertools import chain
from pathlib import Path, PurePath

from tablewright.declarations.code import CodeUsed, first_digest
from tablewright.declarations.plans import Work
from tablewright.pipelines.calls.files import source_files
from tablewright.pipelines.calls.job import Job
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.digests import digest

# Code that uses one of these may run any module.
_RUNS_BY_NAME = {"import_module", "__import__", "run_module", "exec", "eval"}
_LISTS_FILES = {"glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk"}
_BETWEEN_NAMES = re.compile(r"""[/\\\s"'*?{}=]""")


def code_digest(job: Job) -> str:
    """Hash the function, its resources' functions, the files they may read, and its tables."""
    function, work = job.pipeline.function, job.pipeline.work
    used = [first_digest(f) for f in (function, *job.resources.factories_for(function))]
    words = _words(work, used)
    files = [
        # A file edited since loading matches neither its old nor its new hash.
        (name.as_posix(), path.read_bytes(), path.stat().st_mtime > job.loaded_at)
        for path in source_files(job.root)
        if _may_be_read(name := path.relative_to(job.root), words)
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


def _may_be_read(name: Path, words: set[str]) -> bool:
    """Whether code with these words may open the file: by its name's end, or through its folder."""
    endings = {name.name[start:] for start in range(len(name.stem) + 1)}
    ways = _RUNS_BY_NAME if name.suffix == ".py" else {*_LISTS_FILES, *name.parent.parts}
    return not words.isdisjoint((endings | ways) - {PACKAGE, ""})
