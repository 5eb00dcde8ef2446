"""`forget` erases one person from every table, and later writes leave them out."""

import datetime as dt
import hashlib
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import tablewright as tw
from tests.faults.contents import contents

K7 = {"patient_id": "K7"}
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart"}


def people(*ids, **more):
    return [{"patient_id": each, "age": 50} | more for each in ids]


def ids(store, table, column="patient_id", **when):
    return sorted(store.sql(f"select {column} from {table}", **when)[column].to_pylist())


@pytest.fixture
def patients(store):
    table = store.table("patients", key="patient_id")
    table.replace(people("K7", "K70", "K8"))
    return table


def test_a_person_leaves_every_table_version_and_release(store, url, patients):
    store.table("visits").insert(people("K7", "K7 ", "K8", week=1))
    store.table("labs").insert(people("K7", "K9"))
    store.table("labs").alter(rename={"patient_id": "pid"})
    store.table("former").insert(people("K7", "K9"))
    store.table("former").alter(drop="patient_id")
    store.table("staff", key="id").insert([{"id": "K7"}])
    seen = tw.derived("seen", "select patient_id, count(*) as n from visits group by 1")
    store.refresh(seen)
    store.release("paper")
    before = contents(url), store.version

    preview = store.forget(K7, dry_run=True)
    assert (contents(url), store.version) == before
    assert not patients.diff(people("K7", "K70", "K8")).barred
    done = store.forget(K7, message="Withdrawal 12")

    assert (done.rows, done.amended) == (preview.rows, ("paper",)) and done.rows == 5
    for when in ({}, {"release": "paper"}):
        assert ids(store, "patients", **when) == ["K70", "K8"]
        assert ids(store, "visits", **when) == ids(store, "seen", **when) == ["K8"]
        assert ids(store, "labs", "pid", **when) == ["K9"]
    holding = {name for name, held in contents(url).items() if "'K7'" in repr(held)}
    assert holding == {"staff"}
    version = store.version
    assert store.forget(K7).rows == 0 and store.version == version
    store.check()


def test_later_writes_of_every_kind_leave_the_person_out(store, patients):
    store.forget(K7)
    assert patients.diff(people("K7", "K8")).barred == 1
    assert str(patients.insert(people("K7"))).endswith("left out 1 row of forgotten people")
    written = [
        patients.insert(people("K7", "K1")),
        patients.upsert(people("K7", "K1", age=51)),
        patients.replace(people("K7", "K7", "K70", "K1", age=51)),
        store.table("later").insert(people("K7", " K7", None, "k7")),
        store.table("later").replace(people("K7", "K2")),
        store.table("corrected", key="patient_id", corrections=True).replace(people("K7", "K2")),
    ]
    assert [(w.added, w.changed, w.removed, w.barred) for w in written] == [
        (1, 0, 0, 1),
        (0, 1, 0, 1),
        (0, 1, 1, 2),
        (2, 0, 0, 2),
        (1, 0, 2, 1),
        (1, 0, 0, 1),
    ]
    patients.restore(1)
    assert ids(store, "patients") == ["K70", "K8"]
    assert ids(store, "later") == ids(store, "corrected") == ["K2"]
    weekly = store.table("weekly")
    weekly.insert(people("K1", week=1) + people("K2", week=2))
    assert weekly.replace(people("K7", week=1), scope=["week"]).removed == 1
    store.check()


def test_the_bar_follows_renames_backups_and_copies(store, patients, tmp_path, postgres_url):
    store.table("visits").insert(people(1, 2))
    store.forget(K7)
    store.forget({"patient_id": 7})
    assert [commit.version for commit in store.log()] == [4, 3, 2, 1] and store.version == 4
    patients.alter(rename={"patient_id": "pid"})
    store.table("visits").alter(types={"patient_id": "text"})
    places = [store.backup(tmp_path / "backup.duckdb")]
    if store.location.url != postgres_url:
        store.copy_to(postgres_url)
        places.append(postgres_url)
    for place in places:
        with tw.open(place) as copy:
            assert copy.table("patients").insert([{"pid": "K7", "age": 1}]).barred == 1
            assert copy.table("visits").insert(people("7", "70", "K7")).barred == 2


def test_a_change_of_columns_cannot_bring_the_person_in(store, patients):
    store.forget({"patient_id": 7})
    store.table("labs").insert([{"pid": 7}, {"pid": 8}])
    store.table("visits").insert(people("7.00", "8.00"))
    assert store.table("labs").alter(rename={"pid": "patient_id"}).barred == 1
    assert store.table("visits").alter(types={"patient_id": "integer"}).barred == 1
    assert ids(store, "labs") == ids(store, "visits") == [8]
    store.check()


