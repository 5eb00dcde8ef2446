"""Converts psycopg's errors to ours, without any cell value that they quote."""

import re

import psycopg

from tablewright.engines.base import RIGHTS_ADVICE
from tablewright.engines.location import Location
from tablewright.engines.macros import BAD_FIRST_WEEK
from tablewright.engines.postgres.connection import first_line
from tablewright.errors import DataError, Error, LimitError, LockError, QueryError, StoreError

# Errors of syntax, grouping, windows, recursion, types and functions, and missing features.
_UNTRANSLATED = (
    *("42601", "42803", "42P10", "42P20", "42P19", "42804", "42846", "42P18"),
    *("42809", "42883", "42725", "0A000"),
)


def translate(error: psycopg.Error, location: Location) -> Error:
    state, said = error.sqlstate or "", error.diag.message_primary or ""
    # Unlike the message, this does not depend on the server's language.
    source = error.diag.source_file or ""
    if state == "55P03":
        return LockError(
            f"Another connection to {location.display} held a lock for longer than lock_timeout."
        )
    if state == "2BP01":
        dependents = (error.diag.message_detail or "").replace("\n", "; ")
        return StoreError(
            f"Other objects depend on this table ({dependents}). Tablewright never drops them: "
            "drop them yourself, repeat the change, and create them again."
        )
    if state == "54000" and source.startswith(("nbt", "indextuple")):
        return LimitError(
            "A row's key, or its values in `indexes` or `alt_keys`, take more than the 2,704 bytes "
            "that PostgreSQL can index. Use a shorter column for that, such as a hash of the value."
        )
    if state == "54000" and source.startswith(("hio", "rewriteheap")):
        return DataError(
            f"A row is too large for PostgreSQL ({said}). Store fewer or narrower columns, "
            "or use a DuckDB store."
        )
    if state == "53200" and source == "lock.c":
        return StoreError(
            "The transaction uses more tables than PostgreSQL has locks for. Split it, or raise "
            "the server's max_locks_per_transaction."
        )
    if state == "55000" and source == "execReplication.c":
        return StoreError(
            f"PostgreSQL refused the change: {said}. Open the store again while no SQL client is "
            "reading that table, which gives it a replica identity."
        )
    if state == "42501":
        return QueryError(f"PostgreSQL refused the query: {said}. {RIGHTS_ADVICE}")
    # Users' SQL is bound in DuckDB before it is sent, so these are gaps in the translation.
    is_scope = error.diag.source_function == "errorMissingRTE"
    if state in _UNTRANSLATED or is_scope:
        return QueryError(
            f"The query is valid in DuckDB's SQL, but cannot be run on PostgreSQL ({said}). "
            "Write it another way, for instance with casts, or use a DuckDB store."
        )
    if state[:2] in ("42", "0A", "3F", "25", "54"):
        return QueryError(f"PostgreSQL refused the query: {said}.")
    if state[:2] in ("08", "53", "57", "58") or isinstance(error, psycopg.OperationalError):
        return StoreError(f"PostgreSQL at {location.display} failed: {said or first_line(error)}")
    if BAD_FIRST_WEEK in said:
        return QueryError(f"PostgreSQL could not finish the query: {BAD_FIRST_WEEK}.")
    # The server's own words would quote the cell, so give only the kind of error.
    kind = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
    return QueryError(f"PostgreSQL could not finish the query: {kind} (SQLSTATE {state}).")
