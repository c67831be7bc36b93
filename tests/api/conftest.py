import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS
from tuner.api.app import create_app
from tuner.store.database import Database


@pytest.fixture
def api(db):
    """The routes alone, with no worker behind them."""
    return TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")


@pytest.fixture
def dataset(api):
    return api.post("/datasets", files={"file": ("penguins.csv", PENGUINS.read_bytes())}).json()
