"""What the evaluators of a search and of a table's job share, whose steps are folds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from tuner.engine.trial import Measurement, Outcome, TrialStatus

Data = Any
"""Whatever an estimator takes as X or y: an array, a frame, a sparse matrix or a list."""


class MeanOverFolds:
    """The part of an `Evaluator` that makes a trial's score the mean of its steps."""

    def outcome(
        self, status: TrialStatus, measured: Mapping[int, Measurement], error: str | None
    ) -> Outcome:
        folds = sorted(measured)
        scores = [measured[fold].score for fold in folds]
        details = {
            "folds": [measured[fold].details for fold in folds if measured[fold].details],
            "smooth": [each for fold in folds if (each := measured[fold].smooth) is not None],
        }
        return Outcome(
            status,
            # NumPy's mean, so that it equals cross_val_score's to the last digit.
            score=float(np.mean(scores)) if status == "complete" else None,
            folds=folds,
            fold_scores=scores,
            seconds=sum(each.seconds for each in measured.values()),
            error=error,
            details={name: values for name, values in details.items() if values} or None,
        )


def size_in_bytes(X: Data) -> float:
    """Estimate the memory that `X` takes. Anything without a shape counts as infinite."""
    if scipy.sparse.issparse(X):
        return 12.0 * int(X.nnz)
    if isinstance(X, np.ndarray):
        return X.nbytes
    return 8.0 * float(np.prod(X.shape)) if hasattr(X, "shape") else np.inf
