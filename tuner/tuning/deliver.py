"""After the search: the verdict, the model to deliver, and keeping both within the time budget."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.evaluation.workers import Call, Failure, Workers, call
from tuner.models.decision import needs_decision
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.tables.checks.inspection import Concern
from tuner.tuning.judge import NESTED_TRIALS, Answers, Judge, NoVerdictError
from tuner.tuning.problem import Problem
from tuner.tuning.verdict import Verdict, no_verdict
from tuner.tuning.work import Answer, TableWork

_MOST_RESERVED_SHARE = 0.6
"""Of a time budget. The search keeps the rest, and the final fits use fewer rows if they must."""
_SLACK = 1.25
"""On every estimate of a fit's time."""
_SAVING_SECONDS = 0.5
_GRACE_SECONDS = 5.0
"""A final fit gets at least this long, however little of the budget is left."""
_UNTIMED_FOLDS = 4
"""A fit on so many times a fold's rows is made whatever the clock says."""
_FIRST_SHARE = 8
"""When all rows seem too many, one in so many are fitted first, to measure the pace."""
_MODEL = "model"


@dataclass(frozen=True)
class Earlier:
    """What a job delivered before it was extended. Nothing worse-founded may replace it."""

    rows: int = 0
    """How many its model was fitted on."""
    uses: int = 0
    """How many verdicts it has had, up to the one that it has now."""
    nested_trials: int = 0
    """How long the searches behind a nested verdict were."""


@dataclass
class Delivery:
    """A job's model, and what is known of it."""

    model: TableClassifier | TableRegressor
    trial: Trial
    rows: int
    verdict: Verdict | None = None
    warnings: list[Concern] = field(default_factory=list)


