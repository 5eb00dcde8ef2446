"""Finds the names and the modules that compiled code uses, without running it."""

import dis
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import NamedTuple

# The number of leading dots, and the dotted name.
Import = tuple[int, str]
# By path: the spec of the module that was imported from it, which a reload replaces, and its code.
_compiled: dict[str, tuple[object, CodeType]] = {}


class NamesUsed(NamedTuple):
    variables: tuple[str, ...]
    attributes: frozenset[str]
    imports: tuple[Import, ...]


@lru_cache(maxsize=4_096)
def references(code: CodeType) -> NamesUsed:
    """Return the global variables, attributes and imports of code and of the code inside it."""
    variables, attributes, imports = [], set(code.co_names), []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, members = steps[position - 2].argval, steps[position - 1].argval
            names = [f"{step.argval}.{member}".lstrip(".") for member in members or ()]
            imports += [(level, name) for name in names or [step.argval]]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            more = references(inner)
            variables += more.variables
            attributes |= more.attributes
            imports += more.imports
    return NamesUsed(tuple(variables), frozenset(attributes), tuple(imports))


def module_code(path: str) -> CodeType:
    """Compile a file. Once it is imported, ignore edits until a reload, as Python does."""
    loaded = (vars(m) for m in list(sys.modules.values()) if type(m) is ModuleType)
    spec = next((own["__spec__"] for own in loaded if own.get("__file__") == path), None)
    if spec is None or _compiled.get(path, [None])[0] is not spec:
        with open(path, "rb") as file:
            _compiled[path] = spec, compile(file.read(), path, "exec", dont_inherit=True)
    return _compiled[path][1]


def source_paths(level: int, name: str, importer: str) -> Iterator[str]:
    """Yield the source files that an import of a dotted name may run."""
    folder, parts = os.path.dirname(importer), name.split(".")
    if level:
        folder = os.path.normpath(os.path.join(folder, *[".."] * (level - 1)))
        parts.insert(0, "")
    else:
        # A pipeline's file has no place under its bare name, and is looked for beside the importer.
        with suppress(ImportError, ValueError):
            spec = find_spec(parts[0])
            places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
            folder = os.path.dirname(places[0]) if places and places[0] else folder
    for part in parts:
        folder = os.path.join(folder, part)
        yield from filter(os.path.isfile, (f"{folder}.py", os.path.join(folder, "__init__.py")))
