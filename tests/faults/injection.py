"""Fails the n-th step of whatever runs, inside the drivers, where real failures come from.

A step is a statement sent to the store or to the ledger, or the renaming of a file.
"""

import errno
import os
import signal
import sqlite3
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import duckdb
import psycopg
import pytest

EXHAUSTIVE = bool(os.environ.get("TABLEWRIGHT_ALL_FAULTS"))
# PostgreSQL itself raises this, so that the transaction is really aborted.
SERVER_ERROR = "do $$ begin raise exception 'injected fault' using errcode = 'io_error'; end $$"

DISCONNECT = "select pg_terminate_backend(pg_backend_pid())"


class Fault(NamedTuple):
    """`kind` is `error`, `interrupt` (Ctrl-C), `kill`, or on a server `disconnect`."""

    step: int
    kind: str
    after: bool = False


class Step(NamedTuple):
    target: str
    text: str

    @property
    def takes_effect(self):
        return self.target == "file" or self.text.endswith("commit")


class Injector:
    """Lists the steps taken while it is armed, and fails one of them."""

    def __init__(self):
        self.steps = []
        self.fired = False
        self._armed = False
        self._fault = None

    @contextmanager
    def armed(self, fault=None):
        self.steps, self.fired, self._fault, self._armed = [], False, fault, True
        try:
            yield
        finally:
            self._armed = False

    def step(self, target, text, call, fail):
        # Undoing is not a step: whatever keeps it from happening also ends the transaction.
        if not self._armed or text == "rollback":
            return call()
        self.steps.append(Step(target, text))
        if self._fault is None or self._fault.step != len(self.steps) - 1:
            return call()
        self.fired = True
        if self._fault.after:
            call()
        if self._fault.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self._fault.kind == "interrupt":
            raise KeyboardInterrupt
        return fail(self._fault.kind)


def faults_of(steps):
    """Every way to fail: before each step, and also after each that makes something last."""
    for number, step in enumerate(steps):
        lost = "disconnect" if step.target == "postgres" else "error"
        for kind in dict.fromkeys(("error", "interrupt", lost)):
            yield Fault(number, kind)
        if step.takes_effect:
            yield Fault(number, "interrupt", after=True)
            yield Fault(number, lost, after=True)


@contextmanager
def injecting():
    injector = Injector()
    with pytest.MonkeyPatch.context() as patch:
        for wrap in (_wrap_duckdb, _wrap_postgres, _wrap_sqlite, _wrap_renames):
            wrap(patch, injector)
        yield injector


def _raising(error):
    def fail(kind):
        raise error

    return fail


def _wrap_duckdb(patch, injector):
    connect, fail = duckdb.connect, _raising(duckdb.IOException("IO Error: injected fault"))

    class Connection:
        def __init__(self, real):
            self._real = real

        def __getattr__(self, name):
            return getattr(self._real, name)

        def cursor(self):
            return Connection(self._real.cursor())

        def execute(self, sql, *rest):
            text = getattr(sql, "query", sql)  # it may have been parsed already
            return injector.step("duckdb", text, partial(self._real.execute, sql, *rest), fail)

        def sql(self, sql, **rest):
            return injector.step("duckdb", sql, partial(self._real.sql, sql, **rest), fail)

    def wrapped(database=":memory:", **options):
        real = connect(database, **options)
        return real if database == ":memory:" else Connection(real)

    patch.setattr(duckdb, "connect", wrapped)


def _wrap_postgres(patch, injector):
    execute = psycopg.Cursor.execute

    def wrapped(method):
        def call(cursor, sql, *rest, **options):
            def fail(kind):
                if text == "commit":  # one that fails leaves no transaction open
                    execute(cursor, "rollback")
                execute(cursor, DISCONNECT if kind == "disconnect" else SERVER_ERROR)

            text = sql.decode() if isinstance(sql, bytes) else sql
            real = partial(method, cursor, sql, *rest, **options)
            return injector.step("postgres", text, real, fail)

        return call

    patch.setattr(psycopg.Cursor, "execute", wrapped(execute))
    patch.setattr(psycopg.Cursor, "copy", wrapped(psycopg.Cursor.copy))


def _wrap_sqlite(patch, injector):
    error = sqlite3.OperationalError("injected fault")
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR

    class Connection(sqlite3.Connection):
        def execute(self, sql, *rest):
            real = partial(super().execute, sql, *rest)
            return injector.step("sqlite", sql, real, _raising(error))

        def executemany(self, sql, rows):
            real = partial(super().executemany, sql, rows)
            return injector.step("sqlite", sql, real, _raising(error))

    patch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))


def _wrap_renames(patch, injector):
    def wrapped(rename):
        def call(source, target, **options):
            fail = _raising(OSError(errno.EIO, "injected fault", os.fspath(target)))
            real = partial(rename, source, target, **options)
            return injector.step("file", f"rename to {os.path.basename(target)}", real, fail)

        return call

    patch.setattr(os, "rename", wrapped(os.rename))
    patch.setattr(os, "replace", wrapped(os.replace))
