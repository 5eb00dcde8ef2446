"""Proposals, decisions, chains, identity corrections and the stale list."""

import datetime as dt
import decimal
import uuid
from unittest import mock

import pytest

import tablewright as tw
from tablewright.corrections import lookup, overlay
from tests.corrections.cardiac import COLUMNS, EVIDENCE, ROWS, Cardiac

AGES = {"K1": 60, "K2": 65, "K3": 70}


def test_a_decision_is_a_commit_that_survives_reloads(cardiac, store):
    number = cardiac.propose({"emrn": "E3"}, "AGE", 70, 71, alt_key="epic")
    [pending] = cardiac.corrections.pending().to_pylist()
    assert [pending[name] for name in ("ccfid", "emrn", "variable", "prior", "value")] == [
        *("K3", "E3", "age", "70", "71")
    ]
    assert pending["proposed_by"] == "ana" and pending["proposed_user"] == store.log()[0].author
    assert cardiac.shown() == AGES

    before = store.version
    cardiac.accept(number)
    assert store.version == before + 1
    assert store.log()[0].tables["cardiac"] == (0, 1, 0)
    assert cardiac.shown() == AGES | {"K3": 71}
    assert cardiac.shown(version=before) == AGES
    assert cardiac.corrections.pending().num_rows == 0

    assert not cardiac.reload()
    cardiac.reload(K3={"weight": 1.0}, K1={"age": 61})
    assert cardiac.shown() == {"K1": 61, "K2": 65, "K3": 71}
    assert cardiac.shown("weight")["K3"] == 1.0
    store.check()


def test_the_first_correction_of_each_column_applies(cardiac):
    cardiac.correct("K1", "age", 60, None)
    cardiac.correct("K1", "died", None, dt.date(2021, 1, 1))
    cardiac.correct("K1", "weight", 80.5, float("inf"))
    expected = {"age": None, "died": dt.date(2021, 1, 1), "weight": float("inf")}
    assert cardiac.table.read(where="ccfid = 'K1'").to_pylist() == [ROWS[0] | expected]


def test_a_correction_reaches_derived_tables(cardiac, store):
    total = tw.derived("total", "select cast(sum(age) as bigint) as years from cardiac")
    store.refresh(total)
    cardiac.correct("K3", "age", 70, 71)
    store.refresh(total)
    assert store.table("total").read().to_pylist() == [{"years": 196}]


def test_bad_proposals_are_refused_and_leave_nothing(cardiac, store):
    cardiac.reload(K2={"emrn": "E1"})
    before = store.version
    for proposal, options, cause in [
        (("K9", "age", 60, 61), {}, "no rows have that ccfid"),
        (({"emrn": "E1"}, "age", 60, 61), {}, "2 rows have that emrn"),
        (({"emrn": None}, "age", 60, 61), {}, "missing"),
        (({"age": 60}, "age", 60, 61), {}, "key is incomplete"),
        (({"ccfid": "K1", "age": 60}, "age", 60, 61), {}, "exactly the columns ccfid"),
        (("K1", "age", 60, 61), {"alt_key": "other"}, "no alternate key"),
        (("K1", "ages", 60, 61), {}, "Did you mean 'age'"),
        (("K1", "ccfid", "K1", "K9"), {}, "key column"),
        (("K1", "age", 59, 61), {}, "prior is not what the table shows"),
        (("K1", "age", None, 61), {}, "prior is not what the table shows"),
        (("K1", "age", 60, 60.0), {}, "already shows"),
        (("K1", "age", 60, "NA"), {}, "NULL is written None"),
        (("K1", "died", None, dt.datetime(2020, 1, 1, 9)), {}, "time of day"),
        (("K1", "emrn", "E1", 5), {}, "value for 'emrn'"),
        (("K1", "age", 60, 61), {"evidence_type": "hunch"}, "evidence_type must be one of"),
        (("K1", "age", 60, 61), {"evidence_ref": " "}, "evidence_ref"),
    ]:
        with pytest.raises(tw.CorrectionError, match=cause):
            cardiac.propose(*proposal, **options)
    assert store.version == before


def test_inexact_integers_are_refused_as_keys_and_as_values(store):
    table = store.table("t", columns={"id": "integer", "n": "integer"}, key="id", corrections=True)
    table.replace([{"id": 1, "n": 1}, {"id": 35, "n": 1}])
    for inexact in (1.2, "1.2", "0x23", 2**31, True):
        for key, value in ((inexact, 2), (1, inexact)):
            with pytest.raises(tw.CorrectionError):
                store.corrections("t").propose(key, "n", prior=1, value=value, **EVIDENCE)


