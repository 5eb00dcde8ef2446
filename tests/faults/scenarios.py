"""The pieces of work that are failed step by step."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.masters import conversion
from tests.faults.contents import contents
from tests.masters.builds import dated, master, snapshot

EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7"}
MONDAY, TUESDAY = "2026-03-02 06:05", "2026-03-03 06:05"
PIPELINE = """
import tablewright as tw

cases = tw.Table("cases", columns={{"week": "integer", "day": "date"}}, key=["week"])
# Without a key, a second publish of one slot would show.
arrivals = tw.Table("arrivals", columns={{"week": "integer", "day": "date"}})

@tw.pipeline(every="1 day", start="06:00", for_each=tw.grid(week=[1, 2]), writes={writes})
def load(week, ctx, before_plan):
    before_plan(week)
    rows = [{{"week": week, "day": ctx.today}}]
    {ending}
"""


def cases(*rows):
    return [dict(zip(("id", "county", "n"), row, strict=True)) for row in rows]


class Scenario:
    """`work` is failed, and then `repeat` must finish it.

    Tables whose names start with the prefixes of one of the `units` change together.
    """

    units = (("",),)
    # Whether a failure can leave something outside the tables, in the ledger or in files.
    leaves_traces = False

    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def prepare(self, store):
        table = store.table("cases", key=["id"])
        table.replace(cases((1, "Oslo", 5), (2, "Oslo", 6), (3, "Bergen", -1), (4, "Molde", 2)))
        self.then(store)

    def then(self, store):
        store.table("cases").replace(cases((1, "Oslo", -5), (3, "Bergen", 1), (5, "Bodø", 9)))

    def attempt(self):
        with tw.open(self.url) as store:
            self.work(store)

    def repeat(self):
        self.attempt()

    def state(self):
        return contents(self.url)

    def judge(self, before, now, after):
        """What must hold between a failure and its repeat."""
        for prefixes in self.units:
            old, found, new = (
                {name: rows for name, rows in state.items() if name.startswith(prefixes)}
                for state in (before, now, after)
            )
            assert found in (old, new), f"half done: {prefixes}"


class Refresh(Scenario):
    units = (("totals", "cases"), ("busy",))
    totals = tw.derived(
        "totals",
        "select county, sum(n) as n from cases group by county",
        requires={"cases": ["n >= 0"]},
        on_violation="quarantine",
    )
    busy = tw.derived("busy", "select county from totals where n > 5")

    def then(self, store):
        store.refresh(self.totals, self.busy)
        super().then(store)

    def work(self, store):
        store.refresh(self.totals, self.busy, strategy="incremental")


class FolderLoad(Scenario):
    """A changed file, a new one, a bad one and one that has gone."""

    def prepare(self, store):
        (self.folder / "inbox").mkdir()
        source = tw.folder(self.folder / "inbox/{county}.csv", on_missing="delete")
        self.table = tw.Table("cases", key="id", source=source)
        self._deliver(Oslo="1", Bergen="2", Molde="3")
        store.refresh(self.table)
        self._deliver(Oslo="4", Bodø="5", Bergen="x")
        (self.folder / "inbox/Molde.csv").unlink()

    def work(self, store):
        store.refresh(self.table)

    def _deliver(self, **ids):
        for county, text in ids.items():
            (self.folder / f"inbox/{county}.csv").write_text(f"id\n{text}\n")


class Decision(Scenario):
    def then(self, store):
        store.table("cases", corrections=True)
        corrections = store.corrections("cases")
        self.ids = [
            corrections.propose(1, "n", prior=5, value=7, **EVIDENCE).id,
            corrections.propose_key(2, 20, **EVIDENCE).id,
        ]

    def work(self, store):
        store.corrections("cases").decide(self.ids, "accept")

    def repeat(self):
        with tw.open(self.url) as store:
            if store.corrections("cases").pending():
                self.work(store)


class Lift(Scenario):
    """A second build, in two row groups, over a first with a correction."""

    def prepare(self, store):
        self.master = master(self.folder, current="built.parquet", alt_keys={})
        self.master.lift(store, self._snapshot(ages=[60, 70], hours=0), dry_run=False)
        corrections = store.corrections("cardiac")
        proposal = corrections.propose("K1", "age", prior=70, value=71, **EVIDENCE)
        corrections.decide(proposal.id, "accept")
        self.parquet = self._snapshot(ages=[61, 70, 80], hours=1)

    def work(self, store):
        self.master.lift(store, self.parquet, dry_run=False)

    def judge(self, before, now, after):
        loading = now.keys() - before.keys()
        with tw.open(self.url) as store:
            assert loading.isdisjoint(store.tables())
        assert {name: now[name] for name in now.keys() - loading} in (before, after)

    def _snapshot(self, ages, hours):
        path = self.folder / "builds/built.parquet"
        path.parent.mkdir(exist_ok=True)
        rows = pa.table({"ccfid": [f"K{n}" for n in range(len(ages))], "age": ages})
        pq.write_table(rows, path, row_group_size=2)
        dated(path, hours)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(conversion, "ROW_GROUP_BYTES", 1)
            return snapshot(self.folder, self.master).parquet


class Alter(Scenario):
    def work(self, store):
        table = store.table("cases")
        table.alter(rename={"n": "count"}, types={"count": "smallint"}, key=["id", "county"])

    def repeat(self):
        with tw.open(self.url) as store:
            if "n" in store.table("cases").columns:
                self.work(store)


class Restore(Scenario):
    def work(self, store):
        store.table("cases").restore(version=1)


class Vintage(Scenario):
    """A late, scoped vintage, which changes the table, its archive, its dates and its scopes."""

    def prepare(self, store):
        table = store.table("cases", key=["id"], vintages=True, checks=["n > 0"])
        table.replace(cases((1, "Oslo", 5), (2, "Oslo", 6), (3, "Bergen", 1)), as_of="2026-01-05")
        table.replace(cases((3, "Bergen", 2)), ["county"], as_of="2026-01-19")

    def work(self, store):
        rows = cases((1, "Oslo", 7), (3, "Bergen", 3), (4, "Bergen", 4))
        store.table("cases").replace(rows, ["county"], as_of="2026-01-12")


class Prune(Scenario):
    def then(self, store):
        store.release("first")
        super().then(store)
        store.table("cases").delete("id = 5")

    def work(self, store):
        store.prune(keep="0 seconds")


class Purge(Refresh):
    """One commit erases a corrected row from a release, an edited query and a function's table."""

    each = tw.derived("each", lambda cases: cases, inputs=["cases"], partition_by="id")

    def then(self, store):
        store.table("cases", corrections=True).insert(cases((9, "Erased-county", 8)))
        corrections = store.corrections("cases")
        proposal = corrections.propose(9, "county", prior="Erased-county", value="", **EVIDENCE)
        store.refresh(self.totals, tw.derived("busy", "select county from totals"), self.each)
        store.release("paper")
        corrections.decide(proposal.id, "reject")
        store.refresh(self.totals, self.busy)

    def work(self, store):
        store.table("cases").purge("id = 9")

    def state(self):
        found = super().state()
        files = [path for path in self.folder.rglob("*.duckdb*") if path.is_file()]
        found["in files"] = any(b"Erased-county" in path.read_bytes() for path in files)
        return found

    def judge(self, before, now, after):
        assert now == before or now | {"in files": False} == after
        assert after["busy"].past, "the release has lost its table"
        assert "Erased-county" not in repr(after)
        assert not after["in files"]


