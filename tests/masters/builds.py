"""A folder with a master's configuration, builds and program."""

import datetime as dt
import os

import yaml

import tablewright as tw
from tests.masters.sas_files import write_xpt

BUILT = dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC).timestamp()
HOUR = 3_600
PATIENTS = {
    "ccfid": ["K1", "K2", "K3", "K4"],
    "emrn": ["E1", "E2", "", ""],
    "age": [66.0, 50.0, 70.0, None],
    "dt_surg": [dt.date(2020, 1, 1)] * 4,
    "dt_death": [None, dt.date(2020, 2, 3), dt.date(2020, 2, 3), None],
    "surgeon": ["Li", "Li", "", "O'Neil"],
}


def dated(path, hours=0):
    """Make a file last modified so many hours after the first build."""
    os.utime(path, (BUILT + hours * HOUR,) * 2)
    return path


def build(folder, name="built.xpt", hours=0, **columns):
    path = folder / "builds" / name
    return dated(write_xpt(path, PATIENTS | columns, labels={"age": "Age at 'surgery'"}), hours)


def master(folder, program="", **fields):
    folder.mkdir(exist_ok=True)
    (folder / "build.sas").write_text(program)
    config = {
        "name": "cardiac",
        "key": ["ccfid"],
        "alt_keys": {"epic": ["emrn"]},
        "snapshots": "builds",
        "current": "built.xpt",
        "build_program": "build.sas",
    }
    (folder / "master.yml").write_text(yaml.safe_dump(config | fields))
    return tw.Master.load(folder / "master.yml")


def snapshot(folder, loaded):
    [taken] = loaded.snapshot(folder / "out")
    return taken


def lift(folder, loaded, store, **options):
    return loaded.lift(store, snapshot(folder, loaded).parquet, dry_run=False, **options)
