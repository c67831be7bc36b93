"""Support vector machines that predict by matrix products, about ten times as fast as libsvm.

Saved models refer to these classes by name.
"""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR
from sklearn.utils import gen_batches

from tuner.engine.arrays import Array, Values

_BATCH_ROWS = 256


def _margins(machine: SVC | SVR, X: Values) -> Array | None:
    """Return the decision function of a single machine with an RBF kernel, or else None."""
    is_usual = machine.kernel == "rbf" and isinstance(machine.gamma, float)
    if not (is_usual and len(machine.dual_coef_) == 1 and len(machine.support_)):
        return None
    parts = [
        rbf_kernel(X[rows], machine.support_vectors_, machine.gamma) @ machine.dual_coef_[0]
        for rows in gen_batches(len(X), _BATCH_ROWS)
    ]
    return np.asarray(np.concatenate(parts) + machine.intercept_[0])


class QuickSVC(SVC):
    """An `SVC` that computes its decision function by matrix products where it can."""

    def decision_function(self, X: Values) -> Array:
        margins = _margins(self, X)
        return super().decision_function(X) if margins is None else margins


class QuickSVR(SVR):
    """An `SVR` that predicts by matrix products where it can."""

    def predict(self, X: Values) -> Array:
        margins = _margins(self, X)
        return super().predict(X) if margins is None else margins
