"""Gradient boosting of trees."""

from tuner.engine.dimensions import Categorical, Float, Int
from tuner.engine.values import Params
from tuner.models.boosted_trees import BoostedClassifier, BoostedRegressor
from tuner.models.families.family import Alias, Dimensions, Family, Shape, TaskName, aliases_of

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
    objectives = ["squared_error"]
    objectives += ["poisson"] * shape.is_never_negative
    objectives += ["absolute_error"] * (shape.loss == "absolute_error")
    return space | ({"objective": Categorical(objectives)} if len(objectives) > 1 else {})


def _untuned(task: TaskName, rows: int) -> Params:
    """Return LightGBM's defaults, with smaller leaves for a table that could not be split."""
    return {"min_samples_leaf": max(1, min(20, rows // 10)), "rounds": 100, "largest_step": 0.0}


FAMILY = Family(
    BoostedClassifier,
    BoostedRegressor,
    "codes",
    _space,
    {"largest_step": 5.0},
    _untuned,
    seconds=0.15,
    growth=0.8,
    class_cost=0.7,
    copies=3,
    aliases=lambda task: _ALIASES,
)
