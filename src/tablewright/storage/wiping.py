"""Deleted rows linger in a database's files until those are written anew."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tablewright.engines.duckdb.engine import DuckDBEngine
from tablewright.storage import catalog
from tablewright.storage.copying import put_in_place
from tablewright.storage.database import Database


def wipe_deleted_bytes(db: Database) -> None:
    if isinstance(db.engine, DuckDBEngine):
        _rewrite_file(db, db.engine)
    else:
        _rewrite_tables(db)


def _rewrite_tables(db: Database) -> None:
    with db.write() as tx:
        relations = [r for table in tx.tables() if table.epoch for r in table.relations()]
        for relation in relations:
            # Statistics quote values, and ANALYZE leaves those of an empty table as they were.
            [(row,)] = tx.session.fetch(f"insert into {relation} default values returning ctid")
            tx.session.execute(f"analyze {relation}; delete from {relation} where ctid = '{row}'")
    with db.engine.hold(write=True) as session:
        for relation in (*relations, catalog.ENTRIES, catalog.NOTES, "pg_catalog.pg_statistic"):
            session.execute(f"vacuum full {relation}")


def _rewrite_file(db: Database, engine: DuckDBEngine) -> None:
    path = db.location.path
    fresh = db.location.side_folder / "rewrite.duckdb"
    with engine.exclusive() as (session, let_go):
        _remove(fresh)
        own = db.dialect.quote(session.value("select current_database()"))
        try:
            try:
                session.execute(f"checkpoint; attach {db.dialect.literal(str(fresh))} as _tw_new")
                session.execute(f"copy from database {own} to _tw_new; checkpoint _tw_new")
            finally:
                let_go()
            # Else a purge by an administrator would lock out the account that runs the ticks.
            before = path.stat()
            for owner in ((-1, before.st_gid), (before.st_uid, -1)):
                with suppress(OSError, AttributeError):
                    os.chown(fresh, *owner)
            shutil.copymode(path, fresh)
            put_in_place(fresh, path)
        finally:
            _remove(fresh)


def _remove(database: Path) -> None:
    for suffix in ("", ".wal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
