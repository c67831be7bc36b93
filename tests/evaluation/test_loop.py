import time
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.work import Bowl, Shuffled
from tuner import Categorical, Float, Study, SwarmSettings
from tuner.engine.plan import Plan
from tuner.engine.space import Space
from tuner.errors import TakenOverError
from tuner.evaluation.loop import WINDOW, RunLoop
from tuner.evaluation.workers import InProcess
from tuner.store.claims import Claim
from tuner.store.database import Database
from tuner.store.jobs import add_job, find_job

SPACE = {"x": Float(0, 1), "fault": Categorical([None, "raises"])}


def plan(n_trials=30, time_budget=None):
    rules = SwarmSettings().rules()
    return Plan(Space(SPACE), "maximize", 0, rules, n_trials, time_budget, WINDOW)


def run(workers, study=None, **options):
    study = study or Study.from_plan(plan())
    RunLoop(study, workers, n_folds=5, **options).run()
    return study


@cache
def unbroken():
    return run(InProcess(Bowl())).trials


@settings(max_examples=15)
@given(st.integers(2, 25), st.integers())
def test_trials_depend_on_neither_the_workers_nor_their_order(size, seed):
    assert run(Shuffled(Bowl(), size, seed)).trials == unbroken()


def test_a_fold_that_raises_fails_its_trial_whatever_the_others_scored():
    trials = run(InProcess(Bowl()), racing=False).trials
    faulty = [trial for trial in trials if trial.params["fault"]]
    assert {(t.status, t.score, t.error) for t in faulty} == {
        ("failed", None, "ValueError: no such luck")
    }
    assert all(len(trial.fold_scores) == 5 for trial in trials if trial not in faulty)


def test_racing_saves_fits_and_only_whole_trials_win():
    workers = Shuffled(Bowl(), 1, 0)
    study = run(workers)
    pruned = [trial for trial in study.trials if trial.status == "pruned"]
    assert pruned
    assert all(trial.score is None and 0 < len(trial.fold_scores) < 5 for trial in pruned)
    assert study.best.score == np.mean(
        [Bowl().evaluate(study.best.params, k).score for k in range(5)]
    )
    # One worker never has to run ahead.
    assert workers.started == sum(len(t.fold_scores) + bool(t.error) for t in study.trials) < 120


def test_each_score_stays_with_its_fold_whatever_the_order_of_running():
    assert any(trial.folds != list(range(len(trial.folds))) for trial in unbroken())
    for trial in unbroken():
        assert trial.folds == sorted(trial.folds)
        assert trial.fold_scores == [Bowl().evaluate(trial.params, k).score for k in trial.folds]


def test_the_time_budget_waits_for_one_result_and_leaves_nothing_open():
    class Slow(Bowl):
        def evaluate(self, params, fold):
            time.sleep(0.1)
            return super().evaluate({}, fold)

    study = run(InProcess(Slow()), Study.from_plan(plan(None, time_budget=0.3)))
    assert study.stop_reason == "time_budget"
    assert [trial.status for trial in study.trials] == ["complete"]


@pytest.mark.parametrize("stop_at", [0, 2, 11, 28])
def test_a_run_that_is_taken_over_ends_as_an_unbroken_one(db, stop_at):
    database, claims = Database(db), []

    def claim():
        with database.write() as connection:
            claims.append(Claim(database, connection, find_job(connection, job_id, lock=True)))
        return Study.from_plan(plan(), claims[-1].ledger())

    with database.write() as connection:
        job_id = add_job(connection, "table", "test", plan())
    with pytest.raises(TakenOverError):
        run(InProcess(Bowl()), claim(), on_trial=lambda trial: trial.number == stop_at and claim())
    assert run(InProcess(Bowl()), claim()).trials == unbroken()
