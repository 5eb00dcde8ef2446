"""Random tables load back unchanged from every format, or are refused for a true reason.

TABLEWRIGHT_ROUND_TRIPS=2000, or a range of seeds such as 2000:4000, runs more of them.
"""

import math
import os
import random
import re
import struct
import uuid
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyreadstat

import tablewright as tw
from tablewright.engines.types import arrow_schema

SUFFIXES = ["csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx", "dta", "sav", "xpt"]
READERS = {"dta": pyreadstat.read_dta, "sav": pyreadstat.read_sav, "xpt": pyreadstat.read_xport}
WORDS = ["Oslo", "Bærum", "C50.9", "0301", "K7", "no change", "x", "12", "1,5", "NA", "東京"]
PIECES = [
    *"=+-@'\" ,;|\t\r\n#.\\/<&_1eé\u0301\u00a0\u2003\u2028\ufeff\x01\x1f\x7f\x85\uffff😀＝",
    *["+47 22", "-5", "NULL", "Total", "Sum", "1.23457E+11", "_x000D_", "<r>", "</r>", "\r\n"],
    *["sep=;", "None", "#REF!", "TRUE", "2026-04-03", "Source: the registry", "e\u0301"],
]
NAMES = ["id", "sex", "county", "n", "born", "Age", "q1", "a_long_name", "icd10", "note"]
HARD_NAMES = ["år", "a b", "2026", "if", "To", "_N_", "_x", "a.b", "x" * 32, "y" * 33, "é" * 33]


def hard_text(rng):
    if rng.random() < 0.06:
        return rng.choice("aø😀") * rng.choice([9, 201, 256, 2045, 9000, 20_000, 32_767, 32_768])
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 1, 2, 2, 3, 5])))


def moment(rng):
    return datetime(1900, 1, 1) + timedelta(seconds=rng.randrange(200 * 365 * 86_400))


def hard_moment(rng):
    year = rng.choice([1, 99, 100, 1582, 1899, 1900, 1960, 2026, 2026, 2026, 2300, 9999])
    micros = rng.choice([0, 1, 1000, 123_000, 999_999, rng.randrange(10**6)])
    return datetime(year, 1, 1, 0, 0, 0, micros) + timedelta(seconds=rng.randrange(31_000_000))


def any_float(rng, code):
    return struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]


def whole(bits):
    edges = [2**bits - 1, -(2**bits), 2**31 - 28, 2**31 - 27, 10**15, 2**53 - 1, 2**53 + 1]
    return (
        lambda rng: rng.randrange(-9, 120),
        lambda rng: rng.choice([edge for edge in edges if edge < 2**bits]),
    )


def decimal(digits, scale):
    return (
        lambda rng: Decimal(rng.randrange(-999, 99_999)).scaleb(-2),
        lambda rng: Decimal(f"{rng.randrange(10 ** rng.randint(1, digits))}e-{scale}"),
    )


def listed(item):
    return (lambda rng: [rng.choice([None, item(rng)]) for _ in range(rng.randrange(3))],) * 2


FLOATS = [math.nan, math.inf, -math.inf, 0.1 + 0.2, 1e15, 1e22, 5e-324, 2.0**-260, 2.0**249, 1e308]
# For each type: how to draw an ordinary value, and a hard one.
TYPES = {
    "text": (lambda rng: rng.choice(WORDS), hard_text),
    "boolean": (lambda rng: rng.random() < 0.5,) * 2,
    "tinyint": whole(7),
    "smallint": whole(15),
    "integer": whole(31),
    "bigint": whole(63),
    "hugeint": whole(100),
    "decimal(9,2)": decimal(9, 2),
    "decimal(38,10)": decimal(38, 10),
    "real": (lambda rng: rng.randrange(999) / 10, lambda rng: any_float(rng, "f")),
    "double": (
        lambda rng: rng.choice([rng.gauss(0, 100), float(rng.randrange(9)), 1.234]),
        lambda rng: rng.choice([*FLOATS, any_float(rng, "d")]),
    ),
    "date": (lambda rng: moment(rng).date(), lambda rng: hard_moment(rng).date()),
    "time": (lambda rng: moment(rng).time(), lambda rng: hard_moment(rng).time()),
    "timestamp": (moment, hard_moment),
    "timestamptz": tuple(
        lambda rng, draw=draw: draw(rng).replace(tzinfo=UTC) for draw in (moment, hard_moment)
    ),
    "interval": (
        lambda rng: pa.MonthDayNano([0, rng.randrange(9), 0]),
        lambda rng: pa.MonthDayNano([rng.randint(-20, 20), -3, rng.randint(-9, 10**11) * 1000]),
    ),
    "uuid": (lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),) * 2,
    "blob": (lambda rng: rng.randbytes(rng.randrange(4)),) * 2,
    "text[]": listed(lambda rng: hard_text(rng)[:9]),
    "integer[]": listed(lambda rng: rng.randrange(99)),
    "double[]": listed(lambda rng: rng.choice(FLOATS)),
    "date[]": listed(lambda rng: moment(rng).date()),
}
CODED = ("tinyint", "smallint", "integer", "bigint", "double", "boolean", "text")


