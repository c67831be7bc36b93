"""The fifth step of a job: making the planned fits, on as many rows as time and memory allow."""

import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from sklearn.pipeline import Pipeline

from tuner.errors import TunerError
from tuner.models.predictions import Output
from tuner.tables.warnings import JobWarning
from tuner.tuning.fitting import SplitResult, TableEvaluator, rounds_of
from tuner.tuning.out_of_fold import Candidate
from tuner.tuning.plan_fits import FEWEST_ROUNDS, NESTED_TRIALS, SLACK, Fit, FitKey, FitPlan
from tuner.tuning.schedule import Planned, run_by
from tuner.tuning.select import Blend
from tuner.workers.calls import Call, Failure, Workers, call

_SHORTEST_SECONDS = 1.2
"""The fits get at least so long. A moment's delay is better than a model of a few rounds."""
_GRACE_SECONDS = 5.0
"""A fit is not killed sooner, however little of the budget is left."""
_UNTIMED_FOLDS = 4
"""A fit on so many times a trial's rows is made whatever the clock says."""
_FIRST_SHARE = 8
"""When all rows seem too many, one in so many are fitted first, to measure the pace."""


class FailedFitError(TunerError):
    """A fit whose output was asked for has failed. The message is the fit's own reason."""


@dataclass(frozen=True)
class Fitted:
    """The results of a plan's fits, each of which had at most so many `rows`."""

    plan: FitPlan
    rows: int
    results: Mapping[FitKey, object]
    too_slow: tuple[Candidate, ...] = ()
    """The members that are left out after all, to keep within `predict_seconds`."""

    @cached_property
    def pipelines(self) -> dict[Candidate, list[Pipeline]]:
        """The copies of each member that could be fitted on all rows."""
        fitted: dict[Candidate, list[Pipeline]] = {}
        for member in self.plan.blend.picks:
            for copy in itertools.count() if member not in self.too_slow else []:
                if not isinstance(
                    pipeline := self.results.get(FitKey("model", copy, member)), Pipeline
                ):
                    break
                fitted.setdefault(member, []).append(pipeline)
        return fitted

    @cached_property
    def blend(self) -> Blend:
        """What is delivered and judged: the planned blend, without any member that failed."""
        if not self.pipelines:
            raise TunerError(f"The final fit failed. {self._why_a_member_failed}")
        return Blend({member: self.plan.blend.picks[member] for member in self.pipelines})

    @property
    def has_heaviest(self) -> bool:
        return self.plan.blend.heaviest in self.pipelines

    @property
    def is_cut_short(self) -> bool:
        """Whether the clock stopped a fit before it had a third of its rounds."""

        def rounds(result: object) -> float:
            if isinstance(result, Pipeline):
                return rounds_of(result[-1])
            return result.rounds if isinstance(result, SplitResult) else math.inf

        return any(
            rounds(self.results.get(key)) < fit.params(self.rows).get("rounds", 0) / 3
            for key, fit in self.plan.needed_fits.items()
        )

    def result(self, key: FitKey) -> SplitResult:
        """Return what a fit on a split gave, or raise `FailedFitError`."""
        if isinstance(result := self.results[key], Failure):
            raise FailedFitError(result.reason)
        assert isinstance(result, SplitResult)
        return result

    def output(self, purpose: str, split: int, blend: Blend) -> Output:
        """Return a blend's output on the scored rows of a split, or raise `FailedFitError`."""
        return blend.output([self.result(FitKey(purpose, split, m)).output for m in blend.picks])

    def warnings(self, trials_done: int) -> list[JobWarning]:
        """Say in which ways the fits fell short of what was planned."""
        messages, all_rows, nested_trials = (
            {},
            len(self.plan.prepared.rows),
            self.plan.nested_trials,
        )
        if self.rows < all_rows:
            messages["final_subsample"] = (
                f"The final models were fitted on {self.rows:,} of the {all_rows:,} rows, "
                "because all of them would have passed the limit on time or memory."
            )
        if self.is_cut_short:
            messages["short_fit"] = (
                "For want of time, a fit for the model or its verdict had far too few rounds."
            )
        if reason := self._why_a_member_failed:
            messages["short_blend"] = f"The blend lacks a member whose final fit failed. {reason}"
        if 0 < nested_trials < min(trials_done, NESTED_TRIALS) / 2:
            messages["short_verdict"] = (
                f"For want of time, the verdict judges searches of only {nested_trials} of "
                f"the {trials_done} trials, so it may understate the model."
            )
        return [JobWarning(code=code, message=message) for code, message in messages.items()]

    @property
    def _why_a_member_failed(self) -> str | None:
        firsts = (self.results[FitKey("model", 0, member)] for member in self.plan.blend.picks)
        return next((each.reason for each in firsts if isinstance(each, Failure)), None)


