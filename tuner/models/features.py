"""Applying fitted preprocessing quickly, and only once where several members have the same.

For one row, scikit-learn's containers and pandas' indexing take far longer than the arithmetic.
So the usual steps are taken apart here, and any other step is asked for its own `transform`.
"""

import pickle
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from tuner.engine.arrays import Array
from tuner.models.encoders.categories import Coded, RankEncoder, coded
from tuner.models.encoders.text import NGrams, Topics, ngram_counts
from tuner.models.preprocessing import Matrix, as_numbers, date_parts, stacked

Result = TypeVar("Result")

_MOST_KEPT_TEXTS = 50_000
"""The n-grams of more texts are counted again for each encoder, which bounds the memory."""


def share_equal_steps(unions: Iterable[FeatureUnion]) -> None:
    """Make fitted blocks, and steps of blocks, the same object wherever they pickle alike."""
    by_content, by_identity = dict[bytes, BaseEstimator](), dict[BaseEstimator, BaseEstimator]()

    def shared(step: BaseEstimator) -> BaseEstimator:
        if step not in by_identity:
            if isinstance(step, Pipeline):
                step.steps = [(name, shared(each)) for name, each in step.steps]
            by_identity[step] = by_content.setdefault(pickle.dumps(step), step)
        return by_identity[step]

    for union in unions:
        union.transformer_list = [(name, shared(block)) for name, block in union.transformer_list]


class Preprocessor:
    """Applies fitted steps to one frame of typed rows, and remembers what each has made."""

    def __init__(self, X: pd.DataFrame) -> None:
        self._X, self._results = X, dict[Hashable, object]()
        self._stack: tuple[list[BaseEstimator], Matrix] | None = None

    def features(self, step: BaseEstimator) -> pd.DataFrame | Matrix:
        """Return what `step.transform` would. The caller must not change it."""
        if type(step) is not FeatureUnion or step.transformer_weights:
            return self._applied(step, self._X)
        # A stack is large, so only the latest is kept. A member's copies follow one another.
        blocks = [block for _, block in step.transformer_list]
        if not self._stack or self._stack[0] != blocks:
            self._stack = blocks, stacked([self._applied(block, self._X) for block in blocks])
        return self._stack[1]

    def _once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self._results:
            self._results[key] = make()
        return cast(Result, self._results[key])

    def _applied(self, step: BaseEstimator, given: Matrix) -> Matrix:
        if type(step) is Pipeline:
            for _, each in step.steps:
                given = self._applied(each, given)
            return given
        # An input is the frame or a remembered result, so no other object can have its id.
        return self._once((id(step), id(given)), lambda: self._transformed(step, given))

    def _transformed(self, step: BaseEstimator, given: Matrix) -> Matrix:
        if type(step) is FunctionTransformer and step.func is None:
            return given
        if given is not self._X:
            return step.transform(given)
        if isinstance(step, RankEncoder):
            return step.encoded({name: self._coded(name) for name in step.ranks_}, len(given))
        if isinstance(step, NGrams | Topics) and len(given) <= _MOST_KEPT_TEXTS:
            texts = self._columns[step.column]
            counts = self._once(("n-grams", step.column), lambda: list(ngram_counts(texts)))
            return step.encoded(counts)
        if type(step) is FunctionTransformer and step.func is as_numbers:
            return self._numbers(**step.kw_args)
        return step.transform(given)

    @cached_property
    def _columns(self) -> dict[str, ExtensionArray]:
        """The frame's columns. Those of numbers are NumPy's arrays, which serve alike."""
        # The public ways to a column make a Series, which takes longer than all else we do with it.
        return dict(zip(self._X.columns.tolist(), self._X._iter_column_arrays(), strict=True))  # type: ignore[operator]

    def _coded(self, name: str) -> Coded:
        return self._once(("words", name), lambda: coded(self._columns[name]))

    def _numbers(self, numbers: list[str], dates: list[str]) -> Array:
        rows = [self._columns[name] for name in numbers]
        rows += [part for name in dates for part in date_parts(self._columns[name]).T]
        return np.array(rows, dtype=float).T
