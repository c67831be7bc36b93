"""Logistic regression and the elastic net."""

from sklearn.linear_model import ElasticNet, LogisticRegression

from tuner.engine.dimensions import Float
from tuner.engine.values import Params
from tuner.models.families.family import Dimensions, Family, Task


def _space(task: Task, rows: int) -> Dimensions:
    if task == "classification":
        return {"C": Float(1e-4, 1e3, log=True)}
    return {"alpha": Float(1e-5, 1, log=True), "l1_ratio": Float(0.01, 1)}


def _untuned(task: Task, rows: int) -> Params:
    """`Ridge()`, in ElasticNet's terms. Its own default predicts a constant for a scaled target."""
    return {"alpha": 1 / rows, "l1_ratio": 0.01} if task == "regression" else {}


FAMILY = Family(LogisticRegression, ElasticNet, "scaled", _space, {"max_iter": 1000}, _untuned)
