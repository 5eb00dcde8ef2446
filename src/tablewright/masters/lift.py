"""Takes a snapshot into the store: verify, load, prove parity, and only then publish."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.corrections.base import base_changed, base_of, enable
from tablewright.corrections.log import CorrectionLog
from tablewright.declarations.names import fold, split_name
from tablewright.declarations.table import Table
from tablewright.engines.dialect import Dialect, quote
from tablewright.engines.registry import dialect_named
from tablewright.errors import DataError, MasterError
from tablewright.masters import Progress, records
from tablewright.masters.config import MasterConfig
from tablewright.masters.memory_limit import LimitedDatabase
from tablewright.masters.parity import Mismatch, check_parity
from tablewright.masters.snapshot_file import SnapshotFile, key_verdicts, repeated_keys
from tablewright.masters.staging_table import StagingTable
from tablewright.storage import schema, writes
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write


@dataclass(frozen=True)
class Lift:
    """What a lift did. `verdict` is `pass`, or None for a dry run; a failed parity raises."""

    table: str
    dry_run: bool
    n_rows: int
    n_columns: int
    verdict: str | None = None
    ddl: Path | None = None
    write: Write | None = None
    made_stale: int = 0
    resumed_row_groups: int = 0


def dry_run(config: MasterConfig, parquet: Path, dialect: str, progress: Progress) -> Lift:
    spelling = dialect_named(dialect)
    snapshot, declaration = _verified(config, parquet, progress)
    path = parquet.with_suffix(f".{spelling.name}.sql")
    try:
        path.write_text(_create_statement(declaration, snapshot.types, spelling), "utf-8")
    except OSError as error:
        raise MasterError(f"{path} cannot be written: {error.strerror}.") from None
    return Lift(declaration.name, True, snapshot.meta["n_rows"], len(snapshot.types), ddl=path)


def _create_statement(table: Table, types: Mapping[str, str], dialect: Dialect) -> str:
    """Return the DDL of the table as SQL clients will see it, for a dry run's review."""

    def named(*names: str | None, joint: str = ", ") -> str:
        return joint.join(quote(dialect.public_name(name)) for name in names if name)

    name = named(*split_name(table.name), joint=".")
    lines = [f"{named(column)} {dialect.type(type_name)}" for column, type_name in types.items()]
    lines.append(f"primary key ({named(*table.key or ())})")
    lines += [f"unique ({named(*columns)})" for columns in (table.alt_keys or {}).values()]
    comments = [
        f"comment on column {name}.{named(column)} is {dialect.literal(text)};\n"
        for column, text in (table.comments or {}).items()
    ]
    return f"create table {name} (\n    " + ",\n    ".join(lines) + "\n);\n" + "".join(comments)


def lift(
    config: MasterConfig, db: Database, parquet: Path, allow_older: bool, progress: Progress
) -> Lift:
    snapshot, declaration = _verified(config, parquet, progress)
    name, digest = declaration.name, snapshot.meta["parquet_sha256"]
    passed = Lift(name, False, snapshot.meta["n_rows"], len(snapshot.types), "pass")
    with db.write() as tx:
        _require_successor(tx, name, snapshot, allow_older)
        if (table := _already_holding(tx, declaration, snapshot)) is not None:
            _set_options(tx, table, declaration)
            return replace(passed, write=Write(table.head.version, 0, 0, 0))
    seed = int(digest[:8], 16)
    with pq.ParquetFile(parquet) as file, closing(LimitedDatabase(db, _row_bytes(file))) as limited:
        staging = StagingTable(limited, name, file, snapshot.types, digest)
        try:
            resumed = staging.load(progress)
            cells = check_parity(staging, seed, progress)
        except (Mismatch, DataError) as error:
            with limited.write() as tx:
                staging.discard(tx)
            cause = f"parity failed: {error}." if isinstance(error, Mismatch) else str(error)
            raise MasterError(f"{name} was not published: {cause}") from None
        pa.default_memory_pool().release_unused()
        progress("Publishing", 0, 1)
        with limited.write(f"Lift {snapshot.meta['source']['file']}") as tx:
            _require_successor(tx, name, snapshot, allow_older)
            write, made_stale = _publish(tx, declaration, staging)
            records.add(tx, name, _record(snapshot, tx.next_version, seed, cells))
        progress("Publishing", 1, 1)
    return replace(passed, write=write, made_stale=made_stale, resumed_row_groups=resumed)


def _row_bytes(file: pq.ParquetFile) -> int:
    """Estimate a row's uncompressed size from the first row group."""
    if not file.metadata.num_rows:
        return 0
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
        comments={c["name"]: c["label"] for c in snapshot.meta["columns"] if c["label"]},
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


def _publish(tx: Transaction, declaration: Table, staging: StagingTable) -> tuple[Write, int]:
    """Replace the base, and count the corrections that this makes stale."""
    table = tx.find(declaration.name)
    if table is None:
        table = schema.create_table(tx, declaration, columns=staging.types)
    enable(tx, table)
    was_stale = CorrectionLog(table).stale_reasons()
    base = schema.reshape(tx, base_of(tx, table), staging.types, declaration.key or ())
    # A declared tolerance would undo the parity just proved.
    write = writes.replace(tx, replace(base, options={}), staging.relation(tx))
    staging.discard(tx)
    base_changed(tx, table)
    _set_options(tx, table, declaration)
    write = replace(write, version=tx.head(table.id).version)
    return write, len(CorrectionLog(table).stale_reasons().keys() - was_stale.keys())


def _set_options(tx: Transaction, table: StoredTable, declaration: Table) -> None:
    """Apply the declaration's options, and remove the labels that the new build lacks."""
    gone = dict.fromkeys(name for name, text in table.options.get("comments", {}).items() if text)
    options = declaration.options()
    schema.set_options(tx, table, options | {"comments": gone | options["comments"]})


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
