"""The finished trials of a search, with the arrays that figures draw from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.objectives import Front, Objectives
from tuner.engine.plan import Plan
from tuner.engine.space import INACTIVE
from tuner.engine.trial import Trial
from tuner.errors import unknown_name
from tuner.plots.style import Scale
from tuner.pruning import estimated
from tuner.swarm.diagnosis import Diagnosis, diagnose
from tuner.utils.rounding import digits_to_tell_apart

if TYPE_CHECKING:
    from tuner.search.estimator import PSOSearchCV
    from tuner.study.study import Study

Drawable: TypeAlias = "Study | PSOSearchCV"
"""A `Study`, a remote study or a fitted `PSOSearchCV`."""


@dataclass
class Run:
    """A search's plan and finished trials, with the scores of one objective.

    The arrays have an entry for each trial, and are computed on first use.
    """

    plan: Plan
    metric: str
    trials: list[Trial]
    """The finished trials in the order in which they ended, so that the list only grows at its end.
    """
    all_objectives: Objectives
    importances: dict[str, float] | None = None
    """The parameters' importances, which are kept once a figure has computed them."""

    @classmethod
    def of(cls, source: Drawable, objective: str | None = None) -> "Run":
        """Take the finished trials of a study or of a fitted search."""
        study = cast("Study", getattr(source, "study_", source))
        finished = [trial for trial in study.trials if not trial.is_open]
        finished.sort(key=lambda trial: trial.elapsed or 0)
        return cls.seen_by(objective, study.plan, "score", finished)

    @classmethod
    def seen_by(cls, objective: str | None, plan: Plan, metric: str, trials: list[Trial]) -> "Run":
        """Make a run with the scores of the named objective, or else of the first."""
        objectives = plan.objectives
        if not (objective or objectives.names):
            return cls(plan, metric, trials, objectives)
        objective = objective or objectives.names[0]
        alone = replace(plan, direction=objectives.only(objective).direction)
        return cls(alone, objective, [trial.only(objective) for trial in trials], objectives)

    @cached_property
    def front(self) -> list[Trial]:
        """The trials on the Pareto front of all the objectives."""
        return Front(self.all_objectives, self.trials).ranked()

    @cached_property
    def scores(self) -> Array:
        """Each trial's score. A pruned trial's is estimated, and a failed trial's is NaN."""
        objectives = self.plan.objectives
        scores: list[float] = []
        best: Trial | None = None
        for trial in self.trials:
            best, score = objectives.best([best or trial, trial]), trial.score
            if estimate := estimated(trial, best, objectives, self.plan):
                score = estimate.score
            scores.append(math.nan if score is None else score)
        return np.array(scores)

    @cached_property
    def merits(self) -> Array:
        """Each trial's score with higher as better, and minus infinity for one that cannot win."""
        return np.array(list(map(self.plan.objectives.merit_of, self.trials)))

    @cached_property
    def likely_merits(self) -> Array:
        """The `merits` with estimates for the pruned trials, which is what the particles go by."""
        is_estimate = np.isfinite(self.scores)
        is_estimate &= np.array([trial.status == "pruned" for trial in self.trials], bool)
        return np.where(is_estimate, self.plan.objectives.merit(self.scores), self.merits)

    @cached_property
    def records(self) -> list[int]:
        """The indices of the trials that were the best when they finished."""
        before = np.maximum.accumulate(np.r_[-math.inf, self.merits])[:-1]
        return [int(index) for index in np.flatnonzero(self.merits > before)]

    @cached_property
    def digits(self) -> int:
        """The number of significant digits that tell the best scores apart."""
        scores = [trial.score for trial in self.trials if not trial.violation]
        return digits_to_tell_apart(self.plan.objectives.best_first(scores))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.plan, sorted(self.trials, key=lambda trial: trial.number))

    @cached_property
    def scales(self) -> dict[str, Scale]:
        """The scale of each parameter that varies, or of every parameter if none does."""
        axes = self.plan.space.axes
        scales = {
            name: Scale.over([axis.dimension for axis in axes if axis.name == name])
            for name in self.plan.space.names
        }
        return {name: scale for name, scale in scales.items() if scale.varies} or scales

    def scale(self, name: str) -> Scale:
        if name not in self.scales:
            raise unknown_name("parameter", name, self.scales)
        return self.scales[name]

    @cached_property
    def places(self) -> dict[str, Array]:
        """Each trial's position on each parameter's scale, or NaN where that is inactive."""
        space = self.plan.space
        points = space.points(
            np.reshape([trial.position for trial in self.trials], (-1, len(space)))
        )
        places = {name: np.full(len(points), math.nan) for name in self.scales}
        for axis, units in zip(space.axes, points.T, strict=True):
            if axis.name in places:
                is_active = units != INACTIVE
                places[axis.name][is_active] = self.scales[axis.name].place(
                    axis.dimension, units[is_active]
                )
        return places
