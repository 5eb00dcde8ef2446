"""Matches a source's column names to the table's."""

from collections.abc import Collection, Mapping, Sequence

from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold, suggestion
from tablewright.declarations.wording import first_few
from tablewright.errors import LimitError, SchemaError


class Matcher:
    """Matches names regardless of case and padding, and remembers the columns to add.

    `optional` has the columns that a source may leave out, each with the value that it then gets.
    `alterable`: the columns are a user's table's, so a message may advise changing them.
    """

    def __init__(
        self,
        columns: Mapping[str, str],
        extra: str,
        table: str,
        private: bool,
        optional: Mapping[str, object] | None = None,
        alterable: bool = False,
    ) -> None:
        self.known = columns
        self.extra = extra
        self.private = private
        self._table, self._alterable = table, alterable
        self._names = {fold(name.strip()): name for name in columns}
        self.optional: dict[str, object] = {}
        for name, value in (optional or {}).items():
            if extra == "add" or fold(name) in self._names:
                self.optional[self._names.setdefault(fold(name), name)] = value
        self._matched: dict[tuple[str, ...], dict[str, int]] = {}

    def match(self, names: Sequence[str], label: str, *, complete: bool = True) -> dict[str, int]:
        """Return the position of each column to load, by its name in the table."""
        if (header := tuple(names)) not in self._matched:
            self._matched[header] = self._positions(header, label, complete)
        if complete:
            self.require(self._matched[header], label)
        return self._matched[header]

    def type_of(self, written: str) -> str | None:
        """Return the type of the table's column that a source's name stands for, if it has one."""
        return self.known.get(self._names.get(fold(written.strip()), ""))

    def reads(self, written: str) -> bool:
        """Return whether a source's column is loaded or refused, and not just left out."""
        return self.extra != "ignore" or self.type_of(written) is not None

    def require(self, found: Collection[str], label: str, others: Sequence[str] = ()) -> None:
        """Raise if a column of the table was not found. `others` are the unmatched names."""
        missing = [name for name in self.known if name not in found]
        # Rows that have none of the columns are not rows of this table.
        if len(missing) < len(self.known) or (self.extra == "add" and found):
            missing = [name for name in missing if name not in self.optional]
        if not missing:
            return
        # The supposed header may be a row of private values.
        instead = f" Found instead: {_listed(others)}." if others and not self.private else ""
        remedy = ""
        if not set(found) & set(self.known):
            remedy = " If a file has other names or none, set the option names."
        elif self._alterable:
            remedy = (
                f" If the source has dropped it, call alter(drop={missing[:10]}) on the table, or "
                'declare the table with missing="null" to load NULL there.'
            )
        raise SchemaError(
            f"{label}: missing {_columns(missing)} of table {self._table!r}.{instead}{remedy}"
        )

    def _positions(self, names: Sequence[str], label: str, complete: bool) -> dict[str, int]:
        positions: dict[str, int] = {}
        others, repeated = [], []
        for position, written in enumerate(names):
            if written.startswith("__index_level_"):  # An unnamed index that pandas saved.
                continue
            written = written.strip() or f"column{position + 1}"
            if self.extra == "add":
                self._names.setdefault(fold(written), written)
            name = self._names.get(fold(written))
            if name not in self.known:
                others.append(written)
            if name in positions:
                repeated.append(name)
            elif name is not None:
                positions[name] = position
        if len(self._names) > MAX_COLUMNS:
            raise LimitError(f"{label}: more than {MAX_COLUMNS:,} columns, the most in a table.")
        if complete:
            self.require(positions, label, others)
        if self.private and others and self.extra == "error":
            self.require(positions, label)
        if repeated:
            which = "a column" if self.private else _columns(repeated)
            raise SchemaError(
                f"{label}: {which} more than once. Rename or remove one of them, or give a file's "
                "columns other names with the option names."
            )
        if others and self.extra == "error":
            raise SchemaError(
                f"{label}: table {self._table!r} has no {_columns(others)}."
                + suggestion(others[0], self.known.keys() - positions.keys())
                + ' Set extra to "ignore" to leave such columns out, or to "add" to keep them.'
            )
        return positions


def _columns(names: Sequence[str]) -> str:
    return f"column{'s' if len(names) > 1 else ''} {_listed(names)}"


def _listed(names: Sequence[str]) -> str:
    return first_few([repr(name[:80]) for name in names], 10)
