import gc
import importlib

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from tests.support import missing
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Processes

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Test processes share the cores, and OpenMP's waiting threads would spin on them."""
    importlib.import_module("sklearn.ensemble")
    importlib.import_module("lightgbm")
    importlib.import_module("xgboost")
    gc.freeze()  # or each collection would walk through every imported library
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _no_service_of_the_developers(monkeypatch):
    for name in ("TUNER_URL", "TUNER_TOKEN", "TUNER_DB"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(find_programs() or missing("Postgres"))
    yield server
    server.remove()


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
