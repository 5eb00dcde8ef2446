"""A declared table reads as empty before its first write."""

import pytest

import tablewright as tw


@pytest.mark.parametrize("options", [{}, {"workers": 2}])
def test_a_pipeline_reads_its_own_table_in_its_first_run(lab, options):
    lab.write("""
        @tw.pipeline(writes=tw.insert(cases))
        def load(pull, ctx):
            [week] = ctx.store.sql("select coalesce(max(week), 0) + 1 as n from cases")["n"]
            assert ctx.store.table("cases").count("county = 'east'") == week.as_py() - 1
            assert ctx.store.table("cases").read().column_names == ["week", "county", "n"]
            return pull(week.as_py())
    """)
    assert "unavailable" in lab.fail(fail=[1], options=options)
    with tw.open(lab.url) as store:
        assert store.tables() == []
    lab.succeed(options=options), lab.succeed(options=options)
    assert [week for week, *_ in lab.table()] == [1, 1, 2, 2]


def test_a_first_write_by_name_obeys_the_project_s_declaration(duck):
    duck.write("""
        @tw.pipeline(outputs=[cases])
        def load(ctx):
            ctx.store.table("cases").insert([{"week": "1", "county": "east", "n": 1}])
    """)
    duck.succeed()
    assert "key" in duck.fail()
    assert duck.table() == [(1, "east", 1)]


def test_a_table_without_columns_is_empty_and_an_undeclared_one_is_not_found(store):
    table = store.table("visits", key="id")
    assert (table.count(), table.count("id > 0"), table.read().to_pylist()) == (0, 0, [])
    assert table.batches().read_all().num_rows == 0
    with pytest.raises(tw.NotFoundError, match="declare its columns"):
        store.sql("from visits")
    with pytest.raises(tw.NotFoundError):
        store.table("vists").read()
    table.insert([{"id": 1}])
    store.drop("visits")
    with pytest.raises(tw.NotFoundError):
        store.table("visits").read()
