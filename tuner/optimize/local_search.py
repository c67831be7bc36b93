"""A local descent by SciPy's quasi-Newton methods, with slopes from finite differences.

On a smooth function it needs a fraction of a swarm's evaluations, and it follows constraints.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from tuner.engine.arrays import Array
from tuner.optimize.objective import Point, Problem

_H = 1e-9
"""The step of a finite difference. A narrow valley needs a short one."""
_MOST_FOR_SLSQP = 200
"""Its work grows with the cube of the variables. L-BFGS-B takes over, blind to constraints."""
_CLEARANCE = 1e-11
"""SLSQP nears a constraint from outside, so it is aimed this far inside."""
_RESOLUTION = 1e-12
"""A shorter step is rounding: it ends a leg, and a position this near a bound is put on it."""
_PATIENCE, _PATIENCE_WITH_CONSTRAINTS = 4, 25
"""Iterations without a gain. With constraints, the way to a better point is often infeasible."""
_STEPS_INSIDE = 4
"""Evaluations that are kept for `step_inside`."""
_FAILED = 1e100
"""Stands for a failure, from which a line search then backs away."""
_AXES_AT_ONCE = 200
"""So that memory does not grow with the square of the variables."""


@dataclass(frozen=True)
class Leg:
    """One call of SciPy, which starts with no knowledge of the curvature."""

    slope: float
    """The function is scaled to this slope, and so this is the length of the first step."""
    is_central: bool = False
    """Central differences cost double, and get closer."""
    iterations: int = 10**6


THOROUGH = (
    Leg(slope=1, iterations=10),  # enough for a round bowl
    Leg(slope=1000),  # for a narrow valley: BFGS soon corrects long steps, but not short ones
    Leg(slope=10, is_central=True),
)
QUICK = (Leg(slope=10),)


class _Finished(Exception):
    """The leg has stalled or spent its share."""


def descend(problem: Problem, start: Point, budget: float, legs: Sequence[Leg]) -> bool:
    """Whether it got as far as it can within the budget."""
    if start.value == math.inf:
        return True
    end = problem.left - budget
    for leg in legs:
        descent = _Descent(problem, start, end, leg)
        with contextlib.suppress(_Finished):
            descent.run()
        descent.step_inside()
        if descent.is_cut_short:
            return False
        start = descent.best
    return True


class _Descent:
    """The *outputs* at a position are the value and then each constraint."""

    def __init__(self, problem: Problem, start: Point, end: float, leg: Leg) -> None:
        self._problem, self._end, self._leg = problem, end, leg
        self.best = self._last_best = start
        self._base = start.position
        """Where the latest slopes were taken."""
        self.is_cut_short, self._idle = False, 0
        # SciPy asks for the value and the constraints apart, and one evaluation gives both.
        self._outputs_key = self._slopes_key = b""

    def run(self) -> None:
        start = self.best.position
        first_value = self._outputs(start)[0]
        norms = np.linalg.norm(self._slopes(start), axis=1)
        if not norms.any():
            return
        scales = 1 / np.where(norms > 0, norms, 1)
        scale = self._leg.slope * scales[0]
        constraints = {
            "type": "ineq",
            "fun": lambda x: -self._outputs(x)[1:] * scales[1:] - _CLEARANCE,
            "jac": lambda x: -self._slopes(x)[1:] * scales[1:, None],
        }
        # SciPy's own tolerances are absolute, so they are off, and `_count_iteration` decides.
        options = {"maxiter": self._leg.iterations, "ftol": 1e-30}
        method = (
            {"method": "SLSQP", "options": options, "constraints": [constraints] * (len(norms) > 1)}
            if len(start) <= _MOST_FOR_SLSQP
            else {"method": "L-BFGS-B", "options": options | {"gtol": 0}}
        )
        minimize(
            lambda x: (self._outputs(x)[0] - first_value) * scale,
            start,
            jac=lambda x: self._slopes(x)[0] * scale,
            bounds=Bounds(0, 1),
            callback=self._count_iteration,
            **method,
        )

    def step_inside(self) -> None:
        """Newton's steps onto the broken constraints. A leg may end just outside them, at a point
        that would otherwise count for nothing, however good."""
        if not (self._slopes_key and self._at_base[0] < self.best.value):
            return
        x, amounts, slopes = self._base, self._at_base[1:], self._jacobian[1:]
        clearance = _CLEARANCE * np.linalg.norm(slopes, axis=1)
        for _ in range(_STEPS_INSIDE):
            if not ((broken := amounts > 0).any() and (np.abs(amounts) < _FAILED).all()):
                return
            step = np.linalg.lstsq(slopes[broken], (amounts + clearance)[broken], rcond=None)[0]
            batch = self._problem.evaluate((x := np.clip(x - step, 0, 1))[None])
            self.best, amounts = min(self.best, batch.best()), batch.constraints[0]

    def _outputs(self, x: Array) -> Array:
        if x.tobytes() != self._outputs_key:
            # Written so that NaN, from a method that has broken down, ends the leg too.
            if self._slopes_key and not np.abs(x - self._base).max() > _RESOLUTION:
                raise _Finished
            self._outputs_key, self._at_x = x.tobytes(), self._evaluate(_snapped(x)[None])[0]
        return np.where(np.abs(self._at_x) < _FAILED, self._at_x, _FAILED)

    def _slopes(self, x: Array) -> Array:
        """A row for each output."""
        if x.tobytes() == self._slopes_key:
            return self._jacobian
        self._outputs(x)
        key, x = x.tobytes(), _snapped(x)
        if self._leg.is_central:
            to, origin = np.minimum(x + _H, 1), np.maximum(x - _H, 0)
            at_origin = self._along_axes(x, origin)
        else:
            to, origin, at_origin = np.where(x + _H <= 1, x + _H, x - _H), x, self._at_x
        at_to = self._along_axes(x, to)
        with np.errstate(invalid="ignore", over="ignore"):  # beside a failure there is no slope
            slopes = (at_to - at_origin).T / (to - origin)
        self._slopes_key, self._base, self._at_base = key, x, self._at_x
        self._jacobian: Array = np.where(np.abs(slopes) < _FAILED, slopes, 0)
        return self._jacobian

    def _count_iteration(self, x: Array) -> None:
        self._idle = 0 if self.best.beats(self._last_best) else self._idle + 1
        self._last_best = self.best
        if self._idle > (_PATIENCE if len(self._at_x) == 1 else _PATIENCE_WITH_CONSTRAINTS):
            raise _Finished

    def _along_axes(self, x: Array, ends: Array) -> Array:
        """Row i has the outputs at x with its coordinate i moved to `ends[i]`."""
        axes = np.arange(len(x))
        blocks = (axes[first : first + _AXES_AT_ONCE] for first in axes[::_AXES_AT_ONCE])
        return np.concatenate(
            [self._evaluate(np.where(axes == b[:, None], ends, x)) for b in blocks]
        )

    def _evaluate(self, positions: Array) -> Array:
        kept = _STEPS_INSIDE if self._slopes_key and len(self._at_base) > 1 else 0
        if self._problem.left - len(positions) < max(self._end, kept):
            self.is_cut_short = True
            raise _Finished
        batch = self._problem.evaluate(positions)
        self.best = min(self.best, batch.best())
        return np.concatenate([batch.values[:, None], batch.constraints], axis=1)


def _snapped(x: Array) -> Array:
    return np.where(np.abs(x - 0.5) > 0.5 - _RESOLUTION, x > 0.5, x)
