"""Where a model is weak: the verdict's score for each value or range of a column."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Mask
from tuner.models.metrics import Metric
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.scorers import Scorer
from tuner.tables.reading.grid import Source
from tuner.tables.spelling import find_column
from tuner.tables.table import Table
from tuner.tuning.evaluation.jackknife import interval, jackknife
from tuner.tuning.held_out import HeldOut
from tuner.tuning.preparation.scoring import metric_for
from tuner.tuning.preparation.splits import independent_batches
from tuner.tuning.prepared import Setup, rows_and_task
from tuner.tuning.scores import Slice
from tuner.tuning.testset import read_test_column

_MOST_VALUES = 20
"""Of more words, the rarer ones share a slice. More numbers or dates are cut into ranges."""
_FEWEST_RANGES, _MOST_RANGES, _ROWS_IN_A_RANGE = 4, 10, 100
_FEWEST_ROWS_FOR_AN_INTERVAL = 10


def slices(
    held_out: HeldOut,
    column: str,
    setup: Setup,
    table: Table,
    test: Source | None,
    scorer: Scorer | None = None,
) -> list[Slice]:
    """Score the verdict's rows by their cells in a column of the job's `table` or `test` file."""
    rows, task = rows_and_task(table, setup)
    metric = metric_for(setup.metric, setup.costs, task, rows, scorer)
    if test:
        table = read_test_column(test, table, setup.features, column)
    places = np.searchsorted(table.positions, held_out.positions)
    cells = table.frame[find_column(column, table.frame.columns)].iloc[places]
    # The user's own scorer is given the rows' features too.
    rows = replace(held_out.rows, features=table.frame[setup.features], positions=places)
    return [
        _scored(name, rows.take(which), held_out.predictions.take(which), metric)
        for name, is_in in [*_named_parts(cells), ("(missing)", cells.isna().to_numpy())]
        if len(which := np.flatnonzero(is_in))
    ]


def _named_parts(cells: pd.Series) -> Iterator[tuple[str, Mask]]:
    """Yield a name and the rows of each value in order, or of each range of about equal size."""
    is_ordered = cells.dtype.kind in "fM"
    codes, values = pd.factorize(cells if is_ordered else cells.astype("str"), sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    if is_ordered and len(values) > _MOST_VALUES:
        count = np.clip(counts.sum() // _ROWS_IN_A_RANGE, _FEWEST_RANGES, _MOST_RANGES)
        # By its middle row, so that a very common value such as zero gets a range to itself.
        ranges = (counts.cumsum() - counts / 2) * count // counts.sum()
        for first, last in (np.flatnonzero(ranges == each)[[0, -1]] for each in np.unique(ranges)):
            ends = dict.fromkeys(_text(values[end], digits=6) for end in (first, last))
            yield " to ".join(ends), (first <= codes) & (codes <= last)
        return
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_VALUES])
    yield from ((_text(values[code], digits=15), codes == code) for code in shown)
    yield "(all others)", (codes >= 0) & ~np.isin(codes, shown)


def _text(value: object, digits: int) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.{digits if abs(value) < 10**digits else 15}g}"
    return str(value)


def _scored(name: str, rows: Rows, predictions: Predictions, metric: Metric) -> Slice:
    batches = independent_batches(len(rows), rows.entities, rows.times, seed=0)
    merits = jackknife(metric, rows, predictions, batches)
    if not math.isfinite(merits[0]) or _needs_other_targets(metric, rows):
        return Slice(value=name, rows=len(rows), note=f"{metric.name} is undefined on these rows.")
    ends = np.clip(interval(merits, metric.worth_of_one_row(rows)), metric.worst, metric.best)
    score, (low, high) = metric.score_of(merits[0]), sorted(map(metric.score_of, ends))
    if len(rows) < _FEWEST_ROWS_FOR_AN_INTERVAL or not np.isfinite(ends).all():
        note = "Too few rows for an interval."
        return Slice(value=name, rows=len(rows), score=score, note=note)
    return Slice(value=name, rows=len(rows), score=score, low=low, high=high)


def _needs_other_targets(metric: Metric, rows: Rows) -> bool:
    """Tell whether the rows all have one target, for which scikit-learn would make a score up.

    It gives 0 as the R² of a constant, and as the recall of rows that are all negative.
    """
    if len(np.unique(rows.y)) > 1:
        return False
    if metric.reads == "labels":
        return math.isfinite(metric.best) and metric.merit(rows, Predictions(rows.y)) != metric.best
    return metric.reads == "amounts" and metric.best == 1
