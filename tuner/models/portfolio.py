"""The first trials of a job: settings that are good on many tables, the best for their cost first.

`python -m benchmarks.portfolio` ranks such settings. docs/benchmarks.md says how these were chosen.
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


def _network(
    knots: int,
    hidden_layer_sizes: list[int],
    activation: str,
    alpha: float,
    learning_rate_init: float,
) -> Entry:
    return "mlp", dict(locals())


UNTUNED_BOOSTING = _boosting(0.1, 31, 20, 0.001, 1, 1, False, 255, 255)
"""One of the first trials, so that a job's model is no worse than default boosting."""

_PORTFOLIO: list[Entry] = [
    UNTUNED_BOOSTING,
    ("linear", {"knots": 5, "C": 1.5, "alpha": 0.0037, "l1_ratio": 0.064}),
    ("glm", {"knots": 2, "alpha": 0.01}),
    _boosting(0.087, 6, 2, 0.074, 0.89, 0.71, False, 255, 12),
    _network(2, [64, 32], "tanh", 0.03, 0.01),
    _boosting(0.14, 50, 11, 0.089, 0.53, 0.76, False, 511, 12, "poisson"),
    _boosting(0.12, 17, 10, 0.19, 0.81, 0.68, True, 511, 0),
    ("svm", {"C": 2.5, "gamma": 0.021, "epsilon": 0.1}),
    _network(2, [256, 128], "relu", 0.016, 0.003),
    _boosting(0.1, 128, 3, 1, 0.9, 0.9, True, 255, 0),
    ("extra_trees", {"max_features": 0.88, "min_samples_leaf": 1}),
    _boosting(0.094, 122, 5, 0.16, 0.65, 0.9, False, 255, 0, "poisson"),
    ("knn", {"n_neighbors": 10, "weights": "distance", "p": 2}),
    _boosting(0.042, 14, 2, 0.87, 0.49, 0.99, True, 255, 12),
    _boosting(0.08, 16, 30, 20, 0.4, 0.8, False, 63, 255),
    _boosting(0.1, 82, 2, 4.0, 0.29, 0.79, False, 511, 0),
    _network(0, [128, 64], "relu", 0.012, 0.0052),
    _network(12, [64, 32], "relu", 0.03, 0.005),
    ("linear", {"knots": 2, "C": 0.3, "alpha": 0.012, "l1_ratio": 0.21}),
    ("linear", {"knots": 12, "C": 0.3, "alpha": 0.01, "l1_ratio": 0.3}),
    ("forest", {"max_features": 0.3, "min_samples_leaf": 3, "max_samples": 0.7}),
]
_MANY_CLASSES = 8
"""With so many classes, boosting's tree for each makes it the slowest family. So only two of its
entries come early, and the others wait until those have shown whether it is of use."""


def portfolio(families: Mapping[str, Family], shape: Shape) -> list[Entry]:
    """Return the first trials for these families on a table of this shape.

    A family that has no entry in the portfolio starts in the middle of its space.
    """
    entries = [(name, params) for name, params in _PORTFOLIO if name in families]
    if shape.loss.is_for_a_quantile and "boosting" in families:  # every second one fits that loss
        own = cycle([families["boosting"].for_loss(shape.loss), {}])
        entries = [(n, each | next(own) if n == "boosting" else each) for n, each in entries]
    if shape.classes >= _MANY_CLASSES:
        slow = [entry for entry in entries if entry[0] == "boosting"]
        quick = [entry for entry in entries if entry not in slow]
        entries = quick[:3] + slow[:2] + quick[3:] + slow[2:]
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
