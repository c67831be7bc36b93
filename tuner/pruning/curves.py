"""Pruning by learning curves: stop a training once even a hopeful forecast of its end loses.

Being behind is not enough, or a low learning rate could never win. Training gains less each time
its steps double, so the forecast carries on the gains of the last two doublings. Higher merits are
better.
"""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from tuner.engine.curve import Curve, MeritSeries
from tuner.engine.history import History
from tuner.engine.objectives import Front, Objectives
from tuner.engine.plan import Plan
from tuner.engine.protocols import Estimate
from tuner.engine.trial import Trial

_FEWEST_REPORTS, _EARLIEST_SHARE = 3, 0.02
"""A forecast needs this many reports, and this share of the steps."""
_WARM_UP_SHARE = 0.1
"""A training that has not begun to learn gets this share of the steps to do so."""
_NOT_BEGUN = 0.05
"""A training has not begun to learn while it has moved less than this share of the way that it
still has to go."""
_SMOOTHED_FROM, _SMOOTHED_SHARE = 10, 0.2
"""From this step on, a curve's level is the mean over the latest share of its steps."""
_FASTEST_FADING = -0.75
"""Gains are taken to fade no faster than this power of the step."""
_NOISE_ALLOWED, _NOISE_REPORTS = 2.0, 40
"""A trial gets the benefit of this many standard deviations of noise, which is measured on this
many of its rival's last reports."""
_DIVERGED_AFTER = 5
"""A training has diverged after this many steps with NaN where its rival had a score."""


class CurvePruner:
    """Prunes a trial that loses to a trial on the front, or to the best open trial."""

    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._history = plan, history
        self._seen = 0
        self._front = Front(plan.objectives)
        """The front of the complete trials that have a curve."""
        self._front_curves: dict[int, Curve] = {}
        self._longest = 0

    def should_prune(self, number: int) -> bool:
        self._catch_up()
        curve, step = self._history.curves[number], self._history.curves[number].last_step or 0
        for rival in self._rivals(number):
            horizon = self._plan.max_steps or self._longest
            pairs = zip(curve.merit_series, rival.merit_series, strict=True)
            if step < horizon and all(_loses(own, other, step, horizon) for own, other in pairs):
                return True
        return False

    def _catch_up(self) -> None:
        for trial in self._history.finished[self._seen :]:
            if trial.curve and trial.status == "complete":
                self._longest = max(self._longest, next(reversed(trial.curve)))
                if self._front.add(trial):
                    self._front_curves = {}
        self._seen = len(self._history.finished)

    def _rivals(self, number: int) -> Iterator[Curve]:
        for trial in self._front.trials:
            if trial.number not in self._front_curves:
                self._front_curves[trial.number] = Curve(self._plan.objectives, trial.curve)
            yield self._front_curves[trial.number]
        others = [
            curve
            for other, curve in self._history.curves.items()
            if other != number
            and curve.merit_series[0].steps[-1:] == [curve.last_step]
            and not self._history.open[other].violation
        ]
        if others:
            yield max(others, key=lambda curve: curve.merit_series[0].merits[-1])


def estimate(
    pruned: Trial, best: Trial | None, objectives: Objectives, max_steps: int | None
) -> Estimate | None:
    """Estimate where a pruned curve was heading, but no better than the `best` trial.

    Return None if it reported no finite score.
    """
    [own] = Curve(objectives, pruned.curve).merit_series
    [rival] = Curve(objectives, best.curve if best else {}).merit_series
    if not own.steps:
        return None
    step = own.steps[-1]
    horizon = max(step + 1, max_steps or max(rival.steps[-1:], default=0))
    merit = _level(own, step) + _Gains.of(own).likely(horizon)
    if best and rival.steps:
        lag = min(_level(own, step) - _level(rival, step), 0)
        gap = merit - _level(rival, horizon) if len(own.steps) >= _FEWEST_REPORTS else lag
        merit = objectives.merit_of(best) + min(gap, lag / 2)
    elif best:
        merit = min(merit, objectives.merit_of(best))
    if not math.isfinite(merit):
        return None
    uncertainty = math.log(horizon / step) / math.log(horizon / own.steps[0])
    return Estimate(objectives.score(merit), uncertainty, cost=step / horizon)


