"""A function's table is recomputed after an edit to anything that it uses, and only then."""

import importlib
import os
import re
import subprocess
import sys

import pytest

import tablewright as tw
from tests.pipelines.folder import Folder
from tests.refresh.helpers import load, rows

# In each, N is a number that the user edits.
SOURCES = [
    "K = {'z': [N]}\ndef f(t): return K['z']",
    "def f(t): return g()\ndef g(): return K\nK = {'a', 'b', 'N'}",
    "from datetime import date\nK = date(2026, 1, N)\ndef f(t): return K.day",
    "import dataclasses\n@dataclasses.dataclass\nclass C:\n z: int\nK = C(N)\ndef f(t): return K.z",
    "class C:\n @property\n def z(self): return N\ndef f(t): return C().z",
    "import enum\nclass C(enum.Enum):\n Z = N\nK = C.Z\ndef f(t): return K.value",
    "def f(t, limits=[N]): return limits",
    "def make(k): return lambda t: k\nf = make({'z': N})",
    "import functools\nf = functools.partial(lambda t, k: k, k={N})",
    "import functools\n@functools.cache\ndef g(): return N\ndef f(t): return g()",
    "import contextlib\n@contextlib.contextmanager\ndef g(): yield N\ndef f(t): return g()",
    "class C:\n def __init__(s, z): s.z = z\n def __call__(s, t): return s.z\nf = C(N)",
    "class C:\n __slots__ = 'z'\n def go(s, t): return s.z\nc = C()\nc.z = N\nf = c.go",
    "import re\nK = re.compile('a{N}')\ndef f(t): return K",
    "import decimal, types\nK = types.SimpleNamespace(z=decimal.Decimal(N))\ndef f(t): return K",
    "import types\nK = types.MappingProxyType({'z': N})\ndef f(t): return K",
    "import numpy\nK = numpy.arange(5000)\nK[2500] = N\ndef f(t): return K",
    "import pyarrow\nK = pyarrow.table({'z': [N, None]})\ndef f(t): return K",
    "import polars\nK = polars.DataFrame({'z': [N, None]})\ndef f(t): return K",
    "K = [N]\nK.append(K)\ndef f(t): return K",
    "import logging, threading\nfrom os import environ\nfrom random import sample, random\n"
    "log, lock = logging.getLogger('x'), threading.Lock()\n"
    "def f(t): return log, lock, environ, sample, random, N",
]


def fingerprint(source):
    space = {"__name__": "edited"}
    exec(compile(source, "edited.py", "exec", dont_inherit=True), space)
    return tw.derived("d", space["f"], inputs=["t"]).fingerprint


def fingerprints(number):
    return [fingerprint(re.sub(r"\bN\b", number, source)) for source in SOURCES]


def test_each_edit_changes_the_fingerprint_and_another_process_does_not():
    for source, before, after in zip(SOURCES, fingerprints("2"), fingerprints("3"), strict=True):
        assert before != after, source
    script = "from tests.refresh.test_edited_functions import *; print(*fingerprints('2'))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == fingerprints("2")


def test_a_value_changed_between_refreshes_is_an_edit_but_a_cache_is_not(store):
    limits, cache = {"z": 2}, {}

    @tw.derived("d", inputs=["t"], partition_by="g")
    def scaled(t):
        return [{"z": cache.setdefault(t["g"][0].as_py(), 1) * limits["z"]}]

    t = load(store, "t", "g text", ("a",))
    store.refresh(scaled)
    t.insert([{"g": "b"}])
    assert store.refresh(scaled)["d"].reason == "touched partitions: 1"
    limits["z"] = 3
    t.insert([{"g": "c"}])
    assert store.refresh(scaled)["d"].reason == "the definition changed"
    assert rows(store, "d") == [("a", 3), ("b", 3), ("c", 3)]
    assert store.refresh(scaled)["d"].strategy == "unchanged"


@pytest.mark.parametrize(
    ("above", "inside"),
    [("import helpers", ""), ("", "import helpers"), ("", "from . import local as helpers")],
)
def test_a_tick_notices_an_edited_helper_and_nothing_else(tmp_path, duckdb_url, above, inside):
    folder = Folder(tmp_path / "project", duckdb_url)
    folder.write(f"""
        {above}
        CACHE = {{}}

        @tw.pipeline(every="15 minutes", priority=1)
        def fill(ctx):
            CACHE[ctx.slot] = 1

        @tw.derived("d", inputs=[tw.Table("t")])
        def limit(t):
            {inside}
            note("called", len(CACHE) * 0)
            return [{{"z": helpers.limit()}}]
    """)
    with tw.open(duckdb_url) as store:
        load(store, "t", "n integer", (1,))

    def tick(hour, z, comment=""):
        (folder.root / "limits.py").write_text(f"{comment}\nLIMITS = {{'z': {z}}}")
        helper = "from limits import LIMITS\ndef limit(): return LIMITS['z']"
        for path in ("helpers.py", "pipelines/local.py"):
            (folder.root / path).write_text(helper)
        assert not folder.tick(f"2030-01-01T0{hour}:00Z").trouble()
        return folder.journal(), folder.rows("d")

    assert tick(1, 2) == (["called 0"], [(2,)])
    assert tick(2, 2, "# a comment") == ([], [(2,)])
    assert tick(3, 3) == (["called 0"], [(3,)])


def test_an_edited_file_counts_once_python_runs_it(duckdb_url, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_limits.py").write_text("Z = 2")

    @tw.derived("d", inputs=["t"])
    def limit(t):
        from edited_limits import Z

        return [{"z": Z}]

    with tw.open(duckdb_url) as store:
        load(store, "t", "n integer", (1,))
        store.refresh(limit)
        (tmp_path / "edited_limits.py").write_text("Z = 30")
        assert store.refresh(limit)["d"].strategy == "unchanged"
        importlib.reload(sys.modules["edited_limits"])
        store.refresh(limit)
        assert rows(store, "d") == [(30,)]


def test_skip_unchanged_notices_a_value_from_outside_the_source(tmp_path, duckdb_url, monkeypatch):
    folder = Folder(tmp_path / "project", duckdb_url).write("""
        import os
        LIMITS = {"z": os.environ["LIMIT"]}

        @tw.pipeline(every="15 minutes", select=lambda: 1, skip_unchanged=True,
                     writes=tw.replace(tw.Table("t")))
        def limit(data):
            note("called")
            return [LIMITS]
    """)
    for hour, limit, calls in [(1, "2", ["called"]), (2, "2", []), (3, "3", ["called"])]:
        monkeypatch.setenv("LIMIT", limit)
        folder.tick(f"2030-01-01T0{hour}:00Z")
        assert (folder.journal(), folder.rows("t")) == (calls, [(limit,)])
