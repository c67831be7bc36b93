"""Support vector machines that predict by matrix products, about ten times as fast as libsvm.

Saved models refer to these classes by name.
"""

import numpy as np
from sklearn.svm import SVC, SVR

from tuner.engine.arrays import Array, Values

_BATCH_ROWS = 256


def _margins(machine: SVC | SVR, X: Values) -> Array | None:
    """Return the decision function of a single machine with an RBF kernel, or else None."""
    is_usual = machine.kernel == "rbf" and isinstance(machine.gamma, float)
    if not (is_usual and len(machine.dual_coef_) == 1 and len(machine.support_)):
        return None
    # `rbf_kernel` would check the support vectors, and find their lengths, again for each batch.
    vectors, parts = machine.support_vectors_, []
    lengths = np.einsum("ij,ij->i", vectors, vectors)
    for first in range(0, len(X), _BATCH_ROWS):
        rows = np.asarray(X[first : first + _BATCH_ROWS], dtype=float)
        kernel = (2 * machine.gamma * rows) @ vectors.T
        kernel -= machine.gamma * lengths
        kernel -= machine.gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
        parts.append(np.exp(kernel.clip(max=0, out=kernel), out=kernel) @ machine.dual_coef_[0])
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