def test_keys_that_look_alike_are_never_confused(store):
    keys = [("a b", "c"), ("a", "b c"), ("NA", "x"), ("", "x"), ('a","b', "c")]
    table = store.table("t", key=["value", "b"], alt_keys={"alt": "code"}, corrections=True)
    codes = [None, "NA", "None", "", "null"]
    table.replace(
        [
            {"value": a, "b": b, "code": code, "n": 0}
            for (a, b), code in zip(keys, codes, strict=True)
        ]
    )
    corrections = store.corrections("t")
    for n, (a, b) in enumerate(keys, 1):
        proposal = corrections.propose({"value": a, "b": b}, "n", prior=0, value=n, **EVIDENCE)
        corrections.decide(proposal.id, "accept")
    corrections.decide(
        corrections.propose({"code": "NA"}, "n", prior=2, value=9, **EVIDENCE), "accept"
    )
    for missing in ({"code": None}, {"value": None, "b": "x"}):
        with pytest.raises(tw.CorrectionError, match="missing"):
            corrections.propose(missing, "n", prior=1, value=8, **EVIDENCE)
    shown = {(row["value"], row["b"]): row["n"] for row in table.read().to_pylist()}
    assert shown == dict(zip(keys, [1, 9, 3, 4, 5], strict=True))


def test_values_of_every_type_survive_the_ledger(store):
    values = {
        "boolean": True,
        "hugeint": decimal.Decimal(2**100),
        "real": 0.5,
        "double": 0.1 + 0.2,
        "decimal(25,3)": decimal.Decimal("82544000000000707.520"),
        "text": " NA\n'\" ",
        "blob": b"\0\xff",
        "time": dt.time(1, 2, 3, 4),
        "timestamp": dt.datetime(1583, 1, 1, 1, 1, 1, 1),
        "timestamptz": dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
        "interval": (0, 1, 5_000),
        "uuid": str(uuid.UUID(int=7)),
        "text[]": ["a", None, '"'],
        "date[]": [dt.date(2020, 1, 1)],
    }
    columns = {"id": "double"} | {name: name for name in values}
    table = store.table("t", columns=columns, key="id", corrections=True)
    table.replace([{"id": 1e20} | dict.fromkeys(values)])
    corrections = store.corrections("t")
    given = values | {"interval": dt.timedelta(days=1, microseconds=5)}
    ids = [corrections.propose(1e20, n, prior=None, value=v, **EVIDENCE) for n, v in given.items()]
    corrections.decide(ids, "accept")
    assert table.read().to_pylist() == [{"id": 1e20} | values]
    ids = [corrections.propose(1e20, n, prior=v, value=None, **EVIDENCE) for n, v in given.items()]
    corrections.decide(ids, "accept")
    assert table.read().to_pylist() == [{"id": 1e20} | dict.fromkeys(values)]


def test_corrections_of_a_cell_chain_and_conflicts_wait_for_a_supersede(cardiac):
    first, rival, other = (
        cardiac.propose(*p)
        for p in [("K3", "age", 70, 71), ("K3", "age", 70, 75), ("K1", "age", 60, 61)]
    )
    with pytest.raises(tw.CorrectionError, match=f"{rival} conflicts with .* {first}"):
        cardiac.accept([other, first, rival])
    assert cardiac.shown() == AGES

    cardiac.accept(first)
    second = cardiac.correct("K3", "age", 71, 72)
    assert cardiac.corrections.decide(first, "accept").ids == ()
    assert cardiac.shown()["K3"] == 72

    assert cardiac.corrections.decide(first, "supersede").stale == {second: "prior_mismatch"}
    assert cardiac.shown()["K3"] == 70
    cardiac.decide(second, "reject")
    cardiac.accept(rival)
    assert (cardiac.shown()["K3"], cardiac.stale()) == (75, {})
    counts = {"pending": 1, "applied": 1, "stale": 0, "baked": 0, "rejected": 1, "superseded": 1}
    assert cardiac.corrections.counts() == counts


def test_corrections_that_cancel_out_leave_the_row_untouched(cardiac):
    there = cardiac.correct("K3", "age", 70, 71)
    back = cardiac.propose("K3", "age", 71, 70)
    cardiac.decide(there, "reject")
    version = cardiac.table.version
    cardiac.accept([there, back])
    assert (cardiac.table.version, cardiac.stale()) == (version, {})


