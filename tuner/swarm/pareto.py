"""A swarm for several objectives, whose leaders come from an archive of the front."""

import math

import numpy as np
from scipy.spatial import KDTree

from tuner.engine.arrays import Array
from tuner.engine.front import Front
from tuner.engine.history import History
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.pruning import estimated
from tuner.swarm.guide.candidates import MOVES, Rate
from tuner.swarm.guide.hypervolume import FrontGuide, Result
from tuner.swarm.sampler import Swarm


class ParetoSwarm(Swarm):
    """Only a step that moves the front is a gain, and a particle's own best is its latest one."""

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        self._archive, self._gains = Front(plan.objectives), 0
        self._front_guide = FrontGuide(plan.space.is_ordered, self._archive)

    def _learn(self, trial: Trial) -> None:
        is_gain = self._archive.add(trial)
        self._gains += is_gain
        result = self._front_result(trial)
        is_scored = bool(np.isfinite(result.merits).all())
        self._update_particle(trial, float(self._gains * is_gain) if is_scored else -math.inf)
        if self._is_lost(trial):
            result.merits[:] = -math.inf
        if self._rules.guide:
            self._front_guide.learn(trial.number, result)

    def _front_result(self, trial: Trial) -> Result:
        objectives, point = self._plan.objectives, self._history.points[trial.number]
        if trial.result is not None:
            return Result(point, np.array(objectives.merits(trial.result)), 0.0)
        merits, unseen = np.full(len(objectives), -math.inf), 0.0
        for index, name in enumerate(objectives.names):
            alone, leaders = objectives.only(name), self._archive.trials
            best = leaders[self._archive.merits[:, index].argmax()].only(name) if leaders else None
            if estimate := estimated(trial.only(name), best, alone, self._plan):
                merits[index], unseen = alone.merit(estimate.score), estimate.doubt
        return Result(point, merits, unseen)

    def _attractors(self, particle: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each move gets a leader of its own, more often one from where the front is sparse."""
        own, leading = super()._attractors(particle, rng)
        leaders, halves = self._archive.trials, self._archive.merits / 2
        if len(leaders) < 2:
            return own, leading
        scaled = (halves - halves.min(axis=0)) / np.maximum(np.ptp(halves, axis=0), 1e-300)
        room = KDTree(scaled).query(scaled, [2])[0].ravel() + 1 / len(leaders)
        chosen = rng.choice(len(leaders), MOVES, p=room / room.sum())
        return own, np.array([leaders[index].position for index in chosen])

    def _improvement(self, number: int, waiting: list[Array]) -> Rate | None:
        return self._front_guide.rater(waiting) if self._rules.guide else None
