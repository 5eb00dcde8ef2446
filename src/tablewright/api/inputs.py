"""How rows are read for a table, whether from a write, a command, a pipeline or a mirror."""

from collections.abc import Mapping
from typing import Any, TypedDict


class InputRules(TypedDict):
    """The keywords of `read_rows`."""

    table: str
    columns: Mapping[str, str]
    extra: str
    private: bool
    missing: str


def input_rules(table: str, columns: Mapping[str, str], options: Mapping[str, Any]) -> InputRules:
    """A table without columns takes the rows' own. A corrected table's errors show no values."""
    extra = options.get("extra", "error") if columns else "add"
    private = bool(options.get("corrections"))
    missing = options.get("missing", "error")
    return InputRules(table=table, columns=columns, extra=extra, private=private, missing=missing)
