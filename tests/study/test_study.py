"""The contract of `Study`, in memory and on each database."""

import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import drive
from tuner import Categorical, ConflictError, Float, InputError, NotFoundError, Study

LINE = {"x": Float(0, 1)}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def new_study(request):
    db = None if request.param == "memory" else request.getfixturevalue(request.param)
    db = db.new_database() if request.param == "postgres" else db
    return lambda space=LINE, **options: Study(space, db=db, **options)


def test_the_trial_budget_counts_open_and_failed_trials(new_study):
    study = new_study(n_trials=3)
    first, second, third = study.ask(), study.ask(), study.ask()
    assert study.ask() is None
    study.tell(third, 0.5)
    study.tell(first, error=RuntimeError("out of luck"))
    assert [trial.status for trial in study.trials] == ["failed", "running", "complete"]
    study.tell(second.number, np.float32(0.25))
    assert (study.best.number, study.trials_done, study.stop_reason) == (2, 3, "n_trials")
    assert study.trials[0].error == "out of luck"


def test_the_time_budget_stops_new_trials_but_takes_late_results(new_study, clock):
    study = new_study(time_budget=600)
    trial = study.ask()
    clock.skip(601)
    assert study.ask() is None
    assert study.tell(trial, 1).seconds >= 601
    assert (study.stop_reason, study.best.score) == ("time_budget", 1)
    seconds = study.seconds
    study.extend(1)
    assert (study.seconds, study.ask().number) == (seconds, 1)  # the clock stood still


def test_only_the_same_result_may_be_told_again(new_study):
    study = new_study()
    scored, failed = study.ask(), study.ask()
    for _ in range(2):
        study.tell(scored, 1.0)
        study.tell(failed, math.nan)
    for trial, result in [(scored, {"score": 2}), (scored, {"error": "x"}), (failed, {"score": 1})]:
        with pytest.raises(ConflictError, match="already told"):
            study.tell(trial, **result)
    assert (study.trials_done, study.best.score) == (2, 1.0)


def test_a_trial_that_was_never_asked_is_refused(new_study):
    study = new_study(seed=0)
    other = Study(LINE, seed=1)
    study.ask(), study.ask(), other.ask()
    for stranger in (7, -1, other.ask()):
        with pytest.raises(NotFoundError, match="never asked"):
            study.tell(stranger, 1)
    assert study.trials_done == 0


def test_changing_a_trials_parameters_does_not_change_the_history(new_study):
    study = new_study()
    trial = study.ask()
    x = trial.params.pop("x")
    assert study.tell(trial, 1).params == {"x": x}


def test_threads_get_different_trials(new_study):
    study = new_study(n_trials=40)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: drive(study, lambda x: x), range(4)))
    assert [trial.number for trial in study.trials if trial.score is not None] == list(range(40))


def test_a_pickled_study_goes_on_as_the_original_does(new_study):
    study = new_study({"x": Float(0, 1), "c": Categorical([None, (1, 2)])}, n_trials=20, seed=0)
    for _ in range(14):
        trial = study.ask()
        study.tell(trial, trial.params["x"])
    copied = pickle.loads(pickle.dumps(study))
    assert drive(copied, lambda x, c: x).trials == drive(study, lambda x, c: x).trials


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({}, "either a score or an error"),
        ({"score": 1, "error": "x"}, "either a score or an error"),
        ({"score": "1"}, "must be one number"),
        ({"score": np.ones(2)}, "must be one number"),
    ],
)
def test_a_result_that_makes_no_sense_leaves_the_trial_open(result, message):
    study = Study(LINE)
    with pytest.raises(InputError, match=message):
        study.tell(study.ask(), **result)
    assert study.trials[0].status == "running"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "maximise"}, "Did you mean 'maximize'"),
        ({"n_trials": 0}, "n_trials must be at least 1"),
        ({"time_budget": -1}, "time_budget must be above 0"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"swarm": {"sise": 3}}, "Did you mean 'size'"),
    ],
)
def test_bad_settings_store_nothing(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Study(LINE, db=tmp_path / "never.db", **options)
    assert not list(tmp_path.iterdir())


def test_importing_and_studying_loads_no_heavy_library_and_writes_nothing(tmp_path):
    program = (
        "import sys, tuner; tuner.Study({'x': tuner.Float(0, 1)}).ask();"
        "print({'pandas', 'sqlalchemy', 'fastapi', 'sklearn'} & set(sys.modules))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env={"HOME": str(tmp_path)}, text=True
    )
    assert printed == "set()\n"
    assert not list(tmp_path.iterdir())
