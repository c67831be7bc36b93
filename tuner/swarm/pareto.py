"""A swarm for several objectives, whose leaders come from an archive of the front."""

import math

import numpy as np
from scipy.spatial import KDTree

from tuner.engine.arrays import Array
from tuner.engine.history import History
from tuner.engine.objectives import Front
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.pruning import estimated
from tuner.swarm.guide.acquisition import Acquisition
from tuner.swarm.guide.candidates import MOVES
from tuner.swarm.guide.hypervolume import FrontGuide, FrontObservation
from tuner.swarm.sampler import Swarm


class ParetoSwarm(Swarm):
    """The `Sampler` for several objectives.

    Only a step that moves the front counts as a gain, and a particle's personal best is its latest
    such step.
    """

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        self._archive, self._gains = Front(plan.objectives), 0
        self._front_guide = FrontGuide(plan.space.is_ordered, self._archive)

    def _learn(self, trial: Trial) -> None:
        is_gain = self._archive.add(trial)
        self._gains += is_gain
        observation = self._observe(trial)
        is_scored = bool(np.isfinite(observation.merits).all())
        self._update_particle(trial, float(self._gains * is_gain) if is_scored else -math.inf)
        if self._counts_as_failure(trial):
            observation.merits[:] = -math.inf
        if self._rules.guide:
            self._front_guide.learn(trial.number, observation)

    def _observe(self, trial: Trial) -> FrontObservation:
        objectives, point = self._plan.objectives, self._history.points[trial.number]
        if trial.result is not None:
            return FrontObservation(point, np.array(objectives.merits(trial.result)), 0.0)
        merits, uncertainty = np.full(len(objectives), -math.inf), 0.0
        for index, name in enumerate(objectives.names):
            alone, leaders = objectives.only(name), self._archive.trials
            best = leaders[self._archive.merits[:, index].argmax()].only(name) if leaders else None
            if estimate := estimated(trial.only(name), best, alone, self._plan):
                merits[index], uncertainty = alone.merit(estimate.score), estimate.uncertainty
        return FrontObservation(point, merits, uncertainty)

    def _attractors(self, particle: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw a leader for each move, more often from where the front is sparse."""
        own, leading = super()._attractors(particle, rng)
        leaders, halves = self._archive.trials, self._archive.merits / 2
        if len(leaders) < 2:
            return own, leading
        scaled = (halves - halves.min(axis=0)) / np.maximum(np.ptp(halves, axis=0), 1e-300)
        room = KDTree(scaled).query(scaled, [2])[0].ravel() + 1 / len(leaders)
        chosen = rng.choice(len(leaders), MOVES, p=room / room.sum())
        return own, np.array([leaders[index].position for index in chosen])

    def _point_acquisition(self, number: int, pending: list[Array]) -> Acquisition | None:
        return self._front_guide.acquisition(pending) if self._rules.guide else None
