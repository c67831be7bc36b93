"""After the search: the verdict, the model to deliver, and keeping both within the time budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import clone

from tuner.engine.plan import Plan
from tuner.engine.racing import likely_score
from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.evaluation.loop import call_all
from tuner.evaluation.workers import Call, Failure, Workers
from tuner.jobs.judge import NESTED_TRIALS, Calls, Judge, NoVerdictError, Results, Run
from tuner.jobs.problem import Problem, no_verdict
from tuner.models.catalogue import FAMILIES, FAMILY
from tuner.models.decision import needs_decision
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.verdict import Verdict
from tuner.tables.checks import Concern

_MOST_RESERVED_SHARE = 0.6
_SLACK = 1.25
_GRACE_SECONDS = 5.0
_MODEL = "model"


@dataclass(frozen=True)
class Earlier:
    """What a job delivered before it was extended. Nothing worse-founded may replace it."""

    rows: int = 0
    """How many its model was fitted on."""
    uses: int = 0
    """How many verdicts it has had, up to the one that it has now."""


@dataclass
class Ending:
    model: TableClassifier | TableRegressor
    rows: int
    verdict: Verdict | None = None
    concerns: list[Concern] = field(default_factory=list)


@dataclass
class Finisher:
    problem: Problem
    plan: Plan
    workers: int
    racing: bool = True
    fit_seconds: float | None = None
    earlier: Earlier = Earlier()

    def __post_init__(self) -> None:
        splits = self.problem.partition.splits()
        self._folds, self._fold_rows = len(splits), fmean(len(train) for train, _ in splits)
        self._rows = len(self.problem.X)
        self._is_judged = self.problem.is_nested or bool(self.problem.partition.verdict_split())

    def reserve(self, best: Trial, first_trials: list[Trial], budget: float) -> float:
        """Seconds of the budget that the search must leave, as things stand."""
        seconds = self._seconds(best, self._rows) + self._preparation_seconds(best) + 0.5
        if self.problem.is_nested:  # each shorter search costs about what this one's start did
            seconds += self._rounds(self._folds) * sum(trial.seconds or 0 for trial in first_trials)
        return min(seconds, _MOST_RESERVED_SHARE * budget)

    def finish(
        self,
        workers: Workers,
        best: Trial,
        trials_done: int,
        seconds_left: float,
        check: Callable[[], None] = lambda: None,
    ) -> Ending | None:
        """None if the earlier model stays, because no new one could be as well founded."""
        deadline, judge = time.monotonic() + seconds_left, Judge(self.problem, best.params)
        # Fits of about the search's own size are made whatever the clock says.
        least = min(self._rows, int(4 * self._fold_rows))
        must_match = self.earlier.rows > least
        if must_match and self._seconds(best, self.earlier.rows) > max(
            seconds_left, _GRACE_SECONDS
        ):
            return None

        def run(calls: Calls) -> Results:
            return call_all(workers, calls, check)

        def fit(rows: int) -> Results:
            patience = (
                max(deadline - time.monotonic(), _GRACE_SECONDS) if rows > least else math.inf
            )
            limit = min(patience, self.fit_seconds or math.inf)
            timeout = None if math.isinf(limit) else limit
            model = Call("refit", (best.params, rows), timeout)
            return run({_MODEL: model, **judge.calls(rows, timeout)})

        nested = self._nested_plan(best, trials_done, seconds_left)
        judge.prepare(run, nested, self.racing, self.fit_seconds)
        rows, results = self._fit_in_time(fit, best, max(least, self.earlier.rows), deadline)
        if isinstance(results[_MODEL], Failure) and not must_match and rows > least:
            rows, results = least, fit(least)
        if isinstance(results[_MODEL], Failure):
            if self.earlier.rows:
                return None
            raise TunerError(f"The final fit failed. {results[_MODEL].reason}")
        ending = self._ending(judge, results, rows, run)
        return None if self.earlier.uses and not ending.verdict else ending

    def _fit_in_time(
        self, fit: Callable[[int], Results], best: Trial, least: int, deadline: float
    ) -> tuple[int, Results]:
        if least == self._rows or self._seconds(best, self._rows) <= deadline - time.monotonic():
            return self._rows, fit(self._rows)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        small, start = max(least, self._rows // 8), time.monotonic()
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
        return FAMILIES[self.problem.recipe.family_name(best.params)].growth

    def _one_fold_seconds(self, best: Trial) -> float:
        return _SLACK * (best.seconds or 0) / len(best.fold_scores)

    def _preparation_seconds(self, best: Trial) -> float:
        """For the out-of-fold predictions that calibrate a classifier."""
        recipe, searches = self.problem.recipe, 1 + self._folds * self.problem.is_nested
        models = searches + (self._is_judged and needs_decision(recipe.metric))
        fits = recipe.calibrates * models * self._folds
        return self._rounds(fits) * self._one_fold_seconds(best)

    def _seconds(self, best: Trial, rows: int) -> float:
        """For the final fits on so many rows."""
        others = sum(len(other.splits) for other in self.problem.other_splits)
        judged = 2 * (self._folds if self.problem.is_nested else 1) + others
        one_fit = self._one_fold_seconds(best) * (rows / self._fold_rows) ** self._growth(best)
        return float(self._rounds(1 + self._is_judged * judged) * one_fit)

    def _ending(self, judge: Judge, results: Results, rows: int, run: Run) -> Ending:
        ending = Ending(self._delivered(judge, results), rows)
        if rows < self._rows:
            message = (
                f"The final models were fitted on {rows:,} of the {self._rows:,} rows, because all "
                "of them would have passed the limit on time or memory."
            )
            ending.concerns.append(Concern("final_subsample", message, []))
        try:
            if self._is_judged:
                ending.verdict = judge.verdict(results, run, self.earlier.uses + 1)
        except NoVerdictError as error:
            ending.concerns.append(Concern("verdict_failed", no_verdict(str(error)).message, []))
        return ending

    def _delivered(self, judge: Judge, results: Results) -> TableClassifier | TableRegressor:
        pipeline, target, layout = results[_MODEL], self.problem.target, self.problem.layout
        if target.labels is None:
            return TableRegressor(clone(pipeline), layout, target.name).adopt(pipeline)
        if self.problem.recipe.calibrates:
            pipeline[-1].decision = judge.final_decision(results, pipeline[-1].spread_)
        classes = np.sort(target.labels)
        return TableClassifier(clone(pipeline), layout, target.name, classes).adopt(pipeline)


def family_bests(trials: list[Trial], best: Trial) -> list[dict[str, Any]]:
    """Each family's best trial, best first. A pruned trial's score is estimated from its folds."""
    by_family: dict[str, list[Trial]] = {}
    for trial in trials:
        if FAMILY in trial.params:
            by_family.setdefault(trial.params[FAMILY], []).append(trial)

    def score(trial: Trial) -> float:
        if trial.status == "pruned":
            return likely_score(trial, best)
        return -math.inf if trial.score is None else trial.score

    leaders = [
        max(tried, key=lambda t: (score(t), t.status == "complete")) for tried in by_family.values()
    ]
    return [
        {
            "model": leader.params[FAMILY],
            "trials": len(by_family[leader.params[FAMILY]]),
            "trial": leader.number,
            "score": None if leader.status == "failed" else score(leader),
            "is_estimate": leader.status == "pruned",
        }
        for leader in sorted(leaders, key=lambda trial: (-score(trial), trial is not best))
    ]
