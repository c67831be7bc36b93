"""What drives a model: the score that it loses when a column is shuffled among unseen rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices
from tuner.models.calibration import weights_for
from tuner.models.predictions import Predictions
from tuner.models.sampling import at_most
from tuner.models.tasks import Classification
from tuner.tuning.evaluation.jackknife import gain_interval, jackknife
from tuner.tuning.prepared import Prepared
from tuner.tuning.scores import ColumnImportance

_BATCHES = 10
"""The jackknife has so many batches, each of which takes a scoring for every column."""
_MOST_ROWS, _FEWEST_ROWS, _MOST_REPEATS = 1500, 200, 5
"""The rows to shuffle for each column. Few are shuffled several times, to average out luck."""
_MOST_SHUFFLED_ROWS, _MOST_COLUMNS = 30_000, 250
_MOST_CELLS = 4_000_000
"""The most shuffled rows times columns, or times classes."""
_FEWEST_COLUMNS = 10
_SCORING_SECONDS = (_BATCHES + 1) * 0.0012
"""About how long the scorings of one column take."""


@dataclass(frozen=True)
class Shuffles:
    """Which columns to shuffle among which rows. Every member of a blend gets the same shuffles."""

    columns: list[str]
    most_rows: int
    seed: int

    @classmethod
    def within(cls, seconds: float, prepared: Prepared, row_seconds: float) -> "Shuffles":
        """Plan shuffles for so many seconds, with fewer rows or else only the likeliest columns."""
        width, names = (
            max(len(prepared.setup.features), prepared.task.n_classes),
            prepared.setup.features,
        )
        total = min(_MOST_SHUFFLED_ROWS, _MOST_CELLS / width)
        affordable = (seconds / (len(names) + 1) - _SCORING_SECONDS) / row_seconds
        rows = int(max(_FEWEST_ROWS, min(_MOST_ROWS, total / len(names), affordable)))
        count = min(
            seconds / (_SCORING_SECONDS + rows * row_seconds), _MOST_COLUMNS, 5 * total / rows
        )
        if max(count, _FEWEST_COLUMNS) < len(names):
            names = prepared.columns_by_promise[: int(max(count, _FEWEST_COLUMNS))]
        return cls(names, rows // (len(prepared.nested) or 1), prepared.plan.seed)

    @property
    def scoring_seconds(self) -> float:
        return (len(self.columns) + 1) * _SCORING_SECONDS

    def size(self, held: int) -> int:
        """Estimate how many rows a model must predict, if so many are held out."""
        return (len(self.columns) + 1) * min(self.most_rows, held * _MOST_REPEATS)

    def rows(self, held: Indices, classes: Indices | None) -> Indices:
        repeats = min(_MOST_REPEATS, max(1, self.most_rows // len(held)))
        return np.tile(at_most(held, classes, self.most_rows, self.seed), repeats)

    def orders(self, rows: int) -> Iterator[tuple[str | None, Indices]]:
        """Yield the rows as they are, and then each column's shuffle."""
        yield None, np.arange(rows)
        rng = np.random.default_rng([self.seed, rows])
        yield from ((column, rng.permutation(rows)) for column in self.columns)


def shuffled(X: pd.DataFrame, orders: Sequence[tuple[str | None, Indices]]) -> pd.DataFrame:
    """Return a copy of the rows for each order, with that order's column shuffled."""
    copies = X.iloc[np.tile(np.arange(len(X)), len(orders))].reset_index(drop=True)
    for column in filter(None, dict(orders)):
        copies[column] = X[column].array.take(rows_of(column, orders))
    return copies


def rows_of(column: str, orders: Sequence[tuple[str | None, Indices]]) -> Indices:
    """Return the row from which each row of `shuffled` has its value in this column."""
    return np.concatenate([order if name == column else np.sort(order) for name, order in orders])


def importances(
    prepared: Prepared, sample: Indices, whole: Predictions, without: dict[str, Predictions]
) -> list[ColumnImportance]:
    """Compare the predictions for a sample of rows with those after each column is shuffled."""
    rows, task, metric, found = prepared.all_rows.take(sample), prepared.task, prepared.metric, []
    is_a_sample = len(np.unique(sample)) < len(prepared.verdict_rows)
    if isinstance(task, Classification) and is_a_sample and metric.takes_weights:
        totals = task.totals_of(prepared.all_rows.take(prepared.verdict_rows))
        rates = totals / totals.sum()  # the sample has extra rows of rare classes
        rows = replace(rows, weights=weights_for(rows.y, rates, rows.weights))
    batches = prepared.batches_of(sample) % _BATCHES
    scores = jackknife(metric, rows, whole, batches)
    for column, predictions in without.items():
        if predictions.equals(whole):
            found.append(ColumnImportance(column=column, loss=0, low=0, high=0))
            continue
        left = jackknife(metric, rows, predictions, batches)
        low, high = gain_interval(metric, left, scores, 0, prepared.setup.verdict_method)
        if np.isfinite([low, high]).all():
            loss = scores[0] - left[0]
            found.append(ColumnImportance(column=column, loss=loss, low=-high, high=-low))
    return found
