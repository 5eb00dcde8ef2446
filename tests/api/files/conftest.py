import pytest

import tablewright as tw
from tests.api.files.inbox import Inbox


@pytest.fixture
def inbox(store, tmp_path):
    """On each engine."""
    return Inbox(store, tmp_path / "inbox")


@pytest.fixture
def duck(duckdb_url, tmp_path):
    """On DuckDB, for what has nothing to do with the engine."""
    with tw.open(duckdb_url) as store:
        yield Inbox(store, tmp_path / "inbox")
