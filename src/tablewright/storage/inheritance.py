"""Works out the labels of a query's columns from those of the tables that it reads."""

from collections.abc import Callable, Mapping, Sequence

from tablewright.declarations.labels import Labels
from tablewright.errors import Error
from tablewright.storage.labels import labels_of
from tablewright.storage.tables import StoredTable


def inherited_labels(
    sql: Callable[[], str],
    tables: Mapping[str, StoredTable],
    width: int,
    version: int | None = None,
) -> list[Labels]:
    """The labels of each of a query's `width` columns. `tables` go by folded written name.

    A column with several origins, as in a union, gets the parts in which they all agree.
    """
    labels = {name: labels_of(table, version) for name, table in tables.items()}
    if not any(labels.values()):
        return [Labels()] * width
    from tablewright.sql.origins import column_origins
    from tablewright.sql.outline import Outline
    from tablewright.sql.recursion import deep_recursion

    try:
        with deep_recursion():
            query = Outline(sql()).statement["node"]
            found = column_origins(query, lambda name: tables[name].layout_at(version).types, width)
    except (Error, LookupError, RecursionError):
        # The query has run, so a tree that cannot be followed is no reason to fail.
        return [Labels()] * width
    return [
        _common([labels[table].get(column, Labels()) for table, column in sorted(origins or ())])
        for origins in found
    ]


def _common(each: Sequence[Labels]) -> Labels:
    def agree(*parts: str) -> dict[str, object]:
        same = all(getattr(one, part) == getattr(each[0], part) for one in each for part in parts)
        return {part: getattr(each[0], part) for part in parts} if each and same else {}

    agreed = agree("label") | agree("values", "special") | agree("format", "language")
    return Labels(**agreed)  # type: ignore[arg-type]
