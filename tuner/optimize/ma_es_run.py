"""One run of MA-ES on a function, with an adaptive penalty and the termination criteria."""

import statistics

import numpy as np

from tuner.engine.arrays import Array
from tuner.optimize.function import ROUNDING, Batch, BudgetedFunction
from tuner.optimize.ma_es import MAES
from tuner.swarm.penalty import exchange_rate

_MIN_STEP_SIZE = 1e-15
_MIN_RANGE_TO_GAP = 1e-3
"""If a generation's values differ by less than this share of their gap to the best solution, the
run has converged on a worse local minimum."""
_INFEASIBLE_SHARE, _WEIGHT_STEP, _WEIGHT_RANGE = 0.6, 1.3, 1e30
"""The penalty's weight rises while more than this share of a generation is infeasible, and falls
otherwise. So the population straddles a constraint, and can slide along it."""


class MAESRun:
    """A run of MA-ES that can be paused, so that another method can have a turn."""

    def __init__(self, function: BudgetedFunction, optimizer: MAES) -> None:
        self._function, self._optimizer = function, optimizer
        self._exchange_rate: float | None = None
        self._penalty_weight = 1.0
        self._medians: list[float] = []
        self._has_terminated = False
        self.found_the_best = False
        """Whether the last call of `advance` improved on the best solution."""

    def advance(self, budget: float) -> None:
        """Run generations until `budget` evaluations are spent, or the run terminates."""
        function, optimizer = self._function, self._optimizer
        end, incumbent = function.evals_left - budget, function.best
        while function.evals_left > end and not self._has_terminated:
            positions = optimizer.ask()
            batch = function.evaluate(positions)
            fitness = self._fitness(batch)
            function.check_spread(positions)
            ranking = fitness.argsort(kind="stable")
            optimizer.tell(ranking)

            top, median = float(fitness[ranking[0]]), float(fitness[ranking[len(ranking) // 2]])
            gap = 0.0 if incumbent.violation else top - incumbent.value
            # Written so that a generation of failures, whose range is NaN, ends the run too.
            is_varied = median - top > max(ROUNDING * abs(top), _MIN_RANGE_TO_GAP * gap)
            # While the penalty's weight changes, generations cannot be compared.
            is_stagnant = not batch.violations.any() and self._is_stagnant(median)
            self._has_terminated = (
                is_stagnant or not is_varied or optimizer.step_size < _MIN_STEP_SIZE
            )
        self.found_the_best = function.best < incumbent

    def _fitness(self, batch: Batch) -> Array:
        """Adapt the penalty's weight to a generation, and return each value plus its penalty."""
        is_infeasible = batch.violations > 0
        if not is_infeasible.any():
            return batch.values
        is_too_mild = np.count_nonzero(is_infeasible) > _INFEASIBLE_SHARE * len(is_infeasible)
        weight = self._penalty_weight * (_WEIGHT_STEP if is_too_mild else 1 / _WEIGHT_STEP)
        self._penalty_weight = min(max(weight, 1 / _WEIGHT_RANGE), _WEIGHT_RANGE)
        # A constraint that gives only yes or no, or NaN, shows no way back: use a death penalty.
        is_graded = is_infeasible & (batch.constraints < np.inf).all(axis=1)
        if not is_graded.any() or np.ptp(batch.violations[is_graded]) == 0:
            return np.where(is_infeasible, np.inf, batch.values)
        if self._exchange_rate is None:
            self._exchange_rate = exchange_rate(batch.values, batch.violations[is_graded])
        with np.errstate(over="ignore"):
            return batch.values + self._exchange_rate * (self._penalty_weight * batch.violations)

    def _is_stagnant(self, median: float) -> bool:
        """Return whether the latest generations were no better than as many before them."""
        window = 20 + 30 * self._optimizer.dim // self._optimizer.population_size
        self._medians.append(median)
        if len(self._medians) < 2 * window:
            return False
        earlier, self._medians = self._medians[:window], self._medians[window:]
        return statistics.median(self._medians) >= statistics.median(earlier)
