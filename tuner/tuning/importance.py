"""What drives a model: the score that it loses when a column is shuffled among unseen rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices
from tuner.models.calibration import weights_for
from tuner.models.metrics import Predictions
from tuner.models.sampling import at_most
from tuner.tuning.problem import Problem
from tuner.tuning.scores import ColumnImportance
from tuner.tuning.verdict import gain_interval, jackknife

_BATCHES = 10
"""Of the jackknife, each of which takes a scoring for every column."""
_MOST_ROWS, _FEWEST_ROWS, _MOST_REPEATS = 1500, 200, 5
"""For each column. Few rows are shuffled several times, to average out a shuffle's luck."""
_MOST_SHUFFLED_ROWS, _MOST_COLUMNS = 30_000, 250
_MOST_CELLS = 4_000_000
"""Shuffled rows times columns, or times classes."""
_FEWEST_COLUMNS = 10
_SCORING_SECONDS = (_BATCHES + 1) * 0.0012
"""For each column."""


@dataclass(frozen=True)
class Shuffles:
    """Which columns to shuffle among which rows. Every member of a blend gets the same shuffles."""

    columns: list[str]
    most_rows: int
    seed: int

    @classmethod
    def within(
        cls, seconds: float, problem: Problem, contests: int, row_seconds: float
    ) -> "Shuffles":
        """Fewer rows first, and then only the columns that go most with the target."""
        width, names = max(problem.X.shape[1], problem.recipe.classes), list(problem.X.columns)
        total = min(_MOST_SHUFFLED_ROWS, _MOST_CELLS / width)
        affordable = (seconds / (len(names) + 1) - _SCORING_SECONDS) / row_seconds
        rows = int(max(_FEWEST_ROWS, min(_MOST_ROWS, total / len(names), affordable)))
        count = min(
            seconds / (_SCORING_SECONDS + rows * row_seconds), _MOST_COLUMNS, 5 * total / rows
        )
        if max(count, _FEWEST_COLUMNS) < len(names):
            names = problem.columns_by_promise[: int(max(count, _FEWEST_COLUMNS))]
        return cls(names, rows // contests, problem.recipe.seed)

    @property
    def scoring_seconds(self) -> float:
        return (len(self.columns) + 1) * _SCORING_SECONDS

    def size(self, held: int) -> int:
        """About how many rows a model must answer, of so many that are held out."""
        return (len(self.columns) + 1) * min(self.most_rows, held * _MOST_REPEATS)

    def rows(self, held: Indices, classes: Indices | None) -> Indices:
        repeats = min(_MOST_REPEATS, max(1, self.most_rows // len(held)))
        return np.tile(at_most(held, classes, self.most_rows, self.seed), repeats)

    def orders(self, rows: int) -> Iterator[tuple[str | None, Indices]]:
        """The rows as they are, and then each column's shuffle."""
        yield None, np.arange(rows)
        rng = np.random.default_rng([self.seed, rows])
        yield from ((column, rng.permutation(rows)) for column in self.columns)


def shuffled(X: pd.DataFrame, orders: Sequence[tuple[str | None, Indices]]) -> pd.DataFrame:
    """A copy of the rows for each order, with that one column in it."""
    copies = X.iloc[np.tile(np.arange(len(X)), len(orders))].reset_index(drop=True)
    for column in filter(None, dict(orders)):
        copies[column] = X[column].array.take(rows_of(column, orders))
    return copies


def rows_of(column: str, orders: Sequence[tuple[str | None, Indices]]) -> Indices:
    """Whose value of this column each row of `shuffled` has."""
    return np.concatenate([order if name == column else np.sort(order) for name, order in orders])


def importances(
    problem: Problem, rows: Indices, whole: Predictions, without: dict[str, Predictions]
) -> list[ColumnImportance]:
    """From the predictions for some rows as they are, and with each column shuffled."""
    target, metric, found = problem.target, problem.recipe.metric, []
    y, weights = target.y[rows], target.weights_of(rows)
    if target.labels is not None and len(np.unique(rows)) < len(problem.verdict_rows):
        counts = target.class_counts()  # the sample has extra rows of rare classes
        weights = weights_for(y, counts / counts.sum(), weights)
    batches = problem.partition.batches_of(rows) % _BATCHES
    scores = jackknife(metric, y, whole, batches, weights)
    for column, predictions in without.items():
        if predictions.equals(whole):
            found.append(ColumnImportance(column=column, loss=0, low=0, high=0))
            continue
        left = jackknife(metric, y, predictions, batches, weights)
        low, high = gain_interval(metric, left, scores, 0, problem.setup.verdict_method)
        if np.isfinite([low, high]).all():
            loss = scores[0] - left[0]
            found.append(ColumnImportance(column=column, loss=loss, low=-high, high=-low))
    return found
