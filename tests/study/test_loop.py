import time
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.bowl import Bowl
from tests.support.work import Shuffled, loop_plan, run
from tuner import Categorical, Float
from tuner.engine.trial import Measurement
from tuner.errors import TakenOverError
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.jobs import add_study, locked_job
from tuner.store.records import NewJob
from tuner.study.state import StudyState
from tuner.workers.calls import InProcess

SPACE = {"x": Float(0, 1), "fault": Categorical([None, "raises"])}


def plan(n_trials=30, **options):
    return loop_plan(SPACE, n_trials=n_trials, **options)


@cache
def unbroken():
    return run(InProcess(Bowl()), plan()).trials


@settings(max_examples=15)
@given(st.integers(2, 25), st.integers())
def test_trials_depend_on_neither_the_workers_nor_their_order(size, seed):
    assert run(Shuffled(Bowl(), size, seed), plan()).trials == unbroken()


def test_a_fold_that_raises_fails_its_trial_whatever_the_others_scored():
    trials = run(InProcess(Bowl()), plan(), prunes=False).trials
    faulty = [trial for trial in trials if trial.params["fault"]]
    assert {(t.status, t.score, t.error) for t in faulty} == {
        ("failed", None, "ValueError: no such luck")
    }
    assert all(len(trial.fold_scores) == 5 for trial in trials if trial not in faulty)


def test_racing_saves_fits_and_only_whole_trials_win():
    workers = Shuffled(Bowl(), 1, 0)
    study = run(workers, plan())
    pruned = [trial for trial in study.trials if trial.status == "pruned"]
    assert pruned
    assert all(trial.score is None and 0 < len(trial.fold_scores) < 5 for trial in pruned)
    assert study.best.score == np.mean(
        [Bowl().measure(study.best.params, k).score for k in range(5)]
    )
    # One worker never has to run ahead.
    assert workers.started == sum(len(t.fold_scores) + bool(t.error) for t in study.trials) < 120


def test_each_score_stays_with_its_fold_whatever_the_order_of_running():
    assert any(trial.folds != list(range(len(trial.folds))) for trial in unbroken())
    for trial in unbroken():
        assert trial.folds == sorted(trial.folds)
        assert trial.fold_scores == [Bowl().measure(trial.params, k).score for k in trial.folds]


def test_the_time_budget_waits_for_one_result_and_leaves_nothing_open():
    class Slow(Bowl):
        def measure(self, params, fold):
            time.sleep(0.1)
            return super().measure({}, fold)

    study = run(InProcess(Slow()), StudyState(plan(None, time_budget=0.3)))
    assert study.stop_reason == "time_budget"
    assert [trial.status for trial in study.trials] == ["complete"]


@pytest.mark.parametrize("stop_at", [0, 2, 11, 28])
def test_a_run_that_is_taken_over_ends_as_an_unbroken_one(db, stop_at):
    database, leases = Database(db), []

    def take_over():
        with locked_job(database, job_id) as locked:
            leases.append(locked.lease())
        return StudyState(plan(), leases[-1].storage())

    job_id = add_study(database, KeyedRequest(None, "", ""), NewJob("table", "test", plan()))
    with pytest.raises(TakenOverError, match="taken over by another process"):
        run(
            InProcess(Bowl()),
            take_over(),
            on_trial=lambda trial: trial.number == stop_at and take_over(),
        )
    assert run(InProcess(Bowl()), take_over()).trials == unbroken()


def test_racing_saves_steps_and_depends_on_neither_the_direction_nor_the_workers():
    class Upturned(Bowl):
        def measure(self, params, fold):
            return Measurement(-super().measure(params, fold).score, 0.0)

    high = unbroken()
    low = run(Shuffled(Upturned(), 3, 0), plan(direction="minimize")).trials
    assert [(t.params, t.status, t.folds) for t in low] == [
        (t.params, t.status, t.folds) for t in high
    ]
    assert "pruned" in {trial.status for trial in low}
