"""Validates and proves a project's declarations against a store's catalog, for `check`."""

import contextlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from tablewright.api.declare import declared_columns
from tablewright.contracts.prover import Prover
from tablewright.declarations.derived import Derived
from tablewright.declarations.table import Table
from tablewright.engines.location import Location
from tablewright.engines.registry import dialect_of
from tablewright.errors import NotFoundError, SchemaError, StoreError
from tablewright.refresh.enforcement.catalog import Catalog
from tablewright.refresh.enforcement.review import ReviewItem, review
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot


def review_declarations(
    location: Location,
    tables: Collection[Table],
    derived: Iterable[Derived],
    warn: Callable[[str], None],
    progress: Callable[[int, str], None],
) -> list[ReviewItem]:
    snap = None
    try:
        # The catalog stays readable after its snapshot ends, so proofs do not hold the store.
        with contextlib.closing(Database(location, create=False)) as db, db.read() as snap:
            pass
    except NotFoundError:
        pass
    except StoreError as error:
        warn(f"Going by the declarations alone. {error}")
    with _cached_prover(location.side_folder / "proofs.json") as prover:
        items = review(tables, derived, Catalog(snap, dialect_of(location)), prover, progress)
    return [*_conflicts(tables, snap), *items]


def _conflicts(tables: Iterable[Table], snap: Snapshot | None) -> Iterator[ReviewItem]:
    """Yield the declarations that the stored tables would reject at their next load."""
    for table in tables:
        stored = snap.find(table.name) if snap else None
        try:
            if stored and stored.columns:
                declared_columns(stored, table)
        except SchemaError as error:
            yield ReviewItem(table.name, "definition", "", "refused", [str(error)])


@contextlib.contextmanager
def _cached_prover(path: Path) -> Iterator[Prover]:
    """Yield a prover whose answers are cached in a file. Losing the file only costs time."""
    earlier = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        earlier = dict(json.loads(path.read_bytes()))
    prover = Prover(earlier)
    yield prover
    if prover.answers != earlier:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(prover.answers), encoding="ascii")
