"""Shared by the tests of derived tables."""

import duckdb

from tests.refresh.generator import bag


def rows(store, name):
    """A table's rows as sorted tuples, NULLs last."""
    table = store.table(name).read()
    listed = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return sorted(listed, key=lambda row: [(value is None, value) for value in row])


def load(store, name, columns, *values, key=None):
    """Make `values` the rows of a table whose `columns` are written as in CREATE TABLE."""
    types = dict(column.split(" ", 1) for column in columns.split(", "))
    table = store.table(name, columns=types, key=key)
    table.replace([dict(zip(types, row, strict=True)) for row in values])
    return table


def assert_equals_plain(store, node, *tables):
    """The derived table has the names, and as a bag the rows, that plain DuckDB gives."""
    plain = duckdb.connect()
    plain.execute("set TimeZone = 'UTC'")
    for name in tables:
        plain.register(name, store.table(name).read())
    expected, found = plain.sql(node.query).to_arrow_table(), store.table(node.name).read()
    assert found.column_names == expected.column_names
    assert bag(found) == bag(expected), node.query
