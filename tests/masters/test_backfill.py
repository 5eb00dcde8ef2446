"""Inline fixes become baked corrections, or are reported."""

import datetime as dt

import pytest

import tablewright as tw
from tests.masters.builds import build, lift, master

FIXES = """data out.built; set raw;
if ccfid = 'K1' then age = 66;
if ccfid in ('K2', 'K3') then dt_death = '03FEB2020'd;
if ccfid eq 'K4 ' and dt_surg = '01JAN20'd then do; age = .; surgeon = "O'Neil"; end;
if emrn = 'E2' and age = 5 then age = 50.0;
if ccfid = 'K3' and emrn = ' ' then surgeon = '';
if ccfid = 'K1' then dt_surg = 21915;
"""
UNRESOLVED = {
    "if ccfid = 'K1' then age = age + 1;": "unparsed",
    "if ccfid = 'K1' then nope = 1;": "no_variable",
    "if ccfid = 'K1' and nope = 1 then age = 66;": "no_variable",
    "if ccfid = 'K0' then ccfid = 'K1';": "key_variable",
    "if ccfid = 'K9' then age = 66;": "no_record",
    "if ccfid = 'k1' then age = 66;": "no_record",
    "if ccfid = 'K1' and ccfid = 'K2' then age = 66;": "no_record",
    "if emrn = '' then age = 70;": "ambiguous",
    "if ccfid = 'K1' then age = '66';": "does_not_cast",
    "if ccfid = 'K1' then age = 1e999999999;": "does_not_cast",
    "if ccfid = 'K1' then dt_surg = '31FEB2020'd;": "does_not_cast",
    "if ccfid = 'K1' then dt_surg = 21915.5;": "does_not_cast",
    "if ccfid = 1 then age = 66;": "does_not_cast",
    "if ccfid = 'K1' then age = 67;": "not_in_snapshot",
}


def lifted(folder, store, program, **fields):
    build(folder)
    loaded = master(folder, program, **fields)
    lift(folder, loaded, store)
    return loaded


def test_fixes_are_recorded_as_baked_in_one_commit_and_only_once(tmp_path, store):
    loaded = lifted(tmp_path, store, FIXES, deciders=["someone else"])
    rehearsal = loaded.backfill(store)
    assert (rehearsal.dry_run, rehearsal.resolved, rehearsal.unresolved) == (True, 8, [])
    assert store.version == 1

    assert loaded.backfill(store, dry_run=False).new == 8
    recorded = store.table("cardiac_corrections").read().sort_by("correction_id").to_pylist()
    assert [(r["ccfid"], r["variable"], r["value"], r["evidence_ref"]) for r in recorded] == [
        ("K1", "age", "66", "build.sas:2"),
        ("K2", "dt_death", "2020-02-03", "build.sas:3"),
        ("K3", "dt_death", "2020-02-03", "build.sas:3"),
        ("K4", "age", None, "build.sas:4"),
        ("K4", "surgeon", "O'Neil", "build.sas:4"),
        ("K2", "age", "50", "build.sas:5"),
        ("K3", "surgeon", None, "build.sas:6"),
        ("K1", "dt_surg", "2020-01-01", "build.sas:7"),
    ]
    assert {(r["prior_known"], r["evidence_type"]) for r in recorded} == {
        (False, "legacy_sas_inline")
    }
    assert store.corrections("cardiac").counts()["baked"] == 8
    assert (store.version, store.table("cardiac").version) == (2, 1)

    again = master(tmp_path, "\n\n" + FIXES + FIXES).backfill(store, dry_run=False)
    assert (again.resolved, again.new, store.version) == (8, 0, 2)


def test_every_other_statement_on_a_key_is_reported_and_not_recorded(tmp_path, store):
    result = lifted(tmp_path, store, "\n".join(UNRESOLVED)).backfill(store, dry_run=False)
    assert [(u.line, u.reason) for u in result.unresolved] == list(
        enumerate(UNRESOLVED.values(), 1)
    )
    assert (result.resolved, store.version) == (0, 1)


def test_times_and_numeric_keys(tmp_path, store):
    moment = dt.datetime(2020, 2, 3, 14, 5, 6)
    columns = {"ccfid": [1.0, 2.0, 3.0, 4.0], "seen": [moment] * 4, "clock": [moment.time()] * 4}
    build(tmp_path, **columns)
    program = "if ccfid = 02 then do; seen = '3feb2020:14:05:06'dt; clock = '2:05:06 pm't; end;"
    loaded = master(tmp_path, program)
    lift(tmp_path, loaded, store)
    result = loaded.backfill(store)
    assert (result.resolved, result.unresolved) == (2, [])


def test_a_rebuild_that_drops_a_fix_shows_it_and_accepting_cannot_guess_the_prior(tmp_path, store):
    loaded = lifted(tmp_path, store, "if ccfid = 'K1' then age = 66;")
    loaded.backfill(store, dry_run=False)
    build(tmp_path, hours=1, age=[6.0, 50.0, 70.0, None])
    assert lift(tmp_path, loaded, store).made_stale == 1
    corrections = store.corrections("cardiac")
    assert corrections.stale()["reason"].to_pylist() == ["bake_lost"]
    assert corrections.decide(1, "accept").stale == {1: "prior_unknown"}


def test_backfill_needs_a_passing_lift(tmp_path, store):
    with pytest.raises(tw.MasterError, match="Lift it first"):
        master(tmp_path).backfill(store)
