"""Extremely randomised trees: a forest that draws its cuts at random."""

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from tuner.engine.dimensions import Float
from tuner.models.families.family import Dimensions, Family, Shape, leaf_size, with_few_nodes


def _space(shape: Shape) -> Dimensions:
    return {"max_features": Float(0.05, 1), "min_samples_leaf": leaf_size(shape.rows, 0.005)}


FAMILY = Family(
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    "one-hot",
    _space,
    adapted=with_few_nodes,
    scales_target=True,
    most_rows=20_000,
    seconds=0.7,
    growth=1.1,
    class_cost=0.1,
    predicts_slowly=True,
)
