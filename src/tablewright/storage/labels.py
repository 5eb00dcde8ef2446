"""Keeps the labels of a table's columns, at each version.

The entry `labels/ID` lists the versions at which they changed, each with the hash of a note. That
note has, by column id, the `label` and `values` that were declared and the labels that were
`loaded`: those that came with rows, or that a derived table inherited.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold, vintage_tables
from tablewright.storage.catalog import NOTES
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction

Document = dict[str, dict[str, Any]]
# The options that declare labels, and what a document calls each.
OPTIONS = {"comments": "label", "value_labels": "values"}


def labels_of(table: StoredTable, version: int | None = None) -> dict[str, Labels]:
    """The labels of the columns that have any, by name, now or at a version."""
    document, found = _document(table, version), {}
    for column in table.select(None, version) if document else ():
        parts = document.get(str(column.id), {})
        labels = Labels.from_json(parts.get("loaded", {}))
        if "label" in parts:
            labels = labels._replace(label=parts["label"] or None)
        if "values" in parts:
            labels = labels._replace(values=dict(parts["values"]), special={})
        if labels := labels.fitted(column.type):
            found[column.name] = labels
    return found


def loaded_labels(table: StoredTable, version: int | None = None) -> dict[Column, Labels]:
    """The labels that came with rows, also where declared ones hide them."""
    document = _document(table, version)
    return {
        column: Labels.from_json(loaded)
        for column in table.select(None, version)
        if (loaded := document.get(str(column.id), {}).get("loaded"))
    }


def options_at(table: StoredTable, version: int) -> dict[str, Any]:
    """The options that declared the labels of a version, leaving out those never used."""
    document, columns = _document(table, version), table.select(None, version)
    parts = {column.name: document.get(str(column.id), {}) for column in columns}
    then = {
        option: {name: own[part] for name, own in parts.items() if part in own}
        for option, part in OPTIONS.items()
    }
    return {option: then[option] for option in then if then[option] or option in table.options}


def labels_hash(table: StoredTable, version: int | None = None) -> str | None:
    """What tells these labels from others, without a query. None if there are none."""
    changes = [name for since, name in _changes(table) if version is None or since <= version]
    return changes[-1] if changes else None


def archive_of(table: StoredTable) -> StoredTable | None:
    """The table of its vintages, which has the same column ids and shows the same labels."""
    has_one = table.options.get("vintages")
    found = table.snapshot.find(vintage_tables(table.name)[0]) if has_one else None
    return found if found and found.is_owned else None


def save_labels(tx: Transaction, table: StoredTable, loaded: Mapping[Column, Labels]) -> bool:
    """Store the labels that the table's options declare, and `loaded`. Return if they changed."""
    document = _declared(table)
    for column in table.columns:
        if labels := loaded.get(column):
            document.setdefault(str(column.id), {})["loaded"] = labels.to_json()
    name, text = _note(document)
    if name == labels_hash(table):
        return False
    # As with its columns, declaring the labels of a table that is not yet written makes no version.
    since = tx.next_version if table.head.version else 0
    changes = [change for change in _changes(table) if change[0] < since]
    if name != (changes[-1][1] if changes else None):
        changes.append((since, name))
    _set_changes(tx, table, changes, {name: text})
    if since and not tx.change(table).moved and not table.is_owned:
        tx.remarks.append(f"{table.name}: labels changed")
    tx.change(table).altered |= bool(since)
    return True


def keep_from_the_start(tx: Transaction, table: StoredTable, *, as_loaded: bool) -> None:
    """Make the comments of a format 1 store the labels of all the table's versions."""
    document = _declared(table)
    if as_loaded:
        document = {n: {"loaded": parts} for n, parts in document.items() if parts["label"]}
    name, text = _note(document)
    _set_changes(tx, table, [(0, name)] if name else [], {name: text})


def rewrite_labels(tx: Transaction, table: StoredTable, edit: Callable[[Document], None]) -> None:
    """Have `edit` change, in place, the document of each version."""
    notes, renamed = {}, dict[str | None, str | None]()
    for old, text in tx.notes(_key(table)).items() if _changes(table) else ():
        edit(document := json.loads(text))
        renamed[old], notes[renamed[old]] = _note(document)
    _set_changes(tx, table, [(since, renamed.get(name)) for since, name in _changes(table)], notes)


def prune_labels(tx: Transaction, table: StoredTable) -> None:
    """Drop the labels that no readable version has."""
    changes = _changes(table)
    ends = [since for since, _ in changes[1:]]
    needed = [
        (since, name)
        for (since, name), end in zip(changes, ends, strict=False)
        if end > table.oldest or any(since <= version < end for version in table.kept)
    ]
    _set_changes(tx, table, needed + changes[-1:], {})


def drop_labels(tx: Transaction, table: StoredTable) -> None:
    _set_changes(tx, table, [], {})


def _key(table: StoredTable) -> str:
    return f"labels/{table.id}"


def _changes(table: StoredTable) -> list[tuple[int, str | None]]:
    return [(since, name) for since, name in table.snapshot.entry(_key(table)) or ()]


def _set_changes(
    tx: Transaction,
    table: StoredTable,
    changes: list[tuple[int, str | None]],
    texts: Mapping[str | None, str],
) -> None:
    """Store the list, add the notes that it newly names, and remove those it no longer does."""
    before, after = ({name for _, name in each if name} for each in (_changes(table), changes))
    if before != after:
        notes = {name: texts[name] if name in after else None for name in before ^ after}
        tx.set_notes(_key(table), notes)
    tx.set_entry(_key(table), changes or None)


def _note(document: Document) -> tuple[str | None, str]:
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24] if document else None, text


def _document(table: StoredTable, version: int | None) -> Document:
    if not _changes(table):
        # A store of format 1 has only its comments.
        return _declared(table)
    if version is not None and version < table.head.version:
        table.require_readable(version)
    if (name := labels_hash(table, version)) is None:
        return {}
    query = f"select value from {NOTES} where space = $1 and key = $2"
    document: Document = json.loads(table.snapshot.session.value(query, [_key(table), name]))
    return document


def _declared(table: StoredTable) -> Document:
    document: Document = {}
    for option, part in OPTIONS.items():
        for name, declared in table.options.get(option, {}).items():
            if column := table.layout.by_name.get(fold(name)):
                document.setdefault(str(column.id), {})[part] = declared
    return document
