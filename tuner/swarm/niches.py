"""A swarm that keeps a *niche* for each space of a list, such as one for each model family.

A plain swarm soon gives nearly all its trials to the space that began best. That is often the
second best, and a blend needs good members of several kinds. So here each niche has a leader and a
guide of its own, and a share of the effort that follows its rank.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.history import History
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.swarm.guide.acquisition import Guide
from tuner.swarm.guide.candidates import MOVES, Candidates, Pull
from tuner.swarm.guide.cost import Costs
from tuner.swarm.sampler import Swarm

_NEXT_RANKS_SHARE = 0.4
_CONTENDERS = 3
"""A niche that ranks below so many waits with its further portfolio trials until its turn."""
_PORTFOLIOS_SHARE = 0.15
"""Of a time budget. After that, every niche that has had a trial waits."""
_STALL_FOR_EACH_AXIS = 2
"""So many trials without a gain halve a niche's share."""
_LEAST_EFFORT = 0.25
"""Of an average trial's. However quick a trial's fits, it takes time to propose and to store."""
_REACH, _REACH_FOR_A_STALL = 0.2, 0.02
"""A portfolio's leader is near the best, so moves stay within this share of each range around it,
and a little more for each trial without a gain."""
_PORTFOLIOS_WORTH = 75
"""For the same reason the guide seeks gains as fine as it would after so many trials."""

_FIDELITY_GROWTH = 3
_PROMOTED = 2
"""The leaders of so many niches are tried again at a higher fidelity."""
_SPENT_BEFORE_GROWTH = 4
"""The fidelity grows once the trials so far have taken so many times what one at the next would."""
_SEARCH_SHARE = 0.55
"""Of a time budget. A trial at a higher fidelity should end within it."""


class Niche:
    """What has been learned of one space. Its trials are smoothed."""

    def __init__(self, axes: Mask, is_ordered: Mask) -> None:
        self.axes = axes
        self.guide, self.costs = Guide(is_ordered[axes]), Costs(int(axes.sum()))
        self.leader: Trial | None = None
        self.personal_bests: dict[int, Trial] = {}
        self.trials = self.stall = 0
        self.seconds = 0.0