def can_fit(plan: FitPlan, rows: int, deadline: float) -> bool:
    """Tell whether the plan's fits on so many rows would be made by the deadline."""
    left = max(deadline - time.monotonic(), _GRACE_SECONDS)
    return rows <= _untimed_rows(plan) or plan.seconds(rows) <= left


def run_fits(
    plan: FitPlan,
    workers: Workers,
    deadline: float,
    fewest_rows: int = 0,
    fit_seconds: float | None = None,
    on_tick: Callable[[], object] = lambda: None,
) -> Fitted:
    """Make the fits by the `deadline`, which is by `time.monotonic`, on at least `fewest_rows`."""
    all_rows, untimed = len(plan.prepared.rows), _untimed_rows(plan)
    least = max(untimed, fewest_rows)

    def on(rows: int) -> Fitted:
        closing = plan.closing_seconds(rows)
        at_least = min(plan.seconds(rows) - closing, _SHORTEST_SECONDS)
        ends_at = max(deadline - closing, time.monotonic() + at_least)
        limit = deadline if rows > untimed else math.inf
        planned = {
            key: Planned(
                plan.duration(fit, rows),
                partial(_call, fit, key.number, rows, limit, fit_seconds),
                is_optional=key not in plan.needed_fits,
            )
            for key, fit in plan.fits.items()
        }
        return Fitted(plan, rows, run_by(ends_at, planned, workers, on_tick))

    def in_time() -> Fitted:
        rows, start = all_rows, time.monotonic()
        if least == rows or plan.seconds(rows, FEWEST_ROUNDS) <= deadline - start:
            return on(rows)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        small = on(max(least, rows // _FIRST_SHARE))
        correction = (time.monotonic() - start) / plan.seconds(small.rows)
        affordable = (deadline - time.monotonic()) / correction
        while rows > small.rows and plan.seconds(rows, FEWEST_ROUNDS) > affordable:
            rows = int(rows / SLACK)
        if rows > small.rows and small.pipelines:
            large = on(rows)
            if not any(isinstance(result, Failure) for result in large.results.values()):
                return large
        return small

    fitted = in_time()
    may_try_fewer = fewest_rows <= untimed < fitted.rows
    return on(untimed) if may_try_fewer and not fitted.has_heaviest else fitted


def _untimed_rows(plan: FitPlan) -> int:
    return min(len(plan.prepared.rows), int(_UNTIMED_FOLDS * plan.searched_rows))


def _call(
    fit: Fit, copy: int, rows: int, deadline: float, fit_seconds: float | None, seconds: float
) -> Call[object]:
    """Make the call for a fit that should stop adding rounds in time to end within `seconds`."""
    params, fitting = fit.params(rows), max(seconds - fit.shuffling_seconds, seconds / 2)
    made: Call[object] = call(TableEvaluator.fit_on_all, params, rows, fitting, copy)
    if fit.split:
        made = call(TableEvaluator.fit_on_split, params, fit.split, rows, fitting, fit.shuffles)
    timeout = min(fit_seconds or math.inf, max(deadline - time.monotonic(), _GRACE_SECONDS))
    return replace(made, timeout=None if math.isinf(timeout) else timeout)
