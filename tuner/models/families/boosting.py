"""Histogram gradient boosting."""

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tuner.engine.dimensions import Float, Int
from tuner.engine.values import Params
from tuner.models.families.family import Dimensions, Family, Task


def _space(task: Task, rows: int) -> Dimensions:
    return {
        "learning_rate": Float(0.01, 0.5, log=True),
        "max_iter": Int(30, 400, log=True),
        "max_leaf_nodes": Int(3, max(8, min(128, rows // 20)), log=True),
        "min_samples_leaf": Int(1, max(4, min(200, rows // 8)), log=True),
        "l2_regularization": Float(1e-3, 100, log=True),
        "max_features": Float(0.2, 1),
    }


def _untuned(task: Task, rows: int) -> Params:
    """With the usual 20 rows in a leaf, a small table could not be split at all."""
    return {"min_samples_leaf": max(1, min(20, rows // 10))}


FAMILY = Family(
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    "codes",
    _space,
    # It would stop by a random split, which ignores groups and time and fails on a rare class.
    {"early_stopping": False},
    _untuned,
)
