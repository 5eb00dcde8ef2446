"""Fixtures that run one suite on both engines."""

import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tablewright as tw
from tests.postgres_server import PostgresServer, find_binaries

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_database_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TABLEWRIGHT_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("TABLEWRIGHT_STORE", raising=False)
        yield


@pytest.fixture(scope="session")
def postgres_binaries():
    binaries = find_binaries()
    if binaries is None:
        reason = "PostgreSQL's initdb and pg_ctl are not installed"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return binaries


@pytest.fixture(scope="session")
def postgres_server(postgres_binaries):
    with PostgresServer(postgres_binaries) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    name = f"store_{next(_database_numbers)}"
    yield postgres_server.create_database(name)
    postgres_server.drop_database(name)


@pytest.fixture
def duckdb_url(tmp_path):
    return str(tmp_path / "warehouse.duckdb")


@pytest.fixture(params=["duckdb", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url):
    with tw.open(url) as opened:
        yield opened


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data folder ../shared/data is absent")
    return folder
