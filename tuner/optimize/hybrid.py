"""The default search of `minimize`: MA-ES with restarts, in turns with two local methods.

1. A Sobol sample gives a starting point, and repeated evaluations measure the noise.
2. MA-ES starts, and is paused for a local search and a coordinate search. Those two solve smooth
   functions and separable ones long before MA-ES would.
3. MA-ES goes on. When it terminates, three kinds of restart take turns, and the two local methods
   follow each restart.
4. The last of the budget polishes the best solution.
"""

import itertools
import math
import statistics

import numpy as np
from scipy.stats import qmc

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan
from tuner.optimize.coordinate_search import coordinate_search
from tuner.optimize.function import ROUNDING, Batch, BudgetedFunction, Solution
from tuner.optimize.local_search import QUICK, THOROUGH, local_search
from tuner.optimize.ma_es import MAES
from tuner.swarm.penalty import exchange_rate

_AMPLE_EVALS_PER_DIM = 4000
"""A budget above this many evaluations for each variable buys more turns, and not longer ones."""

# The most that one turn takes, as a share of the budget, or of an ample budget if that is less.
_OPENING_SHARE = 0.3
_LOCAL_SEARCH_SHARE = 0.4
_COORDINATE_SEARCH_SHARE = 0.5
_MULTISTART_SHARE = 0.1
_POLISH_SHARE = 0.05

_MAX_OPENING_EVALS_PER_DIM = 50
_EXPLORING_SIGMA, _POLISHING_SIGMA = 0.2, 1e-3
_FIRST_POPULATION, _MAX_POPULATION = 40, 640
_SAMPLES_PER_START = 10
"""Each local search of a multistart begins at the best of this many random points."""
_NOISE_REPEATS = 3

_MIN_STEP_SIZE = 1e-15
_MIN_RANGE_TO_GAP = 1e-3
"""If a generation's values differ by less than this share of their gap to the best solution, the
run has converged on a worse local minimum."""
_INFEASIBLE_SHARE, _WEIGHT_STEP, _WEIGHT_RANGE = 0.6, 1.3, 1e30
"""The penalty's weight rises while more than this share of a generation is infeasible, and falls
otherwise. So the population straddles a constraint, and can slide along it."""


