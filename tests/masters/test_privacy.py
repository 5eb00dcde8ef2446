"""No message, traceback, log or alert carries a key or a cell value."""

import logging
import traceback

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.corrections.cardiac import EVIDENCE
from tests.masters.builds import build, lift, master, snapshot
from tests.masters.sas_files import write_sas7bdat

# Source lines appear in tracebacks, so markers are only ever used through these names.
MARK, NUMBER = "zq7secret", 918273645.0
KEYS = [f"{MARK}{n}" for n in range(4)]
KEY, OTHER, ABSENT = KEYS[0], KEYS[1], f"{MARK}9"
MARKED = {"ccfid": KEYS, "emrn": KEYS, "age": [NUMBER] * 4, "surgeon": [MARK] * 4}
PROGRAM = f"""if ccfid = '{KEY}' then surgeon = '{MARK}'; if ccfid = '{ABSENT}' then age = {NUMBER};
    if ccfid = '{KEY}' then age = '{MARK}'; if ccfid = '{KEY}' then {MARK} = 1;
    if ccfid > '{MARK}"""


class Witness:
    """Collects everything that was said, from exceptions that must be raised and from output."""

    def __init__(self):
        self.said = []

    def fails(self, call, *arguments, **options):
        with pytest.raises(tw.Error) as caught:
            call(*arguments, **options)
        error = caught.value
        self.said += traceback.format_exception(error)
        while error := error.__cause__ or error.__context__:  # those hidden from a traceback too
            self.said.append(repr(error))


@pytest.fixture
def witness(capfd, caplog):
    caplog.set_level(logging.DEBUG)
    witness = Witness()
    yield witness
    logged = [record.getMessage() for record in caplog.get_records("call")]
    said = [*map(str, witness.said), *capfd.readouterr(), *logged]
    assert len(said) > 5
    leaks = [text for text in said if MARK in text.lower() or "918273" in text]
    assert not leaks, "\n".join(leaks)


def lifted(folder, store):
    build(folder, **MARKED)
    loaded = master(folder, PROGRAM)
    return loaded, lift(folder, loaded, store)


def test_corrections_say_nothing(tmp_path, store, witness):
    loaded, result = lifted(tmp_path, store)
    c, fails = store.corrections("cardiac"), witness.fails
    for key, variable, prior, value, options in [
        (ABSENT, "age", NUMBER, 1, {}),
        (NUMBER, "age", NUMBER, 1, {}),
        ({MARK: KEY}, "age", NUMBER, 1, {}),
        ({"ccfid": KEY, MARK: 1}, "age", NUMBER, 1, {}),
        ({"ccfid": {MARK}}, "age", NUMBER, 1, {}),
        (KEY, MARK, NUMBER, 1, {}),
        (KEY, "ccfid", KEY, ABSENT, {}),
        (KEY, "age", NUMBER + 1, 1, {}),
        (KEY, "age", NUMBER, NUMBER, {}),
        (KEY, "age", MARK, 1, {}),
        (KEY, "age", NUMBER, [MARK], {}),
        (KEY, "dt_death", None, MARK, {}),
        (KEY, "dt_death", None, NUMBER, {}),
        (KEY, "surgeon", MARK, MARK + "\ud800", {}),
        (KEY, "age", NUMBER, 1, {"alt_key": MARK}),
        (KEY, "age", NUMBER, 1, {"evidence_type": MARK}),
        (KEY, "age", NUMBER, 1, {"evidence_ref": NUMBER}),
    ]:
        fails(c.propose, key, variable, prior=prior, value=value, **EVIDENCE | options)
    fails(c.propose_key, KEY, OTHER, **EVIDENCE)
    fails(c.propose_key, KEY, KEY, **EVIDENCE)
    fails(c.explain, ABSENT, "age")

    cells = [c.propose(KEY, "age", prior=NUMBER, value=NUMBER + n, **EVIDENCE) for n in (1, 2)]
    keys = [c.propose_key(key, ABSENT, **EVIDENCE) for key in (KEY, OTHER)]
    for ids, decision in [(cells, "accept"), (keys, "accept"), (1, MARK), (MARK, "accept")]:
        fails(c.decide, ids, decision)
    fails(c.decide, int(NUMBER), "accept")
    store.table("cardiac", checks=["age < 1e9"])
    fails(c.decide, c.propose(KEY, "age", prior=NUMBER, value=NUMBER * 10, **EVIDENCE), "accept")

    header = "ccfid,variable,prior,value\n"
    for content in [
        f"{header}{ABSENT},age,1,2\n{KEY},{MARK},1,2\n{KEY},age,{NUMBER},{MARK}\n{KEY},age,1,2\n",
        f"{header}{KEY},age,1,2,{MARK},{MARK}\n",
        f'{header}{KEY},age,1,"{MARK}\n',
        f"{header}{KEY},surgeon,{MARK},{MARK}\xe9\n",
        f"{KEY},age,{NUMBER},{MARK}\n{OTHER},age,{NUMBER},{MARK}\n",
        f"{KEY},value,{NUMBER},{MARK}\n",
        f"{MARK},variable,prior,value\n{KEY},age,1,2\n",
    ]:
        (tmp_path / "review.csv").write_bytes(content.encode("latin-1"))
        fails(c.propose_file, tmp_path / "review.csv", **EVIDENCE)

    table, row = store.table("cardiac"), store.table("cardiac").read().to_pylist()[0]
    for write, rows in [
        (table.replace, [row, row]),
        (table.insert, [row]),
        (table.upsert, [row | {"age": MARK}]),
        (table.upsert, [row | {"age": NUMBER * 10}]),
    ]:
        fails(write, rows)
    fails(table.replace, [row], scope={"ccfid": [ABSENT]})
    fails(table.alter, types={"surgeon": "integer"})
    fails(store.sql, "select cast(surgeon as integer) from cardiac")

    decided = c.decide([cells[0], keys[0]], "accept", reason=MARK)
    backfilled = loaded.backfill(store, dry_run=False)
    table.purge(f"ccfid = '{OTHER}'")
    witness.said += [result, decided, backfilled, cells, c, c.stale(), c.counts(), store.log()]


