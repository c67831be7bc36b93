"""After the search: the verdict, the model to deliver, and keeping both within the time budget."""

import itertools
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from sklearn.pipeline import Pipeline

from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.evaluation.workers import Call, Failure, Workers, call
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.tables.checks.inspection import Concern
from tuner.tuning.assembly import assembled
from tuner.tuning.judge import NESTED_TRIALS, Judge, NoVerdictError, Results
from tuner.tuning.library import Candidate, Library
from tuner.tuning.pace import FinalFit, Pace
from tuner.tuning.schedule import Planned, run_by, wall_seconds
from tuner.tuning.selection import Selection, select
from tuner.tuning.verdict import SCORINGS, Verdict, no_verdict
from tuner.tuning.work import Answered, Fit, TableWork, rounds_of

_MOST_RESERVED_SHARE, _BLENDS_SHARE = 0.6, 0.35
"""Of a time budget, for the final fits: at all, and for further members and copies."""
_DEFAULTS_SHARE = 0.15
"""A default that would take more of the budget is stopped there, if time is short."""
_SLACK = 1.1
"""On every estimate of the fits' time."""
_CLOSING_SECONDS, _SAVING_SHARE = 0.5, 0.08
"""To store a model and report on it: always, and as a share of the time that its fits took."""
_CALIBRATION_SECONDS = 1.5e-6
"""For each row and class."""
_SHORTEST_FINAL_FITS = 1.2
"""In seconds. A moment's delay is better than a model of a few rounds."""
_GRACE_SECONDS = 5.0
"""A final fit is not killed sooner, however little of the budget is left."""
_UNTIMED_FOLDS = 4
"""A fit on so many times a trial's rows is made whatever the clock says."""
_FIRST_SHARE = 8
"""When all rows seem too many, one in so many are fitted first, to measure the pace."""
_FEWEST_ROUNDS, _FEWEST_ROUNDS_IN_A_BLEND = 0.4, 0.75
"""As shares of those that a model needs. The last rounds gain little, so down to these it is better
to do without them than without some rows, or without a member."""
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
    was_cut_short: bool = False


@dataclass
class Delivery:
    """A job's model, and what is known of it."""

    model: TableClassifier | TableRegressor
    trial: Trial
    """The best."""
    blend: list[tuple[Trial, float]]
    """Each member with its share, unless the job was asked for one model."""
    rows: int
    verdict: Verdict | None = None
    warnings: list[Concern] = field(default_factory=list)


