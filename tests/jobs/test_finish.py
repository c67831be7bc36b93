import math

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import frame
from tuner import Trial
from tuner.evaluation.workers import InProcess
from tuner.jobs.finish import Earlier, Finisher
from tuner.jobs.work import TableWork
from tuner.study import Study

ROWS = 20_000


@pytest.fixture(scope="module")
def problem():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])
    return frame(table, model="knn", time_budget=9.0).problem


def finish(problem, seconds_left, fits_in_memory, earlier_rows=0):
    class Cramped(TableWork):
        def refit(self, params, most_rows):
            if most_rows > fits_in_memory:
                raise MemoryError
            return super().refit(params, most_rows)

    slow = Trial(0, 0, {}, [], [], fold_scores=[0.0] * 5, seconds=10**6)
    plan = Study({"x": {"type": "float", "low": 0, "high": 1}}).plan
    finisher = Finisher(problem, plan, 1, earlier=Earlier(earlier_rows))
    return finisher.finish(InProcess(Cramped(problem)), slow, 1, seconds_left)


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "fitted_rows"),
    [(math.inf, ROWS, ROWS), (3600, ROWS, ROWS), (0, ROWS, 16_000), (math.inf, 17_000, 16_000)],
    ids=["no limit", "quicker than feared", "no time", "no memory"],
)
def test_a_model_is_delivered_from_as_many_rows_as_can_be_had(
    problem, seconds_left, fits_in_memory, fitted_rows
):
    ending = finish(problem, seconds_left, fits_in_memory)
    assert ending.model.pipeline_[-1].n_samples_fit_ == ending.rows == fitted_rows
    assert [concern.code for concern in ending.concerns] == ["final_subsample"] * (
        fitted_rows < ROWS
    )
    assert ending.verdict.rows == ROWS // 5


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
    ending = finish(problem, seconds_left, fits_in_memory, earlier_rows)
    assert (ending and ending.rows) == fitted_rows
