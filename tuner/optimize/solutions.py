"""Evaluated positions, singly and in batches, and how they are compared."""

import math
from dataclasses import dataclass, field

import numpy as np

from tuner.engine.arrays import Array

ROUNDING = 1e-13
"""Values that differ by less than this share of their size count as equal."""


@dataclass(frozen=True, order=True)
class Solution:
    """An evaluated position. Solutions sort from best to worst: by violation, then by value."""

    violation: float
    value: float
    position: Array = field(compare=False)

    def beats(self, other: "Solution", noise: float = 0.0) -> bool:
        """Return whether this solution is better by more than rounding and noise can explain."""
        margin = ROUNDING * abs(self.value) + 2 * noise
        return (self.violation, self.value + margin) < (other.violation, other.value)


@dataclass(frozen=True)
class Batch:
    """The results of several evaluations, with one row for each."""

    positions: Array
    """The positions in the unit cube, after any repair."""
    values: Array
    """The function's values, with infinity for a failure."""
    violations: Array
    constraints: Array
    """One column for each constraint. A value of zero or less is feasible."""

    @staticmethod
    def joined(batches: "list[Batch]") -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(*map(np.concatenate, zip(*(vars(b).values() for b in batches), strict=True)))

    def best_row(self) -> int:
        if not self.constraints.size:
            return int(self.values.argmin())
        return int(np.lexsort((self.values, self.violations, self.values == math.inf))[0])

    def solution(self, row: int) -> Solution:
        value = float(self.values[row])
        violation = float(self.violations[row]) if value < math.inf else math.inf
        return Solution(violation, value, self.positions[row])

    def best(self) -> Solution:
        return self.solution(self.best_row())
