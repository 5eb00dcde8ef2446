"""Generated queries stay equal to plain DuckDB under generated changes, on both engines."""

import pytest

from tests.refresh.generator import play


@pytest.mark.parametrize("seed", range(20))
def test_on_duckdb(duckdb_url, seed):
    taken = play(duckdb_url, seed, steps=3)
    assert taken["incremental"] and taken["full"]


@pytest.mark.parametrize("seed", range(20, 30))
def test_on_postgres(postgres_url, seed):
    taken = play(postgres_url, seed, steps=3)
    assert taken["incremental"] and taken["full"]
