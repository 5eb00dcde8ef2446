"""`skip_unchanged` runs a plan exactly when its rows might differ."""

import pytest

import tablewright as tw
from tests.pipelines.lab import WEEKS, rows


def analysis(writes='tw.replace(cases, scope="week")', select="pa.Table.from_pylist(pull(week))"):
    return f"""
        @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)),
                     select=lambda week, pull, script: {select},
                     skip_unchanged=True, writes={writes})
        def analyse(week, data):
            print("ran", week)
            return data
    """


def ran(run):
    said = [message.split() for message in run.messages.get("analyse", ())]
    return sorted(int(words[-1]) for words in said if "ran" in words)


@pytest.mark.parametrize("timing", ["", 'commit="plan"', "resume=True"])
def test_only_plans_whose_data_or_scope_changed_are_run(lab, timing):
    lab.write(analysis(f'tw.replace(cases, scope="week", {timing})'))
    assert ran(lab.succeed(1)) == WEEKS
    assert ran(lab.succeed(1, weeks=WEEKS[::-1])) == []
    assert ran(lab.succeed(1, revised={3: 9})) == [3]
    assert lab.table() == sorted(rows(1, [1, 2, 4, 5, 6]) + rows(9, [3]))

    with tw.open(lab.url) as store:
        store.table("cases").delete("week in (2, 5) and county = 'east'")
    assert ran(lab.succeed(1, weeks=[1, 2, 3, 4])) == [2, 3]
    assert ran(lab.succeed(1)) == [5]
    assert lab.table() == rows(1)

    assert ran(lab.succeed(1, empty=[4])) == [4]
    assert lab.table() == rows(1, [1, 2, 3, 5, 6])


def test_a_failed_run_records_nothing_and_an_edit_runs_everything(duck):
    duck.write(analysis())
    duck.succeed(1)
    duck.fail(2, fail=[5])
    assert ran(duck.succeed(2, options={"workers": 2})) == WEEKS
    assert ran(duck.succeed(2)) == []
    duck.write(analysis().replace("return data", "return data.slice(0)"))
    assert ran(duck.succeed(2)) == WEEKS


def test_only_an_edit_to_what_the_function_uses_runs_the_plans(duck):
    files = {
        "rates.py": "RATE = 1",
        "late.py": "LATE = 1",
        "pipelines/model.py": "import tablewright as tw\n@tw.resource\ndef model(): return 1",
        "pipelines/week_1.txt": "1",
        "pipelines/lookup/a.dat": "1",
    }
    unrelated = {
        "other.py": "X = 1",
        "pipelines/more.py": "Y = 1",
        "pipelines/report.sql": "select 1 as n",
        "pipelines/notes.md": "1",
    }
    for name, text in (files | unrelated).items():
        (duck.root / name).parent.mkdir(exist_ok=True)
        (duck.root / name).write_text(text)
    duck.write("""
        from pathlib import Path
        import rates
        HERE = Path(__file__).parent

        @tw.pipeline(for_each=[{"week": 1, "part": "a"}], select=lambda: 0, skip_unchanged=True,
                     writes=tw.replace("t", scope="week"))
        def analyse(week, part, model):
            from late import LATE
            read = [HERE / f"week_{week}.txt", HERE / "lookup" / ".".join([part, "dat"])]
            return [{"n": rates.RATE + LATE + model + sum(int(p.read_text()) for p in read)}]
    """)
    assert duck.succeed()["analyse"].reason == ""
    for name, text in unrelated.items():
        (duck.root / name).write_text(text.replace("1", "22"))
    assert duck.succeed()["analyse"].reason == "skipped 1 of 1 plan as unchanged"
    for edits, (name, text) in enumerate(files.items(), 1):
        (duck.root / name).write_text(text.replace("1", "11"))
        duck.succeed()
        assert duck.table("t") == [(1, 5 + 10 * edits)], name