def test_a_write_or_a_decision_reads_only_the_corrections_it_touches(store, monkeypatch, tmp_path):
    table, corrections = store.table("t", key="id", corrections=True), store.corrections("t")
    table.replace([{"id": n, "n": 0} for n in range(300)])
    lines = "".join(f"{n},n,0,1\n" for n in range(200))
    (tmp_path / "r.csv").write_text("id,variable,prior,value\n" + lines)
    last, *others = corrections.propose_file(tmp_path / "r.csv", **EVIDENCE)
    corrections.decide(others, "accept")

    resolved, real = [], overlay.resolve
    monkeypatch.setattr(overlay, "resolve", lambda *a: resolved.append(len(a[0])) or real(*a))
    corrections.decide(last, "accept")
    table.upsert([{"id": 7, "n": 5}, {"id": 250, "n": 5}])
    assert resolved == [1, 1]
    assert store.log()[0].tables["t"] == (0, 2, 0)


def test_work_in_several_batches_gives_the_same_table(store, monkeypatch):
    monkeypatch.setattr(lookup, "CELLS_AT_ONCE", 1)
    cardiac = Cardiac(store)
    ids = [cardiac.propose(key, "age", age, 1) for key, age in AGES.items()]
    cardiac.accept([cardiac.propose_key("K2", "K9"), *ids])
    cardiac.reload(K1={"age": 2}, K2={"weight": 1.0}, K3={"weight": 1.0})
    assert cardiac.shown() == {"K1": 2, "K9": 1, "K3": 1}
    store.check()


def test_reloads_make_corrections_stale_and_fresh_again(cardiac, store):
    ids = [cardiac.correct(key, "age", age, 1) for key, age in AGES.items()]
    version = cardiac.table.version
    cardiac.reload(K1={"age": 1})
    assert cardiac.table.version == version
    cardiac.reload(K1={"age": 1}, K2=None, K3={"age": 2})
    reasons = ["already_applied", "no_record", "prior_mismatch"]
    assert cardiac.stale() == dict(zip(ids, reasons, strict=True))
    assert cardiac.shown() == {"K1": 1, "K3": 2}
    cardiac.reload()
    assert (cardiac.shown(), cardiac.stale()) == (dict.fromkeys(AGES, 1), {})


def test_a_baked_value_that_a_rebuild_drops_is_listed(cardiac):
    first = cardiac.correct("K3", "age", 70, 71)
    second = cardiac.correct("K3", "age", 71, 72)
    cardiac.reload(K3={"age": 72})
    cardiac.decide([first, second], "bake")
    assert cardiac.stale() == {}
    cardiac.reload(K3={"age": 71})
    assert (cardiac.shown()["K3"], cardiac.stale()) == (71, {second: "bake_lost"})


def test_corrections_follow_schema_changes(cardiac, store):
    age = cardiac.correct("K1", "age", 60, 61)
    weight = cardiac.correct("K3", "weight", 70, 70.25)
    died = cardiac.correct("K2", "died", dt.date(2020, 2, 3), None)
    cardiac.accept(cardiac.propose_key("K1", "K9"))
    cardiac.reload(K1={"weight": 80})

    cardiac.table.alter(rename={"age": "years", "ccfid": "id"}, drop="died", add={"age": "text"})
    cardiac.table.alter(types={"weight": "integer", "years": "double"})
    assert cardiac.stale() == {weight: "does_not_cast", died: "no_variable"}
    rows = cardiac.table.read(columns=["id", "years", "age"]).sort_by("id").to_pylist()
    assert rows[-1] == {"id": "K9", "years": 61, "age": None}
    assert age not in cardiac.stale()
    store.check()


def test_corrections_follow_a_key_to_another_type(store):
    table = store.table("t", key="id", corrections=True)
    table.replace([{"id": "7", "n": 1}])
    corrections = store.corrections("t")
    corrections.decide(corrections.propose("7", "n", prior=1, value=2, **EVIDENCE), "accept")
    for type_name in ("integer", "decimal(12,2)"):
        table.alter(types={"id": type_name})
        table.replace([{"id": 7, "n": 1}, {"id": 8, "n": 1}])
        assert table.read().sort_by("id").to_pydict() == {"id": [7, 8], "n": [2, 1]}


