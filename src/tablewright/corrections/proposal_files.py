"""Reads a file of proposals: key columns, `variable`, `prior`, `value`, and optional evidence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from tablewright.corrections.log import naming_columns, stored_name
from tablewright.corrections.proposals import (
    Draft,
    addressing,
    correctable,
    evidence_types,
    fingerprint,
)
from tablewright.corrections.values import Misfit, Refused, Text, keys_of, respell
from tablewright.declarations.files import File
from tablewright.declarations.names import fold
from tablewright.engines.types import arrow_schema
from tablewright.errors import LimitError
from tablewright.formats.arrays import texts
from tablewright.formats.conversion import convert, first_bad
from tablewright.formats.inference import Profile
from tablewright.formats.matching import Matcher
from tablewright.formats.objects import cell_field
from tablewright.formats.read import file_source, read_rows
from tablewright.formats.source import Piece, Source, batch_of
from tablewright.storage.tables import StoredTable

MAX_PROPOSALS = 500_000
_REQUIRED = dict.fromkeys(("variable", "prior", "value"), "text")
_OPTIONAL = ("evidence_type", "evidence_ref", "by")
_SAS_MISSING = "."


@dataclass(frozen=True)
class ProposalFile:
    """A draft or a refusal for each row, and the line on which each row is."""

    drafts: list[Draft | Refused]
    places: list[str]


def read_proposals(
    file: File, table: StoredTable, alt_key: str | None, defaults: Mapping[str, str | None]
) -> ProposalFile:
    """`defaults` fill in the evidence and the proposer where the file leaves them out."""
    label = f"proposals for {table.name}"
    present = _headings(file, label)
    given = [c for c in naming_columns(table) if fold(stored_name(c.name)) in present]
    usual = tuple(c.name for c in addressing(table, [c.name for c in given], alt_key))
    key = {stored_name(column.name): column.type for column in given}
    # Evidence under the heading "Evidence Ref" must not be ignored as a stray column.
    headings = {_letters(heading): heading for heading in present - set(map(fold, key))}
    optional = {headings[_letters(n)]: n for n in _OPTIONAL if _letters(n) in headings}
    columns = key | _REQUIRED | dict.fromkeys(optional, "text")
    with read_rows(file, columns=columns, extra="ignore", table=label, private=True) as found:
        rows = pa.Table.from_batches(found.batches(), arrow_schema(columns))
    source = file_source(file, Matcher(columns, "ignore", label, private=True))
    places = [piece.place(at) for piece in source.pieces() for at in range(piece.batch.num_rows)]

    stated = rows.select([*_REQUIRED, *optional])
    records = stated.rename_columns([*_REQUIRED, *optional.values()]).to_pylist()
    refusals: dict[int, Refused] = {}
    by_variable = defaultdict(list)
    for at, record in enumerate(records):
        try:
            record["variable"] = correctable(table, record["variable"]).name
            by_variable[record["variable"]].append(at)
        except Refused as refusal:
            refusals[at] = refusal
    _respell_values(source, table.types, records, by_variable, refusals)

    kinds = {_letters(fold(kind)): kind for kind in evidence_types(table)}
    drafts: list[Draft | Refused] = []
    for at, (cells, record) in enumerate(zip(keys_of(rows, list(key)), records, strict=True)):
        naming = {column.name: cell for column, cell in zip(given, cells, strict=True)}
        names = usual
        if any(naming[name] is None for name in usual):
            with suppress(Refused):
                filled = [name for name, cell in naming.items() if cell is not None]
                names = tuple(c.name for c in addressing(table, filled, alt_key))
        address = tuple(naming.pop(name) for name in names)
        variable, prior, value = (record[name] for name in _REQUIRED)
        kind, reference, by = (record.get(name) or defaults[name] for name in _OPTIONAL)
        if kind and kind not in evidence_types(table):
            kind = kinds.get(_letters(fold(kind)))
        # The file's name is left out, so that a renamed copy adds nothing either.
        mark = fingerprint(names, address, variable, prior, value, kind, reference)
        reference = reference or Path(file.label).name
        draft = Draft(names, address, variable, prior, value, kind, reference, by, mark)
        drafts.append(refusals.get(at) or replace(draft, also=tuple(naming.items())))
    return ProposalFile(drafts, places)


def _headings(file: File, label: str) -> set[str]:
    """Return the folded column names. No cell is converted, since a column may be ignored."""
    matcher = Matcher(_REQUIRED, "ignore", label, private=True)
    source, count = file_source(file, matcher), 0
    present: set[str] = set()
    for piece in source.pieces():
        present.update(fold(name.strip()) for name in piece.batch.schema.names)
        if (count := count + piece.batch.num_rows) > MAX_PROPOSALS:
            raise LimitError(f"{file} has over {MAX_PROPOSALS:,} proposals. Split it.")
    matcher.require(present, source.label)
    return present


def _letters(heading: str) -> str:
    return "".join(filter(str.isalnum, heading))


def _respell_values(
    source: Source,
    types: Mapping[str, str],
    records: list[dict[str, Text]],
    by_variable: Mapping[str, Sequence[int]],
    refusals: dict[int, Refused],
) -> None:
    """Read priors and values as if each variable had a column of its own in the file.

    That settles decimal marks and the order of day and month by the rules of any other file.
    """
    cells = {
        name: [
            None if records[at][part] == _SAS_MISSING else records[at][part]
            for at in group
            for part in ("prior", "value")
        ]
        for name, group in by_variable.items()
        if types[name] != "text"
    }
    pieces = [
        Piece(batch_of([(cell_field(name), texts(values))]), str) for name, values in cells.items()
    ]
    columns = replace(source, pieces=lambda: iter(pieces), sparse=True)
    survey = Profile(columns, Matcher(types, "ignore", source.label, private=True))
    for name, values in cells.items():
        notation = survey.notation(name)
        for index, text in enumerate(respell(values, [types[name]] * len(values), notation)):
            at, part = by_variable[name][index // 2], ("prior", "value")[index % 2]
            if not isinstance(text, Misfit):
                records[at][part] = text
            elif at not in refusals:
                attempt = partial(convert, type_name=types[name], notation=notation)
                [(_, problem)] = first_bad(texts([values[index]]), attempt)
                refusals[at] = Refused(f"the {part} for {name!r} {problem}")