UUID = uuid.UUID("0a1b2c3d-0000-4000-8000-00000000abcd")
BIG, DAY = 2**53 - 1, dt.date(1950, 1, 31)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (
            "70",
            {
                "text": (["70", "70.0"], ["070", "7"]),
                "smallint": ([70], [7, -70]),
                "hugeint": ([70], [700]),
                "real": ([70.0], [70.5]),
                "decimal(9,2)": ([Decimal(70)], [Decimal(7), Decimal("70.01")]),
            },
        ),
        ("007", {"text": (["007"], ["7"]), "integer": ([7], [70])}),
        (BIG, {"double": ([float(BIG)], [BIG - 1.0, 1e300]), "text": ([str(BIG)], ["9e15"])}),
        (str(UUID).upper(), {"uuid": ([UUID], [uuid.UUID(int=1)]), "text": ([str(UUID)], ["x"])}),
        (DAY, {"timestamp": ([dt.datetime(1950, 1, 31)], [dt.datetime(1950, 1, 31, 1)])}),
        ("Ø'|\\%", {"text": (["Ø'|\\%"], ["Ø'||\\%", "Ø"])}),
    ],
)
def test_one_id_in_columns_of_any_type(store, given, stored):
    tables = {kind: store.table(f"t{n}", columns={"id": kind}) for n, kind in enumerate(stored)}
    rows = {kind: [{"id": v} for v in (*same, *other)] for kind, (same, other) in stored.items()}
    for kind, table in tables.items():
        table.insert(rows[kind])
    assert store.forget({"ID": given}).rows == sum(len(same) for same, _ in stored.values())
    for kind, (same, other) in stored.items():
        again = tables[kind].replace(rows[kind])
        assert (bool(again), again.barred, tables[kind].count()) == (False, len(same), len(other))


def test_several_columns_are_one_id(store):
    rows = [{"site": s, "no": n} for s, n in (("Oslo", 1), ("Oslo", 2), ("Bodø", 1), (None, 1))]
    store.table("visits").insert(rows)
    store.table("sites").insert([{"site": "Oslo"}])
    assert store.forget({"site": "Oslo", "no": 1}).rows == 1
    assert store.table("visits").replace(rows) == tw.Write(store.version, 0, 0, 0, 1)
    assert store.table("sites").insert([{"site": "Oslo"}]).added == 1
    store.forget({"no": "1", "site": "Oslo"}, undo=True)
    assert store.table("visits").replace(rows).added == 1


def test_undo_lets_in_only_that_person(store, patients):
    store.table("visits").insert(people(1))
    for each in ("K7", "007", 7):
        store.forget({"patient_id": each})
    store.forget(K7, undo=True, message="K7 consents again")
    store.forget({"patient_id": "007"}, undo=True)
    assert patients.upsert(people("K7", "007", "7")) == tw.Write(store.version, 2, 0, 0, 1)
    assert store.table("visits").insert(people(7)).barred == 1
    assert "K7" not in repr(store.log())
    assert sum("lifted the bar" in repr(commit) for commit in store.log()) == 2
    with pytest.raises(tw.NotFoundError, match=r"not barred.*by patient_id"):
        store.forget(K7, undo=True)


def test_a_mirror_leaves_the_person_out_until_the_undo(store, tmp_path):
    lake, feed = tmp_path / "lake", {"delta.enableChangeDataFeed": "true"}
    write_deltalake(lake, pa.Table.from_pylist(people("K7", "K8")), configuration=feed)
    mirror = tw.Table("mirror", source=tw.delta(lake))
    store.refresh(mirror)
    store.forget(K7)
    assert store.refresh(mirror)[mirror].barred == 1
    DeltaTable(lake).update({"age": "age + 1"})
    stage = store.refresh(mirror)[mirror]
    assert (stage.strategy, stage.barred) == ("incremental", 1)
    assert "left out 1 row" in stage.summary()
    assert store.table("mirror").read().to_pylist() == people("K8", age=51)
    store.forget(K7, undo=True)
    store.refresh(mirror)
    assert ids(store, "mirror") == ["K7", "K8"]


