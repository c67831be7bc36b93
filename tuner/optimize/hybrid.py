"""Whose turn it is.

1. A round of even samples, and a test for noise.
2. A swarm sets out, and is paused for a descent and a search along the axes. Those two solve
   smooth functions and separable ones long before a swarm would.
3. The swarm goes on. When it ends, restarts of three kinds take turns, and the same two
   methods follow each.
4. The last of the budget polishes the best point.
"""

import contextlib
import itertools
import math

import numpy as np
from scipy.stats import qmc

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan
from tuner.optimize.coordinate_search import search_axes
from tuner.optimize.local_search import QUICK, THOROUGH, descend
from tuner.optimize.ma_es import GaussianSwarm
from tuner.optimize.ma_es_run import Flight
from tuner.optimize.objective import ROUNDING, Point, Problem, Stopped

_AMPLE = 4000
"""Evaluations for each variable. A larger budget buys more turns, and not longer ones."""
_OPENING, _DESCENT, _AXES, _RANDOM_DESCENTS, _FINISH = 0.3, 0.4, 0.5, 0.1, 0.05
"""The most that a turn takes, as a share of the budget or of an ample one."""
_LONGEST_OPENING = 50
"""Evaluations for each variable."""
_WIDE, _NARROW = 0.2, 1e-3
"""The first step sizes of a swarm that explores, and of one that polishes."""
_FIRST_SIZE, _LARGEST_SIZE = 40, 640
_SAMPLES_FOR_A_DESCENT = 10
_REPEATS = 3


def hybrid_search(problem: Problem, plan: Plan) -> None:
    """Search until `problem` says that the run is over."""
    with contextlib.suppress(Stopped):
        _Schedule(problem, plan).run()


class _Schedule:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._plan, self._n = problem, plan, len(plan.space)
        self._rng = np.random.default_rng(plan.seed)
        self._scale = min(problem.left, _AMPLE * self._n)
        self._smallest_size = 4 + int(3 * math.log(self._n))  # as in CMA-ES
        self._polished = problem.best
        """The best point after the latest descent that was not cut short."""

    def run(self) -> None:
        samples = self._sample_evenly()
        leaders = [p for p in samples[: len(samples) // 4] if p.violation == samples[0].violation]
        self._noise = self._measure_noise(leaders)
        self._size = self._affordable(_FIRST_SIZE, (1 - _OPENING) * self._spare)
        self._launch(np.mean([p.position for p in leaders], axis=0), _WIDE, self._size)
        self._flight.run(min(self._turn(_OPENING), _LONGEST_OPENING * self._n))
        self._refine()
        self._flight.run(self._spare)
        restarts = [self._descend_from_anywhere, self._restart_nearby, self._restart_larger]
        for restart in itertools.cycle(restarts):
            self._refine()
            if self._spare <= 0:
                break
            restart()
        self._finish()

    def _sample_evenly(self) -> list[Point]:
        """The user's points and Sobol's, the best first."""
        plan, size = self._plan, self._plan.swarm.size
        given = np.reshape([plan.space.position(x) for x in plan.warm_start], (-1, self._n))
        sobol = qmc.Sobol(self._n, rng=self._rng).random_base2(math.ceil(math.log2(size)))
        batch = self._problem.evaluate(np.concatenate([given, sobol])[:size])
        return sorted(map(batch.point, range(size)))

    def _measure_noise(self, leaders: list[Point]) -> float:
        """The range of the values at one point, or zero if they differ only by rounding."""
        again = self._problem.evaluate(np.tile(leaders[0].position, (_REPEATS, 1))).values
        values = [v for v in (leaders[0].value, *again.tolist()) if v < math.inf] or [0.0]
        noise = max(values) - min(values)
        return noise if noise > ROUNDING * max(abs(point.value) for point in leaders) else 0.0

    def _refine(self) -> None:
        self._polish(self._turn(_DESCENT))
        before = self._problem.best
        search_axes(self._problem, self._turn(_AXES), self._noise, self._rng)
        if self._problem.best.beats(before):
            self._polish(self._turn(_FINISH))

    def _descend_from_anywhere(self) -> None:
        """For dips with no trend among them that a swarm could follow."""
        problem = self._problem
        end = problem.left - self._turn(_RANDOM_DESCENTS)
        while problem.left > end and not self._noise:
            samples = problem.evaluate(self._rng.random((_SAMPLES_FOR_A_DESCENT, self._n)))
            descend(problem, samples.best(), problem.left - end, QUICK)

    def _restart_nearby(self) -> None:
        """For a surface that is rough at a fine scale, as BIPOP-CMA-ES's small swarms are."""
        sigma = _WIDE * 10 ** self._rng.uniform(-2, -0.3)
        size = self._affordable(2 * self._smallest_size, self._spare)
        self._launch(self._problem.best.position, sigma, size)
        self._flight.run(self._spare)

    def _restart_larger(self) -> None:
        """A larger swarm sees the trend through more dips, as in IPOP-CMA-ES."""
        self._size = self._affordable(2 * self._size, self._spare)
        self._launch(self._rng.uniform(_WIDE, 1 - _WIDE, self._n), _WIDE, self._size)
        self._flight.run(self._spare)

    def _finish(self) -> None:
        self._polish(self._problem.left)
        if self._flight.is_leading:
            self._flight.run(math.inf)
        while True:
            self._launch(self._problem.best.position, _NARROW, self._smallest_size)
            self._flight.run(math.inf)

    def _polish(self, budget: float) -> None:
        problem = self._problem
        # Under noise, finite differences tell nothing.
        if self._noise or not problem.best.beats(self._polished):
            return
        if descend(problem, problem.best, budget, THOROUGH):
            self._polished = problem.best

    def _launch(self, centre: Array, sigma: float, size: int) -> None:
        self._flight = Flight(self._problem, GaussianSwarm(centre, sigma, size, self._rng))

    def _affordable(self, size: int, budget: float) -> int:
        """That size, or the largest below it at which a swarm can converge within the budget."""
        generations = 100 + 10 * self._n
        most = min(int(budget / generations), 100 * self._n, _LARGEST_SIZE)
        return max(self._smallest_size, min(size, most))

    def _turn(self, share: float) -> float:
        return min(share * self._scale, self._spare)

    @property
    def _spare(self) -> float:
        """What is left before the finish."""
        return self._problem.left - _FINISH * self._scale
