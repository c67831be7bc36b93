"""A multi-layer perceptron."""

from sklearn.neural_network import MLPClassifier, MLPRegressor

from tuner.engine.dimensions import Categorical, Float
from tuner.models.families.family import Dimensions, Family, Task


def _space(task: Task, rows: int) -> Dimensions:
    return {
        "hidden_layer_sizes": Categorical([[16], [32], [64], [64, 32], [128, 64]], ordered=True),
        "activation": Categorical(["relu", "tanh"]),
        "alpha": Float(1e-5, 10, log=True),
        "learning_rate_init": Float(3e-4, 3e-2, log=True),
    }


FAMILY = Family(MLPClassifier, MLPRegressor, "scaled", _space, most_rows=2000)
