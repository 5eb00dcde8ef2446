"""`forget` masks an id in what was logged, and pipelines say how many rows they left out."""

import json
import re

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.api.test_upkeep import stored_bytes

PIPELINES = """
    @tw.pipeline(every="1 day", for_each=tw.grid(patient_id=["Zq7", "Zq70"]), writes=tw.upsert(
        tw.Table("patients", key="patient_id")
    ))
    def load(patient_id, ctx):
        ctx.log.info("Reading %s", patient_id)
        print({"patient": patient_id})
        return [{"patient_id": patient_id}]

    @tw.pipeline(every="1 day")
    def letters(ctx):
        who = "Zq" + "7"
        ctx.metric(f"letters to {who}", 1)
        raise ValueError(f"No address for {who}")
"""


def logged(project):
    with project.load().history() as history:
        runs = history.runs(limit=100)
        return repr([(run, history.details(run.id)) for run in runs])


def test_the_ledger_and_log_files_lose_the_id_and_nothing_else(anywhere):
    anywhere.write(PIPELINES)
    options = {"log_to_file": "logs/run.log", "log_file_max_bytes": 150}
    assert len(anywhere.tick("2026-03-02 00:05", **options).errors) == 1
    before = logged(anywhere)
    files = {path: path.read_text() for path in (anywhere.root / "logs").iterdir()}
    assert len(files) > 1 and "No address for Zq7" in before and "patient_id=Zq7'" in before

    with tw.open(anywhere.url) as store:
        preview = store.forget({"patient_id": "Zq7"}, dry_run=True)
        assert logged(anywhere) == before
        assert store.forget({"patient_id": "Zq7"}).masked == preview.masked > 0

    def masked(text, mask):
        return text.replace("Zq70", "other").replace("Zq7", mask).replace("other", "Zq70")

    assert logged(anywhere) == masked(before, "[forgotten]")
    assert {p: p.read_text() for p in files} == {p: masked(t, "***") for p, t in files.items()}
    assert b"No address for [forgotten]" in (stored := stored_bytes(store))
    assert b"No address for Zq7" not in stored

    anywhere.tick("2026-03-03 00:05")
    assert "patients: left out 1 row of forgotten people." in logged(anywhere)
    assert anywhere.rows("patients") == [("Zq70",)]


def test_rows_staged_for_a_new_table_are_removed_if_they_have_the_id(anywhere):
    anywhere.write("""
        def staging(name, column):
            @tw.pipeline(name=f"load_{name}", every="1 day", for_each=tw.grid(n=[1, 2]),
                         writes=tw.insert(name, resume=True))
            def load(n):
                print("pulled", name, n)
                if n == 2:
                    raise ValueError("down")
                return [{column: "Zq7"}]
            return load

        labs, sites = staging("labs", "Patient_ID"), staging("sites", "site")
    """)
    anywhere.tick("2026-03-02 00:05")
    with tw.open(anywhere.url) as store:
        store.table("patients").insert([{"patient_id": "Zq7"}])
        store.forget({"patient_id": "Zq7"})

    said = anywhere.tick("2026-03-03 00:05").messages
    assert "pulled labs 1" in said["load_labs"] and "pulled sites 1" not in said["load_sites"]


def test_an_unchanged_plan_runs_again_once_the_bar_is_lifted(anywhere):
    anywhere.write("""
        @tw.pipeline(every="1 day", for_each=tw.grid(patient_id=["K7", "K8"]), skip_unchanged=True,
                     select=lambda: 1, writes=tw.replace("scores", scope="patient_id"))
        def score(patient_id):
            print("scored")
            return [{"patient_id": patient_id}]
    """)
    anywhere.tick("2026-03-02 00:05")
    with tw.open(anywhere.url) as store:
        store.forget({"patient_id": "K7"})
        anywhere.tick("2026-03-03 00:05")
        assert anywhere.rows("scores") == [("K8",)]
        store.forget({"patient_id": "K7"}, undo=True)

    assert "scored" in anywhere.tick("2026-03-04 00:05").messages["score"]
    assert anywhere.rows("scores") == [("K7",), ("K8",)]
    assert "scored" not in anywhere.tick("2026-03-05 00:05").messages.get("score", [])


def test_a_reference_to_their_rows_says_what_to_purge_first(store):
    store.table("visits", key="visit").insert([{"visit": 1, "patient_id": "K7"}])
    samples = store.table("samples", checks=[tw.references("visit", "visits")])
    samples.insert([{"visit": 1}])
    with pytest.raises(tw.ContractError, match=r"Nothing was erased.*'samples'.*purged") as refused:
        store.forget({"patient_id": "K7"})
    assert refused.value.rows["visit"].to_pylist() == [1]

    samples.purge("visit = 1")
    assert store.forget({"patient_id": "K7"}).rows == 1