def test_cell_corrections_follow_an_identity_correction(cardiac):
    before = cardiac.correct("K1", "age", 60, 61)
    identity = cardiac.accept(cardiac.propose_key("K1", {"ccfid": "K9"}))
    after = cardiac.correct("K9", "age", 61, 62)
    assert cardiac.shown() == {"K9": 62, "K2": 65, "K3": 70}

    cardiac.reload(K1={"ccfid": "K9"})
    assert (cardiac.shown()["K9"], cardiac.stale()) == (62, {identity: "already_applied"})
    cardiac.reload(K2={"ccfid": "K9"})
    assert cardiac.shown() == {"K1": 62, "K9": 65, "K3": 70}
    assert cardiac.stale() == {identity: "key_collision"}
    cardiac.reload(K1=None)
    assert cardiac.stale() == dict.fromkeys([before, identity, after], "no_record")
    cardiac.reload()
    cardiac.decide(identity, "supersede")
    assert (cardiac.shown(), cardiac.stale()) == (AGES | {"K1": 62}, {})


def test_an_identity_correction_that_would_collide_is_refused(cardiac):
    with pytest.raises(tw.CorrectionError, match="another row's"):
        cardiac.propose_key("K1", "K2")
    first, second = cardiac.propose_key("K1", "K9"), cardiac.propose_key("K2", "K9")
    cardiac.accept(first)
    with pytest.raises(tw.CorrectionError, match="would collide"):
        cardiac.accept(second)
    with pytest.raises(tw.CorrectionError, match="another row's"):
        cardiac.propose_key("K2", "K1")
    cardiac.accept(cardiac.propose_key("K9", "K1"))
    assert cardiac.shown() == AGES


def test_several_writes_and_decisions_in_one_commit(cardiac, store):
    number = cardiac.correct("K3", "age", 70, 71)
    with store.transaction():
        cardiac.table.insert([ROWS[0] | {"ccfid": "K4"}])
        cardiac.table.delete("ccfid in ('K4', 'K2')")
        cardiac.decide(number, "supersede")
        cardiac.table.upsert([ROWS[1]])
        cardiac.correct("K1", "age", 60, 61)
    assert cardiac.shown() == AGES | {"K1": 61}
    assert store.log()[0].tables["cardiac"] == (0, 2, 0)
    store.check()


def test_a_tolerance_spares_writes_but_not_corrections(store):
    cardiac = Cardiac(store, tolerance=0.01)
    assert not cardiac.reload(K1={"weight": 80.6})
    cardiac.correct("K1", "weight", 80.5, 80.6)
    assert cardiac.shown("weight")["K1"] == 80.6


def test_a_correction_must_keep_the_tables_checks(store):
    cardiac = Cardiac(store, checks=["age < 120"], evidence_types=["registry"])
    number = cardiac.propose("K1", "age", 60, 600, evidence_type="registry")
    with pytest.raises(tw.ContractError):
        cardiac.accept(number)
    assert (cardiac.shown(), cardiac.corrections.pending().num_rows) == (AGES, 1)


def test_corrections_can_be_switched_on_later_and_outlive_a_restore(store):
    plain = store.table("cardiac", columns=COLUMNS, key="ccfid")
    first = plain.replace([row | {"weight": 1.0} for row in ROWS]).version
    with pytest.raises(tw.CorrectionError, match="corrections=True"):
        store.corrections("cardiac").pending()
    cardiac = Cardiac(store)
    cardiac.correct("K1", "age", 60, 61)
    cardiac.table.restore(version=first)
    assert (cardiac.shown("weight")["K1"], cardiac.shown()["K1"]) == (1.0, 61)
    with pytest.raises(tw.DefinitionError, match="needs a key"):
        store.table("keyless", columns=COLUMNS, corrections=True)


def test_the_ledger_cannot_be_written_and_bad_decisions_are_refused(cardiac, store):
    number = cardiac.propose("K1", "age", 60, 61)
    with pytest.raises(tw.Error, match="only Tablewright writes"):
        store.table("cardiac_corrections").delete("true")
    with pytest.raises(tw.NotFoundError):
        cardiac.accept([number, number + 1])
    for ids, decision in ((number, "approve"), ("1", "accept"), (1.0, "accept")):
        with pytest.raises(tw.CorrectionError):
            cardiac.decide(ids, decision)
    assert store.table("cardiac_correction_decisions").read().num_rows == 0


def test_only_deciders_decide_and_not_on_their_own_proposals(duckdb_url, monkeypatch):
    def log_in(name):
        monkeypatch.setattr("pwd.getpwuid", lambda uid: mock.Mock(pw_name=name))

    monkeypatch.setenv("LOGNAME", "ben")
    with tw.open(duckdb_url) as store:
        cardiac = Cardiac(store, deciders=["ben", "cy"])
        log_in("cy")
        number = cardiac.propose("K1", "age", 60, 61, by="someone else")
        with pytest.raises(tw.CorrectionError, match="your own proposal"):
            cardiac.accept(number)
        log_in("ana")
        with pytest.raises(tw.CorrectionError, match="connected as ana"):
            cardiac.accept(number)
        log_in("ben")
        cardiac.accept(number)
        assert cardiac.shown()["K1"] == 61


