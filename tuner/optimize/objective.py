"""What a search sees of a function: positions go in, and values and constraints come out."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from tuner.engine.arrays import Array

ROUNDING = 1e-13
"""Values that differ by less than this share of their size count as equal."""


class Stopped(Exception):
    """The run is over. Raised through a search, since SciPy's methods cannot be paused."""


@dataclass(frozen=True, order=True)
class Point:
    """The lesser point is the better: the nearer to feasible, and then the lower."""

    violation: float
    value: float
    position: Array = field(compare=False)

    def beats(self, other: "Point", noise: float = 0.0) -> bool:
        """Whether it is better by more than rounding and noise can explain."""
        margin = ROUNDING * abs(self.value) + 2 * noise
        return (self.violation, self.value + margin) < (other.violation, other.value)


@dataclass(frozen=True)
class Batch:
    """A row for each evaluation."""

    positions: Array
    """After any repair."""
    values: Array
    """Infinite for a failure."""
    violations: Array
    constraints: Array
    """A column for each constraint, which is kept at zero or below."""

    @staticmethod
    def joined(batches: "list[Batch]") -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(*map(np.concatenate, zip(*(vars(b).values() for b in batches), strict=True)))

    def best_row(self) -> int:
        if not self.constraints.size:
            return int(self.values.argmin())
        return int(np.lexsort((self.values, self.violations, self.values == math.inf))[0])

    def point(self, row: int) -> Point:
        value = float(self.values[row])
        violation = float(self.violations[row]) if value < math.inf else math.inf
        return Point(violation, value, self.positions[row])

    def best(self) -> Point:
        return self.point(self.best_row())


class Problem(Protocol):
    @property
    def best(self) -> Point: ...

    @property
    def left(self) -> int:
        """How many evaluations the budget still allows."""

    def evaluate(self, positions: Array) -> Batch:
        """Raises `Stopped` when the run ends, for whatever reason."""

    def report_swarm(self, positions: Array) -> None:
        """Raises `Stopped` if the run is to end at so small a spread."""
