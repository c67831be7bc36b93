"""What a model family must say of itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tuner.engine.dimensions import Dimension, Int
from tuner.engine.values import Params

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Task = Literal["classification", "regression"]
Dimensions = dict[str, Dimension]
Needs = Literal["scaled", "one-hot", "codes"]
"""What a model needs: scaled numbers and one-hot categories, only the latter, or category codes.
Codes are for an estimator that takes `categorical_features`, as histogram boosting does."""

_LARGEST_LEAF = 500


@dataclass(frozen=True)
class Family:
    """A scikit-learn classifier and regressor, and the space in which to tune them."""

    classifier: "type[BaseEstimator]"
    regressor: "type[BaseEstimator]"
    needs: Needs
    space: Callable[[Task, int], Dimensions]
    """From the task and the rows that one fit sees. Centre each range on a good guess."""
    fixed: Params = field(default_factory=dict)
    untuned: Callable[[Task, int], Params] = lambda task, rows: {}
    """Where the library's defaults would be a straw man for the verdict."""
    scales_target: bool = True
    """Whether its ranges or tolerances presume a target with unit variance."""
    most_rows: float = math.inf
    """Beyond this, `auto` leaves it out as too slow. With 0, it is used only when named."""
    growth: float = 1.0
    """The time of a fit and its scoring grows as the rows to this power."""

    def estimator(self, task: Task) -> "BaseEstimator":
        return (self.classifier if task == "classification" else self.regressor)(**self.fixed)


def leaf_size(rows: int, largest_share: float) -> Int:
    """The range of a tree's `min_samples_leaf`."""
    return Int(1, max(2, min(_LARGEST_LEAF, int(rows * largest_share))), log=True)
