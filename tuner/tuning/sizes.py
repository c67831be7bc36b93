"""How much of a table each fit of the search takes on, so that the time goes to many trials."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tuner.engine.arrays import Split
from tuner.models.families.family import Family, Shape
from tuner.tables.options import Kind
from tuner.tuning.target import Target

MOST_SCORED_CELLS = 500_000
"""Rows times classes that a trial or a verdict is scored on. More would not rank models better."""
_MOST_SCORED_ROWS, _FEWEST_SCORED_ROWS = 100_000, 1000
_FEWEST_SEARCHED, _MOST_SEARCHED = 5000, 100_000
"""For a search on one fixed subsample. Fewer rank settings poorly, and more hardly better."""
_COLUMNS: dict[Kind, int] = {"number": 1, "category": 4, "date": 6, "text": 40}
"""About how many a model has to deal with for each of the table's."""

# The rest is for a time budget.
_SCORED_ROWS_A_SECOND = 120
_RARE_ROW_WORTH = 6
"""A row of a rare class tells about as much as so many rows of even classes."""
_FIRST_FITS, _FEWEST_TRIALS = 50, 12
"""The budget should last for so many fits on the first trials' rows, and for so many trials."""
_FEWEST_FIRST_ROWS = 2000
_SHARE_OF_A_FINAL_FIT = 0.3
_SHARES_OF_A_FIT = 0.02, 0.13
_SHORTEST_FIT = 0.25


def shape_of(target: Target, kinds: list[Kind], metric: str, rows: int) -> Shape:
    """For fits on so many `rows` of columns of these `kinds`."""
    counts = Counter(kinds)
    return Shape(
        target.task,
        metric,
        rows,
        all_rows=len(target.y),
        columns=sum(_COLUMNS[kind] * count for kind, count in counts.items()),
        classes=0 if target.labels is None else len(target.labels),
        has_categories=counts["category"] > 0,
        is_never_negative=target.labels is None and bool(target.y.min() >= 0),
    )


def most_scored_rows(classes: int) -> int:
    rows = min(_MOST_SCORED_ROWS, MOST_SCORED_CELLS // max(classes, 1))
    return max(rows, _FEWEST_SCORED_ROWS)


def _row_worth(target: Target) -> float:
    """How much a scored row tells, where 1 is for a regression or even classes."""
    if target.labels is None:
        return 1.0
    counts = np.bincount(target.y)
    return float(min(1, _RARE_ROW_WORTH * (1 - counts.max() / counts.sum())))


def fit_seconds(budget: float | None, rows: int, all_rows: int) -> float:
    """When a search's fit on so many rows stops adding rounds.

    It follows the rows, so that whatever is found can be fitted on all of them in the end.
    """
    share = np.clip(_SHARE_OF_A_FINAL_FIT * rows / all_rows, *_SHARES_OF_A_FIT)
    return max(float(share * (budget or math.inf)), _SHORTEST_FIT)


@dataclass(frozen=True)
class Sizes:
    """`shape.rows` are those of a whole fold."""

    family: Family
    """The job's only one or, for `auto`, boosting."""
    is_auto: bool
    shape: Shape
    budget: float | None
    can_grow: bool
    """Whether the swarm can raise the trials' rows as the time allows."""
    folds: int = 1
    """Those that are scored."""

    def most_searched(self) -> int:
        """If the trials' rows can grow, only a slow family needs a limit."""
        rows: float = _MOST_SEARCHED
        if self.budget:
            rows = math.inf if self.can_grow else min(rows, 2 * self._affordable_rows())
        if not self.is_auto:
            rows = min(rows, 2 * self.family.most_rows or math.inf)
        return int(min(max(_FEWEST_SEARCHED, rows), self.shape.all_rows))

    def first_rows(self) -> int:
        """Those of the first trials' fits. It is not worth growing by less than three times."""
        rows = max(self._affordable_rows(), _FEWEST_FIRST_ROWS, 10 * self.shape.classes)
        grows = self.can_grow and 3 * rows < self.shape.rows
        return int(float(f"{rows:.2g}")) if grows else self.shape.rows

    def scored_folds(self, target: Target, folds: list[Split]) -> list[Split]:
        """The folds only serve to choose, so where one has rows enough, more would waste fits."""
        if not self.budget:
            return folds
        worth = len(folds[-1][1]) * _row_worth(target)
        one_fit = self.family.likely_seconds(self.shape, self.on(folds[-1:]).first_rows())
        affordable = self.budget / _FEWEST_TRIALS / one_fit
        wanted = _SCORED_ROWS_A_SECOND * self.budget / worth
        least = _FEWEST_SCORED_ROWS / 2 / worth
        return folds[-math.ceil(max(least, min(wanted, affordable))) :]

    def most_scored(self, target: Target) -> int:
        """In all the scored folds together."""
        wanted = _SCORED_ROWS_A_SECOND * (self.budget or math.inf) / _row_worth(target)
        return int(min(most_scored_rows(self.shape.classes), max(3 * wanted, _FEWEST_SEARCHED)))

    def suits(self, family: Family) -> bool:
        """Whether `auto` should try it. One that can stop early needs no more than it is given."""
        if self.shape.all_rows * (1 + self.shape.classes / 20) > 1.1 * family.most_rows:
            return False
        rows = self.first_rows()
        for_each_fold = (self.budget or math.inf) / _FEWEST_TRIALS / self.folds
        limit = min(fit_seconds(self.budget, rows, self.shape.all_rows), for_each_fold)
        return (
            family.stops_early(self.shape.task) or family.likely_seconds(self.shape, rows) <= limit
        )

    def on(self, folds: list[Split]) -> "Sizes":
        rows = min(len(train) for train, _ in folds)
        return replace(self, shape=replace(self.shape, rows=rows), folds=len(folds))

    def _affordable_rows(self) -> float:
        seconds, rows = (self.budget or math.inf) / _FIRST_FITS, self.shape.rows
        ratio = seconds / self.family.likely_seconds(self.shape, rows)
        return float(rows * ratio ** (1 / max(1, self.family.growth)))
