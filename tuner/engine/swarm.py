"""The particle swarm: it proposes each trial from the history before it."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.stats import qmc

from tuner.engine.dimensions import Array
from tuner.engine.guide import Guide, Result
from tuner.engine.history import History
from tuner.engine.plan import Plan
from tuner.engine.racing import estimate
from tuner.engine.trial import Trial

_MOVES = 128


class Swarm:
    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._rules, self._space = plan, plan.swarm, plan.space
        self._history = history
        self._guide = Guide(plan.space.is_ordered) if self._rules.guide else None
        self._learned = 0
        self._bests: dict[int, tuple[float, Array]] = {}
        self._leader: tuple[float, Array] | None = None
        self._best_trial: Trial | None = None
        self._start: Array | None = None

    def propose(self) -> Trial:
        """The next trial. The space must not be exhausted."""
        number = len(self._history.trials)
        particle = number % self._rules.size
        self._catch_up(number)
        # A generator for each trial makes it independent of how the run got here.
        rng = np.random.default_rng([self._plan.seed, number])
        previous = self._history.trials.get(number - self._rules.size)
        choices = (self._choose(group, number) for group in self._candidates(number, rng))
        position = next(choice for choice in choices if choice is not None)
        velocity = position - previous.position if previous else np.zeros_like(position)
        params = self._space.params(position)
        return Trial(number, particle, params, position.tolist(), velocity.tolist())

    def _candidates(self, number: int, rng: np.random.Generator) -> Iterator[Array]:
        """Groups of positions, each for the case that those before it are all repeats."""
        previous = self._history.trials.get(number - self._rules.size)
        yield self._moves(previous, rng) if previous else self._starts()[[number]]
        yield rng.random((_MOVES, len(self._space)))
        yield self._anywhere_new(rng)

    def _catch_up(self, number: int) -> None:
        finished, window = self._history.finished, self._plan.window
        end = len(finished) if window is None else min(len(finished), number - window + 1)
        for trial in finished[self._learned : max(end, 0)]:
            self._learn(trial)
            self._learned += 1

    def _learn(self, trial: Trial) -> None:
        merit = self._merit(trial)
        if self._guide:
            self._guide.learn(Result(trial.number, self._history.points[trial.number], merit))
        if merit > self._bests.get(trial.particle, (-math.inf,))[0]:
            self._bests[trial.particle] = merit, np.array(trial.position)
            if self._leader is None or merit > self._leader[0]:
                self._leader, self._best_trial = self._bests[trial.particle], trial

    def _merit(self, trial: Trial) -> float:
        if trial.score is not None:
            return self._plan.sign * trial.score
        if trial.status == "pruned" and self._best_trial:
            return estimate(trial.fold_scores, self._best_trial.fold_scores)
        return -math.inf

    def _starts(self) -> Array:
        if self._start is None:
            sobol = qmc.Sobol(len(self._space), rng=np.random.default_rng(self._plan.seed))
            self._start = sobol.random_base2(math.ceil(math.log2(self._rules.size)))
        return self._start

    def _moves(self, previous: Trial, rng: np.random.Generator) -> Array:
        shape, rules = (_MOVES, len(self._space)), self._rules
        if self._leader is None:
            return rng.random(shape)
        x, v, g = np.array(previous.position), np.array(previous.velocity), self._leader[1]
        p = self._bests.get(previous.particle, self._leader)[1]
        share = rng.random((_MOVES, 1)) if self._guide else 1.0
        step = (
            rules.inertia * share * v
            + rules.cognitive * rng.random(shape) * (p - x)
            + rules.social * rng.random(shape) * (g - x)
        )
        if not self._guide:
            return np.asarray(
                np.clip(x + np.clip(step, -rules.speed_limit, rules.speed_limit), 0, 1)
            )
        scale = np.exp(rng.uniform(math.log(0.02), math.log(0.4), (_MOVES, 1)))
        step += scale * rng.standard_normal(shape) * (rng.random(shape) < 0.6)
        moved = np.clip(x + step, 0, 1)
        draw = rng.random(shape)
        inherited = np.select([draw < 0.5, draw < 0.7, draw < 0.8], [g, p, x], rng.random(shape))
        return np.where(self._space.is_ordered, moved, inherited)

    def _anywhere_new(self, rng: np.random.Generator) -> Array:
        point = self._history.unvisited_point()
        assert point is not None
        return np.where(point >= 0, point, rng.random(len(point)))[None]

    def _choose(self, positions: Array, number: int) -> Array | None:
        points = self._space.points(positions)
        order = np.arange(len(points))
        if self._guide and self._leader and len(points) > 1:
            history = self._history
            unlearned = [trial.number for trial in history.finished[self._learned :]]
            waiting = [history.points[n] for n in sorted([*unlearned, *history.open])]
            order = np.argsort(-self._guide.rate(points, waiting), kind="stable")
        return next((positions[i] for i in order if not self._history.has_visited(points[i])), None)
