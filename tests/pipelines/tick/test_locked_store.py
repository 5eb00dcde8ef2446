"""A wait for the store uses up no slot."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.pipelines.folder import states

PROJECT = """
    @tw.pipeline(every="1 day")
    def fetch(ctx): return ctx.today.day

    @tw.pipeline(inputs=[fetch], writes=tw.insert("days"))
    def load(fetch): return [{"day": fetch}]

    @tw.pipeline(inputs=[load])
    def follower(ctx): note("follower", ctx.today.day)

    @tw.pipeline(every="1 day", inputs=[tw.Table("days")])
    def scheduled(ctx): note("scheduled", ctx.today.day)

    @tw.pipeline(every="1 day", catch_up=CATCH_UP, writes=tw.insert("own"))
    def alone(ctx): return [{"day": ctx.today.day}]
"""
HOLDER = """
import sys, tablewright as tw
with tw.open(sys.argv[1]) as store, store.transaction():
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def locked(url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, url], **pipes) as holder:
        holder.stdout.readline()
        yield


@pytest.mark.parametrize("catch_up", ["latest", "all"])
def test_the_slot_and_its_followers_run_once_the_store_is_free(anywhere, catch_up):
    anywhere.configure(lock_timeout="0.1 seconds")
    anywhere.write(PROJECT.replace("CATCH_UP", repr(catch_up)))
    assert anywhere.tick("2026-03-01T00:01").ok
    anywhere.journal()
    with locked(anywhere.url):
        # More often than a crashed slot is tried.
        for minute in range(1, 6):
            run = anywhere.tick(f"2026-03-02T00:0{minute}")
            assert (states(run)["load"], states(run)["alone"]) == ("failed", "failed")
            assert run.errors["load"][0].type == "LockError"
    assert anywhere.journal() == []
    assert anywhere.tick("2026-03-02T09:00").ok
    assert anywhere.tick("2026-03-02T09:15").ok
    assert anywhere.rows("days") == anywhere.rows("own") == [(1,), (2,)]
    assert sorted(anywhere.journal()) == ["follower 2", "scheduled 2"]
