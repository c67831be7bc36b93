"""Nothing hangs in a forked child, and the parent stays able to fork."""

import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT, forking
from tests.support.tables import tune

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="Only Linux's libraries survive a fork."
)


def run(processes, *arguments):
    environment = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    program = processes.python("-m", forking.__name__, *arguments, env=environment)
    program.wait()
    assert (program.returncode, "Traceback" in program.output()) == (0, False), program.output()
    assert program.output().endswith("done\n")


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    """A file for each library that has threads. Nearest neighbours use those of scikit-learn."""
    folder, few_rounds = tmp_path_factory.mktemp("models"), {"type": "int", "low": 9, "high": 9}
    for name in ["boosting", "knn", "xgboost", *filter(find_spec, ["catboost"])]:
        space = None if name == "knn" else {"rounds": few_rounds}
        tuned = tune(forking.TABLE, model=name, space=space, n_trials=1, folds=2, verdict=False)
        (folder / name).write_bytes(tuned.model.to_bytes())
    return sorted(folder.iterdir())


def test_a_loaded_model_predicts_in_a_forked_child_and_the_users_own_threads_work_there(
    processes, saved_models
):
    run(processes, "load_then_fork", *saved_models)


def test_a_child_that_was_forked_before_the_first_import_loads_and_predicts(
    processes, saved_models
):
    run(processes, "fork_then_import", *saved_models)


def test_tuning_works_in_forked_pools_and_leaves_the_parents_workers_alone(processes):
    run(processes, "tune_then_fork")


def test_a_child_finds_no_lock_that_another_thread_held_at_the_fork(processes):
    run(processes, "fork_while_a_thread_tells")