@dataclass
class FinalFits:
    """Estimates how long the fits after a search will take, and makes them."""

    problem: Problem
    plan: Plan
    workers: int
    fit_seconds: float | None = None
    earlier: Earlier = field(default_factory=Earlier)

    def __post_init__(self) -> None:
        splits = self.problem.partition.splits()
        self._folds, self._fold_rows = len(splits), fmean(len(train) for train, _ in splits)
        self._rows = len(self.problem.X)
        self._is_judged = self.problem.setup.is_nested or bool(
            self.problem.partition.verdict_split()
        )

    def reserve(self, best: Trial, first_trials: list[Trial], budget: float) -> float:
        """Seconds of the budget that the search must leave, as things stand."""
        seconds = (
            self._seconds(best, self._rows) + self._preparation_seconds(best) + _SAVING_SECONDS
        )
        if self.problem.setup.is_nested:
            # Each shorter search costs about what this one's start did.
            seconds += self._rounds(self._folds) * sum(trial.seconds or 0 for trial in first_trials)
        return min(seconds, _MOST_RESERVED_SHARE * budget)

    def deliver(
        self,
        workers: Workers,
        best: Trial,
        trials_done: int,
        seconds_left: float,
        on_tick: Callable[[], object] = lambda: None,
    ) -> Delivery | None:
        """None if the earlier model stays, because no new one could be as well founded."""
        deadline = time.monotonic() + seconds_left
        judge = Judge(self.problem, best.params, workers, on_tick)
        least = min(self._rows, int(_UNTIMED_FOLDS * self._fold_rows))
        must_match = self.earlier.rows > least
        if must_match and self._seconds(best, self.earlier.rows) > max(
            seconds_left, _GRACE_SECONDS
        ):
            return None

        def fit(rows: int) -> Answers:
            patience = (
                max(deadline - time.monotonic(), _GRACE_SECONDS) if rows > least else math.inf
            )
            limit = min(patience, self.fit_seconds or math.inf)
            calls: dict[Hashable, Call[Answer]] = {_MODEL: call(TableWork.refit, best.params, rows)}
            return workers.run_all(
                calls | judge.calls(rows), None if math.isinf(limit) else limit, on_tick
            )

        judge.prepare(self._nested_plan(best, trials_done, seconds_left), self.fit_seconds)
        if judge.nested_trials < self.earlier.nested_trials:
            return None
        rows, results = self._fit_in_time(fit, best, max(least, self.earlier.rows), deadline)
        if isinstance(results[_MODEL], Failure) and not must_match and rows > least:
            rows, results = least, fit(least)
        if isinstance(failure := results[_MODEL], Failure):
            if self.earlier.rows:
                return None
            raise TunerError(f"The final fit failed. {failure.reason}")
        delivery = Delivery(self._model(results[_MODEL], judge, results), best, rows)
        if rows < self._rows:
            message = (
                f"The final models were fitted on {rows:,} of the {self._rows:,} rows, because all "
                "of them would have passed the limit on time or memory."
            )
            delivery.warnings.append(Concern("final_subsample", message, []))
        if 0 < judge.nested_trials < min(trials_done, NESTED_TRIALS) / 2:
            message = (
                f"For want of time, the verdict judges searches of only {judge.nested_trials} of "
                f"the {trials_done} trials, so it may understate the model."
            )
            delivery.warnings.append(Concern("short_verdict", message, []))
        try:
            if self._is_judged:
                delivery.verdict = judge.verdict(results, self.earlier.uses + 1)
        except NoVerdictError as error:
            delivery.warnings.append(Concern("verdict_failed", no_verdict(str(error)), []))
        return None if self.earlier.uses and not delivery.verdict else delivery

    def _fit_in_time(
        self, fit: Callable[[int], Answers], best: Trial, least: int, deadline: float
    ) -> tuple[int, Answers]:
        if least == self._rows or self._seconds(best, self._rows) <= deadline - time.monotonic():
            return self._rows, fit(self._rows)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        small, start = max(least, self._rows // _FIRST_SHARE), time.monotonic()
        results = fit(small)
        times_more = max(0, deadline - time.monotonic()) / (_SLACK * (time.monotonic() - start))
        large = min(self._rows, int(small * times_more ** (1 / self._growth(best))))
        if large > small and not isinstance(results[_MODEL], Failure):
            larger = fit(large)
            if not any(isinstance(result, Failure) for result in larger.values()):
                return large, larger
        return small, results

    def _nested_plan(self, best: Trial, trials_done: int, seconds_left: float) -> Plan:
        spare = seconds_left - self._seconds(best, self._rows) - self._preparation_seconds(best)
        each = max(spare / self._rounds(self._folds), 0.001)
        n_trials = min(trials_done, NESTED_TRIALS)
        return replace(self.plan, n_trials=n_trials, time_budget=None if math.isinf(each) else each)

    def _rounds(self, fits: int) -> int:
        return math.ceil(fits / self.workers)

    def _growth(self, best: Trial) -> float:
        return self.problem.recipe.family(best.params).growth

    def _one_fold_seconds(self, best: Trial) -> float:
        return _SLACK * (best.seconds or 0) / len(best.fold_scores)

    def _preparation_seconds(self, best: Trial) -> float:
        """For the out-of-fold predictions that calibrate a classifier."""
        recipe, searches = self.problem.recipe, 1 + self._folds * self.problem.setup.is_nested
        models = searches + (self._is_judged and needs_decision(recipe.metric))
        fits = recipe.calibrates * models * self._folds
        return self._rounds(fits) * self._one_fold_seconds(best)

    def _seconds(self, best: Trial, rows: int) -> float:
        """For the final fits on so many rows."""
        others = sum(len(other.splits) for other in self.problem.other_splits)
        judged = 2 * (self._folds if self.problem.setup.is_nested else 1) + others
        one_fit = self._one_fold_seconds(best) * (rows / self._fold_rows) ** self._growth(best)
        return float(self._rounds(1 + self._is_judged * judged) * one_fit)

    def _model(
        self, pipeline: Pipeline, judge: Judge, results: Answers
    ) -> TableClassifier | TableRegressor:
        target, layout = self.problem.target, self.problem.layout
        if target.labels is None:
            return TableRegressor(clone(pipeline), layout, target.name).adopt(pipeline)
        if self.problem.recipe.calibrates:
            pipeline[-1].decision = judge.final_decision(results, pipeline[-1].spread_)
        classes = np.sort(target.labels)
        return TableClassifier(clone(pipeline), layout, target.name, classes).adopt(pipeline)
