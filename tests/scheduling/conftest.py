from contextlib import closing

import pytest

from tests.scheduling.folder import Folder


@pytest.fixture
def folder(tmp_path, duckdb_url):
    """A project on DuckDB, for what does not depend on the engine."""
    with closing(Folder(tmp_path / "project", duckdb_url)) as made:
        yield made


@pytest.fixture
def anywhere(tmp_path, url):
    """A project on each engine."""
    with closing(Folder(tmp_path / "project", url)) as made:
        yield made
