"""What each table should hold with and without some people, in plain Python."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import tablewright as tw

NAMES = ("QUARTZWOLF", "Amundsen", "Zetterlund", "Berg", "Ruud")


def pid(person, *, corrected=False):
    return str(481516200 + 10 * person + corrected)


def owner(row):
    """The person that a row names, by either of their ids or by their name."""
    text = repr(row)
    return next((n for n, name in enumerate(NAMES) if name in text or pid(n)[:-1] in text), None)


def bag(rows):
    return Counter(repr(sorted((name, str(cell)) for name, cell in row.items())) for row in rows)


@dataclass(eq=False)
class State:
    """A table at one time: its `stored` rows, or what `compute` makes of earlier states."""

    stored: list = field(default_factory=list)
    compute: Callable | None = None
    inputs: tuple = ()
    # A purge can make it again, given its inputs.
    repeatable: bool = True
    gone: bool = False

    def rows(self, without):
        if self.compute is None:
            return [row for row in self.stored if owner(row) not in without]
        return self.compute(*(state.rows(without) for state in self.inputs))

    def ancestry(self):
        return [self, *(each for state in self.inputs for each in state.ancestry())]

    def saw(self, people):
        return any(owner(row) in people for state in self.ancestry() for row in state.stored)


@dataclass
class Definition:
    """A derived table, and the same in Python. It is held while a row of its input `is_bad`."""

    node: tw.Derived
    inputs: tuple
    compute: Callable
    is_bad: Callable = lambda row: False
    repeatable: bool = True


def definitions(variants, name, year):
    """The derived tables, upstream first. `name` is what the patients' name is now called."""
    made = {
        "clean": _clean(variants["clean"], name),
        "held": _held(variants["held"], name),
        "total": _total(variants["total"], year),
        "middle": _query("middle", "select note from visits", ["visits"], _only("note")),
        "tail": _tail(variants["tail"]),
        "each": _each(variants["each"]),
        "after": _query("after", "select count(*)::int as n from each", ["each"], _count),
    }
    return {table: made[table] for table in made if table != "middle" or variants["tail"] == 0}


def _query(table, sql, inputs, compute, **contract):
    return Definition(tw.derived(table, sql, **contract), tuple(inputs), compute)


def _only(*names):
    return lambda rows: [{name: row[name] for name in names} for row in rows]


def _count(rows):
    return [{"n": len(rows)}]


def _clean(variant, name):
    def every(rows):
        return [row | {"who": row[name]} for row in rows]

    if variant == 0:
        return _query("clean", f"select *, {name} as who from patients", ["patients"], every)
    least = variant - 1
    return _query(
        "clean",
        f"select pid, {name} as who, n from patients",
        ["patients"],
        lambda rows: _only("pid", "who", "n")(every(row for row in rows if row["n"] >= least)),
        requires={"patients": [f"n >= {least}"]},
        on_violation="quarantine",
    )


def _held(variant, name):
    source, column = ("clean", "who") if variant else ("patients", name)
    found = _query(
        "held",
        f"select {column} as who, n from {source}",
        [source],
        lambda rows: [{"who": row[column], "n": row["n"]} for row in rows],
        requires={source: ["n < 50"]},
        on_violation="hold",
    )
    found.is_bad = lambda row: row["n"] >= 50
    return found


def _total(variant, year):
    if variant == 0:
        return _query(
            "total",
            "select count(*)::int as n, string_agg(who, ',' order by who) as names from held",
            ["held"],
            lambda rows: [
                {"n": len(rows), "names": ",".join(sorted(r["who"] for r in rows)) or None}
            ],
        )
    if variant == 1:
        return _query(
            "total",
            "select who, note from held join visits using (n)",
            ["held", "visits"],
            lambda held, visits: [
                {"who": a["who"], "note": b["note"]}
                for a in held
                for b in visits
                if a["n"] == b["n"]
            ],
        )
    return _query(
        "total",
        "select who, year(current_date) - n as born from held",
        ["held"],
        lambda rows: [{"who": row["who"], "born": year - row["n"]} for row in rows],
    )


def _tail(variant):
    if variant == 0:
        return _query(
            "tail",
            "select note, count(*)::int as n from middle group by note",
            ["middle"],
            lambda rows: [{"note": k, "n": n} for k, n in Counter(r["note"] for r in rows).items()],
        )
    return _query("tail", "select count(*)::int as n from patients", ["patients"], _count)


def _names(clean):
    return [{"names": ",".join(sorted(clean["who"].to_pylist()))}]


def _each(variant):
    """A function by person, which a purge can follow, or by a column that people share."""
    by = ("who", "n")[variant]

    def compute(rows):
        groups = {row[by] for row in rows}
        return [
            {by: key, "names": ",".join(sorted(row["who"] for row in rows if row[by] == key))}
            for key in groups
        ]

    columns = {by: ("text", "bigint")[variant], "names": "text"}
    node = tw.derived("each", _names, inputs=["clean"], partition_by=by, columns=columns)
    return Definition(node, ("clean",), compute, repeatable=by == "who")