def test_messages_reasons_and_evidence_are_masked(store):
    table = store.table("patients", key="patient_id", corrections=True)
    table.insert([{"patient_id": each, "age": 50} for each in ("K7", "K8")], message="K7 and K70")
    store.table("patients", checks=["patient_id <> 'K7' or age > 0"])
    store.table("patients", checks=[])
    corrections = store.corrections("patients")
    evidence = {"evidence_type": "chart_review", "evidence_ref": "scans/K7_twin.pdf"}
    proposal = corrections.propose("K8", "age", prior=50, value=51, **evidence)
    corrections.decide(proposal, "accept", reason="Twin of k7.")
    store.refresh(tw.derived("why", "select reason from patients_correction_decisions"))
    done = store.forget({"patient_id": "K7"}, message="Letter from K7")

    assert done.masked == 5
    said = repr(store.log())
    assert "[forgotten] and K70" in said and "Letter from [forgotten]" in said
    assert "K7" not in said.replace("K70", "")
    assert store.sql("select * from why").to_pylist() == [{"reason": "Twin of [forgotten]."}]
    evidence = store.sql("select evidence_ref from patients_corrections")
    assert evidence.to_pylist() == [{"evidence_ref": "scans/[forgotten]_twin.pdf"}]
    assert table.read().to_pylist() == [{"patient_id": "K8", "age": 51}]
    assert not re.search(b"K7 and K70|Twin of k7|K7_twin", stored_bytes(store))
    store.check()


@pytest.mark.parametrize(
    ("identity", "lines"),
    [
        ({"patient_id": "K7"}, ["<K7>, K70, AK7, <K7>.csv", r"'a\n<K7>' ?id%3D<K7> æK7 é <K7>"]),
        (
            {"patient_id": 7},
            [
                "7 rows on 2026-03-07 07:07, line 7",
                "patient_id=<7>, patient <7>. {'patient_id': <7.0>} --patient-id <7>",
                "patient_id=70 patient_id=7.5 patient_id=-7 outpatient 7",
            ],
        ),
        ({"patient_id": 123456}, ["<123456> <123456.0> 0.123456 123456.7 1234567 <123456>."]),
        ({"patient_id": "O'Neil 2"}, ["<O'Neil 2> '<O''Neil 2>' /<O%27Neil%202>"]),
        (
            {"site": "Oslo", "patient_id": 7},
            ["site=<Oslo>, patient_id=<7>: 7 rows", "site=Bodø, patient_id=7", "('<Oslo', 7>)"],
        ),
    ],
)
def test_what_counts_as_a_mention(tmp_path, identity, lines):
    """What stands between < and > is masked."""
    log = tmp_path / "cron.log"
    log.write_bytes("\n".join(lines).replace("<", "").replace(">", "").encode() + b"\n\xff")
    with tw.open(tmp_path / "store.duckdb") as store:
        store.table("patients").insert([identity])
        store.forget(identity, logs=[log])
    parts = "\n".join(lines).replace(">", "<").split("<")
    expected = "".join("*" * len(part) if at % 2 else part for at, part in enumerate(parts))
    assert log.read_bytes() == expected.encode() + b"\n\xff"


def test_the_command_previews_erases_and_undoes(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.root)
    (folder.root / "rows.csv").write_text("patient_id,age\nK7,50\nK8,60\n")
    (log := folder.root / "tablewright.log.2").write_text("Read K7\n")

    def run(line, code=0):
        assert main(line.split()) == code
        said = "".join(capsys.readouterr())
        assert "K7" not in said
        return said

    run("load patients rows.csv")
    assert "add --yes" in run("forget patient_id=K7", 1)
    assert "takes a name and a value" in run("forget K7 --yes", 1)
    assert "one person at a time" in run("forget patient_id=K7 patient_id=K8 --yes", 1)
    assert "is not there" in run("forget patient_id=K7 --yes --log absent.log", 1)
    assert (len(folder.rows("patients")), log.read_text()) == (2, "Read K7\n")
    done = json.loads(run("forget patient_id=K7 --yes --json"))
    assert (done["rows"], done["masked"], log.read_text()) == (1, 1, "Read **\n")
    assert "left out 1 row" in run("load patients rows.csv")
    run("forget patient_id=K7 --undo")
    assert "+1 " in run("load patients rows.csv")
