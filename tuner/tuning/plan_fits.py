"""The fourth step of a job: listing the fits for the model and its verdict, with their times."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuner.engine.arrays import Split
from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.models.predictions import Output
from tuner.tuning.evaluation.importance import Shuffles
from tuner.tuning.evaluation.jackknife import SCORINGS
from tuner.tuning.fit_cost import FitCost
from tuner.tuning.out_of_fold import Candidate, OutOfFoldPredictions
from tuner.tuning.prepared import Prepared
from tuner.tuning.schedule import wall_seconds
from tuner.tuning.select import Blend

NESTED_TRIALS = 15
"""The trials of the search inside each outer fold: enough for the first of each family."""
SLACK = 1.1
"""Every estimate of the fits' time is multiplied by this."""
FEWEST_ROUNDS, _FEWEST_ROUNDS_IN_A_BLEND = 0.3, 0.55
"""As shares of those that a model needs. The last rounds gain little, so down to these it is better
to do without them than without some rows, or without a member."""
_MOST_RESERVED_SHARE, _BLENDS_SHARE = 0.6, 0.45
"""The shares of a time budget for all the final fits, and for further members and copies."""
_DEFAULTS_SHARE = 0.15
"""A default that would take more of the budget is stopped there, if time is short."""
_IMPORTANCE_SHARE, _LEAST_FOR_IMPORTANCE = 0.04, 0.4
"""Importance gets this share of the budget, and at least so many seconds."""
_CLOSING_SECONDS, _SAVING_SHARE = 0.5, 0.08
"""Storing a model and reporting on it take so many seconds, and this share of its fits' time."""
_CALIBRATION_SECONDS = 1.5e-6
"""Calibrating takes so long for each row and class."""


class FitKey(NamedTuple):
    """Names one of a plan's fits."""

    purpose: str
    """ "model", the verdict's "tuned" or "default", or the name of some `further_splits`."""
    number: int
    """Which copy of the model's member it is, or else which split."""
    member: Candidate | None = None


@dataclass(frozen=True)
class Fit:
    """A fit after the search. Its methods take the most rows that any fit may use."""

    cost: FitCost
    split: Split | None = None
    """The rows to learn from and those to predict, or None for a fit on all rows."""
    untuned: Params | None = None
    """The default's settings, in place of those of the trial whose cost it has."""
    shuffles: Shuffles | None = None

    def params(self, most_rows: int) -> Params:
        return self.untuned or self.cost.params(self._rows(most_rows))

    def seconds(self, most_rows: int) -> float:
        predicted = len(self.split[1]) if self.split else 0
        fitting = self.cost.seconds(self.params(most_rows), self._rows(most_rows), predicted)
        return fitting + self.shuffling_seconds

    @property
    def shuffling_seconds(self) -> float:
        """The time that follows the fit, to measure the columns' importance."""
        if not (self.shuffles and self.split):
            return 0.0
        return self.shuffles.size(len(self.split[1])) * self.cost.row_seconds

    def _rows(self, most_rows: int) -> int:
        return min(most_rows, len(self.split[0])) if self.split else most_rows


@dataclass(frozen=True)
class OuterFold:
    """A split of the verdict, on which a blend and the default are both fitted and scored."""

    prepared: Prepared
    """The job as it would be if it had only this split's training rows to search on."""
    split: Split
    default: Params
    blend: Blend | None = None
    """What a search within this fold chose. Without one, the job's own blend is judged."""
    default_out_of_fold: Output | None = None


