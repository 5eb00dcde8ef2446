import psycopg
import pytest


class Site:
    """A database that `etl` owns. `alice` is a member of `etl`; `analyst` and `guest` are not."""

    def __init__(self, url):
        self._url = url
        self.database = url.rpartition("/")[2]

    def url(self, role):
        return self._url.replace("postgres@", f"{role}@")

    def sql(self, statement, role="postgres"):
        with psycopg.connect(self.url(role), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return None if cursor.description is None else cursor.fetchall()

    def open_transaction(self, query, begin="begin"):
        connection = psycopg.connect(self._url, autocommit=True)
        connection.execute(f"{begin}; {query}")
        return connection

    def lend_to_etl(self):
        """Make it someone else's database, in which `etl` may only create."""
        self.sql(
            f"alter database {self.database} owner to postgres;"
            f"grant create on database {self.database} to etl; grant create on schema public to etl"
        )


@pytest.fixture
def site(postgres_url):
    made = Site(postgres_url)
    if not made.sql("select from pg_roles where rolname = 'etl'"):
        made.sql(
            "create role etl login; create role alice login in role etl;"
            "create role analyst login; create role guest login"
        )
    made.sql(f"alter database {made.database} owner to etl")
    return made
