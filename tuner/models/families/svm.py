"""Support vector machines with an RBF kernel."""

from tuner.engine.dimensions import Float
from tuner.engine.values import Params
from tuner.models.families.family import Dimensions, Family, Shape
from tuner.models.support_vectors import QuickSVC, QuickSVR


def _space(shape: Shape) -> Dimensions:
    space: Dimensions = {"C": Float(1e-2, 1e3, log=True), "gamma": Float(1e-4, 3, log=True)}
    return space | ({"epsilon": Float(1e-3, 0.5, log=True)} if shape.task == "regression" else {})


def _adapted(params: Params, shape: Shape) -> Params:
    """Rescale the portfolio's `gamma`, which is for twenty columns, to the table's columns."""
    return params | {"gamma": params["gamma"] * 20 / shape.columns}


FAMILY = Family(
    QuickSVC,
    QuickSVR,
    "scaled",
    _space,
    {"max_iter": 200_000},
    adapted=_adapted,
    scales_target=True,
    logits_grow=True,
    most_rows=5000,
    seconds=0.6,
    growth=2,
    class_cost=0.1,
    predicts_slowly=True,
)
