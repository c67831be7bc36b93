"""Train a small neural network's weights with `minimize`, without gradients."""

import numpy as np
from sklearn.datasets import make_moons

from tuner import minimize

HIDDEN = 5
X, y = make_moons(400, noise=0.15, random_state=0)
train, test = slice(200), slice(200, None)


def logits(weights, rows):
    """For each particle's weights (a row each), the network's output on every data row."""
    first, bias, second, offset = np.split(weights, [2 * HIDDEN, 3 * HIDDEN, 4 * HIDDEN], axis=1)
    hidden = np.tanh(rows @ first.reshape(-1, 2, HIDDEN) + bias[:, None])
    return (hidden * second[:, None]).sum(axis=2) + offset


def log_loss(weights):
    return np.logaddexp(0, (1 - 2 * y[train]) * logits(weights, X[train])).mean(axis=1)


result = minimize(log_loss, [(-6, 6)] * (4 * HIDDEN + 1), max_evals=20_000, vectorized=True, seed=0)
accuracy = ((logits(result.x[None], X[test])[0] > 0) == y[test]).mean()
print(f"training loss {result.fun:.3f}, accuracy on new rows {accuracy:.1%}")
