"""A backup appears whole, with its ledger, or not at all."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tablewright.engines.duckdb.engine import DuckDBEngine
from tablewright.engines.location import Location
from tablewright.errors import StoreError
from tablewright.ledger.transfer import backup_ledger
from tablewright.storage.copying import copy_file, put_in_place

if TYPE_CHECKING:
    from tablewright.api.store import Store


def back_up(store: Store, target: Location) -> Path:
    if target.is_postgres or target.path.exists():
        raise StoreError(f"A backup goes to a new file, which {target.display} is not.")
    if target.side_folder.exists():
        raise StoreError(f"{target.side_folder} is left from another store. Move or remove it.")
    store.heads()  # fails if there is no store to copy
    path = target.path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=f".{path.name}.partial-", dir=path.parent
        ) as folder:
            draft = Location.parse(Path(folder) / path.name)
            _write(store, draft)
            try:
                draft.side_folder.rename(target.side_folder)
                put_in_place(draft.path, path)
            except BaseException:
                if not path.exists():
                    shutil.rmtree(target.side_folder, ignore_errors=True)
                raise
    except OSError as error:
        raise StoreError(f"The backup {path} could not be written: {error.strerror}.") from None
    return path


def _write(store: Store, draft: Location) -> None:
    if isinstance(store.database.engine, DuckDBEngine):
        # The ledger goes first: a run that it then shows as unfinished is known by its token.
        backup_ledger(store.location, draft)
        copy_file(store.database.engine, draft.path)
        return
    store.copy_to(draft)
    # DuckDB says nothing when it cannot fold its log into the file on closing.
    if Path(draft.url + ".wal").exists():
        raise StoreError("The backup could not be finished. Is the disk full?")
