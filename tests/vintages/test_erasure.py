"""A purge and `forget` reach every vintage."""

import pytest

import tablewright as tw
from tests.api.helpers import rows_of
from tests.corrections.cardiac import EVIDENCE
from tests.erasure.traces import traces
from tests.vintages.helpers import APR, FEB, JAN, MAR, archive, dates

ANN, BO = "patient-7731", "patient-0002"


def people(*rows):
    return [{"patient": patient, "name": name} for patient, name in rows]


def declare(store, **keywords):
    columns = {"patient": "text", "name": "text"}
    return store.table("t", columns=columns, key="patient", vintages=True, **keywords)


def test_a_forgotten_person_leaves_no_trace_and_stays_out_of_old_vintages(store, tmp_path):
    t = declare(store)
    t.replace(people((BO, "Bo")), as_of=MAR)
    t.replace(people((ANN, "Ann Lindqvist"), (BO, "Bo")), as_of=JAN)
    t.replace([], {"patient": ANN}, as_of=APR)
    sizes = tw.derived("sizes", "select as_of, rows, removed from t_vintage_dates")
    store.refresh(sizes, tw.derived("names", "select name, known_from from t_vintages"))
    store.release("paper")
    before = store.version
    t.replace(people((ANN, "Ann Lindqvist")), ["patient"], as_of=FEB)
    assert store.forget({"patient": ANN}).amended == ("paper",)
    counted = {JAN: (1, 1, 0, 0), MAR: (1, 0, 0, 0), APR: (1, 0, 0, 0)}
    assert dates(store, release="paper") == counted
    assert dates(store) == counted | {FEB: (1, 0, 0, 0)}
    assert {row[1:] for row in rows_of(store.table("sizes").read(release="paper"))} == {(1, 0)}
    assert rows_of(t.read(as_of=JAN, version=before - 1)) == [(BO, "Bo")]
    late = t.replace(people((ANN, "Ann Lindqvist")), ["patient"], as_of="2023-12-01")
    assert late.barred == 1 and archive(store) == [(BO, "Bo", JAN, None)]
    store.check()
    assert traces(store, tmp_path, [ANN, "Lindqvist"]) == []


def test_a_key_whose_last_published_row_matches_goes_from_every_vintage(store, tmp_path):
    t = declare(store)
    t.replace(people((ANN, "Ann Berg"), (BO, "Ann Lindqvist")), as_of=JAN)
    t.replace(people((BO, "Bo")), as_of=MAR)
    t.replace(people((ANN, "Ann Lindqvist")), ["patient"], as_of=FEB)
    t.replace(people((BO, "Bo")), ["patient"], as_of=APR)
    t.purge("name = 'Ann Lindqvist'")
    assert archive(store) == [(BO, "Bo", MAR, None)]
    store.check()
    assert traces(store, tmp_path, [ANN, "Berg", "Lindqvist"]) == []
    # The scope of April still ends an older change to the row that stays.
    t.replace(people((BO, "Bob")), as_of="2024-03-15")
    assert rows_of(t.read()) == [(BO, "Bo")]


@pytest.mark.parametrize("order", [(JAN, FEB, MAR), (JAN, MAR, FEB)])
def test_a_purge_goes_by_the_order_of_publication_not_of_loading(store, order):
    published = {JAN: people((ANN, "Wrong")), FEB: people((ANN, "Ann")), MAR: []}
    t = declare(store)
    for day in order:
        t.replace(published[day], as_of=day)
    t.purge("name = 'Wrong'")
    assert archive(store) == [(ANN, "Ann", FEB, MAR)]
    store.check()


def test_a_scope_that_only_a_forgotten_person_is_in_is_not_stored(store, tmp_path):
    t = declare(store)
    t.replace(people((BO, "Bo"), ("third", "Ward")), as_of=JAN)
    for patient in (ANN, "fourth"):
        store.forget({"patient": patient})
    t.replace(people((ANN, "Lindqvist"), (BO, "Bo"), ("fourth", "Ward")), ["name"], as_of=MAR)
    assert traces(store, tmp_path, [ANN, "Lindqvist"]) == []
    # The other two scopes still end what an older vintage adds to them.
    t.replace(people(("fifth", "Bo"), ("sixth", "Ward")), as_of=FEB)
    assert rows_of(t.read()) == [(BO, "Bo")]


def test_forget_follows_an_id_through_changes_of_columns_and_dropped_vintages(store, tmp_path):
    columns = {"number": "integer", "name": "text", "ward": "text"}
    t = store.table("t", columns=columns, key="number", vintages="timestamptz")
    ann, bo = (
        {"number": n, "name": name, "ward": "A"} for n, name in ((7731904, "Lindqvist"), (2, "Bo"))
    )
    t.replace([bo], as_of=MAR)
    t.replace([ann], ["number"], as_of=JAN)
    t.replace([ann | {"name": "Berg"}], ["number"], as_of=FEB)
    t.drop_vintage(FEB)
    store.release("paper")
    t.alter(rename={"number": "patient"}, types={"patient": "text"}, drop="name")
    t.alter(key=["patient", "ward"])
    assert store.forget({"patient": "7731904"}, dry_run=True).rows
    assert len(archive(store)) == 2
    store.forget({"patient": "7731904"})
    assert list(dates(store, release="paper").values()) == [(0, 0, 0, 0), (1, 1, 0, 0)]
    store.check()
    assert traces(store, tmp_path, ["7731904", "Berg", "Lindqvist"]) == []


def test_a_purge_by_a_corrected_value_reaches_what_was_published(duckdb_url, tmp_path):
    with tw.open(duckdb_url) as store:
        t = declare(store, corrections=True)
        t.replace(people((ANN, "Ann Berg"), (BO, "Bo")), as_of=FEB)
        t.replace(people((ANN, "A. Berg")), as_of=JAN)
        corrections = store.corrections(t)
        proposal = corrections.propose(
            ANN, "name", prior="Ann Berg", value="Ann Lindqvist", **EVIDENCE
        )
        corrections.decide(proposal.id, "accept")
        t.purge("name = 'Ann Lindqvist'")
        assert archive(store) == [(BO, "Bo", FEB, None)]
        store.check()
        assert traces(store, tmp_path, [ANN, "Berg", "Lindqvist"]) == []


def test_a_rename_that_gives_rows_a_barred_id_removes_them_from_the_vintages(duckdb_url):
    with tw.open(duckdb_url) as store:
        store.table("visits", columns={"person": "text"})
        store.forget({"person": ANN})
        t = declare(store)
        t.replace(people((BO, "Bo")), as_of=FEB)
        t.replace(people((ANN, "Ann")), as_of=JAN)
        t.alter(rename={"patient": "person"})
        assert archive(store) == [(BO, "Bo", FEB, None)]
        store.check()
