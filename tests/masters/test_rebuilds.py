"""What a new build would do to a master: dry runs, renames, checks, and builds that are refused."""

import dataclasses
import itertools

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.cli import main
from tablewright.engines.rows import Rows
from tablewright.masters import conversion
from tests.faults.contents import contents
from tests.masters.builds import dated, master, snapshot

EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart"}
IDS = ["K1", "K2", "K3"]


@pytest.fixture
def build(tmp_path):
    """Snapshots a newer build with these columns, and returns a function that lifts it."""
    hours = itertools.count()

    def built(**columns):
        path = tmp_path / "builds/built.parquet"
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path)
        dated(path, next(hours))
        usual = {"current": path.name, "key": [next(iter(columns))], "alt_keys": {}}
        parquet = snapshot(tmp_path, master(tmp_path, **usual)).parquet

        def lift(store, dry_run=False, force=False, **fields):
            options = {"dry_run": dry_run, "force": force, "allow_older": True}
            return master(tmp_path, **usual | fields).lift(store, parquet, **options)

        lift.parquet = parquet
        return lift

    return built


@pytest.fixture
def corrected(store, build):
    """A master in which the weight of K1 is corrected. Returns the lift of that first build."""
    first = build(id=IDS, wt=[70, 80, 90], age=[1, 2, 3])
    first(store)
    corrections = store.corrections("cardiac")
    corrections.decide(corrections.propose("K1", "wt", prior=70, value=71, **EVIDENCE), "accept")
    return first


def column(store, name, **when):
    rows = store.table("cardiac").read(**when)
    return rows.sort_by(rows.column_names[0])[name].to_pylist()


def in_twos(batches):
    return (batch[start : start + 2] for batch in batches for start in range(0, len(batch), 2))


def everything(store, url):
    with store.database.read() as snap:
        return contents(url), dict(snap.raw_entries), store.log()


def test_a_dry_run_foresees_the_lift_and_leaves_nothing(store, url, build, corrected):
    lift = build(id=["K1", "K2", "K4", "K5"], weight=[70, 80, 1, 2], age=["1", "2", "x", "y"])
    before = everything(store, url)
    foreseen = lift(store, dry_run=True, deciders=["ben"])
    assert everything(store, url) == before
    assert (foreseen.added, foreseen.dropped) == ({"weight": "bigint"}, {"wt": "bigint"})
    assert (foreseen.retyped, foreseen.made_stale) == ({"age": ("bigint", "text")}, 1)
    assert foreseen.write == tw.Write(store.version + 1, 2, 2, 1)
    assert foreseen.remarks == ("cardiac: deciders changed from anyone to ['ben']",)
    done = lift(store, deciders=["ben"])
    assert done == dataclasses.replace(foreseen, dry_run=False, ddl=None)
    with pytest.raises(tw.MasterError, match="transaction"), store.transaction():
        lift(store, dry_run=True)


def test_a_dry_run_gives_its_disk_space_back(tmp_path, duckdb_url, build):
    lift = build(id=range(400_000), wt=pc.random(400_000, initializer=1))
    with tw.open(duckdb_url) as store:
        assert lift(store, dry_run=True).write.added == 400_000
    assert (tmp_path / "warehouse.duckdb").stat().st_size < 3_000_000


def test_a_renamed_column_keeps_its_history_and_corrections(store, build, corrected):
    renames = {"wt": "weight", "id": "pid", "weight": "mass"}
    version = store.version
    lift = build(pid=IDS, weight=[70, 80, 90], age=[1, 2, 3])
    done = lift(store, renames={"WT": "weight", "id": "pid"})
    assert done.renamed == {"wt": "weight", "id": "pid"}
    assert not (done.write or done.added or done.dropped or done.made_stale)
    assert column(store, "weight") == column(store, "wt", version=version) == [71, 80, 90]
    events = store.corrections("cardiac").explain("K1", "weight")["event"].to_pylist()
    assert events[:3] == ["base", "proposed", "accept"]

    done = build(pid=IDS, mass=["70", "80", "91"], age=[1, 2, 3])(store, renames=renames)
    assert (done.renamed, done.retyped) == ({"weight": "mass"}, {"mass": ("bigint", "text")})
    assert (done.made_stale, column(store, "mass")) == (0, ["71", "80", "91"])
    assert corrected(store, renames=renames).renamed == {"mass": "wt", "pid": "id"}
    assert column(store, "wt") == [71, 80, 90]
    store.check()


def test_a_new_column_may_take_the_name_that_another_gave_up(store, build, corrected):
    for age in (4, 5):
        build(id=IDS, weight=[70, 80, 90], wt=[70] * 3, age=[age] * 3)(
            store, renames={"wt": "weight"}
        )
        assert (column(store, "weight"), column(store, "wt")) == ([71, 80, 90], [70] * 3)


