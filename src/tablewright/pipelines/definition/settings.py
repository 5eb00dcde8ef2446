"""Reads and validates a project's settings, from `tablewright.toml`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.durations import positive_seconds
from tablewright.engines.location import Location
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.schedule.instants import zone

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.declarations.table import Table

SETTINGS_FILE = "tablewright.toml"
STORE_VARIABLE = "TABLEWRIGHT_STORE"
_PER_RUN = ("workers", "show_next", "log_to_console", "log_to_file", "log_file_max_bytes")


class Settings(NamedTuple):
    """What `tablewright.toml` may set, with the defaults."""

    root: Path
    location: Location
    tick: str | None = None
    workers: int = 1
    executor: str | None = None
    show_next: int = 5
    log_to_console: bool = False
    log_to_file: str | bool = False
    log_file_max_bytes: int = 1_000_000
    alerts: tuple[str, ...] = ()
    heartbeat: str | None = None
    lock_timeout: str | None = None
    memory_limit: str | None = None
    tz: str = "UTC"
    has_file: bool = False
    declared: tuple[Table, ...] = ()

    def overridden(self, options: Mapping[str, Any]) -> Settings:
        """Return these settings with one run's options applied."""
        given = {key: options[key] for key in _PER_RUN if options.get(key) is not None}
        if isinstance(given.get("log_to_file"), os.PathLike):
            given["log_to_file"] = os.fspath(given["log_to_file"])
        for key, value in given.items():
            _check(key, value, "")
        return self._replace(**given)

    def existing_store(self) -> Store | None:
        """Open the project's store, or return None if there is none. Never creates one."""
        if self.location.is_missing:
            return None
        store = self.open_store(create=False)
        try:
            store.heads()
        except BaseException as error:
            store.close()
            if isinstance(error, NotFoundError):
                return None
            raise
        return store

    def open_store(self, *, create: bool = True) -> Store:
        from tablewright.api.store import Store

        options: dict[str, Any] = {"create": create}
        # Outside a project, a command leaves the store's zone as it is.
        if self.has_file:
            options["tz"] = self.tz
        if self.lock_timeout is not None:
            options["lock_timeout"] = positive_seconds(self.lock_timeout, "lock_timeout")
        if self.memory_limit is not None:
            options["memory_limit"] = self.memory_limit
        store = Store(self.location.url, declared=self.declared, **options)
        store.root = self.root
        return store


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_zone(value: Any) -> bool:
    try:
        return bool(zone(value))
    except DefinitionError:
        return False


def _at_least(least: int) -> tuple[Callable[[Any], bool], str]:
    return lambda value: type(value) is int and value >= least, f"a whole number from {least}"


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "store": (_is_text, "a DuckDB file or a postgresql:// address"),
    "tick": (_is_text, 'a length of time, such as "15 minutes"'),
    "workers": _at_least(1),
    "executor": (_is_text, '"dask" or "dask:ADDRESS"'),
    "show_next": _at_least(0),
    "log_to_console": (lambda value: isinstance(value, bool), "true or false"),
    "log_to_file": (lambda value: isinstance(value, bool | str), "true, false or a file's path"),
    "log_file_max_bytes": _at_least(1),
    "alerts": (
        lambda value: all(map(_is_text, value if isinstance(value, list) else [value])),
        "a list of Apprise URLs",
    ),
    "heartbeat": (_is_text, "a URL"),
    "lock_timeout": (_is_text, 'a length of time, such as "5 minutes"'),
    "memory_limit": (_is_text, 'an amount of memory, such as "2GiB"'),
    "tz": (_is_zone, 'the IANA name of a time zone, such as "Europe/Oslo"'),
}


def read_settings(
    folder: str | os.PathLike[str] | None = None, *, store: str | os.PathLike[str] | None = None
) -> Settings:
    """Read the settings of the project in `folder`, or of the one around the working directory."""
    root = _nearest_project() if folder is None else Path(folder).resolve()
    if not root.is_dir():
        raise NotFoundError(f"There is no folder {root}. `tablewright init` creates a project.")
    values = _read(root / SETTINGS_FILE)
    declared = values.pop("store", "warehouse.duckdb")
    if store := store or os.environ.get(STORE_VARIABLE):
        location = Location.parse(os.fspath(store))
    else:
        declared = expand_variables(declared, "store")
        is_address = "://" in declared
        location = Location.parse(
            declared if is_address else str(root / Path(declared).expanduser())
        )
    alerts = values.pop("alerts", ())
    values["alerts"] = (alerts,) if isinstance(alerts, str) else tuple(alerts)
    return Settings(root, location, has_file=(root / SETTINGS_FILE).is_file(), **values)


def expand_variables(text: str, setting: str) -> str:
    """Fill in each `${NAME}` from the environment, so that secrets stay out of the file."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise DefinitionError(
                f"{setting} in {SETTINGS_FILE} needs the environment variable {match[1]}. Set it."
            )
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text) if "${" in text else text


def _nearest_project() -> Path:
    here = Path.cwd()
    if (here / "pipelines").is_dir():
        return here
    return next((up for up in (here, *here.parents) if (up / SETTINGS_FILE).is_file()), here)


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise DefinitionError(f"{path} cannot be read: {error}") from None
    for key, value in values.items():
        if key not in _RULES:
            raise DefinitionError(f"{path} has no setting {key!r}. It takes {', '.join(_RULES)}.")
        _check(key, value, f" in {path}")
    return values


def _check(key: str, value: object, place: str) -> None:
    is_valid, expected = _RULES[key]
    if not is_valid(value):
        raise DefinitionError(f"{key}{place} must be {expected}.")
