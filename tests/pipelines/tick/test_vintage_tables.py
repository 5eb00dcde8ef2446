"""A project knows that a table's two tables of vintages come from it."""

import pytest

import tablewright as tw
from tablewright.cli import main

FLOW = """
    t = tw.Table("t", columns={"id": "integer", "n": "integer"}, key="id", vintages=True)
    tw.derived("revisions", "select id, count(*) as times from t_vintages group by id")

    @tw.pipeline(inputs=["t_vintage_dates"])
    def announce(t_vintage_dates):
        return t_vintage_dates.count()

    @tw.pipeline(every="1 day", writes=tw.replace(t))
    def fetch(script):
        if script.get("down"):
            raise tw.Skip("not published yet")
        return [{"id": 1, "n": script["n"]}]
"""


def states(run):
    return {entry.pipeline: entry.state for entry in run.status}


def test_readers_wait_for_the_first_write_and_follow_each_in_its_tick(duck):
    duck.write(FLOW)
    assert states(duck.succeed(down=True)).get("announce") != "succeeded"
    for n, times in ((1, 1), (1, 1), (2, 2)):
        assert states(duck.succeed(n))["announce"] == "succeeded"
        with tw.open(duck.url) as store:
            assert store.table("revisions").read().to_pylist() == [{"id": 1, "times": times}]
    assert states(duck.succeed(days=0)).get("announce") != "succeeded"


@pytest.mark.parametrize(("column", "code"), [("known_until", 0), ("known_to", 1)])
def test_check_knows_their_columns_before_the_first_write(duck, monkeypatch, column, code):
    duck.write(FLOW.replace("count(*)", f"count({column})"))
    monkeypatch.chdir(duck.root)
    assert main(["check"]) == code


def test_their_names_cannot_be_written_or_declared(duck):
    duck.write(
        """
        tw.Table("t", key="id", vintages=True)
        tw.derived("t_vintage_dates", "select 1 as one")

        @tw.pipeline(writes=tw.replace("t_vintages"))
        def tamper():
            return []
        """
    )
    assert [error.message for error in tw.load(duck.root).build_errors] == [
        "The vintages of t have this name. Choose another.",
        "t_vintages is read-only. Write to t.",
    ]