def test_checks_guard_each_lift_and_its_dry_run(store, url, build, corrected):
    store.table("ages", key="age").insert([{"age": age} for age in (1, 2, 3)])
    checks = [
        "wt > 0",
        {"unique": "wt"},
        {"overall": "count(*) > 1"},
        {"no_drop": "10%"},
        {"references": {"columns": "age", "table": "ages"}},
    ]
    with pytest.raises(tw.ContractError, match="wt > 75"):
        corrected(store, checks=["wt > 75"])
    assert "checks changed from none" in corrected(store, checks=checks).remarks[0]
    before = everything(store, url)
    for columns, check in [
        ({"wt": [70, -1, 90]}, "wt > 0"),
        ({"wt": [70, 71, 90]}, "unique"),
        ({"age": [1, 2, 9]}, "references"),
    ]:
        with pytest.raises(tw.ContractError, match=check):
            build(**{"id": IDS, "wt": [70, 80, 90], "age": [1, 2, 3]} | columns)(store, True)
    shorter = build(id=IDS[:2], wt=[70, 80], age=[1, 2])
    with pytest.raises(tw.ContractError, match="no_drop"):
        shorter(store, dry_run=True)
    assert everything(store, url) == before
    with pytest.raises(tw.ContractError, match="no_drop"):
        shorter(store)
    assert column(store, "wt") == [71, 80, 90]
    assert shorter(store, True, force=True).remarks == shorter(store, force=True).remarks != ()
    assert build(id=["K9"], wt=[0], age=[9])(store, checks=[]).write.removed == 2


def test_an_empty_build_is_refused(store, build, corrected):
    lift = build(id=pa.array([], pa.string()), wt=pa.array([], pa.int64()))
    for dry_run in (True, False):
        with pytest.raises(tw.MasterError, match="has no rows"):
            lift(store, dry_run)
    assert column(store, "wt") == [71, 80, 90]


def test_a_lift_never_stores_a_forgotten_person(store, tmp_path, build, monkeypatch):
    monkeypatch.setattr(conversion, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(Rows, "batches", lambda rows, whole=Rows.batches: in_twos(whole(rows)))
    build(id=["K1", "Zq7731x"], wt=[70, 99])(store)
    store.forget({"id": "Zq7731x"})
    lift = build(pid=["K1", "K2", "K3", "K4", "Zq7731x"], wt=[70, 1, 2, 3, 99])
    assert pq.ParquetFile(lift.parquet).num_row_groups == 3
    for dry_run in (True, False, False):
        assert lift(store, dry_run, renames={"id": "pid"}).write.barred == 1
    assert column(store, "wt") == [70, 1, 2, 3]
    assert not any(
        b"Zq7731x" in path.read_bytes() for path in tmp_path.glob("*.duckdb*") if path.is_file()
    )
    store.forget({"id": "Zq7731x"}, undo=True)
    assert lift(store).write.added == 1


def test_mistakes_in_renames_and_checks_are_named(tmp_path, build):
    with tw.open(tmp_path / "store.duckdb") as store:
        build(id=IDS, wt=[1, 2, 3])(store)
        lift = build(id=IDS, weight=[1, 2, 3])
        for fields, problem in [
            ({"renames": {"wtt": "weight"}}, "never had. Did you mean 'wt'"),
            ({"renames": {"wt": "wieght"}}, "not a new column"),
            ({"renames": {"wt": "id"}}, "not a new column"),
            ({"renames": {"a": "b", "b": "a"}}, "back to that name"),
            ({"renames": ["wt"]}, "old names to new ones"),
            ({"checks": [{"uniq": "wt"}]}, "each of checks"),
            ({"checks": [{"no_drop": "lots"}]}, "not a share"),
            ({"checks": [{"references": {"table": "t"}}]}, "lacks columns"),
            ({"checks": "wt > 0"}, "wt"),
        ]:
            with pytest.raises(tw.Error, match=problem):
                lift(store, dry_run=True, **fields)


def test_the_command_shows_the_damage(tmp_path, build, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with tw.open("warehouse.duckdb") as store:
        build(id=IDS, wt=[70, 80, 90], age=[1, 2, 3])(store)
        corrections = store.corrections("cardiac")
        corrections.decide(corrections.propose("K1", "wt", prior=70, value=1, **EVIDENCE), "accept")
    lift = build(id=IDS, weight=[70, 80, 90], age=[1.5, 2, 3])
    assert main(["master", "lift", str(lift.parquet)]) == 0
    assert capsys.readouterr().out.splitlines()[:5] == [
        "Dry run: cardiac v4: +0 ~3 −0. Parity passed on 3 rows and 3 columns.",
        "Added: weight (bigint)",
        "Dropped: wt (bigint)",
        "Retyped: age (bigint → double)",
        "This build would make 1 correction stale.",
    ]
