"""A random forest."""

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tuner.engine.dimensions import Float
from tuner.models.families.family import Dimensions, Family, Shape, leaf_size, with_few_nodes


def _space(shape: Shape) -> Dimensions:
    return {
        "max_features": Float(0.05, 1),
        "min_samples_leaf": leaf_size(shape.rows, 0.02),
        "max_samples": Float(0.4, 1),
    }


FAMILY = Family(
    RandomForestClassifier,
    RandomForestRegressor,
    "one-hot",
    _space,
    adapted=with_few_nodes,
    scales_target=True,
    most_rows=20_000,
    seconds=1.0,
    growth=1.2,
    class_cost=0.1,
    predicts_slowly=True,
)
