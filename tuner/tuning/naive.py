"""The best forecast that needs no model: an entity's last value, or its value a season ago."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.models.metrics import Predictions
from tuner.tuning.problem import Problem
from tuner.tuning.scores import NaiveForecast

_SEASONS = 4, 5, 7, 12, 24, 52, 168, 364
"""The steps in a year, a week or a day, for steps from a quarter down to an hour."""
_MOST_KEY_COLUMNS, _MOST_CANDIDATE_COLUMNS, _SAMPLED_ROWS = 3, 100, 20_000


def naive_forecast(problem: Problem, rows: Indices, tuned: float) -> NaiveForecast | None:
    """The rule that scores best on these rows, which the model gave the score `tuned`.

    A rule may use every true value from before the row that it forecasts, as a person could.
    """
    assert problem.timeline
    ranks, target, found = problem.timeline.ranks, problem.target, []
    dated = np.flatnonzero(~np.isnan(ranks))
    steps = problem.timeline.steps[ranks[dated].astype(np.intp)]
    for columns, series in _series(problem, dated):
        for lag, earlier in _lagged(target.y[dated], steps, series, np.searchsorted(dated, rows)):
            try:
                score = target.score(problem.recipe.metric, rows, _forecast(problem, rows, earlier))
            except ValueError:  # such as a forecast of zero under a deviance
                continue
            found += [(score, _rule(columns, lag))] if math.isfinite(score) else []
    if not found:
        return None
    score, rule = max(found, key=lambda each: each[0])
    return NaiveForecast(score=score, rule=rule, is_beaten=tuned > score)


def _series(problem: Problem, dated: Indices) -> Iterator[tuple[list[str], Indices]]:
    """Ways to tell apart the rows of one moment: by nothing, by the entity, and by more columns."""
    assert problem.timeline
    columns, codes = list[str](), np.zeros(len(dated), np.intp)
    yield [], codes
    if problem.entities:
        columns, codes = [problem.entities.column], problem.entities.codes[dated]
        yield columns, codes
    moments = problem.timeline.ranks[dated].astype(np.intp)
    latest = np.argsort(moments, kind="stable")[-_SAMPLED_ROWS:]
    names = [name for name in problem.X if name not in problem.timeline.columns]
    candidates = {
        name: pd.factorize(problem.X[name].iloc[dated[latest]], use_na_sentinel=False)[0]
        for name in map(str, names[:_MOST_CANDIDATE_COLUMNS])
    }

    def cells(keys: Indices) -> int:
        """How many pairs of a moment and a key occur, if most keys occur at most moments."""
        count = len(pd.unique(_paired(moments[latest], keys)))
        return count if 2 * count >= len(pd.unique(keys)) * len(pd.unique(moments[latest])) else 0

    while len(columns) < _MOST_KEY_COLUMNS and (now := cells(codes[latest])) < 0.95 * len(latest):
        gains = {name: cells(_paired(codes[latest], own)) for name, own in candidates.items()}
        if (best := max(gains, key=gains.__getitem__, default=None)) is None or gains[best] <= now:
            return
        own = pd.factorize(problem.X[best].iloc[dated], use_na_sentinel=False)[0]
        columns, codes = [*columns, best], pd.factorize(_paired(codes, own))[0]
        yield columns, codes


def _paired(first: Indices, second: Indices) -> Indices:
    return np.asarray(first.astype(np.int64) * (second.max() + 1) + second)


def _lagged(
    y: Values, steps: Indices, series: Indices, rows: Indices
) -> Iterator[tuple[int, Values]]:
    """For each lag in steps, the rows' earlier values in their own series, or NaN."""
    keys, width = _paired(series, steps), steps.max() + 1
    by_key = pd.Series(y).groupby(keys)
    known = by_key.mean() if y.dtype.kind == "f" else by_key.last()
    cells, values = known.index.to_numpy(), known.to_numpy(float)
    for lag in (1, *(season for season in _SEASONS if season < steps[rows].min())):
        # The latest value at or before that step, so that a gap in the series does no harm.
        place = np.searchsorted(cells, keys[rows] - lag, side="right") - 1
        is_own = (place >= 0) & (cells[place] // width == series[rows])
        yield lag, np.where(is_own, values[place], np.nan)


def _forecast(problem: Problem, rows: Indices, earlier: Values) -> Predictions:
    """A row with no earlier value gets what is usual."""
    target, is_new = problem.target, np.isnan(earlier)
    others = np.ones(len(target.y), bool)
    others[rows] = False
    if target.labels is None:
        return Predictions(np.where(is_new, target.y[others].mean(), earlier))
    counts = target.class_counts(np.flatnonzero(others))
    labels = np.where(is_new, counts.argmax(), earlier).astype(np.intp)
    # The earlier class gets as much of the probability as it deserves on these rows.
    rates, hits = counts / counts.sum(), np.mean(labels == target.y[rows])
    by_chance = rates[labels].mean()
    trust = np.clip((hits - by_chance) / (1 - by_chance), 0.01, 0.99)
    is_label = labels[:, None] == np.arange(len(counts))
    return Predictions(labels, trust * is_label + (1 - trust) * rates)


def _rule(columns: list[str], lag: int) -> str:
    whose = f" of the same {' and '.join(map(repr, columns))}" if columns else ""
    return f"the last value{whose}" if lag == 1 else f"the value{whose} {lag} periods earlier"
