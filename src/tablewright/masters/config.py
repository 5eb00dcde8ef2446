"""Loads and checks `master.yml`, which says where a master's builds are and what its keys are."""

import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import yaml

from tablewright.declarations import conditions
from tablewright.declarations.conditions import Condition
from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError, MasterError

MAX_CONFIG_BYTES = 1_000_000
_REQUIRED = ("name", "key", "snapshots", "current", "build_program")
_STRUCTURED = ("alt_keys", "parent", "deciders", "renames", "checks")
_OPTIONAL = (*_STRUCTURED, "parent_release", "history", "catalog", "encoding")


@dataclass(frozen=True)
class Parent:
    master: str
    libref: str


@dataclass(frozen=True)
class MasterConfig:
    """The checked fields of a `master.yml`, with absolute paths."""

    path: Path
    name: str
    key: tuple[str, ...]
    snapshots: Path
    current: str
    build_program: Path
    alt_keys: dict[str, tuple[str, ...]]
    parent: Parent | None
    parent_release: str | None
    history: re.Pattern[str] | None
    deciders: tuple[str, ...] | None
    renames: dict[str, str]
    checks: tuple[Condition, ...] | None
    catalog: Path | None
    encoding: str | None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise MasterError(
                f"{self.path}: encoding {self.encoding!r} is not known. "
                "Use Python's name for it: SAS's wlatin1 is cp1252."
            ) from None

    @property
    def declared_release(self) -> str | None:
        """`parent_release` as a member's name."""
        return self.parent_release and re.sub(r"\.(sas7bdat|xpt)$", "", self.parent_release.lower())

    def program_text(self) -> str:
        """Read the build program. Undecodable bytes are replaced, so they match no stored value."""
        try:
            text = self.build_program.read_text(self.encoding or "utf-8", "replace")
            return text.lstrip("\ufeff")
        except OSError as error:
            raise MasterError(
                f"The build program {self.build_program} cannot be read: {error.strerror}. "
                f"Check build_program in {self.path.name}."
            ) from None


def load_config(path: Path) -> MasterConfig:
    path = path.resolve()
    try:
        return _checked(path, _document(path))
    except _Invalid as error:
        problem = str(error)
    raise MasterError(f"{path}: {problem}.")


class _Invalid(Exception):
    """A problem in the file. `load_config` adds the path to the message."""


class _TextLoader(yaml.BaseLoader):
    """Reads every scalar as text, so that a column called `no` is not false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise _Invalid(f"a field is given twice, from line {node.start_mark.line + 1} on")
        return mapping


def _document(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise _Invalid(f"it is larger than {MAX_CONFIG_BYTES:,} bytes")
        return yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise _Invalid(f"it cannot be read ({error.strerror})") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _Invalid(f"line {line} is not valid YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise _Invalid("it is not UTF-8 text") from None
    except RecursionError:
        raise _Invalid("it is nested too deeply") from None


def _checked(path: Path, document: Any) -> MasterConfig:
    fields = _fields(document, "the file", _REQUIRED, _OPTIONAL)
    structured = ("key", *_STRUCTURED)
    texts = {name: _text(value, name) for name, value in fields.items() if name not in structured}
    alt_keys = fields.get("alt_keys", {})
    if not isinstance(alt_keys, dict):
        raise _Invalid("alt_keys must map names to columns, as in `epic: [emrn]`")
    parent = None
    if "parent" in fields:
        given = _fields(fields["parent"], "parent", ("master", "libref"), ())
        parent = Parent(**{name: _text(value, f"parent.{name}") for name, value in given.items()})
    elif "parent_release" in fields:
        raise _Invalid("parent_release needs parent, with its master and libref")
    try:
        history = re.compile(texts["history"]) if "history" in texts else None
    except (re.error, OverflowError, RecursionError) as error:
        raise _Invalid(f"history is not a regular expression ({error})") from None
    deciders = None
    if "deciders" in fields:
        deciders = () if fields["deciders"] == [] else _names(fields["deciders"], "deciders")
    return MasterConfig(
        path=path,
        name=texts["name"],
        key=_names(fields["key"], "key"),
        snapshots=path.parent / texts["snapshots"],
        current=texts["current"],
        build_program=path.parent / texts["build_program"],
        alt_keys={name: _names(value, f"alt_keys.{name}") for name, value in alt_keys.items()},
        parent=parent,
        parent_release=texts.get("parent_release"),
        history=history,
        deciders=deciders,
        renames=_renames(fields.get("renames", {})),
        checks=_checks(fields["checks"]) if "checks" in fields else None,
        catalog=path.parent / texts["catalog"] if "catalog" in texts else None,
        encoding=texts.get("encoding"),
    )


def _renames(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise _Invalid("renames must map old names to new ones, as in `wt: weight`")
    renames = {fold(old): fold(_text(new, f"renames.{old}")) for old, new in value.items()}
    try:
        TopologicalSorter({old: [new] for old, new in renames.items()}).prepare()
    except CycleError as error:
        raise _Invalid(f"renames lead from {error.args[1][0]!r} back to that name") from None
    return renames


def _checks(value: Any) -> tuple[Condition, ...]:
    try:
        listed = value if isinstance(value, list) else [value]
        return conditions.as_conditions(list(map(_check, listed)), "checks")
    except DefinitionError as error:
        raise _Invalid(str(error).rstrip(".")) from None


def _check(value: Any) -> Condition | str:
    match value:
        case str():
            return value
        case {"unique": columns, **others} if not others:
            return conditions.unique(_names(columns, "unique"))
        case {"overall": str(sql), **others} if not others:
            return conditions.overall(sql)
        case {"no_drop": str(share), **others} if not others:
            return conditions.no_drop(share)
        case {"references": given, **others} if not others:
            fields = _fields(given, "references", ("columns", "table"), ("to",))
            table = _text(fields.pop("table"), "references.table")
            names = {name: _names(each, f"references.{name}") for name, each in fields.items()}
            return conditions.references(table=table, **names)
    raise _Invalid(
        "each of checks is a SQL condition, or one of unique, overall, no_drop and references, "
        "as in `unique: [mrn]`. Quote SQL that has a colon"
    )


def _fields(
    value: Any, where: str, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, Any]:
    """Return the fields that have a value. Raise if one is unknown or missing."""
    if not isinstance(value, dict):
        raise _Invalid(f"{where} must hold the fields {', '.join(required)}")
    if unknown := [name for name in value if name not in required + optional]:
        known = ", ".join(required + optional)
        raise _Invalid(f"{where} has the unknown field {unknown[0]!r}; the fields are {known}")
    given = {name: item for name, item in value.items() if item not in ("", "~", "null")}
    if missing := [name for name in required if name not in given]:
        raise _Invalid(f"{where} lacks {', '.join(missing)}")
    return given


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise _Invalid(f"{name} must be one piece of text")
    return value


def _names(value: Any, name: str) -> tuple[str, ...]:
    if isinstance(value, str) and "," in value:
        raise _Invalid(f"{name} needs brackets around several names, as in `[id, visit]`")
    items = value if isinstance(value, list) else [value]
    names = tuple(_text(item, f"each entry of {name}") for item in items)
    if not names or len({entry.lower() for entry in names}) < len(names):
        raise _Invalid(f"{name} must list at least one name, and none twice")
    return names
