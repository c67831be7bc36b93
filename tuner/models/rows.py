"""A table's rows, with everything that belongs to a row sliced together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Indices, Values


@dataclass(frozen=True)
class Rows:
    """Some rows of a job's table. Every array field has one entry for each of these rows."""

    features: pd.DataFrame
    """The features of the whole table. `X` has those of these rows."""
    y: Values
    """The target: amounts, or each row's class by its index."""
    weights: Array | None = None
    """How much each row counts, with a mean of 1 over the table."""
    entities: Indices | None = None
    """A code for the customer, patient or other group that each row belongs to."""
    times: Array | None = None
    """How many usual steps of time each row comes after the first, or NaN if it has no time."""
    positions: Indices | None = None
    """Where these rows are in the table, or None if they are the whole table."""
    exposure: Array | None = None
    """How much time or other exposure each row's target was counted over."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, which: Indices) -> "Rows":
        """Return the rows at these places among these rows."""
        sliced = {"positions": which} | {
            name: values[which] for name, values in vars(self).items() if type(values) is np.ndarray
        }
        return replace(self, **sliced)  # type: ignore[arg-type]

    @cached_property
    def X(self) -> pd.DataFrame:
        """These rows' features. They are taken only when needed, since scoring never does."""
        return self.features if self.positions is None else self.features.iloc[self.positions]

    @cached_property
    def per_exposure(self) -> "Rows":
        """These rows as models learn from them: as rates, weighted by their exposure."""
        if self.exposure is None or not len(self):
            return self
        weights = self.weights_or_ones * self.exposure
        return replace(
            self, y=self.y / self.exposure, weights=weights / weights.mean(), exposure=None
        )

    def as_input(self, exposure: str | None) -> pd.DataFrame:
        """Return what a delivered model takes: the features, and any exposure under this name."""
        return self.X.assign(**{exposure: self.exposure}) if exposure else self.X

    def times_exposure(self, rates: Array) -> Array:
        return rates if self.exposure is None else rates * self.exposure

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights
