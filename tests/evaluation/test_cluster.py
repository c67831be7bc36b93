import os
import signal

import distributed
import pytest
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tests.support import PENGUINS
from tests.support.processes import tuner
from tests.support.service import OPTIONS, stored_trials, unbroken_trials
from tests.support.work import Bowl
from tuner import Categorical, Float, PSOSearchCV, Study, SwarmSettings
from tuner.engine.plan import Plan
from tuner.engine.space import Space
from tuner.evaluation.cluster import Cluster
from tuner.evaluation.loop import WINDOW, RunLoop
from tuner.evaluation.workers import InProcess

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", **options) as started:
        yield started


def run(workers, space, n_trials=None, **options):
    plan = Plan(Space(space), "maximize", 0, SwarmSettings().rules(), n_trials, window=WINDOW)
    study = Study.from_plan(plan)
    with workers:
        RunLoop(study, workers, n_folds=5, **options).run()
    return study.trials


def test_a_job_and_a_search_get_the_same_trials_as_at_home(cluster, sqlite):
    address = cluster.scheduler_address
    assert (
        tuner("tune", PENGUINS, *OPTIONS, "--trials", 20, "--cluster", address, "--db", sqlite).code
        == 0
    )
    assert stored_trials(sqlite) == unbroken_trials()[:20]
    search, data = (
        PSOSearchCV(SVC(), {"C": Float(0.01, 9)}, n_iter=8, random_state=0),
        load_iris(return_X_y=True),
    )
    assert (
        search.fit(*data).study_.trials
        == search.set_params(cluster=address).fit(*data).study_.trials
    )


def test_a_crash_or_a_hang_costs_one_trial(cluster):
    space = {"fault": Categorical([None, "segfaults", "hangs"])}
    trials = run(Cluster(Bowl(), cluster.scheduler_address), space, trial_timeout=1)
    errors = {trial.params["fault"]: trial.error for trial in trials}
    assert (errors[None], "SIGSEGV" in errors["segfaults"], "time limit" in errors["hangs"]) == (
        None,
        True,
        True,
    )


def test_losing_one_worker_and_then_all_changes_no_trial(cluster):
    def kill_workers(trial):
        for nanny in list(cluster.workers.values())[: {3: 1, 20: 2}.get(trial.number, 0)]:
            if nanny.pid:
                os.kill(nanny.pid, signal.SIGKILL)

    space = {"x": Float(0, 1)}
    trials = run(Cluster(Bowl(), cluster.scheduler_address), space, 30, on_trial=kill_workers)
    assert trials == run(InProcess(Bowl()), space, 30)
