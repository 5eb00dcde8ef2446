"""Each shape keeps its promise through a failed plan, a killed run and the run that recovers."""

import hashlib
import json
import stat

import pytest

from tests.pipelines.lab import WEEKS, rows

HERE = {}


def test_per_unit_rebuild_is_whole_and_old_until_it_is_whole_and_new(anywhere):
    lab = anywhere
    lab.write("""
        @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)),
                     writes=tw.replace(cases))
        def load(week, pull):
            return pull(week)
    """)
    lab.succeed(1, weeks=[*WEEKS, 7], options=HERE)
    old = rows(1, [*WEEKS, 7])
    with lab.watching() as seen:
        assert "plan week=3: ConnectionError" in lab.fail(2, fail=[3])
        lab.crash(3, kill=4)
        assert lab.table() == old
        write = lab.succeed(4, days=0).artifacts["load"]
    assert seen == {tuple(old), tuple(rows(4))}
    assert (write.added, write.changed, write.removed) == (0, 12, 2)
    assert lab.staged_files() == []


STAGED_IMPORT = """
    @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)),
                 writes=tw.replace(cases, scope="week"))
    def load(week, pull):
        return pull(week)
"""

STAGED_IMPORT_BY_HAND = """
    @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)))
    def load(week, pull, ctx, script):
        staging = ctx.store.table("staging", columns=cases.columns, key=cases.key)
        if ctx.first:
            staging.replace([])
        staging.insert(pull(week))
        if ctx.last:
            with ctx.store.transaction():
                weeks = script.get("weeks", WEEKS)
                ctx.store.table(cases).replace(staging.read(), scope={"week": weeks})
                staging.replace([])
"""


def without_a_cluster(lab):
    if "executor" in lab.options:
        pytest.skip("plans on a cluster do not reach the store")


@pytest.mark.parametrize("code", [STAGED_IMPORT, STAGED_IMPORT_BY_HAND], ids=["declared", "hand"])
def test_staged_import_changes_all_weeks_or_none(anywhere, code):
    lab = anywhere
    if code is STAGED_IMPORT_BY_HAND:
        without_a_cluster(lab)
    lab.write(code)
    lab.succeed(1, weeks=[0, *WEEKS], options=HERE)
    old, new = rows(1, [0, *WEEKS]), rows(1, [0]) + rows(4, [1, 3, 4, 5, 6])
    with lab.watching() as seen:
        assert "week 3 is unavailable" in lab.fail(2, fail=[3])
        lab.crash(3, kill=4)
        assert lab.table() == old
        lab.succeed(4, days=0, empty=[2])
    assert seen == {tuple(old), tuple(new)}


def test_per_plan_swap_publishes_finished_plans_only(anywhere):
    lab = anywhere
    lab.write("""
        @tw.pipeline(for_each=tw.grid(week=WEEKS),
                     writes=tw.replace(cases, scope="week", commit="plan"))
        def load(week, pull):
            return pull(week)
    """)
    lab.succeed(1, options=HERE)
    with lab.watching() as seen:
        lab.fail(2, fail=[3])
        assert lab.table() == sorted(rows(2, [1, 2, 4, 5, 6]) + rows(1, [3]))

        lab.crash(3, kill=4)
        live = sorted({week for week, _, n in lab.table() if n == 3})
        assert {1} <= set(live) <= {1, 2, 3, 5} if lab.options else live == [1, 2, 3]
        lab.succeed(4, days=0)
    rest = [week for week in WEEKS if week not in live]
    assert lab.pulled() == rest
    assert lab.table() == sorted(rows(3, live) + rows(4, rest))
    for state in seen:
        assert len(state) == 12 and len({(week, n) for week, _, n in state}) == 6


CHECKPOINT = """
    @tw.pipeline(for_each=tw.grid(week=WEEKS),
                 writes=tw.replace(cases, scope="week", resume=True, fresh=lambda week: week == 1))
    def load(week, pull):
        return pull(week)
"""

CHECKPOINT_BY_HAND = """
    @tw.pipeline(for_each=tw.grid(week=WEEKS))
    def load(week, pull, ctx):
        staging = ctx.store.table("staging", columns=cases.columns, key=cases.key)
        if week == 1 or not staging.count("week = ?", [week]):
            staging.replace(pull(week), scope={"week": [week]})
        if ctx.last:
            with ctx.store.transaction():
                ctx.store.table(cases).replace(staging.read(), scope={"week": WEEKS})
                staging.replace([])
"""


