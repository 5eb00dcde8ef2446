"""Takes a snapshot into the store: verify, load, prove parity, and only then publish."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.corrections.base import base_of
from tablewright.declarations.names import fold, split_name
from tablewright.declarations.table import Table
from tablewright.engines.dialect import Dialect, quote
from tablewright.engines.registry import dialect_named
from tablewright.errors import DataError, MasterError
from tablewright.masters import Progress, records
from tablewright.masters.barred_rows import barred_rows
from tablewright.masters.config import MasterConfig
from tablewright.masters.labels import lift_labels
from tablewright.masters.memory_limit import LimitedDatabase
from tablewright.masters.parity import Mismatch, check_parity
from tablewright.masters.publishing import LiftEffects, apply_rules, publish
from tablewright.masters.renames import due_renames
from tablewright.masters.snapshot_file import SnapshotFile, key_verdicts, repeated_keys
from tablewright.masters.staging_table import StagingTable
from tablewright.storage.commits import prepare_commit
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.writes import Write


@dataclass(frozen=True)
class Lift(LiftEffects):
    """What a lift did, or in a dry run would do. A failed parity raises.

    `verdict` is `pass`. It and `write` are None after a dry run without a store.
    """

    table: str
    dry_run: bool
    n_rows: int
    n_columns: int
    verdict: str | None = None
    ddl: Path | None = None
    resumed_row_groups: int = 0


class _RolledBack(Exception):
    """Ends the transaction of a dry run."""


def lift(
    config: MasterConfig,
    db: Database | None,
    parquet: Path,
    progress: Progress,
    *,
    dry_run_in: str | None,
    allow_older: bool,
    force: bool,
) -> Lift:
    """`dry_run_in` is the dialect of a dry run's DDL, and None for a real lift."""
    snapshot, declaration = _verified(config, parquet, progress)
    result = Lift(declaration.name, bool(dry_run_in), snapshot.meta["n_rows"], len(snapshot.types))
    if dry_run_in:
        ddl = _write_ddl(parquet, declaration, snapshot, dialect_named(dry_run_in))
        result = replace(result, ddl=ddl)
    if db is None:
        return result
    with pq.ParquetFile(parquet) as file, closing(LimitedDatabase(db, _row_bytes(file))) as limited:
        job = _Job(config, limited, file, snapshot, declaration, allow_older, force, progress)
        if not dry_run_in:
            return db.retrying(partial(job.run, result))
        if db.in_transaction:
            raise MasterError("A dry run is rolled back, so it cannot be inside a transaction.")
        try:
            return db.retrying(partial(job.roll_back, result))
        finally:
            db.engine.shrink()


@dataclass(frozen=True)
class _Job:
    """One lift of a verified snapshot."""

    config: MasterConfig
    db: LimitedDatabase
    file: pq.ParquetFile
    snapshot: SnapshotFile
    declaration: Table
    allow_older: bool
    force: bool
    progress: Progress

    def roll_back(self, result: Lift) -> Lift:
        """Run the lift up to its commit, in one transaction that all its steps join."""
        with suppress(_RolledBack), self.db.write() as tx:
            result = self.run(result)
            prepare_commit(tx)
            raise _RolledBack
        return replace(result, remarks=tuple(tx.remarks))

    def run(self, result: Lift) -> Lift:
        name, snapshot, progress = self.declaration.name, self.snapshot, self.progress
        result = replace(result, verdict="pass")
        with self.db.write() as tx:
            _require_successor(tx, name, snapshot, self.allow_older)
            barred = barred_rows(tx, self.config, self.file, snapshot.types)
            if (table := _already_holding(tx, self.declaration, snapshot)) is not None:
                apply_rules(tx, table, self.declaration)
                lift_labels(tx, table, snapshot, self.file, barred)
                write = Write(table.head.version, 0, 0, 0, len(barred))
                return replace(result, write=write, remarks=tuple(tx.remarks))
            if records.lifts(tx, name):
                due_renames(tx.table(name), snapshot.types, self.config.renames)  # fails early
        digest = snapshot.meta["parquet_sha256"]
        staging = StagingTable(self.db, name, self.file, snapshot.types, digest, barred)
        seed = int(digest[:8], 16)
        try:
            resumed = staging.load(progress, on_disk=result.dry_run)
            cells = check_parity(staging, seed, progress)
        except (Mismatch, DataError) as error:
            if not result.dry_run:
                with self.db.write() as tx:
                    staging.discard(tx)
            cause = f"parity failed: {error}." if isinstance(error, Mismatch) else str(error)
            raise MasterError(f"{name} was not published: {cause}") from None
        pa.default_memory_pool().release_unused()
        progress("Publishing", 0, 1)
        with self.db.write(f"Lift {snapshot.meta['source']['file']}") as tx:
            _require_successor(tx, name, snapshot, self.allow_older)
            effects = publish(tx, self.declaration, self.config.renames, staging)
            lift_labels(tx, tx.table(name), snapshot, self.file, barred)
            tx.change(tx.table(name)).forced |= self.force
            records.add(tx, name, _record(snapshot, tx.next_version, seed, cells))
        progress("Publishing", 1, 1)
        effects = replace(effects, remarks=tuple(tx.remarks))
        return replace(result, **vars(effects), resumed_row_groups=resumed)