def test_snapshots_and_lifts_say_nothing(tmp_path, store, witness):
    source = build(tmp_path, **MARKED)
    intact, fails = source.read_bytes(), witness.fails
    for content in (intact[:-80], intact.replace(MARK.encode(), b"\xe9" + MARK[1:].encode())):
        source.write_bytes(content)
        fails(snapshot, tmp_path, master(tmp_path))
    sas = write_sas7bdat(tmp_path / "builds/b.sas7bdat", [("ccfid", 20, None)], [(KEY + "é",)])
    sas.write_bytes(sas.read_bytes().replace("é".encode(), b"\xe9 "))
    fails(snapshot, tmp_path, master(tmp_path, current="b.sas7bdat"))
    for content in (f"ccfid,age\n{KEY},1\n{KEY},{MARK},1\n", f"{KEY},{KEY}\n1,2\n"):
        (tmp_path / "builds/b.csv").write_text(content)
        fails(snapshot, tmp_path, master(tmp_path, current="b.csv"))

    source.write_bytes(intact)
    fails(snapshot, tmp_path, master(tmp_path, PROGRAM, parent={"master": "p", "libref": "p"}))
    fails(lift, tmp_path, master(tmp_path, key="surgeon"), store)
    fails(lift, tmp_path, master(tmp_path, alt_keys={"years": "age"}), store)
    for damage in ("c3 = c3 + 1", "c6 = c6 || c1"):

        def alter(stage, done, total, damage=damage):
            witness.said.append(stage)
            if stage == "Loading":
                with store.database.write() as tx:
                    rows = tx.table("cardiac (lift)").state("rows")
                    tx.session.execute(f"update {rows} set {damage}")

        fails(lift, tmp_path, master(tmp_path), store, progress=alter)
    witness.said += [master(tmp_path).lift(store, tmp_path / "out/built.parquet").ddl.read_text()]
    witness.said += [(tmp_path / "out/built.meta.json").read_text()]


def test_commands_runs_and_alerts_say_nothing(tmp_path, monkeypatch, witness):
    monkeypatch.chdir(tmp_path)
    with tw.open("warehouse.duckdb") as store:
        lifted(tmp_path, store)
    evidence = ["--evidence-type", "chart_review", "--evidence-ref", "chart"]
    for key, value in ((KEY, "1"), (f"ccfid={ABSENT}", "1"), (f"ccfid={KEY}", MARK)):
        change = ["--key", key, "--prior", str(NUMBER), "--value", value, *evidence]
        assert main(["correct", "propose", "cardiac", "age", *change]) == 1
    assert main(["correct", "decide", "cardiac", MARK, "1"]) == 1
    assert main(["correct", "decide", "cardiac", "accept", KEY]) == 1
    assert main(["master", "backfill", "--apply"]) == 0

    (tmp_path / "review.csv").write_text(f"ccfid,variable,prior,value\n{KEY},age,1,{MARK}\n")
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines/review.py").write_text(
        "import tablewright as tw\n"
        "@tw.pipeline()\n"
        "def review(ctx):\n"
        "    ctx.store.corrections('cardiac').propose_file('review.csv')\n"
    )
    (tmp_path / "tablewright.toml").write_text('tick = "1 hour"\nalerts = ["never-sent://"]\n')
    alerts = []
    monkeypatch.setattr(
        "tablewright.pipelines.tick.alerts._send", lambda *sent: alerts.append(sent)
    )
    assert main(["run", "--all"]) == 1
    assert main(["logs"]) == 0
    main(["status"])
    assert alerts
    ledger = b"".join(p.read_bytes() for p in tmp_path.glob("warehouse.duckdb.tw/ledger.sqlite*"))
    assert b"CorrectionError" in ledger
    witness.said += [*alerts, ledger.decode("latin-1"), tw.load(".").status()]
