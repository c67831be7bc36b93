"""What a model says of some rows: first as it comes, and then as a user would get it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Indices, Values
from tuner.models.calibration import Spread


@dataclass(frozen=True)
class Output:
    """A model's raw output: a regressor's amounts, or a classifier's logits for each class."""

    standardised: Array
    spread: Spread
    """What was taken out of the values to standardise them."""

    @classmethod
    def of_amounts(cls, amounts: Values) -> "Output":
        return cls(np.asarray(amounts, dtype=float), Spread.none(1))

    @classmethod
    def of_probabilities(cls, chances: Array) -> "Output":
        logits = np.log(chances.clip(1e-300))
        return cls(logits - logits.mean(axis=1, keepdims=True), Spread.none(chances.shape[1]))

    @classmethod
    def joined(cls, parts: "Sequence[Output]") -> "Output":
        """Put several models' rows one after the other. Logits get their mean spread."""
        if parts[0].standardised.ndim == 1:
            return cls.of_amounts(np.concatenate([part.values for part in parts]))
        centre = np.mean([part.spread.centre for part in parts], axis=0)
        scale = float(np.mean([part.spread.scale for part in parts]))
        return cls(np.concatenate([part.standardised for part in parts]), Spread(centre, scale))

    @property
    def values(self) -> Array:
        """The amounts or the logits on their own scale."""
        return self.standardised * self.spread.scale + self.spread.centre


@dataclass(frozen=True)
class Predictions:
    """Predictions as a metric scores them."""

    values: Values
    """Amounts, or each row's class by its index."""
    probabilities: Array | None = None
    """A column for every class of the table, also for those that the model never saw."""

    @classmethod
    def guess(cls, y: Values, classes: int, count: int) -> "Predictions":
        """Make up so many plausible predictions of this target, to try a metric on."""
        if not classes:
            return cls((y.mean() or 1) + (y.max() - y.mean()) * (np.arange(count) % 7) / 14)
        labels, rates = np.arange(count) % classes, np.bincount(y, minlength=classes) / len(y)
        return cls(labels, 0.9 * rates + 0.1 * (labels[:, None] == np.arange(classes)))

    def take(self, which: Indices | slice) -> "Predictions":
        chances = None if self.probabilities is None else self.probabilities[which]
        return Predictions(self.values[which], chances)

    def equals(self, other: "Predictions") -> bool:
        if self.probabilities is None or other.probabilities is None:
            return np.array_equal(self.values, other.values)
        return np.array_equal(self.probabilities, other.probabilities)

    @classmethod
    def joined(cls, parts: "Sequence[Predictions]") -> "Predictions":
        chances = [part.probabilities for part in parts if part.probabilities is not None]
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate(chances) if chances else None)
