from collections import Counter


def bag(table):
    """Rows as a bag of tuples."""
    return Counter(zip(*(column.to_pylist() for column in table.columns), strict=True))


def rows_of(table):
    return sorted(bag(table).elements(), key=repr)


def counts(write):
    return write.added, write.changed, write.removed


def pairs(*rows):
    return [{"id": key, "value": value} for key, value in rows]


def simple(store, name="t", **keywords):
    return store.table(
        name, columns={"id": "integer", "value": "integer"}, **{"key": "id"} | keywords
    )