class Case:
    """A table's columns, values and labels. `hardness` is the chance of each hard choice."""

    def __init__(self, seed):
        rng = random.Random(seed)
        hardness = rng.choice([0, 0, 0.03, 0.1, 0.6])

        def either(usual, hard):
            return hard(rng) if rng.random() < hardness else usual

        def label(usual):
            long = lambda rng: rng.choice("lø") * rng.choice([41, 61, 81, 121, 257])  # noqa: E731
            return either(usual, long)

        def hard_name(rng):
            return rng.choice([rng.choice(HARD_NAMES), hard_text(rng)[:9].strip() or "-"])

        self.tz = either("UTC", lambda rng: None)
        count = rng.choice([0, 1, 2, 3, 5, 8, 8, 30])
        self.columns, self.values, self.comments, self.codes = {}, {}, {}, {}
        for name in rng.sample(NAMES, rng.choice([1, 1, 2, 2, 3, 4, 6])):
            name = either(name, hard_name)
            if name.lower() in map(str.lower, self.columns):
                continue
            type_name = rng.choice([*TYPES, *["text"] * 9, *["integer", "double"] * 2])
            usual, hard = TYPES[type_name]
            gaps = rng.choice([0, 0, 0.2, 0.7])
            self.columns[name] = type_name
            self.values[name] = [
                None if rng.random() < gaps else either(usual(rng), hard) for _ in range(count)
            ]
            if rng.random() < 0.4:
                self.comments[name] = label("Kjønn, as reported")
            if type_name in CODED and rng.random() < (0.08 if type_name == "text" else 0.4):
                codes = [usual(rng) for _ in range(3)]
                self.codes[name] = {code: label(f"Kode {n}") for n, code in enumerate(codes)}

    def rows(self):
        return pa.table(list(self.values.values()), schema=arrow_schema(self.columns))


def reasons(case, suffix):
    """Yield the words of each refusal that the format's documentation justifies."""
    if suffix == "xlsx":
        for name, values in case.values.items():
            texts = [value for value in values if isinstance(value, str)]
            if any(len(text.encode("utf-16-le")) > 2 * 32_767 for text in texts):
                yield name, "32,767 characters"
    if suffix not in READERS:
        return
    for name, type_name in case.columns.items():
        found = [name_reason(name, suffix), *label_reasons(case, name, suffix)]
        found += [value_reason(v, type_name, suffix) for v in case.values[name] if v is not None]
        found.append(type_name == "timestamptz" and not case.tz and "no time zones")
        yield from ((name, reason) for reason in found if reason)
    last = [values[-1] for values in case.values.values() if values]
    textual = all(re.search(r"text|uuid|blob|interval|\]", t) for t in case.columns.values())
    if suffix == "xpt" and textual and set(map(repr, last)) == {"None"}:
        yield None, "last row"


def name_reason(name, suffix):
    others = set(name) - set("_.@#" if suffix == "sav" else "_")
    size = len(name.encode()) / 2 if suffix == "sav" else len(name)
    if not all(map(str.isalnum, others)) or size > 32 or name[0].isdigit():
        return "a name has"
    if suffix == "sav" and (not name[0].isalpha() or name[-1] == "."):
        return "a name has"
    if suffix == "xpt" and not name.isascii():
        return "a name has"
    return name == {"dta": "if", "sav": "To", "xpt": "_N_"}[suffix] and "reserved"


