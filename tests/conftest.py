import gc
import importlib
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from threadpoolctl import threadpool_limits

from tests.support import missing, seed_the_unseeded
from tests.support.clock import Clock
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Processes

gc.set_threshold(50_000)  # as `tuner` does, which would otherwise change it in mid-run

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Hypothesis also draws the constants of whichever of our modules are loaded, and has no setting
# against that. Its examples would then change with the order of the tests, and with any commit.
providers.is_local_module_file = lambda path: False


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    seed_the_unseeded()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    seed_the_unseeded()  # again, since it depends on the order which shared fixtures ran just now


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Test processes share the cores, and OpenMP's waiting threads would spin on them."""
    importlib.import_module("sklearn.ensemble")
    importlib.import_module("lightgbm")
    importlib.import_module("xgboost")
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module", autouse=True)
def _short_collections(_one_thread):
    """Spare the collector what imports and earlier tests have left, a second's work each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_service_of_the_developers(monkeypatch):
    for name in ("TUNER_URL", "TUNER_TOKEN", "TUNER_DB"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def _postgres_server():
    server = Postgres(find_programs() or missing("Postgres"))
    yield server
    server.remove()


@pytest.fixture
def postgres(_postgres_server):
    yield _postgres_server
    _postgres_server.end_sessions()  # or those that await the collector would add up to its limit


@pytest.fixture
def rng():
    """A generator that tests shared would give each one data that depends on the tests before."""
    return np.random.default_rng(0)


@pytest.fixture
def clock(monkeypatch):
    movable = Clock()
    monkeypatch.setattr(time, "monotonic", movable.monotonic)
    return movable


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "test.db")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    """An empty database of each kind, as a user would name it."""
    given = request.getfixturevalue(request.param)
    return given if request.param == "sqlite" else given.new_database()


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.close()
