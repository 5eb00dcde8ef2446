"""Labels with vintages, erasure, pipelines and masters."""

import json
import os
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.formats.labels import schema_labels
from tests.erasure.traces import traces
from tests.labels.labelled import AGE, PLAIN, SEX, labelled, patients
from tests.masters import builds

NAMES = {1: "Kari Nordmann", 2: "Ola Hansen", 3: "Per Olsen"}


def named():
    columns = {"id": [1, 2, 3], "name": [3, 1, 2], "sex": [1, 2, 2]}
    return labelled(columns, id=tw.Labels(values=NAMES), name=tw.Labels(values=NAMES), sex=SEX)


@pytest.mark.parametrize("corrections", [False, True])
def test_the_archive_of_vintages_shows_the_labels_of_its_table(store, corrections):
    table = patients(store, corrections=corrections)
    archive = store.table("patients", vintages=True) and store.table("patients_vintages")
    assert archive.labels == {"sex": SEX, "age": AGE}
    old = tw.Labels("Old wording", {9: "Unknown"})
    table.replace(labelled(PLAIN | {"sex": [9, 9, 9]}, sex=old), as_of="2020-01-01")
    with pytest.raises(tw.DataError, match="differently"):
        table.replace(labelled(sex=tw.Labels(values={9: "Other"})), as_of="2021-01-01")
    store.table("patients", comments={"id": "Patient"}).alter(rename={"sex": "gender"}, drop="age")
    gender = SEX._replace(values={**SEX.values, 9: "Unknown"})
    assert archive.labels == table.labels == {"id": tw.Labels("Patient"), "gender": gender}
    store.check()


@pytest.mark.parametrize("options", [{}, {"corrections": True, "vintages": True}])
def test_forgetting_erases_the_labels_that_name_the_person(store, options):
    table = store.table("patients", key="id", **options)
    table.replace(named())
    store.refresh(tw.derived("men", "select id, name as who, sex from patients where sex = 1"))
    store.release("first")
    table.alter(types={"name": "text"})
    store.forget({"id": 2})
    table.alter(types={"name": "bigint"})
    table.replace(named())
    store.refresh()
    for reader in (table, table.pinned(1)):
        assert list(reader.labels["id"].values.values()) == ["Kari Nordmann", "Per Olsen"]
        assert list(reader.labels["name"].values.values()) == ["Ola Hansen", "Per Olsen"]
    assert store.table("men").pinned(2).labels["sex"] == SEX
    assert 2 not in store.table("men").pinned(2).labels["id"].values
    store.check()


def test_no_label_is_left_of_a_purged_or_pruned_person(store, tmp_path):
    table = store.table("patients", key="id", vintages=True)
    table.replace(labelled(id=tw.Labels(values=NAMES | {4: "Liv Berg"})))
    store.refresh(tw.derived("ids", "select id from patients_vintages"))
    table.purge("id = 1")
    assert list(store.table("ids").labels["id"].values) == [2, 3, 4]
    store.forget({"id": 4})
    assert traces(store, tmp_path, ["Ola Hansen"])
    assert traces(store, tmp_path, ["Kari Nordmann", "Liv Berg"]) == []


@pytest.mark.parametrize(("workers", "resume"), [(1, True), (2, False)])
def test_labels_arrive_through_a_pipeline_and_a_tick(tmp_path, duckdb_url, workers, resume):
    for number, code in ((1, "Male"), (2, "Female")):
        rows = labelled({"part": [number], "sex": [number]}, sex=tw.Labels("Sex", {number: code}))
        pq.write_table(rows, tmp_path / f"{number}.parquet")
    (tmp_path / "tablewright.toml").write_text(f"store = {duckdb_url!r}\nworkers = {workers}")
    (tmp_path / "pipelines").mkdir()

    def tick(hour, label, sex):
        (tmp_path / "pipelines" / "p.py").write_text(f"""if True:
            import tablewright as tw
            people = tw.Table("people", comments={{"sex": {sex!r}}})
            writes = tw.replace(people, scope="part", resume={resume})
            @tw.pipeline(every="1 day", for_each=tw.grid(part=[1, 2]), writes=writes)
            def load(part):
                return {str(tmp_path)!r} + f"/{{part}}.parquet"
            tw.derived("d", "select sex, part from people", comments={{"part": {label!r}}})
        """)
        tw.load(tmp_path).run(now=datetime(2026, 1, 5, hour, tzinfo=UTC), tick="2 hours")
        with tw.open(duckdb_url) as store:
            return store.table("d").labels

    sex = tw.Labels("Sex", {1: "Male", 2: "Female"})
    assert tick(1, "Part", "Sex") == {"sex": sex, "part": tw.Labels("Part")}
    assert tick(2, "The part", "Sex") == {"sex": sex, "part": tw.Labels("The part")}
    assert tick(3, "The part", "Gender")["sex"] == sex._replace(label="Gender")


def test_a_folder_sets_aside_the_file_that_changes_a_code(tmp_path, store):
    for year, values in ((1, {1: "Male"}), (2, {2: "Female"}), (3, {1: "Female"})):
        rows = labelled({"sex": [1]}, sex=tw.Labels("Sex", values))
        pq.write_table(rows, tmp_path / f"{year}.parquet")
        os.utime(tmp_path / f"{year}.parquet", (0, 0))
    sink = tw.file(tmp_path / "out" / "copy.parquet")
    table = tw.Table("t", source=tw.folder(tmp_path / "{year}.parquet"), sink=sink)
    store.refresh(table, raise_errors=False)
    assert (store.table("t").count(), store.table("t").labels["sex"].values) == (2, SEX.values)
    store.table("t", comments={"sex": "Gender"})
    store.refresh(table, raise_errors=False)
    assert schema_labels(pq.read_schema(sink.path))["sex"].label == "Gender"


def test_a_lift_gives_the_master_the_labels_of_its_build(tmp_path, store):
    builds.build(tmp_path)
    master = builds.master(tmp_path)
    parquet = builds.snapshot(tmp_path, master).parquet
    meta = json.loads(parquet.with_suffix(".meta.json").read_text())
    meta["columns"][2]["value_labels"] = {"66": "Oldest", "50": "Youngest", "A": "Not asked"}
    parquet.with_suffix(".meta.json").write_text(json.dumps(meta))
    master.lift(store, parquet, dry_run=False)
    table = store.table("cardiac", comments={"surgeon": "Surgeon"})
    assert table.labels["age"][:3] == (
        "Age at 'surgery'",
        {66: "Oldest", 50: "Youngest"},
        {".a": "Not asked"},
    )
    assert table.labels["dt_surg"].format_in("sas")
    store.forget({"ccfid": "K1"})
    master.lift(store, parquet, dry_run=False)
    assert table.labels["age"].values == {50: "Youngest"}

    rows = labelled({"ccfid": ["K2"], "emrn": ["E2"], "sex": [1], "surgeon": ["Li"]}, sex=SEX)
    pq.write_table(rows, tmp_path / "builds" / "next.parquet")
    builds.lift(tmp_path, builds.master(tmp_path, current="next.parquet"), store)
    assert table.labels == {"sex": SEX, "surgeon": tw.Labels("Surgeon")}
