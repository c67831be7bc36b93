"""The fits that a selection calls for after the search, and how long they will take."""

import math
from collections.abc import Hashable

from tuner.engine.trial import Trial
from tuner.tuning.importance import Shuffles
from tuner.tuning.judge import Judge
from tuner.tuning.library import Candidate
from tuner.tuning.pace import FinalFit, Pace
from tuner.tuning.problem import Problem
from tuner.tuning.schedule import wall_seconds
from tuner.tuning.selection import Selection
from tuner.tuning.verdict import SCORINGS

SLACK = 1.1
"""On every estimate of the fits' time."""
FEWEST_ROUNDS, _FEWEST_ROUNDS_IN_A_BLEND = 0.4, 0.75
"""As shares of those that a model needs. The last rounds gain little, so down to these it is better
to do without them than without some rows, or without a member."""
_DEFAULTS_SHARE = 0.15
"""A default that would take more of the budget is stopped there, if time is short."""
_IMPORTANCE_SHARE, _LEAST_FOR_IMPORTANCE = 0.04, 0.4
"""Of the budget, and in seconds."""
_CLOSING_SECONDS, _SAVING_SHARE = 0.5, 0.08
"""To store a model and report on it: always, and as a share of the time that its fits took."""
_CALIBRATION_SECONDS = 1.5e-6
"""For each row and class."""


def model_key(member: Candidate, copy: int) -> Hashable:
    """That of a model to deliver, among the `fits`."""
    return "model", member, copy


class Workload:
    """On so many `workers`. With `hurry`, a model that stops early gets that share of rounds."""

    def __init__(
        self,
        problem: Problem,
        selection: Selection,
        first_trials: list[Trial],
        budget: float,
        workers: int,
    ) -> None:
        self.selection, self.all_rows = selection, len(problem.X)
        self._problem, self._budget, self._workers = problem, budget, workers
        self._paces = {member: Pace(problem, member.trial) for member in selection.weights}
        default_pace = Pace(problem, self._like_default(first_trials))
        self.shuffles = Shuffles.within(
            max(_IMPORTANCE_SHARE * budget, _LEAST_FOR_IMPORTANCE) * workers,
            problem,
            contests=len(problem.nested) or 1,
            row_seconds=sum(pace.row_seconds for pace in self._paces.values()) or 1e-6,
        )
        self.judge = Judge(problem, selection, default_pace, self.shuffles)

    @property
    def searched_rows(self) -> float:
        """The most that a member's fits have had so far."""
        return max(pace.rows for pace in self._paces.values())

    def fits(self, with_copies: bool) -> dict[Hashable, FinalFit]:
        """Every member's first copy, then the second ones and so on, and then the verdict's."""
        copies = [
            (member, copy)
            for member in self._paces
            for copy in range(self._copies(member) if with_copies else 1)
        ]
        models = {
            model_key(member, copy): FinalFit(self._paces[member], None, copy=copy)
            for member, copy in sorted(copies, key=lambda pair: pair[1])
        }
        return models | self.judge.fits()

    def is_done_within(self, seconds: float) -> bool:
        hurry = FEWEST_ROUNDS if len(self._paces) == 1 else _FEWEST_ROUNDS_IN_A_BLEND
        return self.seconds(self.all_rows, hurry) <= seconds

    def seconds(self, rows: int, hurry: float = 1, with_copies: bool = False) -> float:
        """For all that follows the search, but for nested searches."""
        durations = [self.duration(fit, rows, hurry) for fit in self.fits(with_copies).values()]
        if self.judge.rows and self.judge.calibrates_default:  # on every fold, like a trial
            share = (self.selection.heaviest.trial.seconds or 0) / self._workers
            durations += [share] * self._workers * max(1, len(self._problem.nested))
        return SLACK * wall_seconds(durations, self._workers) + self.closing_seconds(rows, hurry)

    def duration(self, fit: FinalFit, rows: int, hurry: float = 1) -> float:
        seconds = fit.seconds(rows)
        if not fit.pace.stops_early:
            return seconds
        return min(seconds, _DEFAULTS_SHARE * self._budget) if fit.untuned else hurry * seconds

    def closing_seconds(self, rows: int, hurry: float = 1) -> float:
        """For what follows the fits: calibrating, scoring and saving."""
        problem, paces = self._problem, self._paces.values()
        cells = (len(problem.scored_rows) + self.judge.rows) * problem.recipe.classes
        one_score = min(pace.score_seconds for pace in paces) * self.judge.rows
        scoring = wall_seconds([SCORINGS * one_score] * 3, self._workers)
        scoring += self.shuffles.scoring_seconds / self._workers if self.judge.rows else 0
        fitting = sum(self.duration(FinalFit(pace, None), rows, hurry) for pace in paces)
        saving = _SAVING_SHARE * min(fitting, self._budget)
        return _CLOSING_SECONDS + _CALIBRATION_SECONDS * cells + scoring + saving

    def _copies(self, member: Candidate) -> int:
        if not self._problem.setup.blends:
            return 1
        family = self._problem.recipe.family(member.trial.params)
        return math.ceil(self.selection.shares[member] * family.copies)

    def _like_default(self, first_trials: list[Trial]) -> Trial:
        """A trial whose pace is about that of the verdict's default."""
        recipe, heaviest = self._problem.recipe, self.selection.heaviest.trial
        if not recipe.is_judged_by_boosting:
            return heaviest
        family = recipe.family_name(recipe.untuned(heaviest.params, self.all_rows))
        complete = (trial for trial in first_trials if trial.status == "complete")
        return next((t for t in complete if recipe.family_name(t.params) == family), heaviest)