@dataclass(frozen=True)
class FitPlan:
    """The fits that a blend calls for, and how long they will take on so many workers.

    Where a method takes `hurry`, a model that stops early gets only that share of its rounds.
    """

    prepared: Prepared
    blend: Blend
    outer_folds: list[OuterFold]
    first_trials: list[Trial]
    n_workers: int
    nested_trials: int = 0
    """How many trials the shortest search within an outer fold had."""
    nested_failure: str | None = None

    @cached_property
    def fits(self) -> dict[FitKey, Fit]:
        """Every member's first copy, then the second ones and so on, and then the verdict's."""
        copies = [FitKey("model", k, m) for m in self._costs for k in range(self._copies(m))]
        fits = {
            key: Fit(self._costs[key.member])
            for key in sorted(copies, key=lambda key: key.number)
            if key.member
        }
        for k, fold in enumerate(self.outer_folds):
            fits[FitKey("default", k)] = Fit(self.default_cost, fold.split, fold.default)
            # A test file judges the very fits that are delivered.
            for member in [] if self.prepared.test else (fold.blend or self.blend).picks:
                cost = FitCost(fold.prepared, member.trial)
                fits[FitKey("tuned", k, member)] = Fit(cost, fold.split, shuffles=self.shuffles)
        for name, splits in self.prepared.further_splits.items() if self.outer_folds else []:
            for member, cost in self._costs.items():
                fits |= {FitKey(name, k, member): Fit(cost, each) for k, each in enumerate(splits)}
        return fits

    @cached_property
    def needed_fits(self) -> dict[FitKey, Fit]:
        """The fits without the further copies, which are made only if the time allows."""
        return {k: fit for k, fit in self.fits.items() if k.purpose != "model" or not k.number}

    @cached_property
    def shuffles(self) -> Shuffles:
        seconds = max(_IMPORTANCE_SHARE * self._budget, _LEAST_FOR_IMPORTANCE)
        seconds *= 1 if self.prepared.test else self.n_workers  # the whole model predicts in one go
        row_seconds = sum(cost.row_seconds for cost in self._costs.values()) or 1e-6
        return Shuffles.within(seconds, self.prepared, row_seconds)

    @cached_property
    def default_cost(self) -> FitCost:
        """The cost of a trial that is like the verdict's default."""
        recipe, like = self.prepared.recipe, self.blend.heaviest.trial
        if recipe.is_judged_by_boosting:
            family = recipe.family_name(recipe.untuned(like.params, len(self.prepared.rows)))
            complete = (trial for trial in self.first_trials if trial.status == "complete")
            like = next((t for t in complete if recipe.family_name(t.params) == family), like)
        return FitCost(self.prepared, like)

    @property
    def calibrates_default(self) -> bool:
        """The default gets a threshold or a line too, so that it is a fair rival.

        A named family's also gets calibrated probabilities, so that the gain is the search's alone.
        """
        is_named, metric = not self.prepared.recipe.is_judged_by_boosting, self.prepared.metric
        is_needed = metric.needs_rule or (is_named and metric.reads == "probabilities")
        return bool(self.outer_folds) and is_needed

    @property
    def searched_rows(self) -> float:
        """The most rows that a member has been fitted on so far."""
        return max(cost.rows for cost in self._costs.values())

    @property
    def nested_turns(self) -> int:
        """How many searches within the outer folds each worker has to make."""
        return math.ceil(self.prepared.setup.folds / self.n_workers)

    def fits_in(self, seconds: float) -> bool:
        """Tell whether all rows can be fitted on in this time, if need be with fewer rounds."""
        hurry = FEWEST_ROUNDS if len(self.blend.picks) == 1 else _FEWEST_ROUNDS_IN_A_BLEND
        return math.isinf(seconds) or self.seconds(len(self.prepared.rows), hurry) <= seconds

    def seconds(self, rows: int, hurry: float = 1, with_copies: bool = False) -> float:
        """Estimate the time of all that follows the search, except the nested searches."""
        fits = self.fits if with_copies else self.needed_fits
        durations = [self.duration(fit, rows, hurry) for fit in fits.values()]
        if self.calibrates_default:  # on every fold, like a trial
            share = self.default_cost.trial_seconds / self.n_workers
            durations += [share] * self.n_workers * len(self.outer_folds)
        return SLACK * wall_seconds(durations, self.n_workers) + self.closing_seconds(rows, hurry)

    def duration(self, fit: Fit, rows: int, hurry: float = 1) -> float:
        seconds = fit.seconds(rows)
        if not fit.cost.stops_early:
            return seconds
        return min(seconds, _DEFAULTS_SHARE * self._budget) if fit.untuned else hurry * seconds

    def closing_seconds(self, rows: int, hurry: float = 1) -> float:
        """Estimate the time of what follows the fits: calibrating, scoring and saving."""
        prepared, costs = self.prepared, self._costs.values()
        judged = len(prepared.verdict_rows)
        cells = (len(prepared.scored_rows) + judged) * prepared.task.n_classes
        one_score = min(cost.score_seconds for cost in costs) * judged
        scoring = wall_seconds([SCORINGS * one_score] * 3, self.n_workers)
        scoring += self.shuffles.scoring_seconds / self.n_workers if judged else 0
        if prepared.test:
            row_seconds = sum(cost.row_seconds * self._copies(m) for m, cost in self._costs.items())
            scoring += (judged + self.shuffles.size(judged)) * row_seconds
        fitting = sum(self.duration(Fit(cost), rows, hurry) for cost in costs)
        saving = _SAVING_SHARE * min(fitting, self._budget)
        return _CLOSING_SECONDS + _CALIBRATION_SECONDS * cells + scoring + saving

    @cached_property
    def _costs(self) -> dict[Candidate, FitCost]:
        return {member: FitCost(self.prepared, member.trial) for member in self.blend.picks}

    @property
    def _budget(self) -> float:
        return self.prepared.plan.time_budget or math.inf

    def _copies(self, member: Candidate) -> int:
        """A heavy member whose fits differ by their seeds is the mean of several."""
        copies = self.prepared.recipe.family(member.trial.params).copies
        has_copies = self.prepared.setup.blends and not self.prepared.setup.predict_seconds
        return math.ceil(self.blend.shares[member] * copies) if has_copies else 1


def plan_fits(predictions: OutOfFoldPredictions, blend: Blend, n_workers: int) -> FitPlan:
    """Plan the fits that deliver this blend and judge it."""
    prepared, best = predictions.prepared, blend.heaviest.trial.params
    outer_folds = [
        OuterFold(each, split, prepared.recipe.untuned(best, len(split[0])))
        for each in prepared.nested or [prepared]
        if (split := each.verdict_split)
    ]
    return FitPlan(prepared, blend, outer_folds, predictions.trials[:NESTED_TRIALS], n_workers)


def seconds_to_reserve(best_plan: Callable[[float], FitPlan], budget: float, left: float) -> float:
    """Return the time that the search must leave, of a `budget` of which so much is `left`.

    `best_plan` gives the plan of the best blend that can be fitted in so many seconds.
    """
    plan = best_plan(min(_BLENDS_SHARE * budget, left))
    rows = len(plan.prepared.rows)
    seconds = max(
        plan.seconds(rows), min(plan.seconds(rows, with_copies=True), _BLENDS_SHARE * budget)
    )
    if plan.prepared.setup.is_nested:  # each shorter search costs about what this one's start did
        seconds += plan.nested_turns * sum(trial.seconds or 0 for trial in plan.first_trials)
    return min(seconds, _MOST_RESERVED_SHARE * budget)
