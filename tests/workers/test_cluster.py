import os
import signal

import dask
import distributed
import pytest
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tests.support import PENGUINS, wait_for
from tests.support.bowl import Bowl
from tests.support.processes import tuner
from tests.support.service import OPTIONS, stored_trials, unbroken_trials
from tests.support.work import loop_plan, run
from tuner import Categorical, Float, Int, PSOSearchCV, Study
from tuner.workers.calls import Call, InProcess
from tuner.workers.cluster import Cluster


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),  # it works even when idle
        distributed.LocalCluster(host="127.0.0.1", **options) as started,
    ):
        yield started


def test_a_job_and_a_search_run_there_and_get_the_same_trials_as_at_home(cluster, sqlite):
    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    address = cluster.scheduler_address
    with distributed.Client(address, set_as_default=False) as client:
        before = tasks_run()
        there = tuner(
            "tune", PENGUINS, *OPTIONS, "--trials", 20, "--cluster", address, "--db", sqlite
        )
        assert there.code == 0, there.stderr
        trials = stored_trials(sqlite)
        assert trials == unbroken_trials(20)
        assert tasks_run() - before >= sum(len(trial["folds"]) for trial in trials) > 20

        search = PSOSearchCV(SVC(), {"C": Float(0.01, 9)}, n_iter=8, random_state=0)
        at_home = search.fit(*load_iris(return_X_y=True)).study_.trials
        before = tasks_run()
        search.set_params(cluster=address).fit(*load_iris(return_X_y=True))
        assert search.study_.trials == at_home
        assert tasks_run() - before >= sum(len(trial.folds) for trial in at_home) > 8


def test_a_fit_that_is_abandoned_can_end_itself_and_so_keep_its_process(cluster, tmp_path):
    def work_until_abandoned(bowl, key):
        (tmp_path / f"{key}.{os.getpid()}").touch()
        bowl.works_until_abandoned()

    def has_begun():
        workers.collect(0.05)
        return list(tmp_path.glob(f"{key}.*"))

    with Cluster(Bowl(), cluster.scheduler_address) as workers:
        for key in range(len(cluster.workers) + 1):
            workers.start(key, Call(work_until_abandoned, (key,)))
            wait_for(has_begun)
            workers.abandon(key)
    assert len({file.suffix for file in tmp_path.iterdir()}) <= len(cluster.workers)


def test_a_run_that_has_ended_leaves_no_data_in_a_process(cluster, tmp_path):
    class Data:
        def __del__(self):
            (tmp_path / f"freed by {os.getpid()}").touch()

    with Cluster(Data(), cluster.scheduler_address) as workers:
        [pid] = workers.run_all({"": Call(lambda data: os.getpid(), ())}).values()
    wait_for((tmp_path / f"freed by {pid}").exists)


def test_a_crash_or_a_hang_costs_one_trial(cluster):
    space = {"fault": Categorical([None, "segfaults", "hangs"])}
    trials = run(
        Cluster(Bowl(), cluster.scheduler_address), loop_plan(space), step_timeout=1
    ).trials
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
    trials = run(
        Cluster(Bowl(), cluster.scheduler_address), loop_plan(space, n_trials=30), kill_workers
    ).trials
    assert trials == run(InProcess(Bowl()), loop_plan(space, n_trials=30)).trials


def test_trainings_are_pruned_there_and_outlive_a_crash_and_a_lost_worker(cluster, tmp_path):
    def train(n, trial):
        for epoch in range(1, 11):
            trial.notes["epochs"] = epoch
            if (n, epoch) == (3, 2):
                os.kill(os.getpid(), signal.SIGSEGV)
            if (n, epoch) == (5, 3) and not (tmp_path / "lost").exists():
                (tmp_path / "lost").touch()
                os.kill(os.getppid(), signal.SIGKILL)
            yield n - 1 / epoch**3

    study = Study({"n": Int(0, 5)}, max_steps=10, seed=0, warm_start=[{"n": 5}, {"n": 4}])
    study.optimize(train, cluster=cluster.scheduler_address, progress=False)
    trials = {trial.params["n"]: trial for trial in study.trials}
    assert (study.best, list(study.best.curve)) == (trials[5], list(range(1, 11)))
    assert "SIGSEGV" in trials[3].error
    for n in range(3):
        assert (trials[n].status, trials[n].notes) == ("pruned", {"epochs": len(trials[n].curve)})