@pytest.mark.parametrize("code", [CHECKPOINT, CHECKPOINT_BY_HAND], ids=["declared", "hand"])
def test_checkpoint_pulls_only_the_fresh_and_the_missing(anywhere, code):
    lab = anywhere
    if code is CHECKPOINT_BY_HAND:
        without_a_cluster(lab)
    lab.write(code)
    lab.succeed(1, options=HERE)
    with lab.watching() as seen:
        lab.fail(2, fail=[3, 4])
        staged = [2, 5] if lab.options else [2]
        missing = [week for week in WEEKS if week not in staged]

        lab.crash(3, kill=6)
        assert lab.pulled() == missing
        assert lab.table() == rows(1)
        lab.succeed(4, days=0)
    assert lab.pulled() == [1, 6]
    new = rows(4, [1, 6]) + rows(2, staged) + rows(3, missing[1:-1])
    assert seen == {tuple(rows(1)), tuple(sorted(new))}
    assert lab.staged_files() == []


def test_fit_then_fill_publishes_a_value_and_a_source_for_every_row(anywhere):
    lab = anywhere
    lab.write("""
        fits = tw.Table("fits", columns=cases.columns, key=cases.key)
        filled = tw.Table(
            "filled",
            columns=cases.columns | {"source": "text"},
            key=cases.key,
            checks=["n >= 0", "source is not null"],
        )

        @tw.pipeline(for_each=tw.grid(week=WEEKS), writes=tw.replace(fits))
        def fit(week, pull):
            return pull(week)

        @tw.pipeline(inputs=[fits], writes=tw.replace(filled))
        def fill(fits, script):
            found = {(row["week"], row["county"]): row["n"] for row in fits.read().to_pylist()}
            return [
                {"week": week, "county": county, "n": found.get((week, county), script["usual"]),
                 "source": "model" if (week, county) in found else "usual"}
                for week in WEEKS for county in COUNTIES
            ]
    """)
    lab.succeed(1, usual=0, options=HERE)
    old = [(*row, "model") for row in rows(1)]
    with lab.watching("filled") as seen:
        assert lab.run(2, usual=0, fail=[3])["fill"].state == "blocked"
        lab.crash(3, usual=0, kill=4)
        assert "n >= 0" in lab.fail(4, days=0, usual=None, empty=[2], options=HERE)
        assert lab.table("filled") == old
        lab.succeed(5, usual=0, empty=[2])
    new = [(*row, "model") for row in rows(5, [1, 3, 4, 5, 6])]
    new += [(*row, "usual") for row in rows(0, [2])]
    assert seen == {tuple(old), tuple(sorted(new))}


def test_export_replaces_the_folder_only_when_all_succeeded(anywhere):
    lab = anywhere
    lab.write("""
        @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)),
                     writes=tw.files("out/weekly"))
        def export(week, pull, ctx):
            (ctx.folder / f"{week}.txt").write_text(str(pull(week)[0]["n"]))
            if ctx.last:
                names = sorted(path.stem for path in ctx.folder.iterdir())
                (ctx.folder / "index.txt").write_text("".join(names))
    """)
    folder = lab.root / "out" / "weekly"

    def contents():
        return {path.stem: path.read_text() for path in folder.glob("*.txt")}

    lab.succeed(1, weeks=[0, 1], options=HERE)
    lab.fail(2, fail=[3])
    lab.crash(3, kill=4)
    assert contents() == {"0": "1", "1": "1", "index": "01"}

    assert lab.succeed(4, days=0).artifacts["export"] == folder
    assert contents() == {str(week): "4" for week in WEEKS} | {"index": "123456"}
    manifest = json.loads((folder / "manifest.json").read_text())
    assert {name: entry["sha256"] for name, entry in manifest["files"].items()} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("*.txt")
    }
    assert list(folder.parent.iterdir()) == [folder]
    for ours, ordinary in ((folder, lab.root), (folder / "1.txt", lab.root / "tablewright.toml")):
        assert stat.S_IMODE(ours.stat().st_mode) == stat.S_IMODE(ordinary.stat().st_mode)


def test_notify_sends_once_and_only_what_was_published(anywhere, mailbox):
    lab = anywhere
    lab.write(f"""
        @tw.pipeline(for_each=tw.grid(week=WEEKS), writes=tw.files("out"))
        def export(week, pull, ctx):
            n = pull(week)[0]["n"]
            if ctx.last:
                (ctx.folder / "report.txt").write_text(f"n is {{n}}")

        @tw.pipeline(inputs=[export])
        def mail(export, pull):
            tw.notify({mailbox.url()!r}, title="Weekly", attach=export)
            pull(99)
    """)
    assert lab.run(1, fail=[3])["mail"].state == "blocked"
    assert mailbox.attachments == []
    lab.crash(2, kill=99)
    assert lab.succeed(3, days=0)["mail"].state == "succeeded"
    assert lab.pulled() == [99]
    assert mailbox.attachments == [("report.txt", "n is 2")]
