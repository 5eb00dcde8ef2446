"""Labels arrive with rows or declarations, and are versioned with their table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.formats.labels import schema_labels
from tests.labels.labelled import AGE, PLAIN, SEX, labelled, patients


def comments(store):
    query = {
        "duckdb": "select column_name, comment from duckdb_columns() where table_name = 'patients'",
        "postgres": "select attname::text, col_description(attrelid, attnum) from pg_attribute "
        "where attrelid = 'public.patients'::regclass",
    }
    with store.database.read() as snap:
        return {name: text for name, text in snap.session.fetch(query[snap.dialect.name]) if text}


def test_reads_have_the_labels_of_their_version(store, tmp_path):
    table = patients(store)
    store.release("first")
    pinned = table.pinned()
    write = table.replace(labelled(age=tw.Labels("Age in years")))
    assert (write.version, write.added, write.removed) == (2, 0, 0)
    assert [commit.remarks for commit in table.log()] == [("patients: labels changed",), ()]
    then, now = {"sex": SEX, "age": AGE}, {"sex": SEX, "age": tw.Labels("Age in years")}
    assert (table.labels, pinned.labels) == (now, then)
    assert schema_labels(table.read().schema) == now
    assert schema_labels(table.read(["id", "AGE"], version=1).schema) == {"age": AGE}
    assert schema_labels(next(table.batches(release="first")).schema) == then
    table.export(tmp_path / "then.parquet", release="first")
    assert schema_labels(pq.read_schema(tmp_path / "then.parquet")) == then


@pytest.mark.parametrize("sex", ["bigint", "double"])
def test_labels_come_from_parquet_and_outlast_a_plain_file(store, tmp_path, sex):
    pq.write_table(labelled(), tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("id,sex,age\n1,2,31\n")
    table = store.table("patients", columns={"id": "bigint", "sex": sex, "age": "bigint"})
    table.replace(tmp_path / "a.parquet")
    table.replace(tmp_path / "b.csv")
    assert table.labels == {"sex": SEX, "age": AGE}
    assert comments(store) == {"sex": "Sex", "age": "Age"}


def test_declared_labels_hide_those_of_files_part_by_part(store):
    table = patients(store, comments={"SEX": "Sex at birth", "age": ""})
    assert table.labels == {"sex": SEX._replace(label="Sex at birth")}
    assert table.replace(table.read()).version == 1
    store.table("patients", comments={}, value_labels={"sex": {1.0: "M", ".B": "Lost"}})
    assert table.labels == {
        "sex": SEX._replace(values={1: "M"}, special={".b": "Lost"}),
        "age": AGE,
    }
    assert comments(store) == {"sex": "Sex", "age": "Age"}
    store.table("patients", comments={"age": ""}, value_labels={})
    assert (table.labels, comments(store), store.version) == ({"sex": SEX}, {"sex": "Sex"}, 3)


def test_declaring_labels_before_the_first_write_makes_no_version(store):
    store.table("t", columns={"a": "text"}, extra="add", comments={"a": "One"})
    table = store.table("t", comments={"a": "First"}, value_labels={"b": {True: "Yes"}})
    assert (store.version, table.labels) == (0, {"a": tw.Labels("First")})
    table.insert([{"a": "x", "b": True}])
    assert table.labels == {"a": tw.Labels("First"), "b": tw.Labels(values={True: "Yes"})}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"comments": {"a": 1}}, tw.DefinitionError, "maps columns to text"),
        ({"comments": "a"}, tw.DefinitionError, "maps columns to text"),
        ({"value_labels": {1: "Male"}}, tw.DefinitionError, "text of its codes"),
        ({"value_labels": {"a": {float("nan"): "x"}}}, tw.DefinitionError, "text of its codes"),
        ({"value_labels": {"a": {"M": "Male"}}}, tw.DefinitionError, "bigint, cannot hold"),
        ({"value_labels": {"a": {1: "x", "1": "y"}}}, tw.DefinitionError, "a code twice"),
        ({"value_labels": {"aa": {1: "x"}}}, tw.SchemaError, "no column 'aa'"),
    ],
)
def test_bad_declarations_are_refused(duckdb_url, options, error, message):
    with tw.open(duckdb_url) as store:
        with pytest.raises(error, match=message):
            store.table("t", columns={"a": "bigint"}, **options)
        assert store.tables() == []


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"label": 1}', '{"values": [[null, "a"]]}', '{"special": {"a": "b"}}']
)
def test_damaged_labels_are_refused(duckdb_url, text):
    schema = pa.schema([pa.field("a", pa.int64(), metadata={"tablewright.labels": text})])
    with tw.open(duckdb_url) as store, pytest.raises(tw.DataError, match="'a' are damaged"):
        store.table("t").replace(pa.table({"a": [1]}, schema))


def test_rows_that_join_others_add_codes_and_may_not_change_them(store):
    table, new = patients(store), {"id": [4], "sex": [9], "age": [1]}
    table.insert(labelled(new, sex=tw.Labels(values={2: "female", 9: "Unknown"})))
    assert table.labels["sex"] == SEX._replace(values={1: "Male", 2: "female", 9: "Unknown"})
    swapped = labelled(new, sex=tw.Labels(values={1: "Female", 2: "Male"}))
    for write in (table.upsert, lambda rows: table.replace(rows, scope=["id"])):
        with pytest.raises(tw.DataError, match="2 codes of 'sex' differently"):
            write(swapped)
    with pytest.raises(tw.DataError, match="2 codes of 'sex' differently"):
        table.replace([labelled(), swapped])
    store.table("patients", value_labels={"sex": {1: "M"}}).upsert(swapped)
    assert table.labels["sex"].values == {1: "M"}
    store.table("patients", value_labels={}).replace(swapped)
    assert table.labels["sex"] == tw.Labels(values={1: "Female", 2: "Male"})


@pytest.mark.parametrize("corrections", [False, True])
def test_labels_follow_alter_and_restore(store, corrections):
    table = patients(store, corrections=corrections, value_labels={"age": {99: "Unknown"}})
    first, age = table.labels, AGE._replace(values={99: "Unknown"})
    table.alter(rename={"sex": "age", "age": "sex"})
    assert table.labels == {"age": SEX, "sex": age}
    table.alter(rename={"age": "gender"}, types={"gender": "text"})
    as_text = tw.Labels("Sex", {"1": "Male", "2": "Female"}, SEX.special)
    assert table.labels == {"gender": as_text, "sex": age}
    table.alter(drop="sex", add={"sex": "bigint"})
    assert (table.labels, comments(store)) == ({"gender": as_text}, {"gender": "Sex"})
    assert table.pinned(2).labels == {"age": SEX, "sex": age}
    table.restore(1)
    assert (table.labels, comments(store)) == (first, {"sex": "Sex", "age": "Age"})
    assert table.restore(1).version == 5
    store.check()


@pytest.mark.parametrize("kind", ["double", "decimal(4,2)"])
def test_codes_become_the_same_text_as_their_values(store, kind):
    table = store.table("t", columns={"sex": kind})
    table.replace(labelled({"sex": [2]}, sex=SEX))
    table.alter(types={"sex": "text"})
    assert table.labels["sex"].values[table.read()["sex"][0].as_py()] == "Female"


def test_copies_and_prunes_keep_the_labels_of_releases(store, tmp_path):
    table = patients(store)
    store.release("first")
    for number in (2, 3):
        table.replace(labelled(PLAIN | {"age": [number] * 3}, age=tw.Labels(f"Age {number}")))
    store.prune("0 days")
    assert "Age 2" not in str(store.notes("labels/1")) and "Age 3" in str(store.notes("labels/1"))
    with pytest.raises(tw.NotFoundError, match="pruned"):
        _ = table.pinned(2).labels
    store.copy_to(tmp_path / "copy.duckdb")
    for path in (tmp_path / "copy.duckdb", store.backup(tmp_path / "backup.duckdb")):
        with tw.open(path) as copy:
            assert copy.table("patients").pinned(1).labels["age"] == AGE
            assert comments(copy) == {"sex": "Sex", "age": "Age 3"}


def test_a_dropped_table_leaves_no_labels(store):
    patients(store)
    assert store.notes("labels/1")
    store.drop("patients")
    assert store.notes("labels/1") == {}


def test_a_sas_file_without_its_catalog_keeps_the_value_labels_of_its_format(store):
    named = tw.Labels(format="SEX.", language="sas")
    table = store.table("patients", key="id")
    table.replace(labelled(sex=named._replace(values={1: "Male"})))
    table.replace(labelled(sex=named))
    assert table.labels["sex"].values == {1: "Male"}
    table.replace(labelled(sex=named._replace(format="GENDER.")))
    assert table.labels["sex"].values == {}
