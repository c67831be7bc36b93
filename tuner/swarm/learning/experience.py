"""What a swarm knows from earlier studies, and how far it trusts each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.earlier import LearnedFrom
from tuner.engine.plan import Plan
from tuner.swarm.guide.acquisition import Advice, Observation, warp
from tuner.swarm.guide.candidates import MOVES, Attractors
from tuner.swarm.guide.gaussian_process import KernelInputs, LinearPrior
from tuner.swarm.learning.models import EarlierModels
from tuner.swarm.learning.starts import complementary_rows, promising_positions

_MOST_STARTS = 4
_USUAL_TRUST, _USUAL_TRUST_TRIALS = 0.6, 8
"""An earlier study begins with this trust, which counts as much as this many trials do."""
_CHANCE_TRUST = 0.2
"""Unrelated studies reach about this trust by chance, so the swarm does not rely on it."""
_COEFFICIENT_VARIANCE = 3.0
"""It is wide, so that a few trials can show which mix of the earlier studies this one is like."""
_LED_SHARE = 0.5
"""With full reliance, this share of a particle's moves is led by a promising position."""
_REFINEMENTS = 2
"""Moves with such leaders need one refinement less, which pays for part of their dearer rating."""


class Experience:
    """The earlier studies of a plan, as starts, as further leaders, and as advice to the guide."""

    def __init__(self, plan: Plan) -> None:
        self._studies, space = plan.earlier, plan.space
        self._is_ordered = space.is_ordered
        self._models = EarlierModels(plan.earlier, space.is_ordered)
        self._promising = promising_positions(plan)
        points = space.points(self._promising)
        predictions = self._models(KernelInputs(points, space.is_ordered))
        if len(plan.earlier) == 1:
            # There is no compromise to find, and a model would smooth a sharp optimum away.
            predictions[:1] = predictions.max(initial=0) + 1
        rows = complementary_rows(points, predictions, space.is_ordered, _MOST_STARTS)
        self.starts: Array = self._promising[rows]
        self._predictions: dict[bytes, Array] = {}
        """The predictions for the points of the trials that were last asked about."""
        self._reliance = 1.0

    def learned_from(self, observations: Sequence[Observation]) -> list[LearnedFrom]:
        if len({each.merit for each in observations}) < 2:
            return [study.described() for study in self._studies]
        trust = _trust(observations, self._predicted([each.point for each in observations]))
        pairs = zip(self._studies, trust.round(3).tolist(), strict=True)
        return [study.described(each) for study, each in pairs]

    def advice(
        self, observations: Sequence[Observation], pending: Sequence[Array]
    ) -> Advice | None:
        """Return the guide's prior given its observations, or None if no study is trusted."""
        predictions = self._predicted([*(each.point for each in observations), *pending])
        known = predictions[: len(observations)]
        trust = _trust(observations, known)
        shares = trust / (trust.sum() or 1)
        self._reliance = float(np.interp(shares @ trust, [_CHANCE_TRUST, _USUAL_TRUST], [0, 1]))
        if not self._reliance:
            return None
        # The guide's values have a mean of zero, so the predictions for them get that too.
        centre, weights = known.mean(axis=0), self._reliance * shares
        prior = LinearPrior(predictions - centre, weights, _COEFFICIENT_VARIANCE * weights)
        return Advice(lambda inputs: self._models(inputs) - centre, prior, self._reliance)

    def steered(self, attractors: Attractors, rng: np.random.Generator) -> Attractors:
        """Let promising positions lead some moves, as far as the latest advice relied on them.

        A stall then counts for less too. After a good start it is no sign of being trapped.
        """
        if not (self._reliance and len(self._promising)):
            return attractors
        is_led = rng.random((MOVES, 1)) < _LED_SHARE * self._reliance
        is_led[0] = False  # the first row must be the swarm's leader
        leading = np.where(is_led, rng.choice(self._promising, MOVES), attractors.leading)
        stall = round(attractors.stall * (1 - self._reliance))
        return replace(attractors, leading=leading, stall=stall, refinements=_REFINEMENTS)

    def _predicted(self, points: Sequence[Array]) -> Array:
        known, keys = self._predictions, [point.tobytes() for point in points]
        # One by one, because rounding depends on the size of a batch, which a resume would change.
        rows = [
            known[key]
            if key in known
            else self._models(KernelInputs(point[None], self._is_ordered))[0]
            for key, point in zip(keys, points, strict=True)
        ]
        self._predictions = dict(zip(keys, rows, strict=True))
        return np.array(rows)


def _trust(observations: Sequence[Observation], predictions: Array) -> Array:
    """Return from 0 to 1 how well each column of `predictions` orders the observations.

    The measure is the Gini correlation: over all pairs of trials, those in the right order less
    those in the wrong order, each weighed by the gap between its two results.
    """
    values = warp(np.array([each.merit for each in observations]))
    if not values.any():
        return np.full(predictions.shape[1], _USUAL_TRUST)
    covariances = _centred_ranks(np.vstack([values, predictions.T])) @ values
    agreement, evidence = covariances[1:] / covariances[0], len(values) - 1
    total = _USUAL_TRUST * _USUAL_TRUST_TRIALS + agreement * evidence
    return np.asarray(np.clip(total / (_USUAL_TRUST_TRIALS + evidence), 0, 1))


def _centred_ranks(rows: Array) -> Array:
    """Return how many of its row each value is above, less how many it is below.

    Ties cancel between the two stable sorts. SciPy's `rankdata` would add a third to a step's time.
    """
    rising, falling = np.argsort([rows, -rows], kind="stable").argsort()
    return np.asarray(rising - falling, dtype=float)