class Tick(Scenario):
    """Tuesday's slot: two plans, two tables and a folder of files."""

    units = (("cases", "arrivals"), ("out",))
    leaves_traces = True
    writes = '[tw.replace(cases, scope="week"), tw.insert(arrivals), tw.files("out")]'
    ending = (
        '(ctx.folder / f"{week}.txt").write_text(str(ctx.today))\n'
        '    return {"cases": rows, "arrivals": rows}'
    )

    def prepare(self, store):
        (self.folder / "pipelines").mkdir()
        source = PIPELINE.format(writes=self.writes, ending=self.ending)
        (self.folder / "pipelines/load.py").write_text(source)
        self.project = tw.load(self.folder, store=self.url)
        assert self.tick(MONDAY).ok

    def tick(self, now, before_plan=lambda week: None):
        resources = {"before_plan": before_plan}
        return self.project.run(now=now, tick="15 minutes", resources=resources, quiet=True)

    def attempt(self):
        run = self.tick(TUESDAY)
        if run.errors or run.problems:
            raise tw.PipelineError(run.trouble())

    def repeat(self):
        """The next tick takes up a crash. A failure is the operator's to retry."""
        self.tick(TUESDAY)
        if self._last_run() == "failed":
            resources = {"before_plan": lambda week: None}
            assert self.project.retry(now=TUESDAY, resources=resources, quiet=True).ok
        assert self._last_run() == "succeeded"
        with tw.open(self.url) as store:
            assert store.table("arrivals").read().num_rows == 4, "two plans on each of two days"

    def state(self):
        files = sorted(self.folder.glob("out/*.txt"))
        return super().state() | {"out": [path.read_text() for path in files]}

    def judge(self, before, now, after):
        if not now["out"] and now["cases"] == after["cases"]:
            # Swapping folders takes two renames, and between them there is none.
            now = now | {"out": after["out"]}
        super().judge(before, now, after)
        assert now["out"] == before["out"] or now["cases"] == after["cases"]

    def _last_run(self):
        with self.project.history() as history:
            return history.runs(limit=1)[0].state


