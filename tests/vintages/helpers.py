from datetime import date

from tests.api.helpers import rows_of

JAN, FEB, MAR, APR = (date(2024, month, 1) for month in (1, 2, 3, 4))


def archive(store, name="t"):
    return rows_of(store.table(f"{name}_vintages").read())


def dates(store, name="t", **when):
    """Each vintage with its counts: rows, added, changed and removed."""
    return {
        day: tuple(n) for day, *n, _ in rows_of(store.table(f"{name}_vintage_dates").read(**when))
    }
