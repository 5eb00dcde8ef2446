import tarfile

import psycopg
import pytest

import tablewright as tw
from tests.stored.format_1 import FOLDER


@pytest.fixture
def old(url, tmp_path):
    if "://" in url:
        with psycopg.connect(url) as connection:
            connection.execute((FOLDER / "postgres.sql").read_text(encoding="utf-8"))
    else:
        with tarfile.open(FOLDER / "duckdb.tar.xz") as archive:
            for entry in archive:
                path = tmp_path / entry.name.replace("store", "warehouse")
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(archive.extractfile(entry).read())
    with tw.open(url, create=False) as store:
        yield store