class Resumable(Tick):
    writes = "tw.insert(arrivals, resume=True)"
    ending = "return rows"

    def judge(self, before, now, after):
        assert now in (before, after)


class Cursor(Resumable):
    """Each plan counts its runs in `ctx.state`, which must agree with the rows."""

    ending = "ctx.state[str(week)] = ctx.state.get(str(week), 0) + 1\n    return rows"

    def state(self):
        return super().state() | {"cursor": self.project.state("load")}


class PlanByPlan(Resumable):
    writes = 'tw.insert(arrivals, commit="plan")'

    def judge(self, before, now, after):
        assert before["arrivals"].current <= now["arrivals"].current <= after["arrivals"].current


class RecoveryBeforeCommit(Tick):
    """Tuesday's tick died in its second plan."""

    def prepare(self, store):
        def die(week):
            if week == 2:
                raise KeyboardInterrupt

        super().prepare(store)
        with pytest.raises(KeyboardInterrupt):
            self.tick(TUESDAY, die)


class RecoveryAfterCommit(Tick):
    """Tuesday's tick died between its commit and its files."""

    def prepare(self, store):
        def die(self):
            raise KeyboardInterrupt

        super().prepare(store)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("tablewright.pipelines.publish.folder_swap.Folder.publish", die)
            self.tick(TUESDAY)


class Copy(Tick):
    """To a new DuckDB file, with the ledger."""

    def attempt(self):
        with tw.open(self.url) as store:
            self.work(store)

    def work(self, store):
        store.copy_to(self.folder / "copy.duckdb")

    def repeat(self):
        if not self.state():
            self.attempt()

    def state(self):
        copy = self.folder / "copy.duckdb"
        if not copy.exists() or not (found := contents(copy)):
            return {}
        with tw.load(self.folder, store=copy).history() as history:
            return found | {"runs": [run.state for run in history.runs()]}

    def judge(self, before, now, after):
        assert now in (before, after)


class Backup(Copy):
    def work(self, store):
        store.backup(self.folder / "copy.duckdb")
