"""The queries of DuckDB's own tests stay equal to plain DuckDB under random changes.

A seeded sample of the files runs by default. TABLEWRIGHT_SQLLOGIC=all runs every file, and
`pytest -s` prints the counts.
"""

import os
import random
import re
import tarfile
from collections import Counter

import duckdb

import tablewright as tw
from tests.refresh.sqllogic import TooLarge, bag, cases, connect, quoted, run

SAMPLE, CHANGES, SHUFFLES = 20, 3, 40
# A query's outcome is the first of these that it meets in any round.
FAULTS = ("error", "wrong", "failed the check", "fell back")
OUTCOMES = (*FAULTS, "order-dependent", "recomputed", "maintained")


def answer(plain, sql):
    """Plain DuckDB's rows, or None if the query fails on these tables."""
    try:
        return bag(plain, run(plain, sql))
    except duckdb.Error:
        return None


def depends_on_order(case, rows, sql, expected, rng):
    """Whether plain DuckDB gives another answer for the same rows in another order."""
    plain, answers = connect(), [expected]
    # An optimizer may settle a tie, such as that of `mode`, in one way for every order.
    for optimizer in ("enable", "disable"):
        plain.execute(f"pragma {optimizer}_optimizer").fetchall()
        for _ in range(SHUFFLES):
            for name in rows:
                case.fill(plain, name, rng.sample(rows[name], len(rows[name])))
            answers.append(answer(plain, sql))
            if answers[-1] != answers[0]:
                return True
        answers = []
    return False


def play(case, store, rng):
    """Yield (query, outcome, detail) after the first refresh, and after each change."""
    plain, rows = connect(), dict(case.rows)
    nodes = {tw.derived(f"derived_{n}", sql): sql for n, sql in enumerate(case.queries)}
    for round_ in range(1 + CHANGES * bool(rows)):
        for name in rows:
            if round_ and (round_ == 1 or rng.random() < 0.7):
                rows[name] = case.changed(name, rows[name], rng)
            case.fill(plain, name, rows[name])
            table = store.table(name, columns=case.types[name])
            table.replace(run(plain, f"from {quoted(name)}"))
        answers = {}
        for node, sql in list(nodes.items()):
            try:
                answers[node] = answer(plain, sql)
            except TooLarge:
                del nodes[node]
        if not nodes:
            return
        refresh = store.refresh(*nodes, strategy="incremental", raise_errors=False)
        for node, expected in answers.items():
            stage, sql = refresh[node], nodes[node]
            if expected is None:
                continue
            if stage.error is None and bag(plain, store.table(node.name).read()) == expected:
                outcome = "recomputed" if stage.not_maintained else "maintained"
                yield sql, "fell back" if "failed" in stage.reason else outcome, stage.reason
            elif depends_on_order(case, rows, sql, expected, rng):
                yield sql, "order-dependent", ""
            else:
                yield sql, "error" if stage.error else "wrong", f"{stage.error or ''} on {rows}"
    try:
        store.check()
    except tw.StoreError as error:
        for number in re.findall(r"derived_(\d+)", str(error)) or [0]:
            yield case.queries[int(number)], "failed the check", str(error)


def outcomes(text, seed, folder):
    """Return (outcome, query, detail) for each query of a file."""
    unusable, found = [], []
    for number, case in enumerate(cases(text, seed, unusable)):
        with tw.open(folder / f"{number}.duckdb") as store:
            seen = list(play(case, store, random.Random(f"{seed} {number}")))
        for query in case.queries:
            own = [(outcome, sql, detail) for sql, outcome, detail in seen if sql == query]
            if own:
                found.append(min(own, key=lambda each: OUTCOMES.index(each[0])))
            else:
                unusable.append("DuckDB refuses it")
    return found + [(f"unusable: {why}", "", "") for why in unusable]


def files(shared):
    with tarfile.open(shared / "sqllogic" / "duckdb-tests.tar.xz") as archive:
        tests = [entry for entry in archive if ".test" in entry.name]
        return {entry.name: archive.extractfile(entry).read().decode() for entry in tests}


def test_duckdbs_own_queries(shared, tmp_path_factory):
    texts = files(shared)
    names = sorted(texts)
    if os.environ.get("TABLEWRIGHT_SQLLOGIC") != "all":
        names = random.Random(0).sample(names, SAMPLE)
    found = [o for n in names for o in outcomes(texts[n], n, tmp_path_factory.mktemp("sqllogic"))]
    counts = Counter(outcome for outcome, *_ in found)
    print(f"{len(names)} files, {len(found)} queries:", dict(counts.most_common()))
    assert [each for each in found if each[0] in FAULTS] == []
    assert counts["maintained"] and counts["recomputed"]
