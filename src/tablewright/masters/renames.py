"""Works out which of the `renames` in `master.yml` a lift has to make."""

from collections.abc import Iterable, Mapping

from tablewright.declarations.names import fold, suggestion
from tablewright.errors import MasterError
from tablewright.storage.tables import StoredTable


def due_renames(
    table: StoredTable, built: Iterable[str], renames: Mapping[str, str]
) -> dict[str, str]:
    """The build's name for each of the table's columns that it has under another.

    A rename that is already made is no error, so `renames` can stay as a record. For an older
    build it is made backwards. `renames` has folded names, and no cycle.
    """
    spelled, due = {fold(name): name for name in built}, dict[str, str]()
    present = table.layout.by_name
    ever = {name for layout in table.layouts for name in layout.by_name}

    def later(name: str) -> list[str]:
        return [renames[name], *later(renames[name])] if name in renames else []

    for old in renames:
        if ever.isdisjoint([old, *later(old)]) and not any(old in later(name) for name in ever):
            raise MasterError(
                f"renames has {old!r}, which {table.name} has never had.{suggestion(old, ever)}"
            )
    taken = set(present)
    # The latest names go first, since an earlier one may take over what they give up.
    for name in sorted(present, key=lambda name: len(later(name))):
        earlier = [] if name in spelled else [old for old in renames if name in later(old)]
        new = next((n for n in later(name) + earlier if n in spelled and n not in taken), None)
        if new is not None:
            due[present[name].name] = spelled[new]
            taken = taken - {name} | {new}
        elif name in renames and name not in spelled:
            raise MasterError(
                f"renames has {name!r} become {renames[name]!r}, which is not a new column of the "
                "build. Correct the name, or remove the entry if the column is to be dropped."
            )
    return due
