"""`master.yml`, snapshots and lineage."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tests.masters.builds import PATIENTS, build, dated, master, snapshot
from tests.masters.sas_files import write_sas7bdat

PARENT = {"master": "registry", "libref": "Reg"}
VALID = "name: a\nkey: id\nsnapshots: b\ncurrent: c.xpt\nbuild_program: p.sas\n"


def meta_of(taken):
    return json.loads(taken.parquet.with_suffix(".meta.json").read_text("utf-8"))


def log(path, *members, hours=1, wrote="OUT.BUILT"):
    reads = [f"NOTE: There were 4 observations read from the data set REG.{m}.\n" for m in members]
    path.write_text(
        f"{''.join(reads)}NOTE: The data set {wrote} has 4 observations and 6 variables."
    )
    dated(path, hours)


def lineage(folder, program="", **fields):
    taken = snapshot(folder, master(folder, program, parent=PARENT, **fields))
    return taken.parent_release, taken.parent_source


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VALID + "alt_key: {}", "unknown field 'alt_key'"),
        (VALID.replace("key: id\n", ""), "lacks key"),
        (VALID + "key: other", "given twice"),
        (VALID.replace("key: id", "key: [id, ID]"), "none twice"),
        (VALID + "alt_keys: [a]", "alt_keys must map"),
        (VALID + "parent: {master: m}", "parent lacks libref"),
        (VALID + "parent_release: r", "needs parent"),
        (VALID + "history: '('", "not a regular expression"),
        (VALID + "encoding: klingon", "not known"),
        (VALID + "history: [", "line 6 is not valid YAML"),
        ("[" * 5_000, "nested too deeply"),
        ("", "must hold the fields"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_configuration_names_its_fault(tmp_path, text, cause):
    (tmp_path / "master.yml").write_text(text)
    with pytest.raises(tw.MasterError, match=cause):
        tw.Master.load(tmp_path / "master.yml")


def test_names_that_yaml_would_convert_stay_text(tmp_path):
    (tmp_path / "master.yml").write_text(VALID.replace("key: id", "key: [no, 010]"))
    assert tw.Master.load(tmp_path / "master.yml").config.key == ("no", "010")


def test_a_snapshot_holds_the_rows_and_describes_them(tmp_path):
    source = build(tmp_path)
    taken = snapshot(tmp_path, master(tmp_path, key=["CCFID"]))

    assert (taken.file, taken.status, taken.n_rows) == ("built.xpt", "written", 4)
    assert (taken.key_verdict, taken.parent_release, taken.parent_source) == (
        "unique",
        None,
        "none",
    )
    rows = pq.read_table(taken.parquet).to_pydict()
    assert rows == {name: [v or None for v in values] for name, values in PATIENTS.items()}
    meta = meta_of(taken)
    assert meta["source"]["sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    assert meta["parquet_sha256"] == hashlib.sha256(taken.parquet.read_bytes()).hexdigest()
    assert meta["alt_keys"]["epic"]["verdict"] == "unique"
    assert [(c["label"], c["type"]) for c in meta["columns"][2:4]] == [
        ("Age at 'surgery'", "double"),
        (None, "date"),
    ]
    assert sorted(p.name for p in taken.parquet.parent.iterdir()) == [
        "built.meta.json",
        "built.parquet",
    ]


@pytest.mark.parametrize(
    ("key", "verdict"),
    [("surgeon", "not unique"), ("age", "not unique"), ("nope", "absent"), ("ccfid", "unique")],
)
def test_key_verdicts(tmp_path, key, verdict):
    build(tmp_path)
    assert snapshot(tmp_path, master(tmp_path, key=key)).key_verdict == verdict


def test_special_missing_values_can_be_recovered(tmp_path):
    (tmp_path / "builds").mkdir()
    columns = [("ccfid", 2, None), ("age", None, None)]
    rows = [("K0", "Z"), ("K1", 1), ("K2", "A"), ("K3", None)]
    write_sas7bdat(tmp_path / "builds/a.sas7bdat", columns, rows, deleted={0})
    taken = snapshot(tmp_path, master(tmp_path, current="a.sas7bdat"))

    meta = meta_of(taken)
    assert pq.read_table(taken.parquet)["age"].to_pylist() == [1, None, None]
    assert meta["columns"][1]["special_missing"] == {".A": 1}
    kept = pq.read_table(taken.parquet.parent / meta["special_missing"]["file"])
    assert kept.to_pylist() == [{"row": 1, "variable": "age", "code": ".A"}]


def test_value_labels_come_from_the_catalog(tmp_path, shared):
    folder = shared / "sas"
    fields = {"snapshots": str(folder), "current": "hadley.sas7bdat", "key": "id"}
    taken = snapshot(tmp_path, master(tmp_path, catalog=str(folder / "formats.sas7bcat"), **fields))
    columns = {column["name"]: column for column in meta_of(taken)["columns"]}
    assert columns["workshop"]["value_labels"] == {"1": "R", "2": "SAS"}
    assert columns["q1"]["label"] and not columns["gender"]["label"]


def test_parquet_and_csv_builds_are_snapshotted_alike(tmp_path):
    (tmp_path / "builds").mkdir()
    expected = {"ccfid": ["007", "008"], "age": [1.5, None]}
    pq.write_table(pa.table(expected), tmp_path / "builds/a.parquet")
    (tmp_path / "builds/a.csv").write_text("ccfid,age\n007,1.5\n008,\n")
    loaded = master(tmp_path, current="a.parquet", history=r"^a")
    for status in ("written", "skipped"):
        results = loaded.snapshot(tmp_path / "builds", "all")
        assert [(r.file, r.status) for r in results] == [("a.parquet", status), ("a.csv", status)]
        assert [pq.read_table(r.parquet).to_pydict() for r in results] == [expected] * 2


def test_a_rebuild_under_the_same_name_is_a_new_snapshot(tmp_path):
    build(tmp_path)
    loaded = master(tmp_path)
    first = snapshot(tmp_path, loaded)
    frozen = first.parquet.read_bytes()
    assert snapshot(tmp_path, loaded).status == "skipped"

    build(tmp_path, age=[1.0, 2.0, 3.0, 4.0])  # the same size and time
    second = snapshot(tmp_path, loaded)
    assert second.status == "written"
    assert pq.read_table(second.parquet)["age"].to_pylist() == [1, 2, 3, 4]
    assert first.parquet.read_bytes() == frozen
    assert snapshot(tmp_path, loaded).parquet == second.parquet


def test_a_damaged_snapshot_is_neither_trusted_nor_overwritten(tmp_path):
    build(tmp_path)
    first = snapshot(tmp_path, master(tmp_path))
    first.parquet.write_bytes(b"damaged")
    assert snapshot(tmp_path, master(tmp_path)).status == "written"
    assert first.parquet.read_bytes() == b"damaged"


def test_a_build_that_changes_while_it_is_read_leaves_nothing(tmp_path):
    source = build(tmp_path)
    with pytest.raises(tw.MasterError, match="changed while it was read"):
        master(tmp_path).snapshot(tmp_path / "out", progress=lambda *_: dated(source, 1))
    assert not list((tmp_path / "out").iterdir())


def test_history_keeps_equal_names_apart_and_outlives_a_failure(tmp_path):
    build(tmp_path)
    build(tmp_path, "2019/built.xpt", age=[1.0] * 4)
    build(tmp_path, "2021/built.xpt", hours=-100, age=[2.0] * 4)
    build(tmp_path, "2020/built.xpt").write_bytes(b"broken")
    build(tmp_path, "other.xpt")
    log(tmp_path / "builds/2021/built.log", "OLD", hours=-99)
    loaded = master(tmp_path, "set reg.new;", history=r"^built\.", parent=PARENT)

    results = loaded.snapshot(tmp_path / "out", "all")
    assert [(r.file, r.status, r.parent_release, r.parent_source) for r in results] == [
        ("built.xpt", "written", "new", "program"),
        ("2019/built.xpt", "written", None, "unknown"),
        ("2020/built.xpt", "failed", None, None),
        ("2021/built.xpt", "written", "old", "log"),
    ]
    assert "cannot be read" in results[2].error
    assert [pq.read_table(r.parquet)["age"][0].as_py() for r in results if r.parquet] == [66, 1, 2]


def test_the_closest_log_that_wrote_the_build_outranks_the_program(tmp_path):
    build(tmp_path)
    log(tmp_path / "before.log", "BEFORE", hours=-0.01)
    log(tmp_path / "other.log", "OTHER", hours=0.1, wrote="OUT.OTHER")
    log(tmp_path / "scratch.log", "SCRATCH", hours=0.1, wrote="WORK.BUILT")
    log(tmp_path / "builds/right.LOG", "Right", "RIGHT", hours=2)
    log(tmp_path / "later.log", "LATER", hours=3)
    assert lineage(tmp_path, "set reg.edited;") == ("right", "log")


def test_the_program_decides_when_no_log_does(tmp_path):
    build(tmp_path)
    log(tmp_path / "late.log", "LATE", hours=6.01)
    log(tmp_path / "sql.log")
    assert lineage(tmp_path, "/* set reg.a; */ select * from REG.B;") == ("b", "program")


@pytest.mark.parametrize("program", ["", "set reg.&release;", "merge reg.r1 reg.r2;"])
def test_a_declaration_settles_only_what_is_undecided(tmp_path, program):
    build(tmp_path)
    with pytest.raises(tw.MasterError, match="undecided"):
        lineage(tmp_path, program)
    with pytest.raises(tw.MasterError, match=r"declares .* r1, but build\.sas .* reg\.other"):
        lineage(tmp_path, "set reg.other;", parent_release="R1")
    assert lineage(tmp_path, program, parent_release="R1") == ("r1", "declared")


@pytest.mark.parametrize(
    ("program", "release"),
    [
        ("data out.built; set reg.built;", "built"),
        ("data reg.built; set reg.r1; data x; set reg.built;", "r1"),
        ("data x; set reg.r1; proc sort data=x out=reg.built; data y; set reg.built;", "r1"),
    ],
)
def test_a_parents_file_may_have_the_name_of_the_build(tmp_path, program, release):
    build(tmp_path)
    assert lineage(tmp_path, program) == (release, "program")


@pytest.mark.parametrize(
    ("read", "wrote", "release"),
    [(["BUILT"], "OUT.BUILT", "built"), (["R1", "BUILT"], "REG.BUILT", "r1")],
)
def test_a_log_tells_the_parents_file_from_the_build_by_library(tmp_path, read, wrote, release):
    build(tmp_path)
    log(tmp_path / "build.log", *read, wrote=wrote)
    assert lineage(tmp_path) == (release, "log")


def test_a_corrected_declaration_reaches_a_build_that_has_a_snapshot(tmp_path):
    build(tmp_path)
    assert lineage(tmp_path, parent_release="r1") == ("r1", "declared")
    assert lineage(tmp_path, parent_release="R2.xpt") == ("r2", "declared")
    again = snapshot(tmp_path, master(tmp_path, parent=PARENT, parent_release="r2"))
    assert again.status == "skipped"
    with pytest.raises(tw.MasterError, match="declares"):
        lineage(tmp_path, "set reg.r2;", parent_release="r3")


def test_slips_in_a_key_or_an_encoding_are_named(tmp_path):
    build(tmp_path)
    with pytest.raises(tw.MasterError, match="brackets"):
        master(tmp_path, key="ccfid, dt_surg")
    with pytest.raises(tw.MasterError, match="wlatin1 is cp1252"):
        master(tmp_path).snapshot(tmp_path / "out", encoding="wlatin1")