def test_on_postgres_deciders_are_database_users(postgres_url, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ben")
    with tw.open(postgres_url) as store:
        cardiac = Cardiac(store, deciders=["ben"])
        with pytest.raises(tw.CorrectionError, match=f"connected as {store.log()[0].author}"):
            cardiac.accept(cardiac.propose("K1", "age", 60, 61))


def test_explain_tells_one_cells_story(cardiac):
    cardiac.correct("K3", "weight", 70, 1)
    cardiac.correct("K3", "age", 70, 71)
    cardiac.reload(K3={"died": dt.date(2024, 1, 1)})
    cardiac.reload(K3={"age": 69})
    story = cardiac.corrections.explain({"emrn": "E3"}, "age").to_pylist()
    assert [(e["event"], e["value"], e["by"], e["reason"]) for e in story] == [
        ("base", "70", None, None),
        ("proposed", "71", "ana", None),
        ("accept", None, "ben", "seen"),
        ("base", "69", None, None),
        ("stale", None, None, "prior_mismatch"),
        ("shown", "69", None, None),
    ]


@pytest.mark.parametrize("where", ["ccfid = 'K1'", "ccfid = 'K9'", "age = 61", "emrn = 'E1'"])
def test_a_purge_reaches_a_row_under_each_of_its_keys(cardiac, store, where):
    cardiac.decide(cardiac.accept(cardiac.propose_key("K1", "K8")), "supersede")
    cardiac.correct("K1", "age", 60, 61)
    cardiac.accept(cardiac.propose_key("K1", "K9"))
    cardiac.propose("K9", "weight", 80.5, 1)
    kept = cardiac.correct("K3", "age", 70, 71)

    assert cardiac.table.purge(where).rows
    assert set(cardiac.table.history()["ccfid"].to_pylist()) == {"K2", "K3"}
    for name in ("cardiac_corrections", "cardiac_correction_decisions"):
        assert store.table(name).history()["correction_id"].to_pylist() == [kept]
    store.check()
    cardiac.reload()
    assert cardiac.shown() == AGES | {"K3": 71}
    assert cardiac.propose("K1", "age", 60, 61) > kept


def test_a_purge_spares_the_other_row_of_a_collision(cardiac):
    cardiac.accept(cardiac.propose_key("K1", "K9"))
    cardiac.reload(K2={"ccfid": "K9"})
    cardiac.table.purge("ccfid = 'K1'")
    assert cardiac.shown() == {"K9": 65, "K3": 70}
    assert "E1" not in cardiac.table.history()["emrn"].to_pylist()


def test_check_notices_a_table_that_left_its_corrections(cardiac, store):
    cardiac.correct("K3", "age", 70, 71)
    with store.database.write() as tx:
        tx.session.execute(f"update {tx.table('cardiac').current} set c3 = 70 where c3 = 71")
    with pytest.raises(tw.StoreError, match="differ from the base"):
        store.check()


def test_no_correction_gives_two_rows_one_alternate_key(cardiac):
    first, second = (
        cardiac.propose(*p) for p in [("K1", "emrn", "E1", "E2"), ("K2", "emrn", "E2", "E1")]
    )
    with pytest.raises(tw.CorrectionError, match="same alternate key epic"):
        cardiac.accept(first)
    twins = [cardiac.propose(f"K{n}", "emrn", f"E{n}", "E7") for n in (1, 3)]
    with pytest.raises(tw.CorrectionError, match="same alternate key epic"):
        cardiac.accept(twins)
    cardiac.accept(cardiac.propose_key("K2", "K9"))
    cardiac.accept([first, second])
    assert cardiac.shown("emrn") == {"K1": "E2", "K9": "E1", "K3": "E3"}
    cardiac.accept(
        [cardiac.propose("K1", "emrn", "E2", None), cardiac.propose("K3", "emrn", "E3", None)]
    )


def test_a_mask_is_not_ids_and_a_blank_is_not_a_key(cardiac):
    cardiac.propose("K1", "age", 60, 61)
    with pytest.raises(tw.CorrectionError, match="whole number"):
        cardiac.accept([True])
    with pytest.raises(tw.CorrectionError, match="new key"):
        cardiac.propose_key("K1", " ")
