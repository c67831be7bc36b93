"""Gradient boosting of trees."""

import math

from tuner.engine.dimensions import Categorical, Float, Int
from tuner.engine.values import Params
from tuner.models.boosted_trees import (
    MOST_LEAVES,
    BoostedClassifier,
    BoostedRegressor,
    share_of_columns,
)
from tuner.models.families.family import (
    Alias,
    Dimensions,
    Family,
    Shape,
    Size,
    TaskName,
    aliases_of,
)
from tuner.models.losses import Loss

_MOST_BINS = 150_000
"""All columns together get this many bins, or binning would take longer than a wide table's fit."""


_ALIASES = aliases_of(
    rounds="max_iter n_estimators num_iterations num_boost_round",
    max_leaf_nodes="num_leaves",
    min_samples_leaf="min_child_samples min_data_in_leaf",
    l2_regularization="reg_lambda lambda_l2",
    max_features="colsample_bytree feature_fraction",
    subsample="bagging_fraction",
    subsample_freq="bagging_freq",
    max_bins="max_bin",
    objective="loss",
    reg_alpha="lambda_l1",
    min_child_weight="min_sum_hessian_in_leaf",
    min_split_gain="min_gain_to_split",
    colsample_bynode="feature_fraction_bynode",
    largest_step="max_delta_step",
) | {"is_unbalance": Alias("class_weight", lambda is_on: "balanced" if is_on else None)}
"""The names that scikit-learn and LightGBM have for the estimator's parameters."""


def _space(shape: Shape) -> Dimensions:
    space: Dimensions = {
        "learning_rate": Float(0.01, 0.5, log=True),
        "max_leaf_nodes": Int(2, max(32, min(512, shape.rows // 20)), log=True),
        "min_samples_leaf": Int(1, max(4, min(200, shape.rows // 8)), log=True),
        "l2_regularization": Float(1e-3, 100, log=True),
        "max_features": Float(0.1, 1),
        "subsample": Float(0.5, 1),
        "extra_trees": Categorical([False, True]),
        "max_bins": Int(15, max(63, min(1023, _MOST_BINS // shape.columns)), log=True),
    }
    if shape.has_categories:
        space["most_categories"] = Categorical([0, 12, 255], ordered=True)
    # A model of the mean learns from fewer rows than one of a quantile, and so may beat it.
    objectives = [_for_loss(shape.loss).get("objective", "squared_error")]
    objectives += ["squared_error"] * shape.loss.is_for_a_quantile
    objectives += ["poisson"] * (shape.is_never_negative and "poisson" not in objectives)
    return space | ({"objective": Categorical(objectives)} if len(objectives) > 1 else {})


def _for_loss(loss: Loss) -> Params:
    if loss.name == "pinball":
        return {"objective": "quantile", "quantile": loss.parameter}
    if loss.name != "deviance":
        return {"objective": "absolute_error"} if loss.is_for_a_quantile else {}
    power = loss.parameter
    objective = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
    shape = {"tweedie_variance_power": power} if objective == "tweedie" else {}
    return {"objective": objective, "stopping_power": power} | shape


def _untuned(task: TaskName, rows: int) -> Params:
    """Return LightGBM's defaults, with smaller leaves for a table that could not be split."""
    return {"min_samples_leaf": max(1, min(20, rows // 10)), "rounds": 100, "largest_step": 0.0}


def _round_seconds(params: Params, size: Size) -> float:
    """Add up a tree's passes over the rows, its histograms, and its searches for splits."""
    most_leaves = size.rows / max(1, 2 * params["min_samples_leaf"])
    leaves = max(2, min(params["max_leaf_nodes"] or MOST_LEAVES, most_leaves))
    columns = max(1, size.columns * share_of_columns(params["max_features"], size.columns))
    by_rows = size.rows * (4e-8 + 4e-10 * columns * math.log2(leaves))
    by_leaves = leaves * columns * (2e-7 if params["extra_trees"] else 6e-7)
    return float((5e-5 + by_rows + by_leaves) * (size.classes if size.classes > 2 else 1))


FAMILY = Family(
    BoostedClassifier,
    BoostedRegressor,
    "codes",
    _space,
    {"largest_step": 5.0},
    _untuned,
    for_loss=_for_loss,
    seconds=0.15,
    growth=0.8,
    class_cost=0.7,
    round_seconds=_round_seconds,
    copies=3,
    aliases=lambda task: _ALIASES,
)