@pytest.mark.parametrize(
    ("expression", "edited", "text"),
    [
        ("setup.db.execute('select * from v').fetchall()[0][0]", "setup.py", None),
        ("setup.pick('text')", "setup.py", None),
        ("read(json.loads(read('names.json'))['file'])", "pipelines/named.txt", "old"),
        ("read(f'{week}.{EXTENSION}')", "pipelines/1.dat", "old"),
        ("read('large.bin')", "pipelines/large.bin", "old" + " " * 2**20),
    ],
    ids=["connection", "dispatch", "named by a file", "built name", "large"],
)
def test_an_edit_that_reaches_the_function_indirectly_runs_it(duck, expression, edited, text):
    setup = """import functools, sqlite3
db = sqlite3.connect(":memory:", check_same_thread=False)
db.execute("create view v as select 'old'")
pick = functools.singledispatch(lambda value: None)
pick.register(str, lambda value: "old")"""
    duck.write(f"""
        import json, pathlib, setup
        EXTENSION = "dat"

        def read(name):
            return pathlib.Path(__file__).with_name(name).read_text().strip()

        @tw.pipeline(for_each=[{{"week": 1}}], select=lambda: 0, skip_unchanged=True,
                     writes=tw.replace("t"))
        def analyse(week):
            return [{{"n": {expression}}}]
    """)
    (duck.root / "setup.py").write_text(setup)
    (duck.root / "pipelines/names.json").write_text('{"file": "named.txt"}')
    for word in ("old", "newer"):
        (duck.root / edited).write_text((text or setup).replace("old", word))
        duck.succeed()
        assert duck.table("t") == [(word,)]
    assert "skipped 1" in duck.succeed()["analyse"].reason


def test_a_new_version_of_an_input_table_or_a_new_upstream_result_runs_the_plans(duck):
    duck.write("""
        @tw.pipeline
        def rate(script):
            return script["n"]

        @tw.pipeline(inputs=[rate, tw.Table("people")], for_each=tw.grid(week=[1]),
                     select=lambda: 0, skip_unchanged=True, writes=tw.replace("t"))
        def analyse(week, rate, people):
            print("ran", week)
            return [{"n": rate * people.count()}]
    """)
    with tw.open(duck.url) as store:
        store.table("people").insert([{"id": 1}])
        assert [ran(duck.succeed(n)) for n in (1, 1, 2)] == [[1], [], [1]]
        store.table("people").insert([{"id": 2}])
        assert ran(duck.succeed(2)) == [1]
    assert duck.table("t") == [(4,)]


def test_a_path_stands_for_its_file_s_contents(duck):
    duck.write(analysis('tw.insert("log")', 'script["file"]'))
    file = duck.root / "delivery.csv"
    for content, expected in (("n\n1\n", [1]), ("n\n1\n", []), ("n\n2\n", [1])):
        file.write_text(content)
        assert ran(duck.succeed(weeks=[1], file=str(file))) == expected
    assert duck.table("log") == [(1,), (2,)]


@pytest.mark.parametrize(
    "frame", ["pandas.DataFrame(rows)", "polars.DataFrame(rows)", "duckdb.from_arrow(arrow(rows))"]
)
def test_frames_are_compared_by_their_values(duck, frame):
    duck.write(f"""
        import duckdb, pandas, polars
        arrow = pa.Table.from_pylist
        {analysis(select=f"(lambda rows: {frame})(pull(week))")}""")
    assert [ran(duck.succeed(n, weeks=[1])) for n in (1, 1, 2)] == [[1], [], [1]]
    assert duck.table() == rows(2, [1])


@pytest.mark.parametrize(
    "data", ["iter(pull(week))", "pa.Table.from_pylist(pull(week)).to_reader()"]
)
def test_data_that_cannot_be_compared_is_never_taken_for_unchanged(duck, data):
    duck.write(analysis(select=data))
    duck.succeed(1)
    run = duck.succeed(2)
    assert duck.table() == rows(2)
    assert "skip_unchanged cannot compare a" in run.warnings["analyse"][0]
