"""The bookkeeping of `minimize`: the budget, the best solution, the history and the stop rules."""

import math
import time
from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan, RuleStop
from tuner.optimize.bounded_function import Evaluated
from tuner.optimize.solutions import Batch, Solution
from tuner.swarm.diversity import spread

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
        evaluate: Callable[[Array], Evaluated],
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
        self.history: list[Evaluated] | None = [] if keeps_history else None
        self.stop_reason: str | None = None

    def record(self, positions: Array) -> Batch:
        """Evaluate positions that all belong to the current round."""
        evaluated = self._evaluate(positions)
        batch = evaluated.batch
        self._spent += len(positions)
        self.evals_left -= len(positions)
        if (best := batch.solution(row := batch.best_row())) < self.best:
            self.best, self._gained_at = best, self._spent
            if not best.violation:
                self._x, self._fun = evaluated.points[row].copy(), best.value
        if self.history is not None:
            self.history.append(evaluated)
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
