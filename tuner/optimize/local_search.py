"""Local search by SciPy's quasi-Newton methods, with gradients from finite differences.

On a smooth function it needs a fraction of the evaluations of MA-ES, and it follows constraints.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from tuner.engine.arrays import Array
from tuner.optimize.function import BudgetedFunction, Solution

_DIFFERENCE_STEP = 1e-9
"""The step of a finite difference. It is short, because a narrow valley needs that."""
_MAX_DIM_FOR_SLSQP = 200
"""The work of SLSQP grows with the cube of the number of variables. With more than this, L-BFGS-B
takes over, which ignores constraints."""
_CLEARANCE = 1e-11
"""SLSQP nears a constraint from outside, so it is aimed this far inside."""
_RESOLUTION = 1e-12
"""A shorter step is rounding: it ends a stage, and a position this near a bound is put on it."""
_PATIENCE, _PATIENCE_WITH_CONSTRAINTS = 4, 25
"""How many iterations may pass without a gain. With constraints it is more, because the way to a
better point is often infeasible."""
_RESTORATION_STEPS = 4
"""How many evaluations are reserved for `restore_feasibility`."""
_FAILED = 1e100
"""The value that SciPy is given for a failure, so that its line search backs away."""
_AXES_AT_ONCE = 200
"""Differences are taken in blocks, so that memory does not grow with the dimension squared."""


@dataclass(frozen=True)
class Stage:
    """The settings for one call of SciPy, which starts with no knowledge of the curvature."""

    gradient_norm: float
    """The function is scaled to have this gradient norm, which sets the first step's length."""
    is_central: bool = False
    """Whether to take central differences, which cost twice as much and are more exact."""
    iterations: int = 10**6


THOROUGH = (
    Stage(gradient_norm=1, iterations=10),  # enough for a round bowl
    # For a narrow valley: BFGS soon corrects steps that are too long, but not short ones.
    Stage(gradient_norm=1000),
    Stage(gradient_norm=10, is_central=True),
)
QUICK = (Stage(gradient_norm=10),)


class _StageFinished(Exception):
    """The stage has stalled or has spent its budget."""


def local_search(
    function: BudgetedFunction, start: Solution, budget: float, stages: Sequence[Stage]
) -> bool:
    """Run the stages in turn from `start`, and return whether all ended within the budget."""
    if start.value == math.inf:
        return True
    end = function.evals_left - budget
    for stage in stages:
        search = _QuasiNewtonRun(function, start, end, stage)
        with contextlib.suppress(_StageFinished):
            search.run()
        search.restore_feasibility()
        if search.is_cut_short:
            return False
        start = search.best
    return True


