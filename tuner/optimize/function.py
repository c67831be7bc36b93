"""The user's function as a search sees it.

`BoundedFunction` calls it on positions in the unit cube, and returns a `Batch` of `Solution`s.
`BudgetedFunction` counts those calls, keeps the best solution and decides when to stop.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan, RuleStop
from tuner.engine.values import Params
from tuner.errors import InputError
from tuner.swarm.diversity import spread
from tuner.swarm.penalty import total_violation

ROUNDING = 1e-13
"""Values that differ by less than this share of their size count as equal."""

PointFunction = Callable[[Array], ArrayLike]

_MESSAGES = {
    "max_evals": "The budget of evaluations was used up.",
    "time_budget": "The time budget was used up.",
    "exhausted": "Every point was tried.",
    "callback": "The callback asked to stop.",
    "target_score": "The target score was reached.",
    "patience": "The best value stopped improving.",
    "min_spread": "The swarm has converged.",
    "all_failed": "The objective never gave a finite value.",
    "infeasible": "No feasible point was found.",
}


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
    points: Array
    """The positions in the function's own units."""
    returned: Array
    """The values as the function returned them, including any NaN."""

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
    def evaluator(self, workers: int) -> Iterator[Callable[[Array], Batch]]:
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

    def _evaluate(self, positions: Array, values_at: Callable[[Array], Array]) -> Batch:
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
        return Batch(positions, scores, violations, constraints, points, values)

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


class Stopped(Exception):
    """The run is over. It is raised through a search, because SciPy's methods cannot be paused."""


class BudgetedFunction:
    """A function that counts its evaluations, keeps the best solution and decides when to stop.

    The callback is called after each *round*, which is as many evaluations as the swarm has
    particles. The hybrid search calls `evaluate`. A particle swarm has stop rules of its own, so it
    calls `record` and then `check`.
    """

    def __init__(
        self,
        plan: Plan,
        evaluate: Callable[[Array], Batch],
        callback: Callable[[OptimizeResult], object] | None,
        seconds: float,
        keeps_history: bool,
    ) -> None:
        self._rules, self._evaluate, self._callback = plan.swarm, evaluate, callback
        self._began = time.monotonic()
        self._deadline = self._began + seconds
        self._spent = self._gained_at = 0
        self._x, self._fun = np.full(len(plan.space), math.nan), math.nan
        self.evals_left = plan.n_trials or 0
        self.best = Solution(math.inf, math.inf, np.full(len(plan.space), 0.5))
        self.history: list[Batch] | None = [] if keeps_history else None
        self.stop_reason: str | None = None

    def record(self, positions: Array) -> Batch:
        """Evaluate positions that all belong to the current round."""
        batch = self._evaluate(positions)
        self._spent += len(positions)
        self.evals_left -= len(positions)
        if (best := batch.solution(row := batch.best_row())) < self.best:
            self.best, self._gained_at = best, self._spent
            if not best.violation:
                self._x, self._fun = batch.points[row].copy(), best.value
        if self.history is not None:
            self.history.append(batch)
        return batch

    def check(self, rule: str | None) -> None:
        """Set `stop_reason` if the run is over. `rule` is a stop rule that is met, if any."""
        if self._spent % self._rules.size == 0 and self._callback_stops():
            self.stop_reason = "callback"
        elif time.monotonic() > self._deadline:
            self.stop_reason = "time_budget"
        else:
            self.stop_reason = rule or (None if self.evals_left else "max_evals")

    def evaluate(self, positions: Array) -> Batch:
        """Evaluate any number of positions, and raise `Stopped` as soon as the run is over."""
        size, batches = self._rules.size, []
        while len(positions):
            room = int(min(size - self._spent % size, self.evals_left, self._evaluations_in_time()))
            batches.append(self.record(positions[:room]))
            positions = positions[room:]
            self.check(self._stop_rule())
            if self.stop_reason:
                raise Stopped
        return Batch.joined(batches)

    def check_spread(self, positions: Array) -> None:
        """Raise `Stopped` if a population is less spread out than the `min_spread` stop rule."""
        if self._rules.min_spread and spread(positions) < self._rules.min_spread:
            self.stop_reason = "min_spread"
            raise Stopped

    def result(self) -> OptimizeResult:
        assert self.stop_reason
        reason, is_found = self.stop_reason, not self.best.violation
        if not is_found:
            reason = "infeasible" if self.best.value < math.inf else "all_failed"
        return OptimizeResult(
            self._so_far(), success=is_found, stop_reason=reason, message=_MESSAGES[reason]
        )

    def _evaluations_in_time(self) -> float:
        """Return how many evaluations fit in the time left at the pace so far, at least one."""
        if self._deadline == math.inf:
            return math.inf
        now = time.monotonic()
        return max(1, self._spent * (self._deadline - now) / max(now - self._began, 1e-9))

    def _so_far(self) -> OptimizeResult:
        rounds = self._spent // self._rules.size
        return OptimizeResult(x=self._x.copy(), fun=self._fun, nfev=self._spent, nit=rounds)

    def _callback_stops(self) -> bool:
        try:
            return bool(self._callback and self._callback(self._so_far()))
        except StopIteration:
            return True

    def _stop_rule(self) -> RuleStop | None:
        target, patience = self._rules.target_score, self._rules.patience
        if target is not None and self._fun <= target:
            return "target_score"
        if patience and self._spent - self._gained_at >= patience:
            return "patience"
        return None
