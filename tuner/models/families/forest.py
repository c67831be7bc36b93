"""A random forest."""

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tuner.engine.dimensions import Float
from tuner.models.families.family import Dimensions, Family, Task, leaf_size


def _space(task: Task, rows: int) -> Dimensions:
    return {
        "max_features": Float(0.05, 1),
        "min_samples_leaf": leaf_size(rows, 0.02),
        "max_samples": Float(0.4, 1),
    }


FAMILY = Family(
    RandomForestClassifier, RandomForestRegressor, "one-hot", _space, most_rows=20_000, growth=1.2
)
