"""Saves text or bytes as a file with reading options."""

import pytest

import tablewright as tw


@pytest.fixture
def saved(tmp_path):
    def save(text, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tw.file(path, **options)

    return save
