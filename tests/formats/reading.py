"""Rows as a write receives them."""

import pyarrow as pa

from tablewright.engines.types import arrow_schema
from tablewright.formats.read import read_rows


def read(source, columns=None, *, extra=None, private=False):
    """The column types, and the rows as tuples."""
    extra = extra or ("error" if columns else "add")
    with read_rows(source, columns=columns or {}, extra=extra, table="t", private=private) as rows:
        table = pa.Table.from_batches(list(rows.batches()), arrow_schema(rows.columns))
        assert table.num_rows == rows.count
        return rows.columns, [tuple(row.values()) for row in table.to_pylist()]


def values(source, type_name):
    """The values of the only column, `a`."""
    return [row[0] for row in read(source, {"a": type_name})[1]]
