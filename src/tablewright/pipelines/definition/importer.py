"""Imports a project's files, under names that do not depend on where the project is.

`pipelines/flu.py` is `pipelines.flu`, and `helpers.py` beside `pipelines/` is `helpers`. A file
in `pipelines/` may also be imported by its bare name. Installed packages come first, so that
`pipelines/calendar.py` hides nothing.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from tablewright.declarations.registry import Registration, collecting

PACKAGE = "pipelines"


class ProjectModules:
    """One project's modules. Only the active project's are in `sys.modules`."""

    _active: ClassVar[ProjectModules | None] = None

    def __init__(self, root: Path) -> None:
        self.root = root
        self.declarations: list[Registration] = []
        """The declarations of the modules that were imported without error."""
        self.imported: list[ModuleType] = []
        self._names = {PACKAGE}
        self._inactive: dict[str, ModuleType] = {}
        self._finders = (_ProjectFinder(self, first=True), _ProjectFinder(self, first=False))

    def activate(self) -> None:
        """Make this project's modules the importable ones."""
        if ProjectModules._active is self:
            return
        if other := ProjectModules._active:
            other._inactive = _pop_modules(other._names)
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in other._finders]
        _pop_modules({PACKAGE})
        sys.modules.update(self._inactive)
        sys.meta_path.insert(0, self._finders[0])
        sys.meta_path.append(self._finders[1])
        ProjectModules._active = self

    def import_file(self, path: Path) -> ModuleType:
        """Import a file under `pipelines/`."""
        parts = path.relative_to(self.root).with_suffix("").parts
        if any("." in part for part in parts):
            raise ImportError("A module's file and folders can have no dot in their names.")
        return import_module(".".join(parts).removesuffix(".__init__"))

    def find(self, name: str, folders: Sequence[str]) -> ModuleSpec | None:
        for folder in folders:
            loader: Any = lambda name, path: _CollectingLoader(name, path, self)  # noqa: E731
            if spec := FileFinder(folder, (loader, [".py"])).find_spec(name):
                self._names.add(name.partition(".")[0])
                return spec
        return None

    def find_before_installed(self, name: str, folders: Sequence[str] | None) -> ModuleSpec | None:
        """Find the project's packages, and its helpers where Python would find them anyway."""
        if folders is not None:
            return self.find(name, folders) if name.partition(".")[0] in self._names else None
        if name == PACKAGE:
            return self.find(name, [str(self.root)])
        if sys.path and os.path.abspath(sys.path[0]) == str(self.root):
            spec = FileFinder(str(self.root), (SourceFileLoader, [".py"])).find_spec(name)
            if spec and spec.loader:
                return self.find(name, [str(self.root)])
        return None

    def find_after_installed(self, name: str) -> ModuleSpec | None:
        """Find a helper, or a pipeline file by its bare name."""
        helper = self.find(name, [str(self.root)])
        # A plain folder, such as one of data, must not hide the pipeline file of its name.
        if not (helper and helper.loader) and self.find(name, [str(self.root / PACKAGE)]):
            return ModuleSpec(name, _AliasLoader(f"{PACKAGE}.{name}"))  # type: ignore[arg-type]
        return helper


class _ProjectFinder:
    def __init__(self, modules: ProjectModules, *, first: bool) -> None:
        self._modules, self._first = modules, first

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._first:
            return self._modules.find_after_installed(name) if path is None else None
        parent = sys.modules.get(name.rpartition(".")[0])
        if parent and parent.__name__ == f"{PACKAGE}.{name.rpartition('.')[0]}":
            real = f"{PACKAGE}.{name}"
            found = self._modules.find(real, path or ())
            return found and ModuleSpec(name, _AliasLoader(real))  # type: ignore[arg-type]
        return self._modules.find_before_installed(name, path)


class _CollectingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, modules: ProjectModules) -> None:
        super().__init__(name, path)
        self._modules = modules

    def path_stats(self, path: str) -> dict[str, Any]:
        # Bytecode is normally trusted to the second, which misses a quick edit of equal length.
        status = os.stat(path)
        return {"mtime": status.st_mtime_ns, "size": status.st_size}

    def exec_module(self, module: ModuleType) -> None:
        with collecting() as declared:
            super().exec_module(module)
        self._modules.declarations += declared
        self._modules.imported.append(module)


class _AliasLoader:
    """Gives a module a second name without running its file twice."""

    def __init__(self, real: str) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._real)


def _pop_modules(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