def _loses(own: MeritSeries, rival: MeritSeries, step: int, horizon: int) -> bool:
    """Return whether a curve has diverged, or will lose to its rival even at its most hopeful."""
    latest = own.steps[-1] if own.steps else 0
    missed = bisect.bisect(rival.steps, step) - bisect.bisect(rival.steps, latest)
    if missed >= _DIVERGED_AFTER and step - latest >= _EARLIEST_SHARE * horizon:
        return True
    if min(len(own.steps), len(rival.steps)) < _FEWEST_REPORTS:
        return False
    level, noise, end = _level(own, latest), _noise(rival), _level(rival, horizon)
    has_begun = abs(level - own.merits[0]) > _NOT_BEGUN * (end - level)
    if latest < (_EARLIEST_SHARE if has_begun else _WARM_UP_SHARE) * horizon:
        return False
    hope = level + _NOISE_ALLOWED * noise
    return hope < _level(rival, latest) and hope + _Gains.of(own).at_most(horizon, noise) < end


@dataclass(frozen=True)
class _Gains:
    """A curve's last two gains, each made while its step grew by the `factor`."""

    earlier: float
    later: float
    factor: float
    step: int

    @classmethod
    def of(cls, series: MeritSeries) -> "_Gains":
        step = series.steps[-1]
        factor = min(2, math.sqrt(step / series.steps[0]))
        first, second, third = (_level(series, step / factor**back) for back in (2, 1, 0))
        return cls(second - first, third - second, factor, step)

    def likely(self, horizon: int) -> float:
        """Return the gain that is expected from now to the `horizon`."""
        return self._carried_on(self.later, horizon, most_ratio=1)

    def at_most(self, horizon: int, noise: float) -> float:
        """Return the most that may be gained, which is unbounded while the curve steepens."""
        if self.later - noise > self.factor * (abs(self.earlier) + noise):
            return math.inf
        return self._carried_on(self.later + noise, horizon, most_ratio=self.factor)

    def _carried_on(self, later: float, horizon: int, most_ratio: float) -> float:
        """Sum the further gains as a geometric series. A ratio of `factor` is a straight line."""
        if later <= 0 or self.factor == 1:
            return 0.0
        ratio = later / self.earlier if self.earlier > 0 else math.inf
        ratio = min(max(ratio, self.factor**_FASTEST_FADING), most_ratio)
        terms = math.log(horizon / self.step, self.factor)
        return float(later * (terms if ratio == 1 else ratio * (ratio**terms - 1) / (ratio - 1)))


def _level(series: MeritSeries, step: float) -> float:
    """Return the smoothed merit at a step: interpolated between reports, and flat after them."""
    step = min(step, series.steps[-1])
    mean = series.mean(step * (1 - _SMOOTHED_SHARE), step) if step >= _SMOOTHED_FROM else None
    if mean is not None:
        return mean
    after = bisect.bisect_left(series.steps, step)
    if after == 0:
        return series.merits[0]
    start, end = series.steps[after - 1 : after + 1]
    low, high = series.merits[after - 1 : after + 1]
    return low + (high - low) * math.log(step / start) / math.log(end / start)


def _noise(series: MeritSeries) -> float:
    """Estimate the standard deviation of one report from the curve's late second differences."""
    late = series.merits[max(len(series.merits) // 3, len(series.merits) - _NOISE_REPORTS) :]
    bends = [abs(a - 2 * b + c) for a, b, c in zip(late, late[1:], late[2:], strict=False)]
    return median(bends or [0]) / (0.6745 * math.sqrt(6))
