"""The options that commands share, such as --project, --store, --version and --json."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tablewright.cli import in_project
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.pipelines.definition.settings import Settings, read_settings

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.pipelines.project import Project

Json = Annotated[bool, Parameter(help="Print JSON.")]
JsonOutcome = Annotated[bool, Parameter(help="Print the outcome as JSON.")]
JsonCounts = Annotated[bool, Parameter(help="Print the counts as JSON.")]
TableName = Annotated[str, Parameter(help="The table.")]
Message = Annotated[str | None, Parameter(help="A note for the log.")]
Force = Annotated[bool, Parameter(help="Override a no_drop check this once.")]


@Parameter(name="*", group="Where")
@dataclass(frozen=True, kw_only=True)
class Where:
    """Where to work.

    Parameters
    ----------
    project
        The project's folder. By default the nearest one with a tablewright.toml, or this one.
    store
        A DuckDB file or a postgresql:// address. By default TABLEWRIGHT_STORE, or the project's.
    """

    project: Path | None = None
    store: str | None = None

    def settings(self) -> Settings:
        """Read the project's settings, without importing its files."""
        return read_settings(self.project, store=self.store)

    def open_store(self) -> Store:
        """Open or create the store, without importing the project's files."""
        return self.settings().open_store()

    def open_existing(self) -> Store:
        """Open the store. Raise if there is none, so that a mistyped address creates nothing."""
        settings = self.settings()
        if (store := settings.existing_store()) is None:
            raise NotFoundError(
                f"There is no store at {settings.location.display}. "
                "Name one with --store, or load a file."
            )
        return store

    def load(self, *, or_store: bool = False) -> Project:
        """Import the project's files. With `or_store`, a store alone is an empty project."""
        settings = self.settings()
        may_be_empty = or_store and not settings.location.is_missing
        with in_project(settings, may_be_empty=may_be_empty) as project:
            return project


HERE = Where()


@Parameter(name="*", group="When")
@dataclass(frozen=True, kw_only=True)
class When:
    """Which version.

    Parameters
    ----------
    version
        A commit's number, as `log` shows it.
    release
        A release's name.
    at
        A time, in the project's zone unless it has an offset. A date means the end of that day.
    """

    version: int | None = None
    release: str | None = None
    at: str | None = None


NOW = When()


def split_names(given: list[str] | None) -> list[str] | None:
    return given and [name.strip() for names in given for name in names.split(",")]


def split_pairs(given: list[str] | None, option: str, example: str) -> dict[str, str]:
    if any("=" not in pair for pair in given or ()):
        raise DefinitionError(f"{option} takes a name and a value, as in {example}.")
    return dict(pair.split("=", 1) for pair in given or ())
