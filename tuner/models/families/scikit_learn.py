"""Any classifier or regressor that scikit-learn lists, as a family that takes the user's space."""

import math
from functools import cache

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import all_estimators, get_tags

from tuner.errors import InputError
from tuner.models.families.family import Family, Needs

_ALL_PAIRS_MODULES = "gaussian_process", "kernel_ridge", "semi_supervised"
"""These estimators hold a number for every pair of rows in memory."""
_MOST_ROWS_FOR_ALL_PAIRS = 10_000
_KERNEL_MODULES = "svm", "neighbors", *_ALL_PAIRS_MODULES
"""The time of these estimators grows at least as the square of the rows."""
_MOST_KERNEL_ROWS = 5000


@cache
def estimators() -> dict[str, type[BaseEstimator]]:
    return dict(all_estimators(["classifier", "regressor"]))


def family_of(name: str) -> Family:
    """Describe one of the `estimators`. Its parameters keep scikit-learn's meaning and defaults."""
    maker = estimators()[name]
    try:
        tags = get_tags(estimator := maker())
    except (TypeError, AttributeError):
        raise InputError(
            f"{name} wraps other estimators, which a space cannot hold. Use a tuner.Family."
        ) from None
    module = maker.__module__.split(".")[1]
    if not (tags.target_tags.single_output and tags.input_tags.two_d_array):
        raise InputError(f"{name} does not predict one target from several columns.")
    needs: Needs = "one-hot" if module in ("tree", "ensemble") else "scaled"
    # Histogram boosting would stop early by a split of its own, which ignores groups and time.
    is_histogram = "categorical_features" in estimator.get_params()
    is_kernel = module in _KERNEL_MODULES and not name.startswith("Linear")
    is_classifier = isinstance(estimator, ClassifierMixin)
    return Family(
        classifier=maker if is_classifier else None,
        regressor=None if is_classifier else maker,
        needs="codes" if is_histogram else "positive" if tags.input_tags.positive_only else needs,
        fixed={"early_stopping": False} if is_histogram else {},
        most_rows=_MOST_KERNEL_ROWS if is_kernel else math.inf,
        row_limit=_MOST_ROWS_FOR_ALL_PAIRS if module in _ALL_PAIRS_MODULES else math.inf,
        growth=2 if is_kernel else 1,
        seconds=1.0 if is_kernel or module == "ensemble" else 0.1,
        name=name,
    )
