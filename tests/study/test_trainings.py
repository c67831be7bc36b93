"""`Study.optimize`: what becomes of a function that yields, fails, crashes or hangs."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import joblib
import psutil
import pytest

from tests.support import wait_for
from tests.support.clock import HOUR, age_leases
from tests.support.processes import have_ended
from tuner import Float, InputError, Int, Study
from tuner.store.database import Database
from tuner.store.jobs import cancel_job

SPACE = {"x": Float(0, 1)}


@pytest.mark.parametrize("workers", [None, 1])
def test_a_pruned_function_is_closed_at_its_last_report(workers, tmp_path):
    def train(x, trial):
        try:
            for epoch in range(1, 21):
                trial.notes["epochs"] = epoch
                yield x - 1 / epoch**2
            trial.notes["saved"] = True
        finally:
            (tmp_path / str(trial.number)).touch()

    study = Study(SPACE, n_trials=8, max_steps=20, seed=0)
    study.optimize(train, workers=workers, progress=False)
    assert {trial.status for trial in study.trials} == {"complete", "pruned"}
    for trial in study.trials:
        saved = {"saved": True} if trial.status == "complete" else {}
        assert trial.notes == {"epochs": len(trial.curve), **saved}
    assert len(list(tmp_path.iterdir())) == 8


def test_pruning_can_be_switched_off_and_a_spent_study_says_so():
    study = Study(SPACE, n_trials=8, max_steps=9, seed=0)
    study.optimize(lambda x: iter([x] * 9), prune=False, progress=False)
    assert [len(trial.curve) for trial in study.trials] == [9] * 8
    with pytest.warns(match="`extend` allows more"):
        study.optimize(lambda x: x, n_trials=5, progress=False)


def test_what_a_function_may_give():
    def returns_after_yields(x):
        yield 1
        return 2

    def raises_in_mid_curve(x):
        yield 1
        raise MemoryError("on the GPU")

    for function, score, steps, error in [
        (lambda x: 3, 3, 0, None),
        (lambda x: itertools.count(1), 5, 5, None),
        (returns_after_yields, 2, 1, None),
        (raises_in_mid_curve, None, 1, "MemoryError: on the GPU"),
        (lambda x: sys.exit(2), None, 0, "SystemExit: 2"),
        (lambda x: None, None, 0, "The function gave no score. It must return one, or yield some."),
        (lambda x: iter(["a"]), None, 0, "A score must be one number, not 'a'."),
    ]:
        study = Study(SPACE, max_steps=5)
        with pytest.warns(match="Every trial failed") if error else nullcontext():
            study.optimize(function, n_trials=1, progress=False)
        [trial] = study.trials
        assert (trial.score, len(trial.curve), trial.error) == (score, steps, error)


def test_a_crash_and_a_hang_cost_one_trial_each():
    def train(n, trial):
        trial.notes["process"] = os.getpid()
        yield n
        if n == 1:
            os.kill(os.getpid(), signal.SIGSEGV)
        time.sleep(600 * (n == 2))
        while n == 3:
            time.sleep(0.01)
            yield 100

    study = Study({"n": Int(0, 5)}, seed=0)
    study.optimize(train, workers=2, trial_timeout=1.5, progress=False)
    assert {trial.params["n"]: trial.error for trial in study.trials if trial.error} == {
        1: "The worker process died of SIGSEGV.",
        2: "It was stopped at its time limit of 1.5 s.",
        3: "It was stopped at its time limit of 1.5 s.",
    }
    assert (study.best.score, study.stop_reason) == (5, "exhausted")
    assert not any(psutil.pid_exists(trial.notes["process"]) for trial in study.trials)


def test_a_training_may_start_processes_as_a_data_loader_does():
    def train(x):
        with multiprocessing.Pool(1) as pool:
            return pool.apply(abs, [-3])

    study = Study(SPACE)
    study.optimize(train, n_trials=1, trial_timeout=60, progress=False)
    assert study.best.score == 3


@pytest.mark.parametrize("ending", ["returns", "is killed", "is cancelled"])
def test_a_trainings_children_end_with_its_trial(ending, sqlite, tmp_path):
    def train(x):
        subprocess.run(f"env -i setsid sleep 600 & echo $! > {tmp_path}/pids", shell=True)
        (forked := multiprocessing.Process(target=time.sleep, args=[600])).start()
        with (tmp_path / "pids").open("a") as file:
            print(forked.pid, file=file)
        if ending == "is killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if ending == "is cancelled":
            cancel_job(Database(sqlite), 1)
            time.sleep(600)
        return 0

    def train_and_then_count_the_ended(x, trial):
        if trial.number == 0:
            return train(x)
        pids = (tmp_path / "pids").read_text().split()
        return sum(os.system(f"grep -qs sleeping /proc/{pid}/status") != 0 for pid in pids)

    study = Study(SPACE, n_trials=2, db=sqlite)
    study.optimize(train_and_then_count_the_ended, workers=1, progress=False)
    assert (have_ended(tmp_path) if ending == "is cancelled" else study.trials[1].score) == 2


def test_a_worker_keeps_joblibs_pool_for_its_next_trial():
    def train(x):
        joblib.Parallel(2)(joblib.delayed(abs)(number) for number in range(2))
        return os.getpid()

    study = Study(SPACE, n_trials=2)
    study.optimize(train, workers=1, progress=False)
    first, second = study.trials
    assert (first.status, first.score) == ("complete", second.score)


def test_a_note_that_is_too_large_costs_no_result():
    def train(x, trial):
        trial.notes.update(weights="w" * 70_000, path="a.pt")
        yield x

    study = Study(SPACE)
    with pytest.warns(match="'weights' was not kept"):
        study.optimize(train, n_trials=1, progress=False)
    assert (study.best.score, study.best.notes) == (0.5, {"path": "a.pt"})


def test_a_trial_whose_lease_ran_out_is_not_run_twice(sqlite, tmp_path):
    def train(x, trial):
        with (tmp_path / "runs").open("a") as file:
            print(trial.number, file=file)
        if trial.number == 0:
            age_leases(sqlite, HOUR)
        awaited = {0: "2", 1: "released"}.get(trial.number, "2")
        (tmp_path / ("released" if trial.number == 0 else str(trial.number))).touch()
        while not (tmp_path / awaited).exists():
            time.sleep(0.01)
        return x

    study = Study(SPACE, n_trials=3, db=sqlite)
    study.optimize(train, workers=2, trial_timeout=60, progress=False)
    assert sorted((tmp_path / "runs").read_text().split()) == ["0", "1", "2"]


def test_a_long_trial_holds_up_no_other(tmp_path):
    def train(x, trial):
        (tmp_path / str(trial.number)).touch()
        while trial.number == 0 and not (tmp_path / "11").exists():
            time.sleep(0.01)
        return x

    study = Study(SPACE, n_trials=12)
    study.optimize(train, workers=2, trial_timeout=60, progress=False)
    assert {trial.status for trial in study.trials} == {"complete"}


def test_a_broken_function_does_not_use_up_the_budget(capsys):
    study = Study(SPACE)
    with pytest.warns(match="no more were run.*20 of 20: ZeroDivisionError"):
        study.optimize(lambda x: 1 / 0)
    assert study.trials_done == 20
    said = capsys.readouterr().err
    assert said.startswith("Without n_trials or time_budget, it runs until Ctrl-C.")
    assert "Trial 0 failed. ZeroDivisionError" in said


def test_a_cancel_stops_a_running_trial(sqlite):
    def train(x):
        cancel_job(Database(sqlite), 1)
        time.sleep(600)

    study = Study(SPACE, db=sqlite)
    study.optimize(train, workers=1, progress=False)
    assert (study.stop_reason, study.trials_done) == ("cancelled", 0)


def test_a_killed_program_loses_no_finished_trial_and_leaves_no_process(
    sqlite, processes, tmp_path
):
    program = f"""
