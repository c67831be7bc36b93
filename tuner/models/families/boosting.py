"""Gradient boosting of trees."""

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tuner.engine.dimensions import Categorical, Float, Int
from tuner.engine.values import Params
from tuner.models.boosted_trees import BoostedClassifier, BoostedRegressor
from tuner.models.families.family import Dimensions, Family, Shape, Task

_MOST_BINS = 150_000
"""In all columns together. Finding them would else take longer than a wide table's fit."""


def _shared_space(shape: Shape) -> Dimensions:
    return {
        "learning_rate": Float(0.01, 0.5, log=True),
        "max_leaf_nodes": Int(2, max(32, min(512, shape.rows // 20)), log=True),
        "min_samples_leaf": Int(1, max(4, min(200, shape.rows // 8)), log=True),
        "l2_regularization": Float(1e-3, 100, log=True),
        "max_features": Float(0.1, 1),
    }


def _space(shape: Shape) -> Dimensions:
    space = _shared_space(shape) | {
        "subsample": Float(0.5, 1),
        "extra_trees": Categorical([False, True]),
        "max_bins": Int(15, max(63, min(1023, _MOST_BINS // shape.columns)), log=True),
    }
    if shape.has_categories:
        space["most_categories"] = Categorical([0, 12, 255], ordered=True)
    objectives = ["squared_error"]
    objectives += ["poisson"] * shape.is_never_negative
    objectives += ["absolute_error"] * ("absolute" in shape.metric)
    return space | ({"objective": Categorical(objectives)} if len(objectives) > 1 else {})


def _untuned(task: Task, rows: int) -> Params:
    """With the usual 20 rows in a leaf, a small table could not be split at all."""
    return {"min_samples_leaf": max(1, min(20, rows // 10))}


_PLAIN = Family(
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    "codes",
    lambda shape: _shared_space(shape) | {"max_iter": Int(30, 400, log=True)},
    # It would stop by a random split, which ignores groups and time and fails on a rare class.
    {"early_stopping": False},
    _untuned,
    scales_target=True,
    seconds=0.3,
    class_cost=1,
)

FAMILY = Family(
    BoostedClassifier,
    BoostedRegressor,
    "codes",
    _space,
    {"largest_step": 5.0},
    lambda task, rows: _untuned(task, rows) | {"rounds": 100, "largest_step": 0.0},
    seconds=0.15,
    growth=0.8,
    class_cost=0.7,
    copies=3,
    plain=_PLAIN,
)
