"""Staging that outlives a run."""

import hashlib

import pytest

import tablewright as tw
from tablewright.pipelines.publish.publisher import Publisher
from tests.pipelines.lab import WEEKS, Lab, rows


def loader(options="", writes='tw.replace(cases, scope="week"'):
    return f"""
        @tw.pipeline(
            for_each=lambda script: [
                {{"week": week, "year": (week + 2) // 3}} for week in script.get("weeks", WEEKS)
            ],
            writes={writes}, resume=True, {options}))
        def load(week, pull):
            return pull(week)
    """


def test_staged_plans_are_matched_by_arguments_and_survive_an_edit(lab):
    lab.write(loader())
    lab.fail(1, fail=[4])
    lab.write(loader() + "    # edited\n")
    lab.succeed(2, weeks=[6, 5, 4, 3, 1])
    assert lab.pulled() == [4, 5, 6]
    assert lab.table() == rows(1, [1, 3]) + rows(2, [4, 5, 6])
    assert lab.staged_files() == []


def test_a_unit_waits_for_its_skipped_plan_but_a_fresh_plan_does_not(lab):
    lab.write(loader('unit="year", fresh=lambda week: week == 6'))
    lab.succeed(1, skip=[5])
    assert lab.table() == rows(1, [1, 2, 3, 6])
    assert len(lab.staged_files()) == 1
    lab.succeed(2)
    assert lab.pulled() == [1, 2, 3, 5, 6]
    assert lab.table() == sorted(rows(1, [4]) + rows(2, [1, 2, 3, 5, 6]))
    assert lab.staged_files() == []


@pytest.mark.parametrize(
    ("later", "pulled"),
    [({"days": 2}, [3, 4, 5, 6]), ({"days": 4}, WEEKS), ({"options": {"restart": True}}, WEEKS)],
)
def test_staged_work_is_dropped_when_old_or_on_restart(duck, later, pulled):
    duck.write(loader('max_age="3 days"'))
    duck.fail(1, fail=[3])
    duck.succeed(2, **later)
    assert duck.pulled() == pulled


def test_plans_staged_for_other_columns_or_damaged_are_pulled_again(duck):
    duck.write(loader())
    duck.fail(1, fail=[4])
    duck.staged_files()[0].write_bytes(b"PAR1")
    duck.fail(2, fail=[4])
    assert len(duck.pulled()) == 2
    duck.write(loader().replace("pull(week)", "[r | {'m': 'x'} for r in pull(week)]"))
    flow = duck.root / "pipelines" / "flow.py"
    flow.write_text(flow.read_text().replace('"n": "integer"', '"n": "integer", "m": "text"'))
    duck.succeed(3)
    assert duck.table() == [(*row, "x") for row in rows(3)]


def test_rows_that_the_commit_refuses_stay_staged_and_the_error_says_how_to_drop_them(duck):
    duck.write(loader().replace("pull(week)", "pull(week) * 2"))
    assert "--restart" in duck.fail(1)
    assert len(duck.staged_files()) == 6


def test_what_a_killed_run_committed_is_not_published_again_from_staging(duck):
    duck.write(loader(writes='tw.insert("log"'))
    duck.crash(1, at=(Publisher, "_record_tables"))
    assert len(duck.staged_files()) == 6
    duck.project.invoke(
        "load", quiet=True, resources={"script": {"n": 2, "calls": duck.root / "c"}}
    )
    assert duck.table("log") == sorted(rows(1) + rows(2))


def respelled(url):
    return url.replace("postgresql://", "postgres://").replace("/warehouse", "/./warehouse")


def as_release_1_staged(lab, url):
    """Move a server's side folder to the name that release 0.1 gave it for this address."""
    side = lab.staged_files()[0].parents[4]
    return side.rename(side.with_name(hashlib.sha256(url.encode()).hexdigest()[:16]))


def test_resume_and_purge_find_staged_rows_however_the_address_is_spelled(lab):
    lab.write(loader())
    lab.succeed(1)
    lab.fail(2, fail=[3])
    (lab.root / "tablewright.toml").write_text(f"store = '{respelled(lab.url)}'\ntick = '1 hour'")
    lab.fail(2, fail=[4])
    assert lab.pulled() == [3, 4]
    staged = lab.staged_files()
    with tw.open(lab.url) as store:
        store.table("cases").purge("week = 2")
    assert [path.exists() for path in staged] == [False] * 3


def test_resume_and_purge_find_what_release_1_staged(postgres_url, tmp_path):
    lab = Lab(tmp_path / "project", postgres_url)
    lab.write(loader())
    lab.succeed(1)
    lab.fail(2, fail=[3])
    as_release_1_staged(lab, lab.url)
    lab.fail(2, fail=[4])
    assert lab.pulled() == [3, 4]
    side = as_release_1_staged(lab, respelled(lab.url))
    with tw.open(lab.url) as store:
        assert "staged on other hosts" in str(store.table("cases").purge("week = 2"))
    assert list(side.rglob("*.parquet")) == []


def test_a_copy_on_the_same_server_stages_apart(postgres_server, postgres_url, tmp_path):
    lab = Lab(tmp_path / "project", postgres_url)
    lab.write(loader())
    lab.fail(1, fail=[3])
    copy = Lab(tmp_path / "copy", postgres_server.create_database("staging_copy"))
    with tw.open(lab.url) as store:
        store.copy_to(copy.url)
    copy.write(loader())
    copy.succeed(9, days=2)
    assert copy.table() == rows(9)
    lab.succeed(2)
    assert lab.table() == rows(1, [1, 2]) + rows(2, [3, 4, 5, 6])


@pytest.mark.parametrize(
    ("plans", "problem"),
    [("[{'week': 1}] * 2", "two plans have the same"), ("[{'week': object()}]", "type object")],
)
def test_plans_must_be_recognisable(duck, plans, problem):
    duck.write(f"""
        @tw.pipeline(for_each={plans}, writes=tw.insert(cases, resume=True))
        def load():
            return []
    """)
    assert problem in duck.fail()
