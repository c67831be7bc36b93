"""Transformers from each kind of column to 32-bit numbers.

Saved models refer to them by name, so they stay where they are.
"""

from collections.abc import Iterable

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from tuner.engine.arrays import Values


class Encoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that returns arrays, whatever scikit-learn's `transform_output` is set to."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Values:
        given = [] if input_features is None else list(input_features)
        return np.array(list(self._names(given)), dtype=object)

    def _names(self, given: list[str]) -> Iterable[str]:
        """Return the names of the output columns, from those of the input columns."""
        return given
