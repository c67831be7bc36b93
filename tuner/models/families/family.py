"""What a model family must say of itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tuner.engine.dimensions import Categorical, Dimension, Int
from tuner.engine.values import Params

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Task = Literal["classification", "regression"]
Dimensions = dict[str, Dimension]
Needs = Literal["codes", "one-hot", "scaled", "linear"]
"""The form in which a model takes a table.

codes     categories as codes, for an estimator with `categorical_features`; numbers keep their gaps
one-hot   categories as one-hot columns; gaps are filled
scaled    the same, with numbers standardised and their long tails drawn in
linear    the same, but numbers are only standardised, and text stays sparse
"""

KNOTS = "knots"
"""A parameter of the preprocessing: with so many knots, each number gets splines."""

_LARGEST_LEAF = 500
_MOST_NODE_CELLS = 40_000
_MOST_SPLINES, _MOST_SPLINE_CELLS = 800, 60_000_000
_USUAL_ROWS, _USUAL_COLUMNS = 5000, 20


@dataclass(frozen=True)
class Shape:
    """What a family may know of a job's table."""

    task: Task
    metric: str
    rows: int
    """Those that one fit of the search sees."""
    all_rows: int
    columns: int
    """Roughly, after preprocessing."""
    classes: int = 0
    has_categories: bool = False
    is_never_negative: bool = False
    """Said of a regression's target."""


@dataclass(frozen=True)
class Family:
    """A scikit-learn classifier and regressor, and the space in which to tune them."""

    classifier: "Callable[..., BaseEstimator]"
    regressor: "Callable[..., BaseEstimator]"
    needs: Needs
    space: Callable[[Shape], Dimensions]
    """Centre each range on a good guess."""
    fixed: Params = field(default_factory=dict)
    untuned: Callable[[Task, int], Params] = lambda task, rows: {}
    """For a fit on so many rows, where the library's defaults would be a straw man."""
    adapted: Callable[[Params, Shape], Params] = lambda params, shape: params
    """The portfolio's settings for one table, where what is good depends on its shape."""
    scales_target: bool = True
    """Whether its ranges or tolerances presume a target with unit variance."""
    logits_grow: bool = False
    """Whether the same settings make it much surer of itself when it has more rows."""
    most_rows: float = math.inf
    """Beyond this, `auto` leaves it out as too slow. With 0, it is used only when named."""
    seconds: float = 0.1
    """Roughly, for a fit on 5,000 rows of 20 columns."""
    growth: float = 1.0
    """The time of a fit, or of each of its rounds, grows as the rows to this power."""
    class_cost: float = 0.05
    """Each class after the second adds this share to the time."""
    copies: int = 1
    """Where fits differ by their seeds, a blend averages so many, times the member's weight."""
    plain: "Family | None" = None
    """scikit-learn's own estimator, where the family has another. It serves a space that names its
    parameters, the jobs of version 0.1, and a machine on which the other does not load."""

    def estimator(self, task: Task) -> "BaseEstimator":
        return (self.classifier if task == "classification" else self.regressor)(**self.fixed)

    @property
    def stops_early(self) -> bool:
        return "rounds" in self.estimator("regression").get_params()

    def likely_seconds(self, shape: Shape, rows: float) -> float:
        """A guess for before any fit has been timed."""
        width = (shape.columns + _USUAL_COLUMNS / 2) / (1.5 * _USUAL_COLUMNS)
        classes = 1 + self.class_cost * max(0, shape.classes - 2)
        return float(self.seconds * (rows / _USUAL_ROWS) ** max(1, self.growth) * width * classes)


def leaf_size(rows: int, largest_share: float) -> Int:
    """The range of a tree's `min_samples_leaf`."""
    return Int(1, max(2, min(_LARGEST_LEAF, int(rows * largest_share))), log=True)


def with_few_nodes(params: Params, shape: Shape) -> Params:
    """Leaves so large that a forest stays quick to save and to load."""
    least = math.ceil(shape.all_rows * (shape.classes + 8) / _MOST_NODE_CELLS)
    return params | {"min_samples_leaf": max(params["min_samples_leaf"], least)}


def splines(shape: Shape) -> Dimensions:
    """The parameter `knots`, as far as the table's size allows splines."""
    most = min(_MOST_SPLINES, _MOST_SPLINE_CELLS / shape.all_rows) / shape.columns
    choices = [knots for knots in (0, 2, 5, 12, 30) if knots < most]
    return {KNOTS: Categorical(choices, ordered=True)} if len(choices) > 1 else {}
