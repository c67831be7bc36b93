"""How much of a table each fit of the search takes on, so that the time goes to many trials."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tuner.engine.arrays import Indices, Split
from tuner.models.families.family import Family, Shape, Size
from tuner.models.metrics import Metric
from tuner.models.recipe import Recipe
from tuner.models.rows import Rows
from tuner.tables.options import Kind

MOST_SCORED_CELLS = 500_000
"""Rows times classes that a trial or a verdict is scored on. More would not rank models better."""
_MOST_SCORED_ROWS, _FEWEST_SCORED_ROWS = 100_000, 1000
_FEWEST_SEARCHED, _MOST_SEARCHED = 5000, 100_000
"""The size of a fixed subsample to search on. Fewer rank settings poorly, more hardly better."""
_COLUMNS: dict[Kind, int] = {"number": 1, "category": 4, "date": 6, "text": 40}
"""About how many columns a model gets for each of the table's, by its kind."""

_DEFAULT_SECONDS, _USUAL_FIT, _DEFAULT_GROWTH = 13, 0.15, 0.55
"""With no time budget, a table on which boosting costs `_USUAL_FIT` is searched as if it had so
many seconds. They grow with that cost to this power, so a larger table gets relatively less."""
_SHORTEST_DEFAULT = 6

_SCORED_ROWS_A_SECOND, _WANTED_SCORED_ROWS = 120, 1500
_RARE_ROW_WORTH = 6
"""A row of a rare class tells about as much as so many rows of even classes."""
_FIRST_FITS, _FEWEST_TRIALS = 30, 16
"""The budget should last for so many fits on the first trials' rows, and for so many trials."""
_FEWEST_FIRST_ROWS, _MOST_FIRST_ROWS = 2000, 40_000
_SHARE_OF_A_FINAL_FIT = 0.3
_SHARES_OF_A_FIT = 0.02, 0.13
_SHORTEST_FIT = 0.25


def shape_of(table: Rows, recipe: Recipe, metric: Metric) -> Shape:
    """Describe fits of this recipe on the whole table."""
    counts, y = Counter(recipe.kinds.values()), table.y
    is_an_amount = metric.reads == "amounts" and metric.loss.log_offset(y) is None
    return Shape(
        recipe.task,
        recipe.loss,
        len(table),
        all_rows=len(table),
        columns=sum(_COLUMNS[kind] * count for kind, count in counts.items()),
        classes=recipe.classes,
        has_categories=counts["category"] > 0,
        is_never_negative=is_an_amount and bool(y.min() >= 0),
    )


def most_scored_rows(classes: int) -> int:
    rows = min(_MOST_SCORED_ROWS, MOST_SCORED_CELLS // max(classes, 1))
    return max(rows, _FEWEST_SCORED_ROWS)


def _row_worth(strata: Indices | None) -> float:
    """Return how much a scored row tells, where 1 is for a regression or even classes."""
    if strata is None:
        return 1.0
    counts = np.bincount(strata)
    return float(min(1, _RARE_ROW_WORTH * (1 - counts.max() / counts.sum())))


def default_seconds(family: Family, shape: Shape) -> float:
    """Return the seconds for which a job with no time budget is planned, on any machine."""
    cost = family.usual_cost(Size(shape.all_rows, shape.columns, shape.classes))
    seconds: float = _DEFAULT_SECONDS * (cost / _USUAL_FIT) ** _DEFAULT_GROWTH
    return round(max(seconds, _SHORTEST_DEFAULT), 1)


def most_fit_cost(budget: float | None, share_of_rows: float, folds: int = 1) -> float:
    """Return the cost after which a search's fit on this share of the table stops adding rounds.

    It follows the rows, so that whatever is found can be fitted on all of them in the end.
    """
    share = np.clip(_SHARE_OF_A_FINAL_FIT * share_of_rows, *_SHARES_OF_A_FIT) / math.sqrt(folds)
    return max(float(share * (budget or math.inf)), _SHORTEST_FIT)


@dataclass(frozen=True)
class Sizes:
    """Decides the rows and the folds of a search. `shape.rows` are those of a whole fold."""

    family: Family
    """The family whose speed decides: the job's only one or, for `auto`, boosting."""
    is_auto: bool
    shape: Shape
    budget: float | None
    """The seconds of the time budget or of `default_seconds`, unless the search has no limit."""
    can_grow: bool
    """Whether the swarm can raise the trials' rows as the search goes on."""
    folds: int = 1
    """How many folds are scored."""

    def most_searched(self) -> int:
        """Return the most rows to search on. If rows can grow, only a slow family has a limit."""
        rows: float = _MOST_SEARCHED
        if self.budget:
            rows = math.inf if self.can_grow else min(rows, self._affordable_rows())
        if not self.is_auto:
            rows = min(rows, 2 * self.family.most_rows or math.inf)
        return int(min(max(_FEWEST_SEARCHED, rows), self.shape.all_rows))

    def first_rows(self) -> int:
        """Return the rows of the first trials' fits, which are all unless they can triple."""
        rows = min(self._affordable_rows(), _MOST_FIRST_ROWS)
        rows = max(rows, _FEWEST_FIRST_ROWS, 10 * self.shape.classes)
        grows = self.can_grow and 3 * rows < self.shape.rows
        return int(float(f"{rows:.2g}")) if grows else self.shape.rows

    def scored_folds(self, strata: Indices | None, folds: list[Split]) -> list[Split]:
        """Pick the folds to score. They only serve to choose, so few will do if they are large."""
        if not self.budget:
            return folds
        worth = len(folds[-1][1]) * _row_worth(strata)
        one_fit = self.family.usual_cost(self._size(self.on(folds[-1:]).first_rows()))
        affordable = self.budget / _FEWEST_TRIALS / one_fit
        wanted = max(_SCORED_ROWS_A_SECOND * self.budget, _WANTED_SCORED_ROWS) / worth
        least = _FEWEST_SCORED_ROWS / 2 / worth
        return folds[-math.ceil(max(least, min(wanted, affordable))) :]

    def most_scored(self, strata: Indices | None) -> int:
        """Return the most rows to score in all the scored folds together."""
        wanted = _SCORED_ROWS_A_SECOND * (self.budget or math.inf) / _row_worth(strata)
        return int(min(most_scored_rows(self.shape.classes), max(3 * wanted, _FEWEST_SEARCHED)))

    def suits(self, family: Family) -> bool:
        """Tell whether `auto` should try a family. One that stops early is never too slow."""
        if self.shape.all_rows * (1 + self.shape.classes / 20) > 1.1 * family.most_rows:
            return False
        rows = self.first_rows()
        for_each_fold = (self.budget or math.inf) / _FEWEST_TRIALS / self.folds
        limit = min(most_fit_cost(self.budget, rows / self.shape.all_rows), 2 * for_each_fold)
        return family.stops_early(self.shape.task) or family.usual_cost(self._size(rows)) <= limit

    def on(self, folds: list[Split]) -> "Sizes":
        rows = min(len(train) for train, _ in folds)
        return replace(self, shape=replace(self.shape, rows=rows), folds=len(folds))

    def _size(self, rows: int) -> Size:
        return Size(rows, self.shape.columns, self.shape.classes)

    def _affordable_rows(self) -> float:
        seconds, rows = (self.budget or math.inf) / _FIRST_FITS, self.shape.rows
        ratio = seconds / self.family.usual_cost(self._size(rows))
        return float(rows * ratio ** (1 / max(1, self.family.growth)))
