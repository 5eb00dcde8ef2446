"""Projects' files: broken ones, and those that import each other."""

import sys
import types

import pytest

import tablewright as tw
from tests.pipelines.folder import Folder, states

NOW = "2026-05-05"
SOUND = "@tw.pipeline\ndef sound(): return 1"


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("\n\ndef broken(:", 3, "SyntaxError"),
        ("import not_installed_anywhere", 2, "ModuleNotFoundError"),
        ("@tw.pipeline\ndef early(): pass\nraise SystemExit(0)", 4, "SystemExit"),
        ("x = 1\ntw.Table('t', columns={'a': 'nonsense'})", 3, "nonsense"),
        ("@tw.pipeline('1 day')\ndef f(): pass", 2, "keywords only"),
        ("@tw.pipeline(inputs=['soud'])\ndef f(): pass", 2, "Did you mean 'sound'"),
        ("@tw.pipeline(outputs='nobody')\ndef f(): pass", 2, "no pipeline or table"),
        ("@tw.pipeline(inputs=[len])\ndef f(): pass", 2, "neither a pipeline"),
        ("@tw.pipeline(inputs=['sound', 'sound'])\ndef f(): pass", 2, "twice"),
        ("@tw.pipeline(inputs='f')\ndef f(): pass", 2, "f -> f"),
        ("@tw.pipeline(inputs='sound', days='Mon')\ndef f(): pass", 2, "does nothing"),
        ("@tw.pipeline\ndef f(): yield", 2, "yields"),
        ("x = 1\ntw.derived('d', 'select from from')", 3, "d"),
        ("raise OSError('postgresql://ana:hunter2@db/x')", 2, "ana:***@db"),
    ],
)
def test_a_broken_file_is_reported_and_the_others_run(folder, source, line, message):
    folder.write(SOUND, "z.py").write(source, "deep/broken.py")
    run = folder.tick(NOW)
    [error] = run.build_errors
    assert (error.file, error.line) == ("pipelines/deep/broken.py", line)
    assert message in str(error)
    assert states(run) == {"sound": "succeeded"} and not run.ok


def test_an_error_in_a_helper_names_both_places(folder):
    (folder.root / "helper.py").write_text("x = 1\n1 / 0\n")
    [error] = folder.write("\n\nimport helper").load().build_errors
    assert str(error) == "pipelines/main.py:3: ZeroDivisionError: division by zero (in helper.py:2)"


def test_what_follows_a_broken_pipeline_is_left_out_with_the_reason(folder):
    folder.write("""
        @tw.pipeline(evry="1 day", outputs="also")
        def bad(): pass
        @tw.pipeline(inputs=[bad])
        def child(): pass
        @tw.pipeline(inputs="child")
        def grandchild(): pass
        @tw.pipeline
        def also(): pass
        @tw.pipeline
        def sound(): pass
    """)
    run = folder.tick(NOW)
    assert states(run) == {"sound": "succeeded"}
    assert [error.message for error in run.build_errors[1:]] == [
        "Its input bad did not build.",
        "Its input child did not build.",
        "Its input bad did not build.",
    ]
    with pytest.raises(tw.PipelineError, match=r"child did not build\. pipelines/main\.py:4"):
        folder.load().invoke("child")


def test_duplicates_and_cycles_through_tables(folder):
    folder.write(SOUND, "a.py").write(SOUND, "b.py").write("""
        d = tw.derived("d", "select * from t")
        @tw.pipeline(inputs=[d], writes=tw.replace("t"))
        def circle(): pass
    """)
    project = folder.load()
    assert project.schedule() == []
    assert [(e.name, "depends on itself" in e.message) for e in project.build_errors] == [
        ("sound", False),
        ("sound", False),
        ("d", True),
        ("circle", True),
    ]


