"""A single decision tree."""

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tuner.engine.dimensions import Float, Int
from tuner.models.families.family import Dimensions, Family, Shape, leaf_size


def _space(shape: Shape) -> Dimensions:
    return {
        "max_depth": Int(2, 30, log=True),
        "min_samples_leaf": leaf_size(shape.rows, 0.1),
        "max_features": Float(0.3, 1),
        "ccp_alpha": Float(1e-6, 0.05, log=True),
    }


FAMILY = Family(
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    "one-hot",
    _space,
    scales_target=True,
    seconds=0.03,
    growth=1.2,
)
