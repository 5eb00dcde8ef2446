"""The commands for derived tables: `refresh` and `explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import print_json, say

if TYPE_CHECKING:
    from tablewright.declarations.derived import Derived


def refresh(
    *names: str,
    strategy: Literal["auto", "incremental", "full"] = "auto",
    audit: bool = False,
    json: bool = False,
    where: Where = HERE,
) -> int:
    """Bring derived tables up to date, with everything they read.

    Parameters
    ----------
    names
        The tables. By default all those of the project and of the store.
    strategy
        Force maintaining from the changes, or recomputing.
    audit
        Compare each table with a recompute before committing.
    json
        Print the reports as JSON.
    """
    known, built = _declared(where)
    # Create the store only if the project declares derived tables.
    with where.open_store() if known else where.open_existing() as store:
        result = store.refresh(
            *names, known=known, strategy=strategy, audit=audit, raise_errors=False
        )
    if json:
        print_json(result.to_dict())
    else:
        say(result.summary() or "There are no derived tables.")
    return 0 if result.ok and built else 1


def explain(name: str, *, where: Where = HERE) -> None:
    """Show how a derived table is maintained: each operator's strategy, and the SQL.

    Parameters
    ----------
    name
        The derived table.
    """
    from tablewright.api.refresh import explain

    known, _ = _declared(where)
    with where.open_existing() as store:
        say(explain(store, name, known))


def _declared(where: Where) -> tuple[list[Derived], bool]:
    """Return the project's derived tables, if it has files, and whether they all loaded."""
    if not (where.settings().root / "pipelines").is_dir():
        return [], True
    project = where.load()
    for error in project.build_errors:
        say(str(error), aside=True)
    return list(project.derived.values()), not project.build_errors