@pytest.mark.parametrize("workers", [1, 2])
def test_files_import_each_other_and_helpers(folder, workers):
    (folder.root / "units.py").write_text("class Dose(int): pass\n")
    folder.write("FACTOR = 3", "lib/factors.py")
    folder.write("import calendar\nDAYS = calendar.monthrange(2026, 2)[1]", "calendar.py")
    folder.write(
        """
        note("imported")
        @tw.pipeline
        def first():
            from units import Dose
            return Dose(2)
        """,
        "source.py",
    )
    folder.write(
        """
        from source import first
        from pipelines.source import first as same
        from .calendar import DAYS
        from lib.factors import FACTOR
        import lib.factors, pipelines.lib.factors
        assert first is same and lib.factors is pipelines.lib.factors
        @tw.pipeline(inputs=[first])
        def second(first): return type(first).__name__, first * FACTOR * DAYS
        """,
        "01-user.py",
    )
    project = folder.load()
    assert (project.build_errors, folder.journal()) == ([], ["imported"])
    run = project.run(now=NOW, workers=workers, quiet=True)
    assert run.artifacts["second"] == ("Dose", 168), run


def test_two_projects_keep_their_own_modules(folder, tmp_path):
    other = Folder(tmp_path / "other", "store.duckdb")
    for number, each in enumerate([folder, other]):
        (each.root / "helper.py").write_text(f"VALUE = {number}")
        each.write("@tw.pipeline\ndef job():\n    import helper\n    return helper.VALUE")
    projects = [folder.load(), other.load()]
    values = [project.invoke("job", quiet=True).artifacts["job"] for project in projects * 2]
    assert values == [0, 1, 0, 1]
    assert str(folder.root) not in sys.path


def test_tables_from_a_module_that_was_imported_earlier(folder, monkeypatch):
    shared = types.ModuleType("shared_tables")
    shared.a, shared.b = tw.derived("a", "select 1 as n"), tw.derived("b", "select n from a")
    monkeypatch.setitem(sys.modules, "shared_tables", shared)
    folder.write("""
        import shared_tables
        from shared_tables import a
        @tw.pipeline(inputs=[shared_tables.b])
        def read(b): return b.count()
    """)
    assert folder.tick(NOW).artifacts == {"read": 1}


def test_which_sql_files_are_tables(folder):
    for name in ("plain.sql", "deep/nested.sql", "given.sql", "_extract.sql", "_sql/other.sql"):
        folder.write(f"select '{name}' as file", name)
    project = folder.write("""
        from pathlib import Path
        tw.derived("given", Path(__file__).with_name("given.sql"), ensures="file is not null")
    """).load()
    assert (project.build_errors, set(project.derived)) == ([], {"plain", "nested", "given"})


def test_a_quick_edit_of_the_same_length_is_seen(folder):
    for value in range(3):
        folder.write(f"@tw.pipeline\ndef job(): return {value}")
        assert folder.load().invoke("job", quiet=True).artifacts == {"job": value}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tick = ", "cannot be read"),
        ("tik = '1 hour'", "no setting 'tik'"),
        ("workers = 0", "from 1"),
        ("alerts = [3]", "Apprise"),
        ("store = '${NOT_SET_ANYWHERE}'", "environment variable NOT_SET_ANYWHERE"),
    ],
)
def test_bad_settings(folder, text, message):
    (folder.root / "tablewright.toml").write_text(text)
    with pytest.raises(tw.DefinitionError, match=message):
        folder.load()


def test_where_the_store_is(folder, monkeypatch, tmp_path):
    folder.configure(store=None)
    monkeypatch.chdir(folder.root / "pipelines")
    assert tw.load().settings.location.path == folder.root.resolve() / "warehouse.duckdb"
    monkeypatch.setenv("TABLEWRIGHT_STORE", str(tmp_path / "env.duckdb"))
    assert tw.load().settings.location.path.name == "env.duckdb"
    assert tw.load(store=tmp_path / "given.duckdb").settings.location.path.name == "given.duckdb"
    with pytest.raises(tw.NotFoundError, match="tablewright init"):
        tw.load(tmp_path)
