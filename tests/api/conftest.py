import sqlite3
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS
from tuner import tune
from tuner.api.app import create_app
from tuner.store.database import Database


@pytest.fixture
def api(db):
    """The routes alone, with no worker behind them."""
    return TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")


@pytest.fixture
def dataset(api):
    return api.post("/datasets", files={"file": ("penguins.csv", PENGUINS.read_bytes())}).json()


@pytest.fixture(scope="session")
def _three_jobs(tmp_path_factory):
    db = tmp_path_factory.mktemp("models") / "three.db"
    for seed in range(3):
        quick = {"model": "tree", "n_trials": 1, "verdict": False, "folds": 2, "workers": 1}
        tune(PENGUINS, "species", db=db, seed=seed, progress=False, **quick)
    return db


@pytest.fixture
def with_models(_three_jobs, sqlite):
    """An SQLite database in which the jobs 1, 2 and 3 each have a model."""
    with closing(sqlite3.connect(_three_jobs)) as source, closing(sqlite3.connect(sqlite)) as copy:
        source.backup(copy)
    return sqlite
