"""Logs each change of a table's rules: the options that govern its writes and decisions."""

from collections.abc import Mapping
from typing import Any

from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

# Each rule, with the words for its default.
_RULES = {
    "checks": "none",
    "tolerance": "none",
    "extra": "error",
    "missing": "error",
    "vintages": "off",
    "corrections": "off",
    "deciders": "anyone",
    "evidence_types": "none",
    "alt_keys": "none",
}


def log_changed_rules(tx: Transaction, table: StoredTable, options: Mapping[str, Any]) -> None:
    """Make the transaction a commit that says how these new options change the table's rules."""
    if table.is_owned:
        return
    for rule in _RULES:
        old, new = (_described(rule, each.get(rule)) for each in (table.options, options))
        if old != new:
            tx.change(table).noted = True
            tx.remarks.append(f"{table.name}: {rule} changed from {old} to {new}")


def _described(rule: str, value: Any) -> str:
    """The same words for the same rule, in whatever order it was given."""
    if not value:
        return _RULES[rule]
    if rule == "checks":
        from tablewright.declarations.conditions import from_json

        value = [str(check) for check in from_json(value)]
    elif rule == "alt_keys":
        value = [f"{name}({', '.join(columns)})" for name, columns in value.items()]
    if isinstance(value, list):
        return str(sorted(set(value)))
    return "on" if value is True else str(value)
