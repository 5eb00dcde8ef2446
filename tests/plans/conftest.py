import email.policy
import socket

import pytest
from aiosmtpd.controller import Controller

from tests.plans.cluster import Cluster
from tests.plans.lab import Lab


@pytest.fixture
def lab(tmp_path, url):
    """A project on each engine."""
    return Lab(tmp_path / "project", url)


@pytest.fixture
def duck(tmp_path, duckdb_url):
    """A project on DuckDB, for behaviour that has nothing to do with the engine."""
    return Lab(tmp_path / "project", duckdb_url)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory)
    try:
        started.add_workers(2)
        yield started
    finally:
        started.stop()


@pytest.fixture(
    params=[
        "duckdb-sequential",
        "duckdb-workers",
        "duckdb-dask",
        "postgres-sequential",
        "postgres-workers",
    ]
)
def anywhere(request, tmp_path):
    """A project on each engine, with each way of running plans."""
    engine, mode = request.param.split("-")
    options = {"workers": 2} if mode == "workers" else {}
    if mode == "dask":
        options = {"executor": f"dask:{request.getfixturevalue('cluster').address}"}
    return Lab(tmp_path / "project", request.getfixturevalue(f"{engine}_url"), **options)


class Mailbox:
    """An SMTP server's handler that keeps what it accepts."""

    def __init__(self, port):
        self.port, self.refuses, self.messages = port, set(), []

    def url(self, to="team@example.org"):
        return f"mailto://127.0.0.1:{self.port}?from=tick@example.org&to={to}"

    @property
    def attachments(self):
        parts = [part for message in self.messages for part in message.iter_attachments()]
        return [(part.get_filename(), part.get_payload(decode=True).decode()) for part in parts]

    async def handle_DATA(self, server, session, envelope):
        if self.refuses.intersection(envelope.rcpt_tos):
            return "554 refused"
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 accepted"


@pytest.fixture
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        handler = Mailbox(probe.getsockname()[1])
    server = Controller(handler, hostname="127.0.0.1", port=handler.port)
    server.start()
    yield handler
    server.stop()