import os
from tuner import Float
from tuner import Study
study = Study({{"x": Float(0, 1)}}, n_trials=6, seed=0, db={sqlite!r}, name="killed")
hangs = "setsid sleep 600 & echo $$ $! >> pids; wait"
study.optimize(lambda x, trial: os.system(hangs) if trial.number >= 3 else x, workers=2)
"""
    study = Study(SPACE, seed=0, db=sqlite, name="killed")
    (tmp_path / "pids").touch()
    process = processes.forked_python(program)
    wait_for(lambda: len((tmp_path / "pids").read_text().split()) == 4 and study.trials_done == 3)
    process.kill()
    process.wait()
    wait_for(lambda: have_ended(tmp_path) == 4)
    study.optimize(lambda x: x, progress=False)
    assert [trial.status for trial in study.trials] == ["complete"] * 6


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda trial: 1, {}, r"keywords \(x\)"),
        (lambda x, y: 1, {}, "'y'"),
        (3, {}, "needs a function"),
        (lambda x: 1, {"workers": 0}, "workers must be at least 1"),
        (lambda x: 1, {"trial_timeout": -1}, "above 0"),
        (lambda x, lock=threading.Lock(): 1, {"workers": 2}, "cannot be sent"),  # noqa: B008
    ],
)
def test_a_bad_call_asks_for_no_trial(function, options, message):
    study = Study(SPACE, n_trials=2)
    with pytest.raises(InputError, match=message):
        study.optimize(function, **options)
    assert study.trials == []
