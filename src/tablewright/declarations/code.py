"""A hash of a function with the code and the values that it uses, the same in every process.

It follows the user's own functions, classes and modules. A library's go by their names.
"""

import copyreg
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from tablewright.declarations.bytecode import Import, module_code, references, source_paths

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen")
_WRAPPED = ("__wrapped__", "fget", "func")
_MAX_DEPTH = 100


class CodeVersion:
    """The `digest` of a function, which changes when the user edits it but not when it runs.

    A function may fill a cache or a list, so what changes during its calls is not an edit.
    """

    def __init__(self, function: Any, version: object = None) -> None:
        self._function, self._version = function, version
        self._digest = self._seen = ""
        self._frozen = False

    @property
    def digest(self) -> str:
        # Not taken earlier, since a module may define helpers and values below the function.
        if not self._digest:
            self.look_for_edits()
        return self._digest

    def look_for_edits(self) -> None:
        if not self._frozen and (now := self._hash()) != self._seen:
            self._digest = self._seen = now

    def ignore_changes(self) -> None:
        """Call this after running functions."""
        if not self._frozen:
            self._seen = self._hash()

    def freeze(self) -> None:
        """Keep the present digest. A project is edited in its files, and then loaded again."""
        self.look_for_edits()
        self._frozen = True

    def _hash(self) -> str:
        return _Hasher(self._function).hash((str(self._version), self._function))


class CodeUsed(NamedTuple):
    """A function's digest, and the names, texts and imported paths that went into it."""

    digest: str
    texts: frozenset[str]


@lru_cache(maxsize=1_024)
def first_digest(function: Any) -> CodeUsed:
    """A digest of a function and its modules, as they were when this process first asked for it.

    The modules count whole, since their other code may set a seed or prepare a connection.
    """
    hasher = _Hasher(function)
    hashes = [hasher.hash(function)]
    for path in sorted(filter(os.path.isfile, hasher.files)):
        hashes += hasher.module(path)
    return CodeUsed(hasher.hash(hashes), frozenset(hasher.texts))


class _Hasher:
    def __init__(self, function: Any) -> None:
        # The function's own package is the user's, even if it is installed.
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        # Each value is kept with its hash, so that its id is not used again.
        self._known: dict[object, tuple[object, str]] = {}
        self._depth = 0
        self.texts: set[str] = set()
        self.files: set[str] = set()

    def hash(self, value: Any, names: frozenset[str] | None = None) -> str:
        """`names` are the attributes that the code which uses the value mentions."""
        if type(value) is str:
            self.texts.add(value)
        if type(value) in _SCALARS:
            return hex(value) if type(value) is int else repr(value)
        key = (id(value), names) if isinstance(value, ModuleType) else id(value)
        if key not in self._known and self._depth < _MAX_DEPTH:
            self._known[key] = value, "cycle"
            self._depth += 1
            parts = [type(value).__qualname__]
            # What cannot be looked into, such as a connection or a lock, goes by its type.
            with suppress(Exception):
                parts.extend(self._parts(value, names))
            self._depth -= 1
            text = repr(parts).encode()
            self._known[key] = value, hashlib.sha256(text).hexdigest()[:32]
        return self._known.get(key, (value, "deep"))[1]

    def module(self, path: str) -> Iterator[str]:
        """Hash a file's code, and that of the user's files that it imports."""
        if path not in self._known:
            self._known[path] = path, ""
            self.texts.add(path)
            with suppress(SyntaxError, ValueError):
                code = module_code(path)
                yield self.hash(code)
                yield from self._imported(references(code).imports, path)

    def _parts(self, value: Any, names: frozenset[str] | None) -> Iterator[str]:
        kind = type(value)
        if kind in (list, tuple):
            yield from map(self.hash, value)
        elif kind is dict:
            yield from (self.hash(part) for item in list(value.items()) for part in item)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.hash, value))
        elif isinstance(value, CodeType):
            shape = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            yield self.hash((value.co_code, value.co_names, value.co_consts, shape))
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif _is_exported_method(value):
            yield value.__name__
        elif isinstance(value, MethodType):
            yield self.hash((value.__func__, value.__self__))
        elif isinstance(value, ModuleType | type):
            yield from self._namespace(value, names)
        elif kind.__module__.startswith("tablewright."):
            own = vars(value)
            yield self.hash([own.get(name) for name in ("name", "columns", "function", "query")])
        elif value is not os.environ:
            yield from self._object(value)

    def _function(self, function: FunctionType) -> Iterator[str]:
        code, space = function.__code__, function.__globals__
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
        if not self._is_own(space.get("__name__"), code.co_filename):
            # A library's decorator holds the user's function in its closure.
            inner = [cell for cell in cells if isinstance(cell, FunctionType)]
            yield self.hash((function.__module__, function.__qualname__, inner))
            return
        self.files.add(code.co_filename)
        variables, attributes, imports = references(code)
        yield self.hash((code, function.__defaults__, function.__kwdefaults__, vars(function)))
        names = None if "getattr" in variables else attributes
        for used in (*cells, *(space.get(name) for name in variables)):
            yield self.hash(used, names)
        yield from self._imported(imports, code.co_filename)

    def _namespace(self, value: ModuleType | type, names: frozenset[str] | None) -> Iterator[str]:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        about = vars(module) if module else {}
        place = about.get("__file__") or next(iter(about.get("__path__", ())), "")
        if not self._is_own(about.get("__name__"), place):
            yield getattr(value, "__qualname__", value.__name__)
            return
        members = {
            name: member
            for name, member in vars(value).items()
            if callable(member) or not name.startswith(("__", "_abc_"))
        }
        if isinstance(value, type):
            yield self.hash(value.__bases__)
        elif names and not names.isdisjoint(members):
            members = {name: members[name] for name in names.intersection(members)}
        for name in sorted(members):
            yield name + self.hash(members[name], names)

    def _object(self, value: Any) -> Iterator[str]:
        kind = type(value)
        yield self.hash(kind)
        if kind.__module__.startswith("pyarrow") and hasattr(value, "to_pylist"):
            yield repr(value.to_pylist())  # Its buffers can differ for equal values.
            return
        if kind is MappingProxyType:
            yield self.hash(dict(value))
        if callable(value) or hasattr(kind, "__get__"):
            yield self.hash([getattr(value, name, None) for name in _WRAPPED])
        try:
            reduce = copyreg.dispatch_table.get(kind)
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            recipe = ()
        # This is what pickle would store, but with sets in a fixed order.
        for part in [recipe] if isinstance(recipe, str) else recipe:
            yield self.hash(list(part) if isinstance(part, Iterator) else part)

    def _imported(self, imports: tuple[Import, ...], importer: str) -> Iterator[str]:
        """Hash the files that a function imports when it runs. To import them now could be slow."""
        for level, name in imports:
            for path in source_paths(level, name, importer):
                if self._is_own(name, path):
                    yield from self.module(path)

    def _is_own(self, module: str | None, file: str) -> bool:
        package = (module or "").partition(".")[0]
        if package == "tablewright" or package in sys.builtin_module_names:
            return False
        installed = "site-packages" in file or "dist-packages" in file
        return package == self._package if installed else not file.startswith(_STANDARD_LIBRARY)


def _is_exported_method(value: Any) -> bool:
    """Whether a module offers this method as a function, as `random` does, with hidden state."""
    if not isinstance(value, MethodType | BuiltinMethodType):
        return False
    module = sys.modules.get(type(value.__self__).__module__)
    return getattr(module, value.__name__, None) is value


def _is_set(cell: Any) -> bool:
    with suppress(ValueError):
        return cell.cell_contents is not cell
    return False
