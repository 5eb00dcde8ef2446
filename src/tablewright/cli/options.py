"""The options by which every command finds its project and its store."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from tablewright.cli import inside
from tablewright.errors import NotFoundError
from tablewright.pipelines.definition.settings import Settings, read_settings

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.pipelines.project import Project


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
        """The project's settings, without importing its files."""
        return read_settings(self.project, store=self.store)

    def open_store(self) -> Store:
        """Open or create the store, without importing the project's files."""
        return self.settings().open_store()

    def open_existing(self) -> Store:
        """Open the store, without making one where its address was mistyped."""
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
        has_store = settings.location.is_postgres or settings.location.path.exists()
        with inside(settings, may_be_empty=or_store and has_store) as project:
            return project


HERE = Where()
