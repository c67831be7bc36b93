"""One swarm from its start to its end: how its particles are ranked, and when it is given up."""

import statistics

import numpy as np

from tuner.engine.arrays import Array
from tuner.optimize.ma_es import GaussianSwarm
from tuner.optimize.objective import ROUNDING, Batch, Problem
from tuner.swarm.penalty import exchange_rate

_SHORTEST_STEP = 1e-15
_HOPELESS = 1e-3
"""Values that differ by less than this share of their gap to the best are in a worse dip."""
_INFEASIBLE_SHARE, _WEIGHT_STEP, _WEIGHT_RANGE = 0.6, 1.3, 1e30
"""The penalty's weight rises while more than this share of the swarm is infeasible, and otherwise
falls. So the swarm straddles a constraint and can slide along it, where a wall would stop it."""


class Flight:
    """It can be paused, to let another method have a turn."""

    def __init__(self, problem: Problem, swarm: GaussianSwarm) -> None:
        self._problem, self._swarm = problem, swarm
        self._exchange_rate: float | None = None
        self._weight = 1.0
        self._medians: list[float] = []
        self.is_over = False
        self.is_leading = False
        """Whether the best point so far, when it last ran, was its own."""

    def run(self, budget: float) -> None:
        problem, swarm = self._problem, self._swarm
        end, rival = problem.left - budget, problem.best
        while problem.left > end and not self.is_over:
            positions = swarm.ask()
            costs = self._costs(batch := problem.evaluate(positions))
            problem.report_swarm(positions)
            order = costs.argsort(kind="stable")
            swarm.tell(order)
            top, median = float(costs[order[0]]), float(costs[order[len(order) // 2]])
            gap = 0.0 if rival.violation else top - rival.value
            # Written so that a generation of failures, whose range is NaN, ends it too.
            is_varied = median - top > max(ROUNDING * abs(top), _HOPELESS * gap)
            # While the penalty's weight changes, generations cannot be compared.
            is_stalled = not batch.violations.any() and self._has_stalled(median)
            self.is_over = is_stalled or not is_varied or swarm.step_size < _SHORTEST_STEP
        self.is_leading = problem.best < rival

    def _costs(self, batch: Batch) -> Array:
        """What the particles are ranked by: the value and a penalty."""
        is_broken = batch.violations > 0
        if not is_broken.any():
            return batch.values
        is_outside = np.count_nonzero(is_broken) > _INFEASIBLE_SHARE * len(is_broken)
        self._weight *= _WEIGHT_STEP if is_outside else 1 / _WEIGHT_STEP
        self._weight = min(max(self._weight, 1 / _WEIGHT_RANGE), _WEIGHT_RANGE)
        # A constraint that gives only yes or no, or NaN, shows no way back, and must be a wall.
        is_graded = is_broken & (batch.constraints < np.inf).all(axis=1)
        if not is_graded.any() or np.ptp(batch.violations[is_graded]) == 0:
            return np.where(is_broken, np.inf, batch.values)
        if self._exchange_rate is None:
            self._exchange_rate = exchange_rate(batch.values, batch.violations[is_graded])
        with np.errstate(over="ignore"):
            return batch.values + self._exchange_rate * (self._weight * batch.violations)

    def _has_stalled(self, median: float) -> bool:
        """Whether the latest generations were no better than as many before them."""
        window = 20 + 30 * self._swarm.variables // self._swarm.size
        self._medians.append(median)
        if len(self._medians) < 2 * window:
            return False
        earlier, self._medians = self._medians[:window], self._medians[window:]
        return statistics.median(self._medians) >= statistics.median(earlier)