def test_no_correction_brings_the_person_back(store, url, tmp_path):
    rows = [{"visit": n, "patient_id": f"K{n}", "age": 50} for n in (1, 2, 3, 7)]
    visits = store.table("visits", key="visit", corrections=True, alt_keys={"p": "patient_id"})
    visits.replace(rows)
    store.table("patients", key="patient_id", corrections=True).replace(people("K1", "K2"))
    by_visit, by_patient = store.corrections("visits"), store.corrections("patients")
    by_patient.propose_key("K2", "K7", **EVIDENCE)
    by_visit.propose(2, "patient_id", prior="K2", value="K7", **EVIDENCE)
    store.forget(K7)
    assert "K7" not in repr(contents(url))
    assert ids(store, "patients") == ["K1", "K2"] and ids(store, "visits", "visit") == [1, 2, 3]

    with pytest.raises(tw.CorrectionError, match="forgotten person") as by_key:
        by_patient.propose_key("K1", "K7", **EVIDENCE)
    with pytest.raises(tw.CorrectionError, match="forgotten person") as by_cell:
        by_visit.propose(1, "patient_id", prior="K1", value="K7", **EVIDENCE)
    assert "K7" not in f"{by_key.value} {by_cell.value}"
    path = tmp_path / "review.csv"
    lines = [
        "patient_id,variable,prior,value",
        "K7,age,50,51",
        "K1,age,50,51",
        "K3,patient_id,K3,K7",
    ]
    path.write_text("\n".join(lines))
    added = by_visit.propose_file(path, **EVIDENCE)
    assert (len(added), added.skipped, added.barred) == (1, 0, 2)


def test_rows_that_were_theirs_by_correction_stay_out_of_that_table(store):
    patients = store.table("patients", key="patient_id", corrections=True)
    patients.replace(people("K1", "K9"))
    visits = store.table("visits", key="visit", corrections=True)
    rows = people("K1", visit=1) + people("K1", visit=2)
    visits.replace(rows)
    by_visit, by_patient = store.corrections("visits"), store.corrections("patients")
    by_patient.decide(by_patient.propose_key("K9", "K7", **EVIDENCE), "accept")
    by_visit.decide(by_visit.propose(2, "patient_id", prior="K1", value="K7", **EVIDENCE), "accept")
    store.forget(K7)
    assert patients.replace(people("K1", "K9")).barred == visits.replace(rows).barred == 1
    assert (ids(store, "patients"), ids(store, "visits", "visit")) == (["K1"], [1])
    assert visits.insert(people("K9", visit=3)).added == 1
    store.forget(K7, undo=True)
    assert patients.upsert(people("K9")).added == visits.upsert(rows).added == 1


def test_tables_that_refer_to_each_other(store, patients):
    visits = store.table("visits", checks=[tw.references("patient_id", "patients")])
    visits.insert(people("K7", "K8"))
    assert store.forget(K7).rows == 2
    store.check()


def test_the_history_of_what_was_derived_from_a_dropped_table(store, url):
    store.table("old").insert(people("K7"))
    store.table("new").insert([{"age": 1}])
    store.refresh(tw.derived("seen", "select * from old"))
    store.refresh(tw.derived("seen", "select * from new"))
    store.drop("old")
    store.forget(K7)
    assert "K7" not in repr(contents(url))


def test_what_it_cannot_reach_is_named(store, patients):
    store.table("labs").insert([{"pid": "K7"}])
    store.table("groups").insert([{"patient_id": ["K7"]}])
    store.table("swapped").insert(people("K7", doctor="D1"))
    store.table("swapped").alter(rename={"patient_id": "doctor", "doctor": "patient_id"})
    store.refresh(
        tw.derived("tested", "select pid as patient_id from labs"),
        tw.derived("others", "select age from patients where patient_id <> 'K7'"),
    )
    said = str(store.forget(K7))
    for place in ("1 row of tested", "patient_id of groups", "doctor of swapped", "derived/others"):
        assert place in said
    assert "K7" not in said and store.table("swapped").count() == 1


def test_a_wrong_id_is_an_error_that_does_not_repeat_it(store, patients):
    store.table("visits").insert([{"visit": 1, "born": DAY}])
    for identity, problem in [
        ({"patientid": "K7"}, "Did you mean 'patient_id'"),
        ({"K7": "patient_id"}, "has a column of the name"),
        (K7 | {"visit": 1}, "together"),
        ({"visit": "K7"}, "type bigint"),
        ({"born": "31/01/1950"}, "type date"),
        ({"patient_id": ["K7"]}, "one id"),
        ({"patient_id": None}, "one id"),
        ({"patient_id": " "}, "one id"),
        ({}, "by column and value"),
        ("K7", "by column and value"),
    ]:
        with pytest.raises(tw.Error, match=problem) as caught:
            store.forget(identity)
        assert "K7" not in str(caught.value)
    with pytest.raises(tw.StoreError, match="transaction"), store.transaction():
        store.forget(K7)
    assert store.version == 2


def test_only_a_hash_with_the_stores_own_key_is_kept(tmp_path):
    kept = []
    for name in ("one", "two"):
        with tw.open(tmp_path / f"{name}.duckdb") as store:
            store.table("patients").insert(people("Zq7731x"))
            store.forget({"patient_id": "Zq7731x"})
            kept += store.notes("forgotten").values()
    assert len({*kept, hashlib.sha256(b"Zq7731x").hexdigest()}) == 3
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(b"Zq7731x" in path.read_bytes() for path in files)
