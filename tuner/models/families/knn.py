"""Nearest neighbours."""

from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tuner.engine.dimensions import Categorical, Int
from tuner.models.families.family import Dimensions, Family, Shape


def _space(shape: Shape) -> Dimensions:
    return {
        "n_neighbors": Int(1, max(1, min(100, shape.rows // 3)), log=True),
        "weights": Categorical(["uniform", "distance"]),
        "p": Int(1, 2),
    }


FAMILY = Family(
    KNeighborsClassifier,
    KNeighborsRegressor,
    "scaled",
    _space,
    most_rows=10_000,
    growth=2,
    predicts_slowly=True,
)
