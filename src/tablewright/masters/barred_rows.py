"""Finds the rows of forgotten people in a snapshot, so that a lift never stores them."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.corrections.base import base_name
from tablewright.declarations.names import fold
from tablewright.engines.rows import Rows
from tablewright.masters.config import MasterConfig
from tablewright.masters.renames import due_renames
from tablewright.masters.staging_table import places
from tablewright.storage.forgotten import bars, id_columns, is_barred
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column


def barred_rows(
    snap: Snapshot, config: MasterConfig, file: pq.ParquetFile, types: Mapping[str, str]
) -> list[int]:
    """Their positions in the file, in order."""
    built = {fold(name): Column(n, name, types[name]) for n, name in enumerate(types, 1)}
    base, found = snap.find(base_name(config.name)), set[int]()
    for barred in bars(snap):
        names = list(barred.columns)
        if base and (held := id_columns(base, names)):
            renamed = due_renames(snap.table(config.name), types, config.renames)
            now = [fold(renamed.get(column.name, column.name)) for column in held]
            names = [name if name in built else new for name, new in zip(names, now, strict=True)]
        if barred.table not in (0, base and base.id) or not built.keys() >= set(names):
            continue
        columns = [built[name] for name in names]
        ids = file.read([column.name for column in columns])
        cells = {"place": places(ids)} | {column.physical: ids[column.name] for column in columns}
        stored = {"place": "bigint"} | {column.physical: column.type for column in columns}
        staged = snap.session.stage(Rows(stored, len(ids), pa.table(cells)))
        theirs = f"select place from {staged.sql} t where {is_barred(snap, barred, columns)}"
        found.update(place for (place,) in snap.session.fetch(theirs))
    return sorted(found)
