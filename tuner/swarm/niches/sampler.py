"""The sampler of a plan with a portfolio, which is tried first and from which the niches grow."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.history import History
from tuner.engine.plan import Plan, RuleStop
from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.swarm.guide.candidates import MOVES, Attractors, Candidates
from tuner.swarm.niches.effort import (
    OPENING,
    deferred_niches,
    next_fidelity,
    niches_by_turn,
    why_to_stop,
)
from tuner.swarm.niches.niche import Niche
from tuner.swarm.sampler import Proposal, Swarm, proposals_at

_PROMOTED_MEMBERS, _PROMOTED_LEADERS = 4, 2
"""When the fidelity grows, so many of the blend's members, or of the niches' leaders, run again."""


class NichedSwarm(Swarm):
    """A `Sampler` in which each step of a particle stays within one niche."""

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        space = plan.space
        self._guide = None  # each niche has its own
        self._niches = [Niche(plan, axes) for axes in space.axes_by_alternative]
        self._is_chooser = np.array([axis.name is None for axis in space.axes])
        self._is_fidelity = np.array([axis.name == (plan.fidelity or "") for axis in space.axes])
        self._untried_portfolio = {
            plan.portfolio_key(each): (space.position(each), each) for each in plan.portfolio
        }
        self._highest_fidelity = plan.portfolio[0].get(plan.fidelity or "", 0)
        self._n_asked_seen = 0
        self._elapsed = 0.0
        self._opening = set(map(plan.portfolio_key, plan.portfolio[:OPENING]))
        self._blend: dict[int, float] = {}
        """The weights in the latest blend by the trials' numbers, with the heaviest first."""
        self._record, self._stall = -math.inf, 0
        """The progress at the last gain beyond luck, and how many results have come since."""

    def stop_rule(self) -> RuleStop | None:
        return super().stop_rule() or why_to_stop(
            self._plan, self._ranked(), len(self._history.trials), self._stall
        )

    def _first_params(self) -> Sequence[Params]:
        return self._plan.warm_start

    def _learn(self, trial: Trial) -> None:
        super()._learn(trial)
        self._niche_at(trial.position).learn(trial, self._history.points[trial.number])
        self._elapsed = trial.elapsed or self._elapsed
        details = trial.details or {}
        self._blend = dict(details.get("blend", self._blend))
        self._stall += math.isfinite(self._record) and trial.number >= len(self._plan.warm_start)
        if details.get("progress", -math.inf) > self._record + 1:
            self._record, self._stall = details["progress"], 0

    def _proposals(
        self, number: int, previous: Trial | None, rng: np.random.Generator
    ) -> Iterator[Proposal]:
        self._take_in_asked(number)
        plan, ranked = self._plan, self._ranked()
        fidelity: Params = {}
        if plan.fidelity:
            current = int(self._highest_fidelity)
            fidelity[plan.fidelity] = next_fidelity(plan, current, ranked, self._elapsed)
        for position, given in self._by_preference(number, previous, ranked, fidelity, rng):
            yield (self._space.position(fidelity, position) if fidelity else position), given

    def _by_preference(
        self,
        number: int,
        previous: Trial | None,
        ranked: list[Niche],
        fidelity: Params,
        rng: np.random.Generator,
    ) -> Iterator[Proposal]:
        """Yield what a trial could be. The first proposal that is not a repeat is taken."""
        here = np.array(previous.position) if previous else np.full(len(self._space), 0.5)
        velocity = np.array(previous.velocity) if previous else np.zeros(len(here))

        yield from self._warm_starts()

        # These are repeats unless the fidelity has just grown.
        for trial in self._promoted(ranked) if fidelity else []:
            yield np.array(trial.position), trial.params

        portfolio = [(self._jump(here, to), each) for to, each in self._untried_portfolio.values()]
        weights = self._weights()
        deferred = deferred_niches(ranked, weights)
        pending = [self._niche_at(trial.position) for trial in self._pending()]
        for key, each in zip(self._untried_portfolio, portfolio, strict=True):
            niche = self._niche_at(each[0])
            if niche not in ranked + pending or (key in self._opening and niche not in deferred):
                yield each

        for niche in niches_by_turn(ranked, weights, pending):
            yield from (each for each in portfolio if self._niche_at(each[0]) is niche)
            yield from proposals_at(self._moves(niche, number, here, velocity, fidelity, rng))

        # No niche has a leader yet, or all their moves were repeats.
        yield from portfolio
        yield from proposals_at(self._positions(number, previous, rng))

    def _moves(
        self,
        niche: Niche,
        number: int,
        here: Array,
        velocity: Array,
        fidelity: Params,
        rng: np.random.Generator,
    ) -> Iterator[Array]:
        """Yield groups of the particle's possible moves, on the niche's axes and to its bests."""
        assert niche.leader
        leading = np.array(niche.leader.position)
        own = np.array(niche.personal_bests.get(number % self._rules.size, niche.leader).position)
        is_free = niche.axes & ~self._is_fidelity
        fixed = self._space.position(fidelity, self._jump(here, leading))
        low, high = niche.trust_region()
        pending = [trial for trial in self._pending() if self._niche_at(trial.position) is niche]
        acquisition = niche.acquisition([self._history.points[trial.number] for trial in pending])

        def confined(positions: Array) -> Array:
            return np.where(is_free, positions.clip(low, high), fixed)

        def rate(positions: Array) -> Array:
            return acquisition(self._space.points(confined(positions)))

        x = np.broadcast_to(here, (MOVES, len(here)))
        attractors = Attractors(own[None], leading[None], niche.stall, is_free)
        steps = self._draw_velocities(number, x, velocity, attractors, rng)
        candidates = Candidates(self._space, self._particles, x, attractors, rate, rng)
        yield from map(confined, candidates.groups(steps))

    def _take_in_asked(self, number: int) -> None:
        """Note which portfolio settings and fidelities the trials before `number` have used."""
        for asked in range(self._n_asked_seen, number):
            params = self._history.trials[asked].params
            self._untried_portfolio.pop(self._plan.portfolio_key(params), None)
            fidelity = params.get(self._plan.fidelity or "", 0)
            self._highest_fidelity = max(self._highest_fidelity, fidelity)
        self._n_asked_seen = number

    def _ranked(self) -> list[Niche]:
        """Return the niches that have a leader, with the best first."""
        merit_of = self._plan.objectives.merit_of
        led = [(merit_of(niche.leader), niche) for niche in self._niches if niche.leader]
        return [niche for _, niche in sorted(led, key=lambda pair: -pair[0])]

    def _weights(self) -> dict[Niche, float]:
        """Return the weight in the blend of each niche that has a part in it."""
        weights: dict[Niche, float] = defaultdict(float)
        for number, weight in self._blend.items():
            weights[self._niche_at(self._history.trials[number].position)] += weight
        return dict(weights)

    def _promoted(self, ranked: list[Niche]) -> list[Trial]:
        """Return the trials whose settings deserve the highest fidelity."""
        members = [self._history.trials[number] for number in self._blend][:_PROMOTED_MEMBERS]
        return members or [niche.leader for niche in ranked[:_PROMOTED_LEADERS] if niche.leader]

    def _jump(self, here: Array, to: Array) -> Array:
        """Return `to` on the axes of its own niche, and `here` on the axes of the other niches."""
        return np.where(self._niche_at(to).axes | self._is_chooser, to, here)

    def _niche_at(self, position: Array | list[float]) -> Niche:
        return self._niches[self._space.alternative_at(position)]
