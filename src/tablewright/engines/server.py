"""A plain connection to a PostgreSQL store's database, for the ledger."""

from collections.abc import Mapping

from tablewright.engines.location import Location
from tablewright.engines.postgres.connection import Driver, connecting
from tablewright.engines.postgres.ownership import assume_owner


def connect_as_owner(location: Location, settings: Mapping[str, str]) -> Driver:
    """Connect with the store's role and settings, and these."""
    with connecting(location, settings) as connection:
        assume_owner(connection)
    return connection
