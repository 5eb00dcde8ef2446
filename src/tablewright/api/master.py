"""A master dataset: a large SAS build on its way into the store."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tablewright.corrections.privacy import private_errors
from tablewright.engines.dialect import DUCKDB
from tablewright.errors import DefinitionError
from tablewright.masters import Progress, silent
from tablewright.masters.config import MasterConfig, load_config

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.masters.backfill import Backfill
    from tablewright.masters.lift import Lift
    from tablewright.masters.snapshot import BuildSnapshot
    from tablewright.storage.database import Database


@dataclass(frozen=True)
class Master:
    """The three steps from a build to a corrected table: snapshot, lift and backfill."""

    config: MasterConfig

    @classmethod
    def load(cls, path: str | PathLike[str] = "master.yml") -> Master:
        """Read a `master.yml`."""
        return cls(load_config(Path(path)))

    @property
    def name(self) -> str:
        return self.config.name

    @private_errors
    def snapshot(
        self,
        out: str | PathLike[str],
        which: str = "current",
        *,
        encoding: str | None = None,
        catalog: str | PathLike[str] | None = None,
        progress: Progress = silent,
    ) -> list[BuildSnapshot]:
        """Freeze the `current` build, the `history`, or `all`, as Parquet in the folder `out`.

        `encoding` and `catalog` override the fields of `master.yml`.
        """
        from tablewright.masters.snapshot import snapshot

        config = replace(
            self.config,
            encoding=encoding or self.config.encoding,
            catalog=Path(catalog) if catalog else self.config.catalog,
        )
        return snapshot(config, Path(out), which, progress)

    @private_errors
    def lift(
        self,
        store: Store | None,
        parquet: str | PathLike[str] | BuildSnapshot,
        *,
        dry_run: bool = True,
        dialect: str | None = None,
        allow_older: bool = False,
        force: bool = False,
        progress: Progress = silent,
    ) -> Lift:
        """Load a snapshot, prove that every cell arrived, and publish it with corrections on.

        A dry run does all of that, rolls it back, and writes the DDL beside the snapshot. Without
        a store it only checks the snapshot. `force` overrides a `no_drop` check.
        """
        from tablewright.masters import lift

        path = getattr(parquet, "parquet", parquet)
        if not isinstance(path, str | PathLike):
            raise DefinitionError("A lift takes one snapshot that did not fail, or its path.")
        db = None if store is None else _database(store)
        if dry_run:
            dialect = dialect or (db.dialect if db else DUCKDB).name
        elif db is None or dialect is not None:
            raise DefinitionError("A real lift needs a store, and takes its dialect from that.")
        options = {"allow_older": allow_older, "force": force}
        return lift.lift(self.config, db, Path(path), progress, dry_run_in=dialect, **options)

    @private_errors
    def backfill(self, store: Store, *, dry_run: bool = True) -> Backfill:
        """Record the fixes written inline in the build program as baked corrections."""
        from tablewright.masters.backfill import backfill

        return backfill(self.config, _database(store), dry_run=dry_run)


def _database(store: Store) -> Database:
    if not hasattr(store, "database"):
        raise DefinitionError("The store must be an open one, as tw.open(...) gives.")
    return store.database
