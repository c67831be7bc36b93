"""The diagnosis of a run: its progress round by round, and what went wrong in plain words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.dimensions import Float, Int
from tuner.engine.plan import Plan
from tuner.engine.space import INACTIVE
from tuner.engine.trial import Trial
from tuner.swarm.diversity import spread, uniform_spread

_FEWEST_TRIALS, _FEWEST_ROUNDS = 20, 6
"""A run with fewer trials or rounds shows mostly chance, and gets no findings."""
_ROUNDS_TO_SETTLE = 20
"""Within this many rounds, a stable swarm with one leader shrinks visibly."""
_LEADERS = 5
_WEAK_TRAVEL = 0.25
"""Particles have hardly moved if they travel less than this share of a uniform swarm's spread."""
_COLLAPSED, _STILL_SCATTERED = 0.01, 0.8
"""These spreads are shares of the first round's spread."""
_NO_GAIN, _SMALL_GAIN, _REAL_GAIN = 1e-9, 0.01, 0.1
"""These gains are shares of the run's whole gain."""
_ON_THE_BOUND, _NEAR_THE_BOUND, _FAR_FROM_THE_BOUND = 0.001, 0.05, 0.3
"""These distances are shares of a parameter's range."""


@dataclass(frozen=True)
class Round:
    """The state of the swarm after one step of every particle. Distances are in the unit cube."""

    trials: int
    """How many trials had ended by the end of this round."""
    spread: float
    speed: float
    best: float | None


@dataclass(frozen=True)
class Finding:
    """Something that a run's history shows, and what to change."""

    code: str
    message: str
    advice: str


@dataclass(frozen=True)
class Diagnosis:
    """A run's course round by round, and what it says about the settings."""

    rounds: list[Round]
    findings: list[Finding]