@dataclass
class FinalFits:
    """Estimates how long the fits after a search will take, and makes them."""

    library: Library
    plan: Plan
    fit_seconds: float | None = None
    earlier: Earlier = field(default_factory=Earlier)

    def __post_init__(self) -> None:
        self._problem = self.library.problem
        self._rows, self._budget = len(self._problem.X), self.plan.time_budget or math.inf
        self._first_trials: list[Trial] = []
        self._size = 1
        """How many workers there were when last seen. A cluster's come and go."""

    def note(self, trial: Trial) -> None:
        """Call it with each trial that has ended, in order."""
        if trial.number < NESTED_TRIALS:
            self._first_trials.append(trial)

    def reserve(self, workers: Workers, usable: float, left: float) -> float:
        """Seconds that the search must leave, of so many in all and so many that are left."""
        self._size = workers.size
        selection = self._selection(min(_BLENDS_SHARE * usable, left))
        with_copies = self._seconds(selection, self._rows, with_copies=True)
        seconds = max(
            self._seconds(selection, self._rows), min(with_copies, _BLENDS_SHARE * usable)
        )
        if self._problem.setup.is_nested:
            # Each shorter search costs about what this one's start did.
            seconds += self._nested_rounds * sum(t.seconds or 0 for t in self._first_trials)
        return min(seconds, _MOST_RESERVED_SHARE * usable)

    def deliver(
        self,
        workers: Workers,
        trials_done: int,
        seconds_left: float,
        on_tick: Callable[[], object] = lambda: None,
    ) -> Delivery | None:
        """None if the earlier model stays, because no new one could be as well founded."""
        deadline, self._size = time.monotonic() + seconds_left, workers.size
        selection = self._selection(seconds_left)
        judge = self._judge(selection)
        trials_rows = max(Pace(self._problem, each.trial).rows for each in selection.weights)
        least = min(self._rows, int(_UNTIMED_FOLDS * trials_rows))
        must_match = self.earlier.rows > least
        if must_match and self._seconds(selection, self.earlier.rows) > max(
            seconds_left, _GRACE_SECONDS
        ):
            return None
        nested_plan = self._nested_plan(selection, trials_done, seconds_left)
        judge.prepare(nested_plan, workers, self.fit_seconds, on_tick)
        if judge.nested_trials < self.earlier.nested_trials:
            return None
        fits = self._model_fits(selection, with_copies=True) | judge.fits()

        def fit(rows: int) -> Results:
            closing = self._closing_seconds(selection, judge, rows)
            at_least = min(self._seconds(selection, rows) - closing, _SHORTEST_FINAL_FITS)
            ends_at = max(deadline - closing, time.monotonic() + at_least)
            killed_at = deadline if rows > least else math.inf
            planned = {key: self._planned(each, rows, killed_at) for key, each in fits.items()}
            return run_by(ends_at, planned, workers, on_tick)

        rows, results = self._fit_in_time(fit, selection, max(least, self.earlier.rows), deadline)
        heaviest = next(iter(selection.weights))
        if heaviest not in _fitted(selection, results) and not must_match and rows > least:
            rows, results = least, fit(least)
        fitted = _fitted(selection, results)
        failures = [results[_MODEL, member, 0] for member in selection.weights]
        reason = next((each.reason for each in failures if isinstance(each, Failure)), None)
        if heaviest not in fitted and self.earlier.rows:
            return None
        if not fitted:
            raise TunerError(f"The final fit failed. {reason}")
        selection = Selection({member: selection.weights[member] for member in fitted})
        judge.keep_only(selection)
        model = assembled(
            self._problem, selection, fitted, lambda s: judge.final_decision(results, s)
        )
        blend = [(member.trial, share) for member, share in selection.shares.items()]
        blend = blend if self._problem.setup.blends else []
        delivery = Delivery(model, self.library.best().trial, blend, rows)
        is_short = _is_cut_short(fits, results, rows)
        if is_short and self.earlier.rows and not self.earlier.was_cut_short:
            return None
        delivery.warnings = self._warnings(rows, is_short, judge.nested_trials, trials_done)
        if reason:
            message = f"The blend lacks a member whose final fit failed. {reason}"
            delivery.warnings.append(Concern("short_blend", message, []))
        try:
            if judge.rows:
                delivery.verdict = judge.verdict(results, self.earlier.uses + 1, workers, on_tick)
        except NoVerdictError as error:
            delivery.warnings.append(Concern("verdict_failed", no_verdict(str(error)), []))
        return None if self.earlier.uses and not delivery.verdict else delivery

    def _selection(self, seconds: float) -> Selection:
        def is_affordable(selection: Selection) -> bool:
            hurry = _FEWEST_ROUNDS if len(selection.weights) == 1 else _FEWEST_ROUNDS_IN_A_BLEND
            return math.isinf(seconds) or self._seconds(selection, self._rows, hurry) <= seconds

        return select(self.library, is_affordable)

    def _judge(self, selection: Selection) -> Judge:
        recipe, like_default = self._problem.recipe, next(iter(selection.weights)).trial
        if recipe.is_judged_by_boosting:
            family = recipe.family_name(recipe.untuned(like_default.params, self._rows))
            complete = [trial for trial in self._first_trials if trial.status == "complete"]
            like_default = next(
                (each for each in complete if recipe.family_name(each.params) == family),
                like_default,
            )
        return Judge(self._problem, selection, Pace(self._problem, like_default))

    def _model_fits(self, selection: Selection, with_copies: bool) -> dict[Hashable, FinalFit]:
        """Every member's first copy, then the second ones, and so on."""
        fits = []
        for member, share in selection.shares.items():
            copies = 1
            if with_copies and self._problem.setup.blends:
                copies = math.ceil(share * self._problem.recipe.family(member.trial.params).copies)
            pace = Pace(self._problem, member.trial)
            fits += [(member, FinalFit(pace, None, copy=copy)) for copy in range(copies)]
        fits.sort(key=lambda pair: pair[1].copy)
        return {(_MODEL, member, fit.copy): fit for member, fit in fits}

    def _planned(self, fit: FinalFit, rows: int, killed_at: float) -> Planned:
        def within(seconds: float) -> Call[object]:
            asked = Fit(fit.params(rows), rows, seconds, fit.copy)
            made = (
                call(TableWork.answer, asked, fit.split)
                if fit.split
                else call(TableWork.refit, asked)
            )
            patience = max(killed_at - time.monotonic(), _GRACE_SECONDS)
            timeout = min(patience, self.fit_seconds or math.inf)
            return replace(made, timeout=None if math.isinf(timeout) else timeout)

        return Planned(self._duration(fit, rows), within, is_optional=fit.copy > 0)

    def _fit_in_time(
        self, fit: Callable[[int], Results], selection: Selection, least: int, deadline: float
    ) -> tuple[int, Results]:
        def seconds(rows: int) -> float:
            return self._seconds(selection, rows, _FEWEST_ROUNDS)

        if least == self._rows or seconds(self._rows) <= deadline - time.monotonic():
            return self._rows, fit(self._rows)
        # A small fit first gives a model for sure, and a better measure of what the time allows.
        small, start = max(least, self._rows // _FIRST_SHARE), time.monotonic()
        results, large = fit(small), self._rows
        correction = (time.monotonic() - start) / self._seconds(selection, small)
        while large > small and correction * seconds(large) > deadline - time.monotonic():
            large = int(large / _SLACK)
        if large > small and _fitted(selection, results):
            larger = fit(large)
            if not any(isinstance(result, Failure) for result in larger.values()):
                return large, larger
        return small, results

    def _nested_plan(self, selection: Selection, trials_done: int, seconds_left: float) -> Plan:
        each = max(
            (seconds_left - self._seconds(selection, self._rows)) / self._nested_rounds, 0.001
        )
        n_trials = min(trials_done, NESTED_TRIALS)
        return replace(self.plan, n_trials=n_trials, time_budget=None if math.isinf(each) else each)

    @property
    def _nested_rounds(self) -> int:
        return math.ceil(self._problem.setup.folds / self._size)

    def _duration(self, fit: FinalFit, rows: int, hurry: float = 1) -> float:
        seconds = fit.seconds(rows)
        if not fit.pace.stops_early:
            return seconds
        return min(seconds, _DEFAULTS_SHARE * self._budget) if fit.untuned else hurry * seconds

    def _seconds(
        self, selection: Selection, rows: int, hurry: float = 1, with_copies: bool = False
    ) -> float:
        """For all that follows the search. With `hurry`, models get that share of their rounds."""
        judge = self._judge(selection)
        fits = [*self._model_fits(selection, with_copies).values(), *judge.fits().values()]
        durations = [self._duration(fit, rows, hurry) for fit in fits]
        if judge.rows and judge.calibrates_default:
            seconds = next(iter(selection.weights)).trial.seconds or 0
            durations += [seconds / self._size] * self._size * max(1, len(self._problem.nested))
        wall = wall_seconds(durations, self._size)
        return _SLACK * wall + self._closing_seconds(selection, judge, rows, hurry)

    def _closing_seconds(
        self, selection: Selection, judge: Judge, rows: int, hurry: float = 1
    ) -> float:
        fits = self._model_fits(selection, with_copies=False).values()
        saving = _SAVING_SHARE * sum(self._duration(fit, rows, hurry) for fit in fits)
        one_score = min(fit.pace.score_seconds for fit in fits) * judge.rows
        scoring = wall_seconds([SCORINGS * one_score] * 3, self._size)
        cells = (len(self._problem.scored_rows) + judge.rows) * self._problem.recipe.classes
        deciding = _CALIBRATION_SECONDS * cells
        return _CLOSING_SECONDS + min(saving, _SAVING_SHARE * self._budget) + scoring + deciding

    def _warnings(
        self, rows: int, is_short: bool, nested_trials: int, trials: int
    ) -> list[Concern]:
        messages = {}
        if rows < self._rows:
            messages["final_subsample"] = (
                f"The final models were fitted on {rows:,} of the {self._rows:,} rows, because all "
                "of them would have passed the limit on time or memory."
            )
        if is_short:
            messages["short_fit"] = (
                "For want of time, a fit for the model or its verdict had under half of its rounds."
            )
        if 0 < nested_trials < min(trials, NESTED_TRIALS) / 2:
            messages["short_verdict"] = (
                f"For want of time, the verdict judges searches of only {nested_trials} of "
                f"the {trials} trials, so it may understate the model."
            )
        return [Concern(code, message, []) for code, message in messages.items()]


def _fitted(selection: Selection, results: Results) -> dict[Candidate, list[Pipeline]]:
    """Each member's copies. One that could not be fitted is left out."""
    fitted: dict[Candidate, list[Pipeline]] = {}
    for member in selection.weights:
        for copy in itertools.count():
            if not isinstance(pipeline := results.get((_MODEL, member, copy)), Pipeline):
                break
            fitted.setdefault(member, []).append(pipeline)
    return fitted


def _is_cut_short(fits: dict[Hashable, FinalFit], results: Results, rows: int) -> bool:
    def rounds(result: object) -> float:
        if isinstance(result, Pipeline):
            return rounds_of(result[-1])
        return result.rounds if isinstance(result, Answered) else math.inf

    needed = {key: fit.params(rows).get("rounds", 0) for key, fit in fits.items() if not fit.copy}
    return any(rounds(results[key]) < wanted / 2 for key, wanted in needed.items())
