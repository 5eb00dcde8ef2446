"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def find_binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(initdb).resolve().parent if initdb else None


class PostgresServer:
    def __init__(self, binaries, *, durable=False):
        self._binaries = binaries
        self._durable = durable
        # initdb refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tablewright-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        settings = ["listen_addresses = '127.0.0.1'", f"port = {self.port}"]
        settings += ["unix_socket_directories = ''", "max_connections = 200"]
        if not self._durable:
            settings += ["fsync = off", "full_page_writes = off"]
        with (self.folder / "data" / "postgresql.conf").open("a") as file:
            file.write("\n".join(settings) + "\n")
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", str(self.folder / "log"))

    def crash(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database, user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def create_database(self, name):
        self._administer(f"create database {name} strategy file_copy")
        return self.url(name)

    def drop_database(self, name):
        self._administer(f"drop database {name} with (force)")

    def _administer(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        subprocess.run(
            [self._binaries / program, *arguments, "-D", self.folder / "data"],
            user=self._user,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
