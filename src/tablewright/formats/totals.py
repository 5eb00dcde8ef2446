"""Recognises a row of totals or averages by its label. This leads to a message, never to a skip."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats.arrays import constant, null_where, texts

Blocks = Callable[[], Iterable[Sequence[pa.Array]]]
"""Reads a whole table again, as blocks of columns of text."""

_FOOTNOTE = r"[\s:：*]*(\(\w\))?"
# No word that is also a common name, such as Somme or Suma.
_TOTAL = re.compile(
    r"((grand |sub-?)?total[est]?|total g[eé]n[eé]ral|totaal|sum|summ[ae]|(ins)?gesamt"
    r"|gesamt(ergebnis|summe)|i alt|samtals|yhteensä|kokku|razem|ogółem|celkem|spolu|összesen"
    r"|ukupno|skupaj|toplam|jumlah|итого|всего|усього|σύνολο|المجموع|[合总總][计計]|総[数計]|합계)"
    + _FOOTNOTE,
    re.IGNORECASE,
)
_AVERAGE = re.compile(
    r"(average|avg\.?|mean|durchschnitt|mittelwert|moyenne|promedio|m[eé]dia|gemiddelde?"
    r"|gjennomsnitt|gennemsnit|genomsnitt|keskiarvo|średnia|среднее|平均|평균)" + _FOOTNOTE,
    re.IGNORECASE,
)
_NUMBER = r"^-?\d+(\.\d+)?$"


def has_summary_label(row: Sequence[str]) -> bool:
    """Return whether a row has a label like Total or Average."""
    return _label(row, _TOTAL) is not None or _label(row, _AVERAGE) is not None


def is_called_total(row: Sequence[str], blocks: Blocks) -> bool:
    """Return whether a row is the only one with a label like Total. Repeated, it is a category."""
    position = _label(row, _TOTAL)
    if position is None:
        return False
    same = (pc.equal(block[position], constant(row[position])) for block in blocks())
    return all(count < 2 for count in accumulate(pc.sum(each).as_py() or 0 for each in same))


def is_average(rows: Sequence[Sequence[str]], blocks: Blocks) -> bool:
    """Return whether the first of a table's last `rows` has a label like Average, and is one."""
    row, label = rows[0], _label(rows[0], _AVERAGE)
    numbers = [] if label is None else [n for n in range(label, len(row)) if row[n][-1:].isdigit()]
    if not numbers:
        return False
    cell = row[numbers[0]]
    mark = "," if re.search(r",(\d\d?|\d{4,})$", cell) else "."
    column = pa.chunked_array([as_numbers(block[numbers[0]], mark) for block in blocks()])
    above, given = column[: -len(rows)].drop_null(), as_numbers(texts([cell]), mark)[0].as_py()
    rounding = 0.51 / 10 ** len(cell.partition(mark)[2][:9])
    return given is not None and len(above) > 2 and abs(pc.mean(above).as_py() - given) < rounding


def as_numbers(cells: pa.Array, mark: str) -> pa.Array:
    """Read cells as numbers with this decimal mark. Any other cell is NULL."""
    other = "," if mark == "." else "."
    plain = pc.replace_substring_regex(cells, rf"[{other}'%\pZ]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "−", "-")
    is_number = pc.match_substring_regex(plain, _NUMBER)
    return null_where(pc.invert(is_number), plain).cast(pa.float64())


def _label(row: Sequence[str], words: re.Pattern[str]) -> int | None:
    """Return the position of such a word, if it starts the row or only numbers follow it."""
    filled = [position for position, cell in enumerate(row) if cell]
    for position in filled:
        if words.fullmatch(row[position]):
            rest = "".join(row[position + 1 :])
            if position == filled[0] or (rest and not any(map(str.isalpha, rest))):
                return position
    return None
