"""Lists and copies the files that go with a task: its output folder and the project's source."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tablewright.errors import PipelineError
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.loader import visible_files

_CODE = (".py", ".sql")
_LARGEST_DATA_FILE = 2**20


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each file at any depth, with its name relative to `folder`."""
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in sorted(names):
            path = Path(parent, name)
            yield path.relative_to(folder).as_posix(), path


def read_folder(folder: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in files_in(folder)}


def write_folder(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        prepare_path(folder, name).write_bytes(content)


def prepare_path(folder: Path, name: str) -> Path:
    """Return a path inside `folder`, creating its parent folders."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise PipelineError(f"The file name {name!r} leads out of its folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def source_files(root: Path) -> Iterator[Path]:
    """Yield the project's modules and packages, and the small files in its pipelines folder."""
    imported = {name.partition(".")[0] for name in list(sys.modules)}
    for entry in sorted(root.iterdir()):
        if entry.is_file() and entry.suffix in _CODE:
            yield entry
        elif (
            entry.name == PACKAGE or entry.name in imported or os.path.isfile(entry / "__init__.py")
        ):
            for path in visible_files(entry):
                is_data = entry.name == PACKAGE and _is_small(path)
                if is_data or (path.suffix in _CODE and path.is_file()):
                    yield path


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_DATA_FILE
