"""Each change of a table's rules is a commit, which makes nothing due."""

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.pipelines.folder import Folder

COLUMNS = {"id": "text", "mrn": "text", "age": "double"}


@pytest.fixture
def patients(store):
    table = store.table("patients", columns=COLUMNS, key="id", deciders=["ben", "ada"])
    table.insert([{"id": "K1", "mrn": "M1", "age": 70}])
    return table


def test_each_change_of_a_rule_says_who_changed_what_from_what(store, patients):
    changes = [
        ({"corrections": True}, "corrections changed from off to on"),
        ({"deciders": []}, "deciders changed from ['ada', 'ben'] to anyone"),
        ({"deciders": "ben"}, "deciders changed from anyone to ['ben']"),
        ({"checks": ["age > 0"]}, "checks changed from none to ['age > 0']"),
        ({"checks": []}, "checks changed from ['age > 0'] to none"),
        ({"tolerance": 0.5}, "tolerance changed from none to 0.5"),
        ({"extra": "ignore"}, "extra changed from error to ignore"),
        ({"evidence_types": "call"}, "evidence_types changed from none to ['call']"),
        ({"alt_keys": {"epic": "mrn"}}, "alt_keys changed from none to ['epic(mrn)']"),
    ]
    [first] = store.log()
    for version, (rules, remark) in enumerate(changes, 2):
        store.table("patients", **rules)
        store.table("patients", **rules)
        commit = patients.log()[0]
        assert (store.version, commit.version, commit.author) == (version, version, first.author)
        assert commit.remarks == (f"patients: {remark}",)
    patients.alter(checks=[tw.no_drop("5%")], message="After the outage")
    commit = store.log()[0]
    assert commit.message == "After the outage"
    assert commit.remarks == ("patients: checks changed from none to ['no_drop(5%)']",)
    store.check()


def test_the_same_rules_in_other_words_and_refused_rules_are_no_commit(store, patients):
    store.table("patients", deciders=["ada", "ben"], checks=[], extra="error", corrections=False)
    store.table("patients", description="Everyone", stale_after="2 days", indexes=["mrn"])
    with pytest.raises(tw.ContractError):
        store.table("patients", checks=["age < 0"])
    assert store.version == 1


def test_a_change_of_rules_moves_no_table_and_can_be_released(store, patients):
    ages = tw.derived("ages", "select age from patients")
    store.refresh(ages)
    heads = store.heads()
    store.table("patients", deciders=[], checks=["age > 0"])
    assert store.heads() == heads and store.version == max(heads.values()) + 1
    assert store.refresh()["ages"].strategy == "unchanged"
    store.release("paper")
    patients.delete("true")
    assert store.sql("select id from patients", release="paper").to_pylist() == [{"id": "K1"}]


def test_a_change_of_rules_runs_no_pipeline_and_hides_no_diff(
    store, url, patients, tmp_path, capsys
):
    project = Folder(tmp_path / "project", url).write("""
        @tw.pipeline(inputs=[tw.Table("patients")])
        def read(patients): note(patients.count())
    """)
    assert project.tick("2026-03-02 00:05").ok
    store.table("patients", deciders=[])
    project.tick("2026-03-02 00:20")
    assert project.journal() == ["1"]
    assert main(["diff", "patients", "--store", url]) == 0 and "K1" in capsys.readouterr().out
