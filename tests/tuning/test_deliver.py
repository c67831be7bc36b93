import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import prepared
from tuner import Float, Trial
from tuner.evaluation.planning import make_plan
from tuner.evaluation.workers import InProcess
from tuner.tuning.deliver import Earlier, FinalFits
from tuner.tuning.work import TableWork

ROWS = 20_000


@pytest.fixture(scope="module")
def problem():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])
    return prepared(table, model="knn", time_budget=9.0).problem


def finish(problem, seconds_left, fits_in_memory, earlier_rows=0):
    class Cramped(InProcess):
        def start(self, key, call):
            is_too_large = call.function is TableWork.refit and call.arguments[1] > fits_in_memory
            super().start(key, replace(call, function=out_of_memory) if is_too_large else call)

    def out_of_memory(*_):
        raise MemoryError

    slow = Trial(0, 0, {}, [], [], fold_scores=[0.0] * 5, seconds=10**6)
    final = FinalFits(problem, make_plan({"x": Float(0, 1)}), 1, earlier=Earlier(earlier_rows))
    return final.deliver(Cramped(TableWork(problem)), slow, 1, seconds_left)


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "fitted_rows"),
    [(math.inf, ROWS, ROWS), (3600, ROWS, ROWS), (0, ROWS, 16_000), (math.inf, 17_000, 16_000)],
    ids=["no limit", "quicker than feared", "no time", "no memory"],
)
def test_a_model_is_delivered_from_as_many_rows_as_can_be_had(
    problem, seconds_left, fits_in_memory, fitted_rows
):
    delivery = finish(problem, seconds_left, fits_in_memory)
    assert delivery.model.pipeline_[-1].n_samples_fit_ == delivery.rows == fitted_rows
    assert [concern.code for concern in delivery.warnings] == ["final_subsample"] * (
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
    problem, seconds_left, fits_in_memory, earlier_rows, fitted_rows
):
    delivery = finish(problem, seconds_left, fits_in_memory, earlier_rows)
    assert (delivery and delivery.rows) == fitted_rows


def test_a_verdict_from_searches_that_were_cut_short_says_so_and_replaces_no_fuller_one():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    job = prepared(table, model="tree", window=1)
    best = Trial(0, 0, {}, [], [], fold_scores=[0.0] * 5, seconds=0.1)

    def deliver(seconds_left, earlier):
        final = FinalFits(job.problem, job.plan, 1, earlier=earlier)
        return final.deliver(InProcess(TableWork(job.problem)), best, 4, seconds_left)

    hurried, whole = deliver(0, Earlier()), deliver(math.inf, Earlier(60, 1, nested_trials=1))
    assert (hurried.verdict.nested_trials, hurried.warnings[0].code) == (1, "short_verdict")
    assert (whole.verdict.nested_trials, whole.warnings) == (4, [])
    assert deliver(0, Earlier(60, 1, nested_trials=4)) is None
