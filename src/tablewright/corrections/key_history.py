"""Names a corrected table's rows by one text for each key, whatever types the key has had."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from tablewright.corrections.log import CorrectionLog, as_recorded, stored_name
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.resolution import Correction
from tablewright.corrections.values import Key, keys_of, respell
from tablewright.storage.erasure import Match
from tablewright.storage.former_columns import distinct_keys, history_of
from tablewright.storage.tables import Column, StoredTable, physical_names


class KeyHistory:
    """A key is spelled for today's types. One that does not fit them keeps its old spelling.

    `forms` are the stored forms of today's key, and `others` the keys on other columns.
    """

    def __init__(self, base: StoredTable) -> None:
        self._base, self._session = base, base.snapshot.session
        today = [history_of(base, column).ids for column in base.key_columns]
        keys = distinct_keys(base)
        self.forms = [key for key in keys if [history_of(base, c).ids for c in key] == today]
        self.others = [key for key in keys if key not in self.forms]

    def corrections(self, log: CorrectionLog, rows: pa.Table) -> list[Correction]:
        """Like `log.as_corrections`, but no key is lost for not fitting today's types."""
        columns = (as_recorded(rows, stored_name(name)) for name in log.table.key)
        keys = self._spelled(list(zip(*columns, strict=True)))
        found = []
        for correction, key, text in zip(
            log.as_corrections(rows), keys, rows["value"].to_pylist(), strict=True
        ):
            value = correction.value
            if correction.variable is None and not isinstance(value, tuple):
                given = tuple(json.loads(text))
                value = self._spelled([given])[0] if len(given) == len(key) else value
            found.append(dataclasses.replace(correction, key=key, value=value))
        return found

    def of_rows(self, table: StoredTable, relation: str | None, where: str = "true") -> set[Key]:
        """The keys of the rows in a relation that has the table's physical columns."""
        found = [key for form in self.forms for key in stored_keys(table, relation, form, where)]
        return set(self._spelled(found))

    def still_stored(self, table: StoredTable, keys: Collection[Key]) -> set[Key]:
        """Those of the keys that have a row in some version."""
        found: set[Key] = set()
        for match in self.matches(keys):
            for relation in (table.current, table.past):
                theirs = self._session.dialect.among_rows("t", match.row_ids(table, relation))
                found |= self.of_rows(table, relation, theirs)
        return found

    def matches(self, keys: Collection[Key]) -> Iterator[Match]:
        """Conditions that between them match every row of these keys."""
        for form, fitting in self.in_each_form(keys):
            listed = among(form, stage_keys(self._session, form, fitting).sql)
            yield Match(listed, {c.physical: history_of(self._base, c) for c in form})

    def in_each_form(self, keys: Collection[Key]) -> Iterator[tuple[Sequence[Column], list[Key]]]:
        """Each stored form of the key, with those of the keys that fit its types."""
        for form in self.forms:
            if fitting := [key for key in _respelled(list(keys), form) if None not in key]:
                yield form, fitting

    def _spelled(self, keys: list[Key]) -> list[Key]:
        return [
            tuple(old if new is None else new for old, new in zip(*pair, strict=True))
            for pair in zip(keys, _respelled(keys, self.forms[0]), strict=True)
        ]


def stored_keys(
    table: StoredTable, relation: str | None, key: Sequence[Column], where: str = "true"
) -> list[Key]:
    """The values that a relation's rows have in these physical columns, if in all of them."""
    types = {c.physical: table.physical_types.get(c.physical, "") for c in key}
    if relation is None or not all(types.values()):
        return []
    complete = " and ".join(f"{name} is not null" for name in types)
    query = f"select distinct {physical_names(key)} from {relation} t where {complete} and {where}"
    return keys_of(table.snapshot.session.arrow(query, columns=types), list(types))


def _respelled(keys: list[Key], columns: Sequence[Column]) -> list[Key]:
    """The keys in the types of these columns, with None for a part that does not fit."""
    parts = [respell([k[at] for k in keys], [c.type] * len(keys)) for at, c in enumerate(columns)]
    return [tuple(p if isinstance(p, str) else None for p in k) for k in zip(*parts, strict=True)]
