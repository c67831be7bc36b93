"""Support vector machines with an RBF kernel."""

from sklearn.svm import SVC, SVR

from tuner.engine.dimensions import Float
from tuner.models.families.family import Dimensions, Family, Task


def _space(task: Task, rows: int) -> Dimensions:
    space: Dimensions = {"C": Float(1e-2, 1e3, log=True), "gamma": Float(1e-4, 3, log=True)}
    return space | ({"epsilon": Float(1e-3, 0.5, log=True)} if task == "regression" else {})


FAMILY = Family(SVC, SVR, "scaled", _space, {"max_iter": 200_000}, most_rows=5000, growth=2)
