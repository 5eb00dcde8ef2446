"""The `master` commands, which take a SAS build to a corrected table."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tablewright.api.master import Master
from tablewright.api.store import Store
from tablewright.cli.options import HERE, Force, Json, Where
from tablewright.cli.output import print_json, print_rows, progress, say
from tablewright.declarations.wording import counted
from tablewright.engines.temporary import TemporaryFolder
from tablewright.masters import Progress

app = App(name="master", version_flags=(), default_parameter=Parameter(negative=()))
Config = Annotated[Path, Parameter(help="The master's description.")]
_CONFIG = Path("master.yml")


@app.command(sort_key=1)
def snapshot(
    out: Path,
    *,
    config: Config = _CONFIG,
    which: Literal["current", "history", "all"] = "current",
    encoding: str | None = None,
    catalog: Path | None = None,
    json: Json = False,
) -> int:
    """Freeze builds as Parquet, with their checksums, keys and lineage.

    Parameters
    ----------
    out
        The folder for the snapshots.
    which
        The current build, the older ones, or all.
    encoding
        The builds' encoding, where their header is wrong or silent.
    catalog
        A sas7bcat file with value labels.
    """
    with _progress() as show:
        results = Master.load(config).snapshot(
            out, which, encoding=encoding, catalog=catalog, progress=show
        )
    shown = ["file", "status", "n_rows", "key_verdict", "parent_release", "parent_source"]
    print_rows(results, json=json, columns=[*shown, "parquet"], empty="No build matches.")
    errors = [result.error for result in results if result.error]
    for error in errors:
        say(f"Error: {error}", aside=True)
    return int(bool(errors))


@app.command(sort_key=2)
def lift(
    parquet: Path,
    *,
    config: Config = _CONFIG,
    apply: bool = False,
    dialect: Literal["duckdb", "postgres"] | None = None,
    allow_older: bool = False,
    force: Force = False,
    json: Json = False,
    where: Where = HERE,
) -> None:
    """Load a snapshot, prove parity, and publish it. A dry run unless --apply is given.

    Parameters
    ----------
    parquet
        The snapshot.
    apply
        Load and publish. Without it, show what that would change, and write the DDL.
    dialect
        The dialect of a dry run's DDL. By default the store's.
    allow_older
        Let an older build replace a newer one.
    """
    from tablewright.engines.registry import dialect_of

    master = Master.load(config)
    name = dialect if dialect or apply else dialect_of(where.settings().location).name
    with _progress() as show, where.open_store() if apply else _trial_store(where) as store:
        options: dict[str, Any] = {"allow_older": allow_older, "force": force, "progress": show}
        result = master.lift(store, parquet, dry_run=not apply, dialect=name, **options)
    if json:
        print_json(result)
        return
    size = f"{counted(result.n_rows, 'row')} and {counted(result.n_columns, 'column')}"
    say(f"{'' if apply else 'Dry run: '}{result.table} {result.write}. Parity passed on {size}.")
    columns = {
        "Added": [f"{name} ({kind})" for name, kind in result.added.items()],
        "Dropped": [f"{name} ({kind})" for name, kind in result.dropped.items()],
        "Retyped": [f"{name} ({old} → {new})" for name, (old, new) in result.retyped.items()],
        "Renamed": [f"{old} → {new}" for old, new in result.renamed.items()],
    }
    for line in [f"{what}: {', '.join(names)}" for what, names in columns.items() if names]:
        say(line)
    for remark in result.remarks:
        say(remark)
    if result.made_stale:
        made = "made" if apply else "would make"
        say(f"This build {made} {counted(result.made_stale, 'correction')} stale.")
    if not apply:
        if result.added and result.dropped:
            say("If a column only has a new name, list it under renames to keep its corrections.")
        say(f"Nothing was changed. The DDL is in {result.ddl}. Add --apply to publish.")


@app.command(sort_key=3)
def backfill(
    *, config: Config = _CONFIG, apply: bool = False, json: Json = False, where: Where = HERE
) -> None:
    """Record the fixes written in the build program. A dry run unless --apply is given.

    Parameters
    ----------
    apply
        Record the fixes. Without it, only count them.
    """
    master = Master.load(config)
    with where.open_existing() as store, progress("Resolving fixes"):
        result = master.backfill(store, dry_run=not apply)
    if json:
        print_json(result)
        return
    done = "Newly recorded" if apply else "To be recorded with --apply"
    say(f"Fixes resolved: {result.resolved:,}. {done}: {result.new:,}.")
    print_rows(result.unresolved, empty="No statement is unresolved.")


@contextmanager
def _trial_store(where: Where) -> Iterator[Store]:
    """The project's store or, if there is none yet, an empty one that is removed afterwards."""
    with ExitStack() as cleanup:
        store = where.settings().existing_store()
        if store is None:
            store = Store(cleanup.enter_context(TemporaryFolder()) / "trial.duckdb")
        yield cleanup.enter_context(store)


@contextmanager
def _progress() -> Iterator[Progress]:
    with progress("Starting", 100) as update:
        yield lambda stage, done, total: update(100 * done // max(total, 1), stage)
