"""Connects to PostgreSQL, for the store and the ledger, with the settings that both rely on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tablewright.declarations.extras import needs_extra
from tablewright.engines.location import Location
from tablewright.errors import StoreError

with needs_extra("postgres", "A PostgreSQL store"):
    import psycopg

Driver = psycopg.Connection[Any]

# A server, database, role or URL may set any of these otherwise. An administrator's limits, such
# as statement_timeout and default_transaction_read_only, are left alone: they only refuse work.
_SETTINGS = {
    # How SQL is read
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "transform_null_equals": "off",
    "timezone_abbreviations": "Default",
    # How values are written
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "lc_monetary": "C",
    "lc_numeric": "C",
    "lc_time": "C",
    "quote_all_identifiers": "off",
    # Rows are found by ctid, and read in a stable order.
    "default_table_access_method": "heap",
    "synchronize_seqscans": "off",
    "default_transaction_isolation": "read committed",
    "exit_on_error": "off",
    # A backup's transaction is idle while the target loads, and a user's while their code runs.
    "idle_in_transaction_session_timeout": "0",
    # The locks of a host that vanishes are freed within minutes.
    "tcp_keepalives_idle": "60",
    "tcp_keepalives_interval": "20",
    "tcp_keepalives_count": "6",
}
# An acknowledged commit must survive a crash. Every other value of this setting ensures that.
_DURABLE = (
    "select pg_catalog.set_config('synchronous_commit', 'local', false) "
    "where pg_catalog.current_setting('synchronous_commit') = 'off'"
)


@contextmanager
def connecting(location: Location, settings: Mapping[str, str]) -> Iterator[Driver]:
    """Connect with our settings and these. The connection stays open, unless the block fails."""
    statements = [f"set {name} = '{value}'" for name, value in {**_SETTINGS, **settings}.items()]
    connection = _connect(location)
    try:
        connection.execute(";".join([*statements, _DURABLE]).encode())
        yield connection
    except BaseException:
        connection.close()
        raise


def _connect(location: Location) -> Driver:
    try:
        return psycopg.connect(
            location.url,
            autocommit=True,
            prepare_threshold=None,
            fallback_application_name="tablewright",
        )
    except psycopg.Error as error:
        # libpq quotes a URL that it cannot parse, and with it the password.
        parsed = isinstance(error, psycopg.OperationalError) and location.url.count("@") < 2
        cause = first_line(error) if parsed else "percent-encode special characters in its URL"
        raise StoreError(f"Cannot connect to {location.display}: {cause}") from None


def first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0]
