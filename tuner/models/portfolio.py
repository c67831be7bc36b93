"""The first trials of a job: settings that are good on many tables, the best for their cost first.

`python -m benchmarks.portfolio` chooses them, on other tables than those that measure the result.
"""

from collections.abc import Mapping
from itertools import cycle

from tuner.engine.dimensions import Categorical, Dimension, Float, Int
from tuner.engine.space import Space
from tuner.engine.values import Params
from tuner.models.families.family import Dimensions, Family, Shape

Entry = tuple[str, Params]
"""The name of a family, and settings for it."""


def _boosting(
    learning_rate: float,
    max_leaf_nodes: int,
    min_samples_leaf: int,
    l2_regularization: float,
    max_features: float,
    subsample: float,
    extra_trees: bool,
    max_bins: int,
    most_categories: int,
    objective: str = "squared_error",
) -> Entry:
    return "boosting", dict(locals())


UNTUNED_BOOSTING = _boosting(0.1, 31, 20, 0.001, 1, 1, False, 255, 255)
"""The first trial, which ensures that a job's model is no worse than default boosting."""

_PORTFOLIO: list[Entry] = [
    UNTUNED_BOOSTING,
    ("linear", {"knots": 2, "C": 0.89, "alpha": 0.012, "l1_ratio": 0.21}),
    ("glm", {"knots": 2, "alpha": 0.01}),
    _boosting(0.12, 17, 10, 0.19, 0.81, 0.68, True, 511, 0),
    _boosting(0.087, 6, 2, 0.074, 0.89, 0.71, False, 255, 12),
    ("svm", {"C": 0.79, "gamma": 0.021, "epsilon": 0.1}),
    ("knn", {"n_neighbors": 10, "weights": "distance", "p": 2}),
    (
        "mlp",
        {
            "knots": 2,
            "hidden_layer_sizes": [256, 128],
            "activation": "relu",
            "alpha": 0.016,
            "learning_rate_init": 0.003,
        },
    ),
    _boosting(0.14, 50, 11, 0.089, 0.53, 0.76, False, 511, 12, "poisson"),
    ("extra_trees", {"max_features": 0.88, "min_samples_leaf": 1}),
    _boosting(0.1, 82, 2, 4.0, 0.29, 0.79, False, 511, 0),
    _boosting(0.094, 122, 5, 0.16, 0.65, 0.9, False, 255, 0, "poisson"),
    (
        "mlp",
        {
            "knots": 2,
            "hidden_layer_sizes": [256, 128],
            "activation": "relu",
            "alpha": 0.074,
            "learning_rate_init": 0.013,
        },
    ),
    ("linear", {"knots": 5, "C": 3.5, "alpha": 0.0037, "l1_ratio": 0.064}),
    ("knn", {"n_neighbors": 24, "weights": "distance", "p": 2}),
    _boosting(0.042, 14, 2, 0.87, 0.49, 0.99, True, 255, 12),
    (
        "mlp",
        {
            "knots": 0,
            "hidden_layer_sizes": [128, 64],
            "activation": "relu",
            "alpha": 0.012,
            "learning_rate_init": 0.0052,
        },
    ),
]


def portfolio(families: Mapping[str, Family], shape: Shape) -> list[Entry]:
    """Return the first trials for these families on a table of this shape.

    A family that has no entry in the portfolio starts in the middle of its space.
    """
    entries = [(name, params) for name, params in _PORTFOLIO if name in families]
    if shape.loss.is_for_a_quantile and "boosting" in families:  # every second one fits that loss
        own = cycle([families["boosting"].for_loss(shape.loss), {}])
        entries = [(n, each | next(own) if n == "boosting" else each) for n, each in entries]
    entries += [(name, {}) for name in families if name not in dict(entries)]
    return [(name, settings_for(families[name], shape, entry)) for name, entry in entries]


def settings_for(family: Family, shape: Shape, entry: Params) -> Params:
    """Return the settings in a family's space that are nearest to an entry of the portfolio."""
    return nearest_in(family.dimensions(shape), family.adapted(entry, shape) if entry else {})


def nearest_in(dimensions: Dimensions, params: Params) -> Params:
    """Return the nearest legal value of each active parameter, or its middle if none is given."""
    nearest = {name: _nearest(each, params.get(name)) for name, each in dimensions.items()}
    position = [each.unit(nearest[name]) or 0.0 for name, each in dimensions.items()]
    return {name: nearest[name] for name in Space(dimensions).params(position)}


def _nearest(dimension: Dimension, value: object) -> object:
    if isinstance(dimension, Float | Int) and isinstance(value, float | int):
        value = type(dimension.value(0.5))(min(max(value, dimension.low), dimension.high))
        return dimension.value(0.5) if dimension.unit(value) is None else value
    if isinstance(dimension, Categorical) and value is not None:
        if value in dimension.choices:
            return value
        return dimension.choices[-1 if dimension.is_ordered else 0]  # a large table has fewer
    return dimension.value(0.5)