def _write_ddl(parquet: Path, table: Table, snapshot: SnapshotFile, dialect: Dialect) -> Path:
    path = parquet.with_suffix(f".{dialect.name}.sql")
    try:
        path.write_text(_create_statement(table, snapshot, dialect), "utf-8")
    except OSError as error:
        raise MasterError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _create_statement(table: Table, snapshot: SnapshotFile, dialect: Dialect) -> str:
    """Return the DDL of the table as SQL clients will see it, for a dry run's review."""

    def named(*names: str | None, joint: str = ", ") -> str:
        return joint.join(quote(dialect.public_name(name)) for name in names if name)

    name = named(*split_name(table.name), joint=".")
    lines = [f"{named(column)} {dialect.type(kind)}" for column, kind in snapshot.types.items()]
    lines.append(f"primary key ({named(*table.key or ())})")
    lines += [f"unique ({named(*columns)})" for columns in (table.alt_keys or {}).values()]
    comments = [
        f"comment on column {name}.{named(column['name'])} is {dialect.literal(column['label'])};\n"
        for column in snapshot.meta["columns"]
        if column["label"]
    ]
    return f"create table {name} (\n    " + ",\n    ".join(lines) + "\n);\n" + "".join(comments)


def _row_bytes(file: pq.ParquetFile) -> int:
    """Estimate a row's uncompressed size from the first row group."""
    first = file.read_row_group(0)
    return int(first.nbytes // first.num_rows)


def _verified(
    config: MasterConfig, parquet: Path, progress: Progress
) -> tuple[SnapshotFile, Table]:
    """Check the snapshot's checksum and keys. Return it, and the declaration of its table."""
    snapshot = SnapshotFile.open(parquet)
    if fold(snapshot.meta["master"]) != fold(config.name):
        raise MasterError(
            f"{parquet} is a snapshot of {snapshot.meta['master']}, not {config.name}."
        )
    if not snapshot.is_intact(progress):
        raise MasterError(
            f"{parquet} does not match its checksum, so it was changed or damaged. "
            "Take the snapshot again."
        )
    if not snapshot.meta["n_rows"]:
        raise MasterError(
            f"{snapshot.meta['source']['file']} has no rows, as after a build that failed, so "
            f"{config.name} stays as it is. Check the build's log, and build again."
        )
    key, alt_keys = key_verdicts(config, parquet)
    named = {"The key": key} | {f"The alternate key {n}": v for n, v in alt_keys.items()}
    for which, found in named.items():
        columns = f"{which} ({', '.join(found.columns)})"
        if found.verdict == "absent":
            raise MasterError(f"{columns} is absent from {parquet.name}. Check {config.path.name}.")
        if found.verdict != "unique":
            missing = f", and {found.incomplete_rows:,} lack it" if found is key else ""
            raise MasterError(
                f"{columns} is not unique in {parquet.name}: {found.duplicate_rows:,} of its rows "
                f"repeat it{missing}. Fix the build, or the key in {config.path.name}.",
                rows=repeated_keys(parquet, found.columns),
            )
    declaration = Table(
        config.name,
        key=key.columns,
        corrections=True,
        alt_keys={name: found.columns for name, found in alt_keys.items()},
        deciders=config.deciders,
        checks=config.checks,
    )
    return snapshot, declaration


def _require_successor(
    snap: Snapshot, name: str, snapshot: SnapshotFile, allow_older: bool
) -> None:
    table, earlier = snap.find(name), records.lifts(snap, name)
    if table is not None and not earlier and (table.kind != "table" or table.head.rows):
        raise MasterError(
            f"The store has a table {name} that no lift made, and a lift would replace its rows. "
            "Give the master another name."
        )
    if table is not None and table.options.get("vintages"):
        raise MasterError(f"{name} has vintages, which a master cannot. Give it another name.")
    source = snapshot.meta["source"]
    built = datetime.fromisoformat(source["modified"])
    if earlier and built < earlier[-1]["built_at"] and not allow_older:
        raise MasterError(
            f"{source['file']} is an older build ({built:%Y-%m-%d %H:%M} UTC) than "
            f"the one in {name} ({earlier[-1]['built_at']:%Y-%m-%d %H:%M} UTC). "
            "To go back to it, pass allow_older."
        )


def _already_holding(
    snap: Snapshot, declaration: Table, snapshot: SnapshotFile
) -> StoredTable | None:
    """Return the table if its last lift was of this snapshot, and nothing was written since."""
    table, earlier = snap.find(declaration.name), records.lifts(snap, declaration.name)
    if table is None or not earlier:
        return None
    last, this = earlier[-1], _record(snapshot, 0, 0, 0)
    same = table.key == declaration.key and all(
        last[field] == this[field]
        for field in ("parquet_sha256", "source_sha256", "file", "parent", "parent_release")
    )
    return table if same and base_of(snap, table).head.version <= last["version"] else None


def _record(snapshot: SnapshotFile, version: int, seed: int, cells: int) -> records.LiftRecord:
    meta, source, lineage = snapshot.meta, snapshot.meta["source"], snapshot.meta["lineage"]
    return {
        "version": version,
        "verdict": "pass",
        "file": source["file"],
        "built_at": source["modified"],
        "source_sha256": source["sha256"],
        "parquet_sha256": meta["parquet_sha256"],
        "n_rows": meta["n_rows"],
        "n_columns": meta["n_columns"],
        "sample_seed": seed,
        "cells_compared": cells,
        "parent": lineage["parent"],
        "parent_release": lineage["release"],
        "parent_source": lineage["source"],
    }
