"""Making a workload's fits by a deadline, on as many rows as the time and the memory allow."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sklearn.pipeline import Pipeline

from tuner.tuning.judge import Results
from tuner.tuning.library import Candidate
from tuner.tuning.pace import FinalFit
from tuner.tuning.schedule import Planned, run_by
from tuner.tuning.work import Answered, Fit, TableWork, rounds_of
from tuner.tuning.workload import FEWEST_ROUNDS, SLACK, Workload, model_key
from tuner.workers.calls import Call, Failure, Workers, call

_SHORTEST_SECONDS = 1.2
"""For all the fits. A moment's delay is better than a model of a few rounds."""
_GRACE_SECONDS = 5.0
"""A fit is not killed sooner, however little of the budget is left."""
_UNTIMED_FOLDS = 4
"""A fit on so many times a trial's rows is made whatever the clock says."""
_FIRST_SHARE = 8
"""When all rows seem too many, one in so many are fitted first, to measure the pace."""


@dataclass(frozen=True)
class Made:
    """The results of a workload's fits on so many rows."""

    workload: Workload
    rows: int
    results: Results

    def pipelines(self) -> dict[Candidate, list[Pipeline]]:
        """Each member's copies. One that could not be fitted is left out."""
        fitted: dict[Candidate, list[Pipeline]] = {}
        for member in self.workload.selection.weights:
            for copy in itertools.count():
                if not isinstance(pipeline := self.results.get(model_key(member, copy)), Pipeline):
                    break
                fitted.setdefault(member, []).append(pipeline)
        return fitted

    @property
    def has_heaviest(self) -> bool:
        return self.workload.selection.heaviest in self.pipelines()

    @property
    def why_a_member_failed(self) -> str | None:
        firsts = (self.results[model_key(member, 0)] for member in self.workload.selection.weights)
        return next((each.reason for each in firsts if isinstance(each, Failure)), None)

    @property
    def is_cut_short(self) -> bool:
        """Whether the clock stopped a fit before it had half of its rounds."""

        def rounds(result: object) -> float:
            if isinstance(result, Pipeline):
                return rounds_of(result[-1])
            return result.rounds if isinstance(result, Answered) else math.inf

        return any(
            rounds(self.results.get(key)) < fit.params(self.rows).get("rounds", 0) / 2
            for key, fit in self.workload.fits(with_copies=False).items()
        )


@dataclass
class Fitter:
    """It uses no fewer than `fewest_rows`. The `deadline` is by `time.monotonic`."""

    workload: Workload
    workers: Workers
    deadline: float
    fewest_rows: int
    fit_seconds: float | None
    on_tick: Callable[[], object]

    def __post_init__(self) -> None:
        untimed = int(_UNTIMED_FOLDS * self.workload.searched_rows)
        self._untimed_rows = min(self.workload.all_rows, untimed)

    @property
    def has_time(self) -> bool:
        """For the fewest rows."""
        is_untimed = self.fewest_rows <= self._untimed_rows
        left = max(self._seconds_left, _GRACE_SECONDS)
        return is_untimed or self.workload.seconds(self.fewest_rows) <= left

    def make(self) -> Made:
        made = self._in_time(max(self._untimed_rows, self.fewest_rows))
        if not made.has_heaviest and self.fewest_rows <= self._untimed_rows < made.rows:
            return self._on(self._untimed_rows)
        return made

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _in_time(self, least: int) -> Made:
        workload, rows = self.workload, self.workload.all_rows
        if least == rows or workload.seconds(rows, FEWEST_ROUNDS) <= self._seconds_left:
            return self._on(rows)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        start = time.monotonic()
        small = self._on(max(least, rows // _FIRST_SHARE))
        correction = (time.monotonic() - start) / workload.seconds(small.rows)
        affordable = self._seconds_left / correction
        while rows > small.rows and workload.seconds(rows, FEWEST_ROUNDS) > affordable:
            rows = int(rows / SLACK)
        if rows > small.rows and small.pipelines():
            large = self._on(rows)
            if not any(isinstance(result, Failure) for result in large.results.values()):
                return large
        return small

    def _on(self, rows: int) -> Made:
        workload = self.workload
        closing = workload.closing_seconds(rows)
        at_least = min(workload.seconds(rows) - closing, _SHORTEST_SECONDS)
        ends_at = max(self.deadline - closing, time.monotonic() + at_least)
        fits = workload.fits(with_copies=True)
        planned = {key: self._planned(fit, rows) for key, fit in fits.items()}
        return Made(workload, rows, run_by(ends_at, planned, self.workers, self.on_tick))

    def _planned(self, fit: FinalFit, rows: int) -> Planned:
        def within(seconds: float) -> Call[object]:
            fitting = max(seconds - fit.shuffling, seconds / 2)
            asked = Fit(fit.params(rows), rows, fitting, fit.copy, fit.shuffles)
            made: Call[object] = call(TableWork.refit, asked)
            if fit.split:
                made = call(TableWork.answer, asked, fit.split)
            timeout = self.fit_seconds or math.inf
            if rows > self._untimed_rows:
                timeout = min(timeout, max(self._seconds_left, _GRACE_SECONDS))
            return replace(made, timeout=None if math.isinf(timeout) else timeout)

        return Planned(self.workload.duration(fit, rows), within, is_optional=fit.copy > 0)
