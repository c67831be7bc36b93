"""Logistic regression and the elastic net, with splines so that each column may bend."""

from functools import partial

from sklearn.linear_model import ElasticNet, LogisticRegression

from tuner.engine.dimensions import Float
from tuner.engine.values import Params
from tuner.models.families.family import Alias, Dimensions, Family, Shape, TaskName, splines


def _space(shape: Shape) -> Dimensions:
    if shape.task == "classification":
        return splines(shape) | {"C": Float(1e-4, 1e3, log=True)}
    return splines(shape) | {"alpha": Float(1e-5, 1, log=True), "l1_ratio": Float(0.01, 1)}


def _untuned(task: TaskName, rows: int) -> Params:
    """Return `Ridge()` in ElasticNet's terms, whose own default predicts a constant here."""
    return {"alpha": 1 / rows, "l1_ratio": 0.01} if task == "regression" else {}


def _aliases(task: TaskName) -> dict[str, Alias]:
    """From version 1.10, scikit-learn's logistic regression takes `alpha`, which is 1 / `C`."""
    if task == "classification" and "alpha" in LogisticRegression().get_params():
        return {"C": Alias("alpha", lambda C: 1 / C)}
    return {}


FAMILY = Family(
    LogisticRegression,
    partial(ElasticNet, alpha=0.001, precompute=True),
    "linear",
    _space,
    {"max_iter": 200},
    _untuned,
    scales_target=True,
    logits_grow=True,
    seconds=0.025,
    class_cost=0.07,
    aliases=_aliases,
)
