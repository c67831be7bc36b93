import math
import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import prepared
from tuner import Trial
from tuner.study.state import StudyState
from tuner.tuning.deliver import Earlier, FinalFits
from tuner.tuning.library import Library
from tuner.tuning.run import Run
from tuner.tuning.work import TableWork
from tuner.workers.calls import InProcess

ROWS = 20_000


@pytest.fixture(scope="module")
def job():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])
    return prepared(table, model="knn")


def final_fits(job, fit_seconds, rows, earlier):
    """After a search of one trial, whose fits took so long on so many rows."""
    others = dict.fromkeys(["rounds", "prepare_seconds", "predict_seconds", "score_seconds"], 0)
    details = {"folds": [{"rows": rows, "fit_seconds": fit_seconds, **others}]}
    library = Library(job.problem, job.plan.objectives)
    library.restore([Trial(0, 0, {}, [], [], status="complete", score=0.0, details=details)])
    return FinalFits(library, job.plan, earlier=earlier)


def finish(job, seconds_left, fits_in_memory, earlier_rows=0):
    class Cramped(InProcess):
        def start(self, key, call):
            is_refit = call.function is TableWork.refit
            is_too_large = is_refit and call.arguments[0].most_rows > fits_in_memory
            super().start(key, replace(call, function=out_of_memory) if is_too_large else call)

    def out_of_memory(*_):
        raise MemoryError

    final = final_fits(job, 10**6, 4000, Earlier(earlier_rows))
    return final.deliver(Cramped(TableWork(job.problem)), 1, seconds_left)


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "fitted_rows"),
    [(math.inf, ROWS, ROWS), (3600, ROWS, ROWS), (0, ROWS, 16_000), (math.inf, 17_000, 16_000)],
    ids=["no limit", "quicker than feared", "no time", "no memory"],
)
def test_a_model_is_delivered_from_as_many_rows_as_can_be_had(
    job, seconds_left, fits_in_memory, fitted_rows
):
    delivery = finish(job, seconds_left, fits_in_memory)
    assert delivery.model.pipeline_[-1].n_samples_fit_ == delivery.rows == fitted_rows
    assert [warning.code for warning in delivery.warnings] == ["final_subsample"] * (
        fitted_rows < ROWS
    )
    assert delivery.verdict.rows == ROWS // 5


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "earlier_rows", "fitted_rows"),
    [
        (0, ROWS, ROWS, None),
        (math.inf, 17_000, ROWS, None),
        (math.inf, ROWS, ROWS, ROWS),
        (0, ROWS, 16_000, 16_000),
    ],
)
def test_a_model_is_never_traded_for_one_from_fewer_rows(
    job, seconds_left, fits_in_memory, earlier_rows, fitted_rows
):
    delivery = finish(job, seconds_left, fits_in_memory, earlier_rows)
    assert (delivery and delivery.rows) == fitted_rows


def test_a_verdict_from_searches_that_were_cut_short_says_so_and_replaces_no_fuller_one():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    job = prepared(table, model="tree", window=1)

    def deliver(seconds_left, earlier):
        final = final_fits(job, 0.02, 48, earlier)
        return final.deliver(InProcess(TableWork(job.problem)), 4, seconds_left)

    hurried, whole = deliver(0, Earlier()), deliver(math.inf, Earlier(60, 1, nested_trials=1))
    assert (hurried.verdict.nested_trials, hurried.warnings[0].code) == (1, "short_verdict")
    assert (whole.verdict.nested_trials, whole.warnings) == (4, [])
    assert deliver(0, Earlier(60, 1, nested_trials=4)) is None


@pytest.fixture(scope="module")
def searched():
    X = np.random.default_rng(0).normal(size=(600, 4))
    table = pd.DataFrame(X[:, 1:]).assign(y=X[:, 0] / 3 + X[:, 1] + X[:, 2] * X[:, 3])
    job = prepared(table, n_trials=4, folds=2)
    run = Run(job.problem, StudyState(job.plan))
    run.search(InProcess(run.work), time.monotonic())
    return run, job.plan


def test_a_member_that_cannot_be_fitted_is_neither_delivered_nor_judged(searched):
    class Failing(InProcess):
        def start(self, key, call):
            is_refit = call.function is TableWork.refit
            fails = is_refit and call.arguments[0].params.items() >= lost.params.items()
            super().start(key, replace(call, function=lambda *_: 1 / 0) if fails else call)

    run, _ = searched
    whole = run.deliver(InProcess(run.work))
    lost, *others = (trial for trial, _ in whole.blend)
    rest = run.deliver(Failing(run.work))
    assert [trial for trial, _ in rest.blend] == others
    assert sum(share for _, share in rest.blend) == pytest.approx(1)
    assert [warning.code for warning in rest.warnings] == ["short_blend"]
    assert rest.verdict.tuned != whole.verdict.tuned


def test_fits_that_the_clock_cut_short_say_so_and_replace_no_whole_ones(searched, monkeypatch):
    monkeypatch.setattr("tuner.tuning.fitting._SHORTEST_SECONDS", 0)

    def deliver(earlier):
        final = FinalFits(run.library, plan, earlier=earlier)
        return final.deliver(InProcess(run.work), 4, seconds_left=0)

    run, plan = searched
    hurried = deliver(Earlier())
    assert [warning.code for warning in hurried.warnings] == ["short_fit"]
    assert re.search(
        r"untuned boosting \(stopped after \d+ of 100 rounds\)", hurried.verdict.sentence
    )
    assert deliver(Earlier(600, 1)) is None
    assert deliver(Earlier(600, 1, was_cut_short=True)).verdict.uses == 2
