import pytest

from tests.corrections.cardiac import Cardiac


@pytest.fixture
def cardiac(store):
    return Cardiac(store)