class HybridSearch:
    """The state of one hybrid search, whose schedule is in `run`."""

    def __init__(self, function: BudgetedFunction, plan: Plan) -> None:
        self._function, self._plan, self._dim = function, plan, len(plan.space)
        self._rng = np.random.default_rng(plan.seed)
        self._reference_budget = min(function.evals_left, _AMPLE_EVALS_PER_DIM * self._dim)
        self._min_population = 4 + int(3 * math.log(self._dim))  # the default of CMA-ES
        self._polished = function.best
        """The best solution after the latest local search that converged within its budget."""

    def run(self) -> None:
        """Search until the function raises `Stopped`. The result is then its `best`."""
        samples = self._initial_sample()
        elite = [s for s in samples[: len(samples) // 4] if s.violation == samples[0].violation]
        self._noise = self._measure_noise(elite)
        after_opening = (1 - _OPENING_SHARE) * self._evals_before_polish
        self._population = self._affordable_population(_FIRST_POPULATION, after_opening)
        mean = np.mean([solution.position for solution in elite], axis=0)
        opening = min(self._turn_budget(_OPENING_SHARE), _MAX_OPENING_EVALS_PER_DIM * self._dim)
        self._run_ma_es(mean, _EXPLORING_SIGMA, self._population, opening)
        self._run_local_methods()
        self._ma_es.advance(self._evals_before_polish)
        for restart in itertools.cycle([self._multistart, self._bipop_restart, self._ipop_restart]):
            self._run_local_methods()
            if self._evals_before_polish <= 0:
                break
            restart()
        self._finish()

    def _initial_sample(self) -> list[Solution]:
        """Evaluate the user's points and a Sobol sample, and return them with the best first."""
        plan, size = self._plan, self._plan.swarm.size
        given = np.reshape([plan.space.position(x) for x in plan.warm_start], (-1, self._dim))
        sobol = qmc.Sobol(self._dim, rng=self._rng).random_base2(math.ceil(math.log2(size)))
        batch = self._function.evaluate(np.concatenate([given, sobol])[:size])
        return sorted(map(batch.solution, range(size)))

    def _measure_noise(self, elite: list[Solution]) -> float:
        """Return the range of the values at one point, or zero if they differ only by rounding."""
        again = self._function.evaluate(np.tile(elite[0].position, (_NOISE_REPEATS, 1))).values
        values = [v for v in (elite[0].value, *again.tolist()) if v < math.inf] or [0.0]
        noise = max(values) - min(values)
        return noise if noise > ROUNDING * max(abs(solution.value) for solution in elite) else 0.0

    def _run_local_methods(self) -> None:
        self._polish(self._turn_budget(_LOCAL_SEARCH_SHARE))
        before, budget = self._function.best, self._turn_budget(_COORDINATE_SEARCH_SHARE)
        coordinate_search(self._function, budget, self._noise, self._rng)
        if self._function.best.beats(before):
            self._polish(self._turn_budget(_POLISH_SHARE))

    def _multistart(self) -> None:
        """Run local searches from random points, which suits minima with no trend among them."""
        function = self._function
        end = function.evals_left - self._turn_budget(_MULTISTART_SHARE)
        while function.evals_left > end and not self._noise:
            samples = function.evaluate(self._rng.random((_SAMPLES_PER_START, self._dim)))
            local_search(function, samples.best(), function.evals_left - end, QUICK)

    def _bipop_restart(self) -> None:
        """Restart at the best solution with a small population, which suits a rugged surface."""
        sigma = _EXPLORING_SIGMA * 10 ** self._rng.uniform(-2, -0.3)
        budget = self._evals_before_polish
        population = self._affordable_population(2 * self._min_population, budget)
        self._run_ma_es(self._function.best.position, sigma, population, budget)

    def _ipop_restart(self) -> None:
        """Restart anywhere with twice the population, which sees a trend through more minima."""
        budget = self._evals_before_polish
        self._population = self._affordable_population(2 * self._population, budget)
        mean = self._rng.uniform(_EXPLORING_SIGMA, 1 - _EXPLORING_SIGMA, self._dim)
        self._run_ma_es(mean, _EXPLORING_SIGMA, self._population, budget)

    def _finish(self) -> None:
        """Spend the rest of the budget around the best solution. This ends only by `Stopped`."""
        self._polish(self._function.evals_left)
        if self._ma_es.found_the_best:
            self._ma_es.advance(math.inf)
        while True:
            best = self._function.best.position
            self._run_ma_es(best, _POLISHING_SIGMA, self._min_population, math.inf)

    def _polish(self, budget: float) -> None:
        """Run a local search from the best solution, unless one has already converged there."""
        function = self._function
        # Under noise, finite differences tell nothing.
        if self._noise or not function.best.beats(self._polished):
            return
        if local_search(function, function.best, budget, THOROUGH):
            self._polished = function.best

    def _run_ma_es(self, mean: Array, sigma: float, population: int, budget: float) -> None:
        self._ma_es = MAESRun(self._function, MAES(mean, sigma, population, self._rng))
        self._ma_es.advance(budget)

    def _affordable_population(self, wanted: int, budget: float) -> int:
        """Return the largest population, up to `wanted`, that can converge within the budget."""
        generations = 100 + 10 * self._dim
        most = min(int(budget / generations), 100 * self._dim, _MAX_POPULATION)
        return max(self._min_population, min(wanted, most))

    def _turn_budget(self, share: float) -> float:
        return min(share * self._reference_budget, self._evals_before_polish)

    @property
    def _evals_before_polish(self) -> float:
        return self._function.evals_left - _POLISH_SHARE * self._reference_budget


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