@dataclass
class Trajectory:
    """A run's finished steps in order. Step n belongs to particle n modulo the swarm's size."""

    plan: Plan
    positions: Array
    velocities: Array
    merits: Array
    """Each step's merit, which is minus infinity where it has no score that could win."""
    noise: float = 0.0
    """A difference in score that the folds cannot tell from chance."""

    def diagnosis(self, other_bests: Sequence[float] = ()) -> Diagnosis:
        size, objectives = self.plan.swarm.size, self.plan.objectives
        so_far = np.maximum.accumulate(self.merits)
        rounds = [
            Round(
                end,
                spread(self.positions[end - size : end]),
                float(np.linalg.norm(self.velocities[end - size : end], axis=1).mean()),
                objectives.score(float(so_far[end - 1])) if so_far[end - 1] > -math.inf else None,
            )
            for end in range(size, len(so_far) + 1, size)
        ]
        scored = self.merits[np.isfinite(self.merits)]
        if len(so_far) < _FEWEST_TRIALS or not len(scored):
            return Diagnosis(rounds, [])
        # Gains are weighed against the whole way from a typical early score to the best.
        whole_gain = float(so_far[-1]) - float(np.median(scored[:size]))
        findings = [
            *self._motion(rounds, so_far, whole_gain),
            *self._budget(so_far, whole_gain),
            *self._bounds(whole_gain),
            *self._seeds([so_far[-1], *map(objectives.merit, other_bests)], whole_gain),
        ]
        return Diagnosis(rounds, findings)

    def _motion(self, rounds: list[Round], so_far: Array, whole_gain: float) -> Iterator[Finding]:
        rules = self.plan.swarm
        if len(rounds) < _FEWEST_ROUNDS or rules.size < 3:
            return
        spreads = np.array([each.spread for each in rounds]) / (rounds[0].spread or 1)
        by_round = self.positions[: len(rounds) * rules.size].reshape(len(rounds), rules.size, -1)
        travel = np.linalg.norm(by_round - by_round[0], axis=2).max(axis=0).mean()
        third = len(rounds) // 3
        late_gain = so_far[-1] - so_far[rounds[third].trials - 1]
        if travel < _WEAK_TRAVEL * uniform_spread(by_round.shape[2]):
            yield Finding(
                "weak_push",
                "The particles have hardly moved from where they started.",
                "Raise the swarm's inertia, social or speed_limit.",
            )
        elif spreads[third:].max() < _COLLAPSED and late_gain <= _NO_GAIN * whole_gain:
            yield Finding(
                "premature_convergence",
                "The swarm collapsed in the first third of the run and found nothing better after.",
                "Set the swarm's topology to ring, set restart_after, or loosen speed_limit.",
            )
        elif spreads[-third:].mean() > _STILL_SCATTERED and self._should_have_settled(len(rounds)):
            yield Finding(
                "no_convergence",
                "The swarm is as scattered at the end as it was at the start.",
                "Lower the swarm's inertia or cognitive, to return to the stable region.",
            )

    def _should_have_settled(self, rounds: int) -> bool:
        rules = self.plan.swarm
        # The guide keeps exploring on purpose; restarts and local topologies keep a swarm wide.
        is_contracting = not rules.guide and not rules.restart_after and rules.topology == "global"
        return bool(rules.instability()) or (is_contracting and rounds >= _ROUNDS_TO_SETTLE)

    def _budget(self, so_far: Array, whole_gain: float) -> Iterator[Finding]:
        late_gain = so_far[-1] - so_far[len(so_far) * 3 // 4]
        target = self.plan.swarm.target_score
        is_content = target is not None and so_far[-1] >= self.plan.objectives.merit(target)
        if late_gain > max(_REAL_GAIN * whole_gain, self.noise) and not is_content:
            yield Finding(
                "still_improving",
                "The best score was still improving in the last quarter of the run.",
                "Resume it with more trials.",
            )

    def _bounds(self, whole_gain: float) -> Iterator[Finding]:
        space, order = self.plan.space, np.argsort(-self.merits, kind="stable")[:_LEADERS]
        if np.ptp(self.merits[order]) == 0 or not np.isfinite(self.merits[order]).all():
            return  # on a plateau, where the best sits means nothing
        is_good = self.merits >= self.merits.max() - max(self.noise, _SMALL_GAIN * whole_gain)
        for axis, units in zip(space.axes, space.points(self.positions).T, strict=True):
            dimension = axis.dimension
            if not isinstance(dimension, Float | Int) or INACTIVE in units[order]:
                continue
            for end, side in ((0.0, "low"), (1.0, "high")):
                bound, gaps = dimension.value(end), np.abs(units - dimension.snap(np.array([end])))
                is_pressed = gaps[order[0]] < _ON_THE_BOUND and gaps[order].max() < _NEAR_THE_BOUND
                # A parameter that makes no difference can end up anywhere.
                matters = gaps[is_good & (units != INACTIVE)].max() < _FAR_FROM_THE_BOUND
                # Zero and one are mostly where a parameter ends by nature.
                if is_pressed and matters and bound not in (0, 1) and dimension.count != 1:
                    yield Finding(
                        "on_bound",
                        f"The best trials have {axis.name} at its {side} end, {bound:g}.",
                        f"Widen the range of {axis.name}.",
                    )

    def _seeds(self, bests: list[float], whole_gain: float) -> Iterator[Finding]:
        if len(bests) >= 3 and np.std(bests, ddof=1) > max(_REAL_GAIN * whole_gain, 2 * self.noise):
            yield Finding(
                "seed_variance",
                f"Over {len(bests)} seeds, the best score varies by ±{np.std(bests, ddof=1):.2g}.",
                "Raise the swarm's size or the budget, and compare settings over 20 seeds or more.",
            )


def diagnose(plan: Plan, trials: Sequence[Trial], other_bests: Sequence[float] = ()) -> Diagnosis:
    """Diagnose a study from its trials, in order of number, and other seeds' best scores."""
    done = list(trials)
    while done and done[-1].is_open:
        done.pop()
    merits = [plan.objectives.merit_of(trial) for trial in done]
    shape = len(done), len(plan.space)
    trajectory = Trajectory(
        plan,
        np.reshape([trial.position for trial in done], shape),
        np.reshape([trial.velocity for trial in done], shape),
        np.array(merits),
    )
    if done and len(folds := done[int(np.argmax(merits))].fold_scores) > 1:
        trajectory.noise = float(np.std(folds, ddof=1)) / math.sqrt(len(folds))
    return trajectory.diagnosis(other_bests)
