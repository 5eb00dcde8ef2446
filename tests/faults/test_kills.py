"""Thirty kills, over both engines. `python -m tests.faults.kills` makes as many as you like."""

from tests.faults.kills import Trial


def test_no_kill_loses_or_repeats_a_commit(url, tmp_path):
    kills = 14 if "://" in url else 16
    counts = Trial(tmp_path, url, seed=1).run(kills)
    assert counts["kills"] == kills
    assert counts["acknowledged"] > kills // 2
