"""A neural network: the multi-layer perceptron."""

from itertools import pairwise

import numpy as np

from tuner.engine.dimensions import Categorical, Float
from tuner.engine.values import Params
from tuner.models.families.family import Dimensions, Family, Shape, Size, TaskName, splines
from tuner.models.network import NetworkClassifier, NetworkRegressor, batch_size_for, rounds_for

_LAYERS = [[16], [32], [64], [64, 32], [128, 64], [128, 128, 64], [256, 128], [256, 256, 128]]


def _space(shape: Shape) -> Dimensions:
    return splines(shape) | {
        "hidden_layer_sizes": Categorical(_LAYERS, ordered=True),
        "activation": Categorical(["relu", "tanh"]),
        "alpha": Float(1e-5, 10, log=True),
        "learning_rate_init": Float(3e-4, 3e-2, log=True),
    }


def _untuned(task: TaskName, rows: int) -> Params:
    """Return the rounds for scikit-learn's default of 200 epochs, or for fewer on a large table."""
    return {"rounds": min(rounds_for(200, rows), 400)}


def _round_seconds(params: Params, size: Size) -> float:
    """Each weight costs something for each batch, and a little for each of the batch's rows."""
    widths = [size.columns, *np.ravel(params["hidden_layer_sizes"]), max(1, size.classes)]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    return float(0.004 + weights * (8e-8 + 1.8e-9 * batch_size_for(size.rows)))


FAMILY = Family(
    NetworkClassifier,
    NetworkRegressor,
    "scaled",
    _space,
    untuned=_untuned,
    seconds=0.4,
    growth=0.5,
    round_seconds=_round_seconds,
    copies=6,
)
