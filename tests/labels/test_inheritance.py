"""A column that a query passes through keeps its labels, and a computed one has none."""

import subprocess
import sys

import pytest

import tablewright as tw
from tablewright.formats.labels import field_labels
from tests.labels.labelled import AGE, SEX, labelled, patients

# Each column is labelled with its own name, and has values that no other has. `k` is the exception.
STORED = {
    "a": {"k": [1, 2], "x": [10, 11], "y": [20, 21]},
    "s.b": {"k": [2, 3], "x": [30, 31], "Z z": [40, 41]},
}
# A query, and for each of its columns the stored one that it passes through.
QUERIES = {
    "select y as x, X as y, x + 0, -x, x::double, 1, null from a": "a.y a.x - - - - -",
    "select x + 1 as x, x as v, y as w, w as u from a": "- a.x a.y a.y",
    "select x, min(y), count(*) from a group by rollup (x)": "a.x - -",
    "select distinct y, lag(y) over (order by x), coalesce(x, y) from a": "a.y - -",
    "select * exclude (k) replace (y as x) rename (y as w) from a": "a.y a.y",
    "select * replace (x * 2 as x) from a": "a.k - a.y",
    "from a join s.b using (k)": "a.k a.x a.y b.x b.z",
    "from a right join s.b using (k)": "b.k a.x a.y b.x b.z",
    "select k, a.k, s.b.k from a full join s.b using (k)": "- a.k b.k",
    "from a natural left join (select k, x as v from s.b)": "a.k a.x a.y b.x",
    "select * exclude (a.x, b.k) from a, s.b": "a.k a.y b.x b.z",
    "select y, * replace (1 as x), y from a, s.b": "a.y - - - - - a.y",
    "select b.*, a.y from s.b a(p, q, y), a b": "a.k a.x a.y b.z",
    "from a anti join s.b using (k)": "a.k a.x a.y",
    "select x_1, x from (select a.x, b.x from a, s.b)": "b.x a.x",
    "with a(y, x) as (select x, y from a), c as (from a) select x, y from c": "a.y a.x",
    "select x, y from a union all select x, x from a union all select null, y from a": "a.x -",
    "select x, y from a union all select x + 1, 5 from a": "- -",
    'select x, y from a union by name select "Z z", x from s.b': "- a.y b.z",
    "select x from a except select x from s.b": "a.x",
    "with recursive r(n, p, q, u, v) as (select 0, x, x, x, y from a union all "
    "select n + 1, q, u, u + 100, v from r where n < 4) from r": "- - - - a.y",
    "select (select y from a where k = b.k), (select max(y) from a) from s.b": "a.y -",
    "select x, unnest([y, 1]), y from a": "a.x - a.y",
    "select x, unnest({'p': y, 'q': y}), y from a": "a.x - - a.y",
    "select * from (select unnest(range(x)), y from generate_series(1, 2), a)": "- a.y",
    "select y, x from (select y, max(columns('x')), x from a group by all)": "a.y -",
    "select i, y from range(2) r(i), a, (values (1)) v(n)": "- a.y",
    "select value from (unpivot a on x, y)": "-",
}


def test_queries_pass_on_the_labels_of_the_values_they_pass_on(duckdb_url):
    owners = {}
    with tw.open(duckdb_url) as store:
        for table, columns in STORED.items():
            labels = {name: f"{table[-1]}.{name[0].lower()}" for name in columns}
            owners |= {labels[name]: {*values, None} for name, values in columns.items()}
            store.table(table, comments=labels).replace(columns)
        for query, expected in QUERIES.items():
            result = store.sql(query)
            found = [field_labels(field).label for field in result.schema]
            assert " ".join(label or "-" for label in found) == expected, query
            for label, values in zip(found, result.columns, strict=True):
                assert not label or set(values.to_pylist()) <= owners[label], query


def test_an_edited_label_reaches_derived_tables_and_recomputes_nothing(store):
    table, calls = patients(store), []
    query = "with p as (select sex as gender, age from patients) select gender, count(*) n from p"
    counts = tw.derived("counts", f"{query} group by all", comments={"n": "Patients"})
    today = tw.derived("today", "select gender, current_date as day from counts")

    @tw.derived("copied", inputs=["patients"], value_labels={"id": {1: "First"}})
    def copied(rows):
        calls.append(len(rows))
        return rows

    store.refresh(counts, today, copied)
    store.release("first")
    assert store.table("counts").labels == {"gender": SEX, "n": tw.Labels("Patients")}
    assert store.table("copied").labels == {"id": tw.Labels(values={1: "First"})}
    table.replace(labelled(sex=SEX._replace(label="Gender")))
    counts = tw.derived("counts", counts.query, comments={"n": "People"})
    assert {stage.strategy for stage in store.refresh(counts, today, copied)} == {"unchanged"}
    assert calls == [3]
    assert store.table("today").labels == {"gender": SEX._replace(label="Gender")}
    assert field_labels(store.sql("from today", release="first").field(0)) == SEX
    version = store.version
    store.refresh()
    assert (store.version, store.table("counts").labels["n"].label) == (version, "People")
    store.check()


def test_labels_go_when_the_query_or_its_source_no_longer_gives_them(store):
    patients(store)
    store.refresh(tw.derived("d", "select sex, age from patients"))
    store.refresh(tw.derived("d", "select 3 - sex as sex, age from patients"))
    assert store.table("d").labels == {"age": AGE}
    store.table("patients", comments={"age": ""})
    store.refresh()
    assert store.table("d").labels == {}


def test_a_union_keeps_the_parts_in_which_its_branches_agree(store):
    patients(store)
    store.table("others").replace(labelled(sex=SEX._replace(values={1: "Female", 2: "Male"})))
    store.refresh(tw.derived("everyone", "from patients union all from others"))
    assert store.table("everyone").labels == {"sex": SEX._replace(values={}, special={})}


def test_codes_that_do_not_fit_a_derived_column_are_refused(store):
    patients(store)
    with pytest.raises(tw.DefinitionError, match="bigint, cannot hold"):
        store.refresh(tw.derived("d", "from patients", value_labels={"sex": {"M": "Male"}}))


def test_an_ordinary_refresh_neither_parses_nor_reads_labels(duckdb_url):
    with tw.open(duckdb_url) as store:
        patients(store)
        store.refresh(tw.derived("d", "select sex from patients"))
        store.table("patients").delete("id = 1")
    program = f"""if True:
        import sys, tablewright as tw, tablewright.storage.labels as labels
        labels._document = None
        assert [stage.strategy for stage in tw.open({duckdb_url!r}).refresh()] != ["unchanged"]
        assert not {{"sqlglot", "tablewright.sql.origins"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
