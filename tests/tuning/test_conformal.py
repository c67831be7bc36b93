"""Intervals that are learned from any misses are well formed, and hold on those misses."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tuner.models.intervals import Intervals
from tuner.tuning.evaluation.conformal import Misses, learn_widths

NOISES = {
    "none": lambda rng, rows: np.zeros(rows),
    "normal": lambda rng, rows: rng.normal(size=rows),
    "skewed": lambda rng, rows: rng.lognormal(sigma=2, size=rows),
    "all below": lambda rng, rows: -1 - rng.random(rows),
    "mostly none": lambda rng, rows: rng.normal(size=rows) * (rng.random(rows) < 0.05),
}


@given(
    st.sampled_from([4, 20, 99, 300, 1600]),
    st.sampled_from(list(NOISES)),
    st.sampled_from([1e-12, 1, 1e12]),
    st.sampled_from([1, 3, 10_000]),
    st.integers(0, 99),
)
def test_they_nest_hold_the_prediction_and_cover_their_share(rows, noise, unit, distinct, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": rng.normal(size=rows), "empty": np.nan, "word": rng.choice(["a", None], rows)}
    )
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(999, size=rows), "h")
    predictions = unit * rng.integers(distinct, size=rows) / distinct
    truth = predictions + unit * NOISES[noise](rng, rows) * np.exp(X["x"].to_numpy())
    intervals = Intervals(learn_widths(Misses(X, predictions, truth, np.ones(rows)), -np.inf))
    inner = np.c_[predictions, predictions]
    for level in (0.1, 0.5, 0.75, intervals.highest_level):
        ends = intervals.around(predictions, X, level)
        assert (np.isfinite(ends) & (ends * [-1, 1] >= inner * [-1, 1])).all()
        assert ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() >= level - 2 / rows
        inner = ends
