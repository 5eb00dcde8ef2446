"""The small table of orders that these tests share."""

ORDERS = {"id": "integer", "customer": "integer", "amount": "decimal(9,2)", "note": "text"}


def orders_in(store, name="orders", key="id", **options):
    return store.table(name, columns=ORDERS, key=key, **options)


def order(id, customer=1, amount=1, note=None):
    return {"id": id, "customer": customer, "amount": amount, "note": note}


def ids(rows):
    return sorted(rows["id"].to_pylist())


def pairs(store, table):
    """A table's rows as sorted tuples."""
    return sorted(tuple(row.values()) for row in store.table(table).read().to_pylist())