class _QuasiNewtonRun:
    """One stage of a local search. The *outputs* at a position are its value and constraints."""

    def __init__(
        self, function: BudgetedFunction, start: Solution, end: float, stage: Stage
    ) -> None:
        self._function, self._end, self._stage = function, end, stage
        self.best = self._last_best = start
        self._base = start.position
        """The position at which the latest Jacobian was taken."""
        self.is_cut_short, self._iterations_without_gain = False, 0
        # SciPy asks for the value and the constraints apart, and one evaluation gives both.
        self._outputs_key = self._jacobian_key = b""

    def run(self) -> None:
        start = self.best.position
        first_value = self._outputs(start)[0]
        norms = np.linalg.norm(self._jacobian_at(start), axis=1)
        if not norms.any():
            return
        scales = 1 / np.where(norms > 0, norms, 1)
        scale = self._stage.gradient_norm * scales[0]
        constraints = {
            "type": "ineq",
            "fun": lambda x: -self._outputs(x)[1:] * scales[1:] - _CLEARANCE,
            "jac": lambda x: -self._jacobian_at(x)[1:] * scales[1:, None],
        }
        # SciPy's own tolerances are absolute, so they are off, and `_count_iteration` decides.
        options = {"maxiter": self._stage.iterations, "ftol": 1e-30}
        method = (
            {"method": "SLSQP", "options": options, "constraints": [constraints] * (len(norms) > 1)}
            if len(start) <= _MAX_DIM_FOR_SLSQP
            else {"method": "L-BFGS-B", "options": options | {"gtol": 0}}
        )
        minimize(
            lambda x: (self._outputs(x)[0] - first_value) * scale,
            start,
            jac=lambda x: self._jacobian_at(x)[0] * scale,
            bounds=Bounds(0, 1),
            callback=self._count_iteration,
            **method,
        )

    def restore_feasibility(self) -> None:
        """Take Newton steps onto the violated constraints.

        A stage may end just outside them, at a point that would otherwise count for nothing.
        """
        if not (self._jacobian_key and self._at_base[0] < self.best.value):
            return
        x, amounts, gradients = self._base, self._at_base[1:], self._jacobian[1:]
        clearance = _CLEARANCE * np.linalg.norm(gradients, axis=1)
        for _ in range(_RESTORATION_STEPS):
            if not ((broken := amounts > 0).any() and (np.abs(amounts) < _FAILED).all()):
                return
            step = np.linalg.lstsq(gradients[broken], (amounts + clearance)[broken], rcond=None)[0]
            batch = self._function.evaluate((x := np.clip(x - step, 0, 1))[None])
            self.best, amounts = min(self.best, batch.best()), batch.constraints[0]

    def _outputs(self, x: Array) -> Array:
        if x.tobytes() != self._outputs_key:
            # Written so that NaN, from a method that has broken down, ends the stage too.
            if self._jacobian_key and not np.abs(x - self._base).max() > _RESOLUTION:
                raise _StageFinished
            self._at_x: Array = self._evaluate(_snapped_to_bounds(x)[None])[0]
            self._outputs_key = x.tobytes()
        return np.where(np.abs(self._at_x) < _FAILED, self._at_x, _FAILED)

    def _jacobian_at(self, x: Array) -> Array:
        """Return the Jacobian at `x`, which has a row for each output."""
        if x.tobytes() == self._jacobian_key:
            return self._jacobian
        self._outputs(x)
        key, x, h = x.tobytes(), _snapped_to_bounds(x), _DIFFERENCE_STEP
        if self._stage.is_central:
            to, origin = np.minimum(x + h, 1), np.maximum(x - h, 0)
            at_origin = self._along_axes(x, origin)
        else:
            to, origin, at_origin = np.where(x + h <= 1, x + h, x - h), x, self._at_x
        at_to = self._along_axes(x, to)
        with np.errstate(invalid="ignore", over="ignore"):  # beside a failure there is no gradient
            gradients = (at_to - at_origin).T / (to - origin)
        self._jacobian_key, self._base, self._at_base = key, x, self._at_x
        self._jacobian: Array = np.where(np.abs(gradients) < _FAILED, gradients, 0)
        return self._jacobian

    def _count_iteration(self, x: Array) -> None:
        has_gained, self._last_best = self.best.beats(self._last_best), self.best
        self._iterations_without_gain = 0 if has_gained else self._iterations_without_gain + 1
        patience = _PATIENCE if len(self._at_x) == 1 else _PATIENCE_WITH_CONSTRAINTS
        if self._iterations_without_gain > patience:
            raise _StageFinished

    def _along_axes(self, x: Array, ends: Array) -> Array:
        """Return the outputs at `x` with coordinate i moved to `ends[i]`, in row i."""
        axes = np.arange(len(x))
        blocks = (axes[first : first + _AXES_AT_ONCE] for first in axes[::_AXES_AT_ONCE])
        return np.concatenate(
            [self._evaluate(np.where(axes == b[:, None], ends, x)) for b in blocks]
        )

    def _evaluate(self, positions: Array) -> Array:
        kept = _RESTORATION_STEPS if self._jacobian_key and len(self._at_base) > 1 else 0
        if self._function.evals_left - len(positions) < max(self._end, kept):
            self.is_cut_short = True
            raise _StageFinished
        batch = self._function.evaluate(positions)
        self.best = min(self.best, batch.best())
        return np.concatenate([batch.values[:, None], batch.constraints], axis=1)


def _snapped_to_bounds(x: Array) -> Array:
    return np.where(np.abs(x - 0.5) > 0.5 - _RESOLUTION, x > 0.5, x)
