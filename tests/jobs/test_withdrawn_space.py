"""A job whose space only an earlier release took goes on as a new job from it."""

import pytest

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner import tune
from tuner.errors import ConflictError
from tuner.jobs.service import Service
from tuner.store.database import Database
from tuner.store.jobs import locked_job
from tuner.store.schema import model_parts

ROUNDS = {"rounds": {"type": "int", "low": 3, "high": 9}}


@pytest.fixture
def service(sqlite):
    """Store a finished job as a release did that let a space for boosting name `tol`."""
    quick = {"verdict": False, "folds": 2, "seed": 0, "workers": 1, "progress": False}
    tune(PENGUINS, "sex", db=sqlite, model="boosting", space=ROUNDS, n_trials=2, **quick)
    space = ROUNDS | {"tol": {"type": "float", "low": 0.001, "high": 0.1}}
    with locked_job(db := Database(sqlite), 1) as locked:
        locked.update({"settings": locked.job.settings | {"space": space}})
    return Service(db)


def test_the_command_runs_a_new_job_with_the_rest_of_the_budget(service, sqlite):
    before = service.job(1)
    resumed = tuner("resume", 1, "--trials", 5, "--workers", 1, "--db", sqlite, "--json")
    new = resumed.json
    assert (new["id"], new["from_job"], new["status"]) == (2, 1, "succeeded")
    assert (new["trials_done"], new["target"], new["model"]) == (3, "sex", "boosting")
    assert "goes on from job 1" in resumed.stderr
    assert "no longer takes: tol." in resumed.stderr
    assert service.job(1) == before


def test_the_service_queues_one_new_job_however_often_the_request_comes(service):
    with pytest.raises(ConflictError, match="raise its budget"):
        service.resume(1)
    retrying = Service(service.db, retry_key="once")
    first, again = (retrying.resume(1, n_trials=5) for _ in range(2))
    assert (first.id, again.id, first.status, first.n_trials) == (2, 2, "queued", 3)
    assert first.warnings[0].code == "space_replaced"


def test_a_job_without_a_model_begins_again_on_its_table(service):
    with service.db.write() as connection:
        connection.execute(model_parts.delete())
    with locked_job(service.db, 1) as locked:
        locked.update({"status": "cancelled", "n_trials": 6, "summary": None})
    new = service.resume(1)
    assert (new.id, new.from_job, new.n_trials, new.target) == (2, None, 4, "sex")
