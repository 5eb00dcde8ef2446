"""`tw.files`."""

import json

import pytest

import tablewright as tw
from tablewright.pipelines.publish.folder_swap import Folder

WRITE = '(ctx.folder / f"{week}.txt").write_text(str(pull(week)[0]["n"]))'


def exporter(body=WRITE, folder="out", keywords=""):
    return f"""
        @tw.pipeline(for_each=tw.grid(week=[1, 2, 3]), writes=tw.files("{folder}"), {keywords})
        def export(week, pull, ctx, script):
            {body}
    """


def contents(folder):
    files = sorted(folder.rglob("*.txt"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_the_folder_is_a_template_and_the_manifest_has_input_versions(duck):
    with tw.open(duck.url) as store:
        version = store.table("cases").insert([{"id": 1}]).version
        store.table("other").insert([{"id": 1}])
    duck.write(exporter(folder="out/{slot:%G-%V}", keywords='every="1 day", inputs=[cases]'))
    folder = duck.succeed().artifacts["export"]
    assert folder == duck.root / "out" / "2026-02"
    assert json.loads((folder / "manifest.json").read_text())["inputs"] == {"cases": version}


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ('"a.txt" if week < 3 else "b.txt"', "'a.txt' was also written by the plan week=1"),
        ('"a.txt" if week != 2 else "b.txt"', "'a.txt' was also written by the plan week=1"),
        ('["a.txt", "A.txt", "b.txt"][ctx.index]', "'A.txt' was also written"),
        ('"manifest.json"', "taken by the folder's own manifest"),
    ],
)
def test_two_plans_cannot_write_one_name(duck, name, problem):
    duck.write(exporter(f"(ctx.folder / ({name})).write_text(str(week))"))
    assert problem in duck.fail()
    assert not (duck.root / "out").exists()


def test_the_last_plan_may_fold_the_others_files_into_one(duck):
    duck.write(f"""{exporter()}
            if ctx.last:
                parts = sorted(ctx.folder.iterdir())
                (ctx.folder / "all").mkdir()
                joined = "".join(part.read_text() for part in parts)
                (ctx.folder / "all" / "joined.txt").write_text(joined)
                for part in parts:
                    part.unlink()
    """)
    assert contents(duck.succeed(7).artifacts["export"]) == {"all/joined.txt": "777"}


def test_a_skipped_plan_keeps_its_files_and_no_files_at_all_is_refused(duck):
    duck.write(exporter())
    duck.succeed(1)
    duck.succeed(2, skip=[2])
    kept = {"1.txt": "2", "2.txt": "1", "3.txt": "2"}
    assert contents(duck.root / "out") == kept
    duck.write(exporter("pass"))
    assert "No plan wrote a file" in duck.fail()
    assert contents(duck.root / "out") == kept


def test_other_people_s_files_are_never_replaced(duck):
    duck.write(exporter())
    theirs = duck.root / "out" / "thesis.txt"
    theirs.parent.mkdir()
    theirs.write_text("mine")
    assert "not made by Tablewright" in duck.fail()
    assert duck.pulled() == []
    theirs.unlink()
    duck.succeed(1)
    theirs.write_text("mine")
    assert "thesis.txt was not put there by this pipeline" in duck.fail(2)
    assert theirs.read_text() == "mine"


def test_a_pipeline_does_not_replace_another_s_folder(duck):
    duck.write(exporter())
    duck.write(exporter().replace("def export", "def second"), name="later")
    assert "belongs to the pipeline 'export'" in duck.fail()


def test_a_crash_while_swapping_rolls_forward(duck):
    duck.write(exporter())
    duck.succeed(1)
    duck.crash(2, at=(Folder, "publish"))
    duck.succeed(3, days=0)
    assert duck.pulled() == []
    assert set(contents(duck.root / "out").values()) == {"2"}


def test_a_retry_does_not_see_the_failed_attempt_s_files(duck):
    body = """tried = script.setdefault("tried", [])
            (ctx.folder / f"{week}-{len(tried)}.txt").touch()
            if not tried:
                tried.append(week)
                raise OSError"""
    duck.write(exporter(body, keywords="retries=1"))
    assert list(contents(duck.succeed().artifacts["export"])) == ["1-1.txt", "2-1.txt", "3-1.txt"]
