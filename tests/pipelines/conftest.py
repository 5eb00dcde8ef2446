import email.policy
import socket
import threading
from contextlib import closing

import pytest
from aiosmtpd.controller import Controller

from tests.pipelines.cluster import Cluster
from tests.pipelines.folder import Folder
from tests.pipelines.lab import Lab
from tests.pipelines.receiver import Receiver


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


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ALERT_URL", f"json://ana:hunter2@{server.address}/")
        yield server
        server.shutdown()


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
