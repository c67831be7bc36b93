import io
import math

import joblib
import numpy as np
import pandas as pd
import pytest

from tuner import Trial
from tuner.evaluation.workers import InProcess
from tuner.jobs.create import TableFile
from tuner.jobs.finish import Finisher
from tuner.jobs.problem import frame_problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.tables.options import ReadingOptions

ROWS = 20_000


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "fitted_rows"),
    [(math.inf, ROWS, ROWS), (3600, ROWS, ROWS), (0, ROWS, 16_000), (math.inf, 17_000, 16_000)],
    ids=["no limit", "quicker than feared", "no time", "no memory"],
)
def test_a_model_is_delivered_from_as_many_rows_as_can_be_had(
    seconds_left, fits_in_memory, fitted_rows
):
    class Cramped(TableWork):
        def refit(self, params, most_rows):
            if most_rows > fits_in_memory:
                raise MemoryError
            return super().refit(params, most_rows)

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])
    file = TableFile.read("t.csv", table.to_csv(index=False).encode(), ReadingOptions())
    problem = frame_problem(
        file.table, TuneSettings(target="y", model="knn", time_budget=9.0), 0
    ).problem
    slow = Trial(0, 0, {}, [], [], fold_scores=[0.0] * 5, seconds=10**6)
    ending = Finisher(problem, 1, None, uses=0).finish(
        InProcess(Cramped(problem, file)), slow, seconds_left, lambda: None
    )
    assert joblib.load(io.BytesIO(ending.model)).pipeline_[-1].n_samples_fit_ == fitted_rows
    assert [concern.code for concern in ending.concerns] == ["final_subsample"] * (
        fitted_rows < ROWS
    )
    assert ending.verdict.rows == ROWS // 5
