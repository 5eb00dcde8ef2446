"""Masks a person's id in the store's free text: the commit log, and text columns of logs."""

from collections.abc import Callable

import pyarrow as pa

from tablewright.engines.rows import Rows
from tablewright.formats.arrays import texts
from tablewright.storage.catalog import COMMITS, LOCAL, NOTES
from tablewright.storage.erasure import start_epoch
from tablewright.storage.mentions import Mentions
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def mask_commits(tx: Transaction, mentions: Mentions) -> int:
    """Mask the messages and remarks of all commits. Return the number of texts changed."""
    masks = {"message": mentions.mask, "detail": mentions.mask_json}
    return sum(len(_mask(tx, COMMITS, column, mask, "version")) for column, mask in masks.items())


def mask_column(tx: Transaction, table: StoredTable, name: str, mentions: Mentions) -> int:
    """Mask a text column in every version of a table whose rows never change."""
    column = table.column(name).physical
    versions = _mask(tx, table.current, column, mentions.mask, "valid_from")
    versions += _mask(tx, table.past, column, mentions.mask, "valid_from")
    if versions:
        start_epoch(tx, table)
        for release in releases(tx):
            if release.version >= min(versions):
                mark_amended(tx, release)
    return len(versions)


def still_quoting(snap: Snapshot, mentions: Mentions) -> list[str]:
    """Name what quotes the id and would stop working if it were masked, such as a query."""
    found = [
        key
        for key, text in snap.raw_entries.items()
        if not key.startswith(LOCAL)
        and (mentions.mask(key) != key or mentions.mask_json(text) != text)
    ]
    quoted = snap.session.fetch(
        f"select 'the notes ' || space, key || ' ' || value from {NOTES} union all "
        f"select 'the token of version ' || version, token from {COMMITS} where token is not null"
    )
    places = (place for place, text in quoted if mentions.mask(text) != text)
    found += [place.replace("the notes state/", "the state of the pipeline ") for place in places]
    return sorted(set(map(mentions.mask, found)))


def _mask(
    tx: Transaction, relation: str, column: str, mask: Callable[[str], str], version: str
) -> list[int]:
    """Rewrite the texts that `mask` changes, and return the version of each of their rows."""
    stored = tx.session.fetch(f"select distinct {column} from {relation} where {column} <> ''")
    masked = {old: new for (old,) in stored if (new := mask(old)) != old}
    if not masked:
        return []
    # Staged, so that the id is in no statement that a server might log.
    pairs = pa.table({"was": texts(list(masked)), "becomes": texts(list(masked.values()))})
    staged = tx.session.stage(Rows(dict.fromkeys(pairs.column_names, "text"), len(pairs), pairs))
    matching = f"{staged.sql} s where t.{column} = s.was"
    versions = tx.session.fetch(f"select t.{version} from {relation} t, {matching}")
    tx.session.execute(f"update {relation} t set {column} = s.becomes from {matching}")
    return [number for (number,) in versions]
