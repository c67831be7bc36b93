"""The best forecast that needs no model: an entity's last value, or its value a season ago."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.models.rows import Rows
from tuner.tuning.prepared import Prepared
from tuner.tuning.scores import NaiveForecast

_SEASONS = 4, 5, 7, 12, 24, 52, 168, 364
"""The steps in a year, a week or a day, for steps from a quarter down to an hour."""
_MOST_KEY_COLUMNS, _MOST_CANDIDATE_COLUMNS, _SAMPLED_ROWS = 3, 100, 20_000


def naive_forecast(prepared: Prepared, rows: Indices, tuned: float) -> NaiveForecast | None:
    """Find the rule that scores best on these rows, on which the model has the merit `tuned`.

    A rule may use every true value from before the row that it forecasts, as a person could.
    """
    table, scored, found = prepared.rows, prepared.all_rows.take(rows), []
    if rows.max() >= len(table):  # they are the test file's
        table = prepared.all_rows
    assert table.times is not None
    others = table.take(np.setdiff1d(np.arange(len(table)), rows))
    dated = np.flatnonzero(~np.isnan(table.times))
    steps, rates = table.times[dated].astype(np.intp), table.per_exposure.y
    for columns, series in _series(prepared, table.take(dated), steps):
        for lag, earlier in _lagged(rates[dated], steps, series, np.searchsorted(dated, rows)):
            try:
                forecast = prepared.task.repeating(earlier, scored, others)
                score = prepared.metric.merit(scored, forecast)
            except ValueError:  # such as a forecast of zero under a deviance
                continue
            found += [(score, _rule(columns, lag))] if math.isfinite(score) else []
    if not found:
        return None
    score, rule = max(found, key=lambda each: each[0])
    return NaiveForecast(score=prepared.metric.score_of(score), rule=rule, is_beaten=tuned > score)


def _series(
    prepared: Prepared, dated: Rows, moments: Indices
) -> Iterator[tuple[list[str], Indices]]:
    """Yield ways to tell one moment's rows apart: by nothing, the entity, and more columns."""
    columns, codes = list[str](), np.zeros(len(dated), np.intp)
    yield [], codes
    if prepared.setup.group:  # the model is for new groups, which have no past
        return
    if dated.entities is not None:
        columns, codes = [str(prepared.setup.entity_column)], dated.entities
        yield columns, codes
    latest = np.argsort(moments, kind="stable")[-_SAMPLED_ROWS:]
    names = [name for name in prepared.setup.features if name not in prepared.time_columns]
    sample = dated.take(latest).X
    candidates = {
        name: pd.factorize(sample[name], use_na_sentinel=False)[0]
        for name in names[:_MOST_CANDIDATE_COLUMNS]
    }

    def cells(keys: Indices) -> int:
        """Count the pairs of a moment and a key, if most keys occur at most moments."""
        count = len(pd.unique(_paired(moments[latest], keys)))
        return count if 2 * count >= len(pd.unique(keys)) * len(pd.unique(moments[latest])) else 0

    while len(columns) < _MOST_KEY_COLUMNS and (now := cells(codes[latest])) < 0.95 * len(latest):
        gains = {name: cells(_paired(codes[latest], own)) for name, own in candidates.items()}
        if (best := max(gains, key=gains.__getitem__, default=None)) is None or gains[best] <= now:
            return
        own = pd.factorize(dated.X[best], use_na_sentinel=False)[0]
        columns, codes = [*columns, best], pd.factorize(_paired(codes, own))[0]
        yield columns, codes


def _paired(first: Indices, second: Indices) -> Indices:
    return np.asarray(first.astype(np.int64) * (second.max() + 1) + second)


def _lagged(
    y: Values, steps: Indices, series: Indices, rows: Indices
) -> Iterator[tuple[int, Values]]:
    """Yield each lag in steps, with the rows' earlier values in their own series or NaN."""
    keys, width = _paired(series, steps), steps.max() + 1
    by_key = pd.Series(y).groupby(keys)
    known = by_key.mean() if y.dtype.kind == "f" else by_key.last()
    cells, values = known.index.to_numpy(), known.to_numpy(float)
    for lag in (1, *(season for season in _SEASONS if season < steps[rows].min())):
        # The latest value at or before that step, so that a gap in the series does no harm.
        place = np.searchsorted(cells, keys[rows] - lag, side="right") - 1
        is_own = (place >= 0) & (cells[place] // width == series[rows])
        yield lag, np.where(is_own, values[place], np.nan)


def _rule(columns: list[str], lag: int) -> str:
    whose = f" of the same {' and '.join(map(repr, columns))}" if columns else ""
    return f"the last value{whose}" if lag == 1 else f"the value{whose} {lag} periods earlier"
