"""The user's function and constraints, called on positions in the unit cube."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from tuner.engine.arrays import Array
from tuner.engine.values import Params
from tuner.errors import InputError
from tuner.optimize.solutions import Batch
from tuner.swarm.penalty import total_violation

PointFunction = Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class Evaluated:
    """A batch of evaluations, together with the form in which the user sees them."""

    points: Array
    """The evaluated points in the function's own units."""
    values: Array
    """The values as the function returned them, including any NaN."""
    batch: Batch


@dataclass(frozen=True)
class BoundedFunction:
    """The arguments of `minimize` that define the problem: function, bounds and constraints."""

    fun: PointFunction
    low: Array
    high: Array
    is_vectorized: bool
    repair: PointFunction | None
    penalty: PointFunction | None

    @contextmanager
    def evaluator(self, workers: int) -> Iterator[Callable[[Array], Evaluated]]:
        """Yield a function that evaluates rows of positions, in `workers` processes."""
        if workers == 1:
            yield lambda positions: self._evaluate(positions, self._values)
            return
        from joblib import Parallel, delayed, effective_n_jobs

        # The constraints stay in this process, so they need not be picklable.
        task = delayed(replace(self, repair=None, penalty=None)._values)
        shares = effective_n_jobs(workers)
        with Parallel(workers) as parallel:

            def shared(points: Array) -> Array:
                parts = np.array_split(points, min(shares, len(points)))
                return np.concatenate(parallel(map(task, parts)))

            yield lambda positions: self._evaluate(positions, shared)

    def penalty_of(self, params: Params) -> ArrayLike:
        """Call the user's `penalty` in the form that a study needs."""
        assert self.penalty
        return self._call(self.penalty, np.array([list(params.values())]))

    def repair_of(self, params: Params) -> Params:
        """Call the user's `repair` in the form that a study needs."""
        return dict(zip(params, self._repaired(np.array([list(params.values())]))[0], strict=True))

    def _evaluate(self, positions: Array, values_at: Callable[[Array], Array]) -> Evaluated:
        low, high = self.low, self.high
        points = np.minimum(low + positions * (high - low), high)
        if self.repair:
            points = self._repaired(points)
            positions = (points - low) / np.where(high > low, high - low, 1)
        values, rows = values_at(points), len(points)
        violations, constraints = np.zeros(rows), np.empty((rows, 0))
        if self.penalty:
            amounts = self._call(self.penalty, points)
            violations = total_violation(amounts, rows)
            constraints = np.array(amounts, dtype=float).reshape(rows, -1)
        scores = np.where(np.isfinite(values), values, np.inf)
        return Evaluated(points, values, Batch(positions, scores, violations, constraints))

    def _values(self, points: Array) -> Array:
        # A function that squeezes its answer gives a bare number for a single row.
        values, rows = np.atleast_1d(self._call(self.fun, points)), len(points)
        if values.dtype.kind not in "fiub" or values.shape not in ((rows,), (rows, 1)):
            raise InputError(
                f"fun must give one number for each point, but for {rows} points (rows) of "
                f"{points.shape[1]} variables it gave {values.dtype} of shape {values.shape}."
            )
        return values.astype(float).reshape(-1)

    def _repaired(self, points: Array) -> Array:
        assert self.repair
        legal = np.array(self._call(self.repair, points), dtype=float, ndmin=2)
        if legal.shape != points.shape or not ((self.low <= legal) & (legal <= self.high)).all():
            raise InputError("repair must return a point of the same shape, within the bounds.")
        return legal

    def _call(self, function: PointFunction, points: Array) -> ArrayLike:
        # A copy, so that a function that changes its argument changes nothing here.
        rows = points.copy()
        answers = [function(rows)] if self.is_vectorized else [function(x) for x in rows]
        if any(answer is None for answer in answers):
            raise InputError("fun, repair or penalty returned None. Does it lack a return?")
        return answers[0] if self.is_vectorized else cast(ArrayLike, answers)