def label_reasons(case, name, suffix):
    label, codes = case.comments.get(name, ""), case.codes.get(name, {})
    if len(label) > 80 if suffix == "dta" else len(label.encode()) > 256:
        yield "column's label"
    if suffix == "sav" and any(len(text.encode()) > 120 for text in codes.values()):
        yield "120 bytes"
    if suffix == "dta" and codes and len(name) == 32:
        yield "longer than 32"


def value_reason(value, type_name, suffix):
    if type_name == "text":
        if not value or value[-1] == " ":
            return "trailing spaces" if value else "empty string"
        return suffix != "dta" and len(value.encode()) > 32_767 and "32,767 bytes"
    if isinstance(value, float):
        if math.isnan(value):
            return "NaN"
        if abs(value) >= {"dta": 8.9884656e307, "sav": 1.797e308, "xpt": 9.046e74}[suffix]:
            return "this large"
        return suffix == "xpt" and 0 < abs(value) < 5.397e-79 and "close to 0"
    if isinstance(value, int | Decimal):
        digits = re.sub(r"\D", "", str(value).partition("E")[0]).strip("0")
        if isinstance(value, Decimal) and len(digits) > 15:
            return "15 digits"
        return abs(value) >= 2**53 and "2^53"
    first = {"dta": "0100-01-01", "sav": "1582-10-15", "xpt": "1582-01-01"}[suffix]
    if isinstance(value, date) and value.isoformat() < first:
        return "only the days"
    if isinstance(value, datetime | time) and value.microsecond % 1000:
        if suffix == "dta":
            return "millisecond"
        # A double has microseconds up to 2^33 seconds, which is 272 years.
        start = 1582 if suffix == "sav" else 1960
        return abs(getattr(value, "year", start) - start) > 270 and "microseconds"
    return None


def contents(table):
    return Counter(map(repr, table.read().to_pylist()))


def check_labels(case, path, suffix):
    """Read the labels with other people's readers."""
    found = READERS[suffix](path, output_format="dict", disable_datetime_conversion=True)[1]
    assert found.column_names == list(case.columns)
    assert {k: v for k, v in found.column_names_to_labels.items() if v} == case.comments
    held = {} if suffix == "xpt" else case.codes
    if suffix == "dta":
        whole = lambda code: not isinstance(code, str) and code % 1 == 0  # noqa: E731
        held = {name: {c: codes[c] for c in filter(whole, codes)} for name, codes in held.items()}
        held = {name: codes for name, codes in held.items() if codes}
    assert found.variable_value_labels == held
    if suffix == "dta":
        with pd.read_stata(path, iterator=True) as reader:
            assert {k: v for k, v in reader.variable_labels().items() if v} == case.comments
            assert list(reader.value_labels().values()) == list(held.values())


def round_trip(store, seed, folder, refused):
    case = Case(seed)
    labels = {"comments": case.comments, "value_labels": case.codes}
    table = store.table(f"t{seed}", columns=case.columns, **labels)
    table.insert(case.rows())
    expected = contents(table)
    copy = store.table(f"copy{seed}", columns=case.columns)
    for suffix in SUFFIXES:
        packing = random.Random(seed).choice(["", "", "", ".gz", ".bz2", ".zst"])
        path = folder / f"{seed}.{suffix}{packing if suffix in SUFFIXES[:4] else ''}"
        zoned = suffix in READERS and "timestamptz" in case.columns.values()
        options = {"tz": case.tz} if zoned else {}
        try:
            assert table.export(path, **options) == expected.total()
        except (tw.LimitError, tw.SchemaError) as error:
            assert any(
                reason in str(error) and (name is None or repr(name) in str(error))
                for name, reason in reasons(case, suffix)
            ), (path.name, error)
            assert not path.exists()
            refused[suffix] += 1
            continue
        (copy.replace if expected else copy.insert)(tw.file(path, **options))
        assert contents(copy) == expected, path.name
        if suffix in READERS:
            check_labels(case, path, suffix)
        path.unlink()
    store.drop(table)
    store.drop(copy)


def test_random_tables_load_back_or_are_refused(store, url, tmp_path):
    usual = "24:28" if url.startswith("postgres") else "28:47"
    seeds = range(*map(int, os.environ.get("TABLEWRIGHT_ROUND_TRIPS", usual).split(":")))
    refused = Counter()
    for seed in seeds:
        round_trip(store, seed, tmp_path, refused)
    print(f"Refused, of {len(seeds)}: {dict(refused)}")
    assert all(count < len(seeds) / 2 for count in refused.values()), refused