class NichedSwarm(Swarm):
    """The `Sampler` of a plan with a portfolio: that comes first, and the niches grow from it."""

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        space = plan.space
        self._guide = None
        self._niches = [Niche(axes, space.is_ordered) for axes in space.axes_by_alternative]
        self._is_chooser = np.array([axis.name is None for axis in space.axes])
        self._is_fidelity = np.array([axis.name == (plan.fidelity or "") for axis in space.axes])
        self._portfolio = {
            plan.portfolio_key(each): (space.position(each), each) for each in plan.portfolio
        }
        """What is left of it."""
        self._seen, self._elapsed = 0, 0.0
        self._fidelity = plan.portfolio[0].get(plan.fidelity or "", 0)

    def _first_params(self) -> Sequence[Params]:
        return self._plan.warm_start

    def _learn(self, trial: Trial) -> None:
        super()._learn(trial)
        smoothed, niche = trial.smoothed(), self._niche_at(trial.position)
        best = self._plan.objectives.best
        niche.leader = best([niche.leader or smoothed, smoothed])
        if own := best([niche.personal_bests.get(trial.particle, smoothed), smoothed]):
            niche.personal_bests[trial.particle] = own
        niche.trials, niche.seconds = niche.trials + 1, niche.seconds + (trial.seconds or 0)
        niche.stall = 0 if niche.leader is smoothed else niche.stall + 1
        result = self._result(smoothed, niche.leader, niche.axes)
        niche.guide.learn(result)
        if trial.seconds and trial.folds:
            niche.costs.learn(result.point, trial.seconds / len(trial.folds))
        self._elapsed = trial.elapsed or self._elapsed

    def _candidates(
        self, number: int, previous: Trial | None, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Params]]:
        for asked in range(self._seen, number):
            params = self._history.trials[asked].params
            self._portfolio.pop(self._plan.portfolio_key(params), None)
            self._fidelity = max(self._fidelity, params.get(self._plan.fidelity or "", 0))
        self._seen = number
        ranked = self._ranked()
        fidelity = {self._plan.fidelity: self._next_fidelity(ranked)} if self._plan.fidelity else {}
        here = np.array(previous.position) if previous else np.full(len(self._space), 0.5)
        for position, given in self._choices(number, previous, here, ranked, fidelity, rng):
            yield (self._space.position(fidelity, position) if fidelity else position), given

    def _choices(
        self,
        number: int,
        previous: Trial | None,
        here: Array,
        ranked: list[Niche],
        fidelity: Params,
        rng: np.random.Generator,
    ) -> Iterator[tuple[Array, Params]]:
        yield from self._warm_starts()
        for niche in ranked[:_PROMOTED] if fidelity else []:
            assert niche.leader
            yield np.array(niche.leader.position), niche.leader.params  # at the new fidelity
        portfolio = [(self._jump(here, to), params) for to, params in self._portfolio.values()]
        is_late = self._elapsed > _PORTFOLIOS_SHARE * (self._plan.time_budget or math.inf)
        behind = ranked[0 if is_late else _CONTENDERS :]
        yield from (each for each in portfolio if self._niche_at(each[0]) not in behind)
        velocity = np.array(previous.velocity) if previous else np.zeros(len(here))
        for niche in self._by_need(ranked):
            yield from (each for each in portfolio if self._niche_at(each[0]) is niche)
            for positions in self._moves(niche, number, here, velocity, fidelity, rng):
                yield from ((position, {}) for position in positions)
        for positions in self._positions(number, previous, rng):
            yield from ((position, {}) for position in positions)

    def _moves(
        self,
        niche: Niche,
        number: int,
        here: Array,
        velocity: Array,
        fidelity: Params,
        rng: np.random.Generator,
    ) -> Iterator[Array]:
        """The particle's step, on the niche's axes alone and towards the niche's bests."""
        assert niche.leader
        particle, leading = number % self._rules.size, np.array(niche.leader.position)
        own = np.array(niche.personal_bests.get(particle, niche.leader).position)
        is_free = niche.axes & ~self._is_fidelity
        rest = self._space.position(fidelity, self._jump(here, leading))
        waiting = [
            self._history.points[trial.number][niche.axes]
            for trial in self._waiting()
            if self._niche_at(trial.position) is niche
        ]
        improvement = niche.guide.rater(_PORTFOLIOS_WORTH + niche.trials, waiting)
        reach = np.where(self._space.is_ordered, _REACH + _REACH_FOR_A_STALL * niche.stall, 1)

        def confined(positions: Array) -> Array:
            return np.where(is_free, positions.clip(leading - reach, leading + reach), rest)

        def rate(positions: Array) -> Array:
            points = self._space.points(confined(positions))[:, niche.axes]
            if self._plan.time_budget is None:  # else the trials would depend on the clock
                return improvement(points)
            return np.asarray(improvement(points) / niche.costs.relative(points))

        x = np.broadcast_to(here, (MOVES, len(here)))
        pull = Pull(own[None], leading[None], niche.stall, is_free)
        steps = self._draws(number, x, velocity, pull, rng)
        for group in Candidates(self._space, self._particles, x, pull, rate, rng).groups(steps):
            yield confined(group)

    def _ranked(self) -> list[Niche]:
        merit_of = self._plan.objectives.merit_of
        led = [(merit_of(niche.leader), niche) for niche in self._niches if niche.leader]
        return [niche for _, niche in sorted(led, key=lambda pair: -pair[0])]

    def _by_need(self, ranked: list[Niche]) -> list[Niche]:
        """First the one that has had the least of its share: of the trials, or else of the time."""
        waiting = [self._niche_at(trial.position) for trial in self._waiting()]
        usual = fmean([niche.seconds / niche.trials for niche in ranked] or [0])

        def had(niche: Niche) -> float:
            effort = 1.0
            if self._plan.time_budget:
                effort = niche.seconds / niche.trials + _LEAST_EFFORT * usual
            patience = _STALL_FOR_EACH_AXIS * int(niche.axes.sum())
            share = _NEXT_RANKS_SHARE ** ranked.index(niche) / (1 + niche.stall / patience)
            return (niche.trials + waiting.count(niche) + 1) * effort / share

        return sorted(ranked, key=had)

    def _next_fidelity(self, ranked: list[Niche]) -> int:
        """The highest so far or, if there is a time budget and it allows, a few times that."""
        now, name, budget = int(self._fidelity), self._plan.fidelity, self._plan.time_budget
        if not (name and budget and ranked and (leader := ranked[0].leader)):
            return now
        highest = self._space.axes[int(self._is_fidelity.argmax())].dimension.value(1)
        higher = highest if 1.5 * _FIDELITY_GROWTH * now > highest else _FIDELITY_GROWTH * now
        seconds = (leader.seconds or 0) * higher / leader.params[name]
        is_due = sum(niche.seconds for niche in ranked) >= _SPENT_BEFORE_GROWTH * seconds
        is_in_time = self._elapsed + seconds <= _SEARCH_SHARE * budget
        return int(higher) if is_due and is_in_time else now

    def _jump(self, here: Array, to: Array) -> Array:
        """On the axes of other niches, the particle stays where it is."""
        return np.where(self._niche_at(to).axes | self._is_chooser, to, here)

    def _niche_at(self, position: Array | list[float]) -> Niche:
        return self._niches[self._space.alternative_at(position)]
