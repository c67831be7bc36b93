"""The model families that a job can name, each with its space and what it needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tuner.engine.dimensions import Categorical, Dimension, Float, Int
from tuner.engine.space import Space, SpaceLike
from tuner.errors import InputError, unknown_name
from tuner.models.preprocessing import Needs

Task = Literal["classification", "regression"]
Dimensions = dict[str, Dimension]

AUTO = "auto"
FAMILY = "model"
"""The parameter that names the family when a job searches several."""

# These decide how a fit runs and not what it learns, so the pool keeps them to itself.
_RESERVED = {"n_jobs", "verbose", "cache_size", "warm_start", "copy_X", "categorical_features"}


@dataclass(frozen=True)
class Family:
    classifier: type
    regressor: type
    needs: Needs
    space: Callable[[Task, int], Dimensions]
    """From the task and the rows that one fit sees."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    untuned: Callable[[Task, int], dict[str, Any]] = lambda task, rows: {}
    """Where the library's defaults would be a straw man for the verdict."""
    scales_target: bool = True
    """Whether its ranges or tolerances presume a target with unit variance."""
    most_rows: float = math.inf
    """Beyond this, `auto` leaves it out as too slow."""
    growth: float = 1.0
    """The time of a fit and its scoring grows as the rows to this power."""

    def estimator(self, task: Task) -> Any:
        return (self.classifier if task == "classification" else self.regressor)(**self.fixed)


def _linear(task: Task, rows: int) -> Dimensions:
    if task == "classification":
        return {"C": Float(1e-4, 1e3, log=True)}
    return {"alpha": Float(1e-5, 1, log=True), "l1_ratio": Float(0.01, 1)}


def _untuned_linear(task: Task, rows: int) -> dict[str, Any]:
    """`Ridge()`, in ElasticNet's terms. Its own default predicts a constant for a scaled target."""
    return {"alpha": 1 / rows, "l1_ratio": 0.01} if task == "regression" else {}


def _svm(task: Task, rows: int) -> Dimensions:
    space: Dimensions = {"C": Float(1e-2, 1e3, log=True), "gamma": Float(1e-4, 3, log=True)}
    return space | ({"epsilon": Float(1e-3, 0.5, log=True)} if task == "regression" else {})


def _knn(task: Task, rows: int) -> Dimensions:
    return {
        "n_neighbors": Int(1, max(1, min(100, rows // 3)), log=True),
        "weights": Categorical(["uniform", "distance"]),
        "p": Int(1, 2),
    }


def _leaf_size(rows: int, share: float) -> Int:
    return Int(1, max(2, min(500, int(rows * share))), log=True)


def _tree(task: Task, rows: int) -> Dimensions:
    return {
        "max_depth": Int(2, 30, log=True),
        "min_samples_leaf": _leaf_size(rows, 0.1),
        "max_features": Float(0.3, 1),
        "ccp_alpha": Float(1e-6, 0.05, log=True),
    }


def _forest(task: Task, rows: int) -> Dimensions:
    return {
        "max_features": Float(0.05, 1),
        "min_samples_leaf": _leaf_size(rows, 0.02),
        "max_samples": Float(0.4, 1),
    }


def _boosting(task: Task, rows: int) -> Dimensions:
    return {
        "learning_rate": Float(0.01, 0.5, log=True),
        "max_iter": Int(30, 400, log=True),
        "max_leaf_nodes": Int(3, max(8, min(128, rows // 20)), log=True),
        "min_samples_leaf": Int(1, max(4, min(200, rows // 8)), log=True),
        "l2_regularization": Float(1e-3, 100, log=True),
        "max_features": Float(0.2, 1),
    }


def _mlp(task: Task, rows: int) -> Dimensions:
    return {
        "hidden_layer_sizes": Categorical([[16], [32], [64], [64, 32], [128, 64]], ordered=True),
        "activation": Categorical(["relu", "tanh"]),
        "alpha": Float(1e-5, 10, log=True),
        "learning_rate_init": Float(3e-4, 3e-2, log=True),
    }


def _untuned_boosting(task: Task, rows: int) -> dict[str, Any]:
    """With the usual 20 rows in a leaf, a small table could not be split at all."""
    return {"min_samples_leaf": max(1, min(20, rows // 10))}


FAMILIES = {
    "linear": Family(
        LogisticRegression, ElasticNet, "scaled", _linear, {"max_iter": 1000}, _untuned_linear
    ),
    "svm": Family(SVC, SVR, "scaled", _svm, {"max_iter": 200_000}, most_rows=5000, growth=2),
    "knn": Family(
        KNeighborsClassifier,
        KNeighborsRegressor,
        "scaled",
        _knn,
        scales_target=False,
        most_rows=10_000,
        growth=2,
    ),
    "tree": Family(DecisionTreeClassifier, DecisionTreeRegressor, "one-hot", _tree, growth=1.2),
    "forest": Family(
        RandomForestClassifier,
        RandomForestRegressor,
        "one-hot",
        _forest,
        most_rows=20_000,
        growth=1.2,
    ),
    "boosting": Family(
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
        "codes",
        _boosting,
        # It would stop by a random split, which ignores groups and time and fails on a rare class.
        {"early_stopping": False},
        _untuned_boosting,
    ),
    "mlp": Family(MLPClassifier, MLPRegressor, "scaled", _mlp, most_rows=2000),
}


def check_model_name(model: str) -> None:
    if model != AUTO and model not in FAMILIES:
        raise unknown_name("model", model, [AUTO, *FAMILIES])


def most_searched_rows(model: str, columns: int, time_budget: float | None) -> int:
    """Enough to rank settings, and few enough to try dozens of them in the time."""
    rows = min(100_000, 100 * (time_budget or math.inf) * min(1, 20 / columns))
    return int(max(5000, rows if model == AUTO else min(rows, 2 * FAMILIES[model].most_rows)))


def first_trials(space: Space) -> list[dict[str, Any]]:
    """For a search over several families, one trial of each."""
    return [{FAMILY: axis.dimension.value(0)} for axis in space.axes if axis.name == FAMILY]


def search_space(
    model: str, task: Task, rows: int, all_rows: int, given: SpaceLike | None
) -> Space:
    """The job's own space, checked against the model, or else one for fits on `rows` rows."""
    if given is None and model == AUTO:
        return Space(
            [
                {FAMILY: Categorical([name]), **family.space(task, rows)}
                for name, family in FAMILIES.items()
                if all_rows <= family.most_rows
            ]
        )
    if given is None:
        return Space(FAMILIES[model].space(task, rows))
    space = Space(given)
    if model == AUTO:
        raise InputError("A space belongs to one model, so name the model too.")
    allowed = sorted(FAMILIES[model].estimator(task).get_params().keys() - _RESERVED)
    for name in space.names:
        if name not in allowed:
            raise unknown_name(f"{model} parameter", name, allowed)
    return space
