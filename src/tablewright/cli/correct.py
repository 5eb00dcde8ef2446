"""The `correct` commands: propose, decide on and list corrections."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from tablewright.cli.options import HERE, Json, Where
from tablewright.cli.output import print_rows, progress, say
from tablewright.cli.reading_flags import DEFAULT_READING, ReadingFlags
from tablewright.corrections.corrections import Corrections
from tablewright.declarations.wording import counted, left_out
from tablewright.errors import CorrectionError

app = App(name="correct", version_flags=(), default_parameter=Parameter(negative=()))
# Values are taken as text and converted by the table, since the parser's errors would quote them.
CellValue = Annotated[str, Parameter(allow_leading_hyphen=True)]
Pairs = Annotated[list[str], Parameter(json_list=False)]
Key = Annotated[Pairs, Parameter(help="COLUMN=VALUE, once for each column of the key.")]
Corrected = Annotated[str, Parameter(help="A table with corrections on.")]
Stray = Annotated[str, Parameter(show=False, allow_leading_hyphen=True)]


@Parameter(name="*", group="Evidence")
@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Why a proposal is right, and whose it is.

    Parameters
    ----------
    evidence_type
        chart_review, source_document, investigator_return, legacy_sas_inline, or the table's own.
    evidence_ref
        Where the evidence is.
    by
        Who proposes. By default the database or OS user, who is recorded either way.
    alt_key
        The alternate key that names the row. By default the one that the columns complete.
    """

    evidence_type: str | None = None
    evidence_ref: str | None = None
    by: str | None = None
    alt_key: str | None = None


_NO_EVIDENCE = Evidence()


@app.command(sort_key=1)
def propose(
    table: Corrected,
    variable: str,
    *stray: Stray,
    key: Key,
    prior: CellValue,
    value: CellValue,
    evidence: Evidence = _NO_EVIDENCE,
    where: Where = HERE,
) -> None:
    """Propose a new value for one cell.

    Parameters
    ----------
    variable
        The column.
    prior
        What the table shows now; "" for NULL.
    value
        What it should show; "" for NULL.
    """
    with _open_corrections(table, where, stray) as corrections:
        proposal = corrections.propose(
            _parse_key(key), variable, prior=prior or None, value=value or None, **asdict(evidence)
        )
    say(f"Proposed correction {proposal.id}.")


@app.command(sort_key=2)
def propose_key(
    table: Corrected,
    *stray: Stray,
    key: Key,
    new_key: Pairs,
    evidence: Evidence = _NO_EVIDENCE,
    where: Where = HERE,
) -> None:
    """Propose another primary key for one row.

    Parameters
    ----------
    new_key
        COLUMN=VALUE, once for each column of the primary key.
    """
    with _open_corrections(table, where, stray) as corrections:
        proposal = corrections.propose_key(_parse_key(key), _parse_key(new_key), **asdict(evidence))
    say(f"Proposed correction {proposal.id}.")


@app.command(sort_key=3)
def propose_file(
    table: Corrected,
    path: Path,
    *,
    evidence: Evidence = _NO_EVIDENCE,
    reading: ReadingFlags = DEFAULT_READING,
    where: Where = HERE,
) -> None:
    """Propose every row of a file, or none.

    Parameters
    ----------
    path
        A file with the key's columns, variable, prior and value.
    """
    source = reading.file(path)
    with _open_corrections(table, where) as corrections, progress(f"Checking {path.name}"):
        added = corrections.propose_file(source, **asdict(evidence))
    ids = f" (ids {added.ids[0]}-{added.ids[-1]})" if added else ""
    say(f"Proposed {counted(len(added), 'correction')}{ids}; {added.skipped:,} proposed before.")
    if added.barred:
        say(f"{left_out(added.barred).capitalize()}.")
    if added.emptying:
        some = ", ".join(map(str, added.emptying[:20])) + ", …" * (len(added.emptying) > 20)
        say(f"{len(added.emptying):,} of them would empty a cell, having no value: {some}.")


@app.command(sort_key=4)
def decide(
    table: Corrected,
    decision: str,
    *ids: str,
    reason: str | None = None,
    by: str | None = None,
    where: Where = HERE,
) -> None:
    """Decide on corrections, all or none, in one commit.

    Parameters
    ----------
    decision
        accept, reject, supersede or bake.
    ids
        Correction ids, or ranges such as 5-12.
    reason
        Why.
    by
        Who decides. By default the database or OS user, who is recorded either way.
    """
    with _open_corrections(table, where) as corrections, progress("Deciding"):
        numbers = _parse_ids(ids, total=sum(corrections.counts().values()))
        decided = corrections.decide(numbers, decision, by=by, reason=reason)
    say(f"{table} v{decided.version}: {decision}, {counted(len(decided.ids), 'correction')}.")
    for number, why in decided.stale.items():
        say(f"Correction {number} is stale: {why}.")


@app.command(sort_key=5)
def pending(table: str, *, json: bool = False, where: Where = HERE) -> None:
    """List the proposals that wait for a decision, with their keys and values."""
    with _open_corrections(table, where) as corrections:
        rows = corrections.pending()
    shown = [name for name in rows.column_names if name not in ("prior_known", "proposed_user")]
    print_rows(rows, json=json, columns=shown, empty="Nothing is pending.")


@app.command(sort_key=6)
def stale(table: str, *, json: bool = False, where: Where = HERE) -> None:
    """List the accepted corrections that do not apply, and why."""
    with _open_corrections(table, where) as corrections:
        print_rows(corrections.stale(), json=json, empty="No correction is stale.")


@app.command(sort_key=7)
def explain(
    table: Corrected,
    variable: str,
    *stray: Stray,
    key: Key,
    alt_key: str | None = None,
    json: Json = False,
    where: Where = HERE,
) -> None:
    """Tell one cell's whole story.

    Parameters
    ----------
    variable
        The column.
    alt_key
        The alternate key that names the row.
    """
    with _open_corrections(table, where, stray) as corrections:
        print_rows(corrections.explain(_parse_key(key), variable, alt_key=alt_key), json=json)


@contextmanager
def _open_corrections(
    table: str, where: Where, stray: tuple[str, ...] = ()
) -> Iterator[Corrections]:
    if stray:
        raise CorrectionError(
            f"The command has {counted(len(stray), 'word')} too many, or a misspelt option. "
            "Write a key as --key COLUMN=VALUE, and put quotes around text with spaces."
        )
    with where.open_existing() as store:
        yield store.corrections(table)


def _parse_key(pairs: list[str]) -> dict[str, Any]:
    key = {name: value for name, equals, value in (pair.partition("=") for pair in pairs) if equals}
    if len(key) < len(pairs):
        raise CorrectionError("Write each column of a key once, as COLUMN=VALUE.")
    return key


def _parse_ids(words: tuple[str, ...], total: int) -> list[int]:
    """Expand ids and ranges. No range may be longer than `total`, the number of corrections."""
    ids: list[int] = []
    for word in " ".join(words).replace(",", " ").split() or ("",):
        first, dash, last = word.partition("-")
        last = last if dash else first
        is_range = first.isdecimal() and last.isdecimal() and len(word) < 40
        if not is_range or not 0 <= int(last) - int(first) < max(total, 1):
            raise CorrectionError("Give the ids of existing corrections, as 7 or as a range 5-12.")
        ids += range(int(first), int(last) + 1)
    return ids
