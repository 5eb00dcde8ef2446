"""`store.backup`: writes the store and its ledger to a new file, atomically."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tablewright.engines.location import Location, put_in_place
from tablewright.errors import StoreError
from tablewright.ledger.transfer import copy_ledger

if TYPE_CHECKING:
    from tablewright.api.store import Store


def back_up(store: Store, target: Location) -> Path:
    if not target.is_missing:
        raise StoreError(f"A backup goes to a new file, which {target.display} is not.")
    if target.side_folder.exists():
        raise StoreError(f"{target.side_folder} is left from another store. Move or remove it.")
    store.heads()  # fails if there is no store to copy
    path = target.path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=f".{path.name.replace('?', '_')}.partial-", dir=path.parent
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
    if store.database.engine.is_file:
        # Copy the ledger first: a run that it shows as unfinished can be settled by its token.
        copy_ledger(store.location, draft, replace=True)
        store.database.engine.copy_file(draft.path)
        return
    store.copy_to(draft)
    # DuckDB says nothing when it cannot fold its log into the file on closing.
    if draft.wal.exists():
        raise StoreError("The backup could not be finished. Is the disk full?")
