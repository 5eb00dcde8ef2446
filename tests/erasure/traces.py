"""Searches a store for texts without using Tablewright: in every relation, and in the bytes."""

from pathlib import Path

import duckdb
import psycopg
import pyarrow.parquet as pq


def traces(store, folder, texts):
    """The relations and files that have one of the texts. `folder` has all the store's files."""
    store.close()
    found = dict(_in_server(store.location.url) if store.location.is_postgres else _in_file(store))
    for path in filter(Path.is_file, folder.rglob("*")):
        found[str(path)] = path.read_bytes()
        if path.suffix == ".parquet":
            found[f"rows of {path}"] = repr(pq.read_table(path).to_pylist()).encode()
    return sorted(place for place, data in found.items() if any(t.encode() in data for t in texts))


def _in_file(store):
    with duckdb.connect(str(store.location.path), read_only=True) as connection:
        listing = "select schema_name, table_name from duckdb_tables()"
        names = [f'"{schema}"."{name}"' for schema, name in connection.sql(listing).fetchall()]
        yield from _rows(connection, names)


def _in_server(url):
    with psycopg.connect(url, autocommit=True) as connection:
        ours = "select oid::regclass::text from pg_class where oid >= 16384 and relkind = 'r'"
        yield from _rows(connection, [name for (name,) in connection.execute(ours)])
        yield "pg_stats", repr(connection.execute(_STATISTICS).fetchall()).encode()
        connection.execute("checkpoint")
        for name, path in connection.execute(_FILES):
            yield f"file of {name}", Path(path).read_bytes()


def _rows(connection, names):
    each = (f"select '{name}', string_agg(t::text, ' ') from {name} t" for name in names)
    for name, text in connection.execute(" union all ".join(each)).fetchall():
        yield name, (text or "").encode()


_STATISTICS = "select most_common_vals::text, histogram_bounds::text from pg_stats"
_FILES = (
    "select relname, current_setting('data_directory') || '/' || pg_relation_filepath(oid) "
    "from pg_class where pg_relation_filepath(oid) is not null and relpersistence = 'p' "
    "and oid >= 16384"
)
