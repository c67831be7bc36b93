"""The fits that the verdict needs, and what follows from them."""

import math
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from tuner.engine.arrays import Indices, Split
from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.errors import TunerError
from tuner.models.calibration import Calibration, Spread
from tuner.models.decision import Decision, Logits, needs_decision
from tuner.models.delivered import floor_of
from tuner.models.metrics import Predictions
from tuner.tuning.contest_calls import default_on_fold, nested_search
from tuner.tuning.dummy import dummy
from tuner.tuning.importance import Shuffles
from tuner.tuning.naive import naive_forecast
from tuner.tuning.pace import FinalFit, Pace
from tuner.tuning.problem import Problem
from tuner.tuning.scores import OtherScore, Verdict
from tuner.tuning.selection import Selection
from tuner.tuning.splits import OtherSplit
from tuner.tuning.verdict import judge
from tuner.tuning.work import Answer, Answered, TableWork
from tuner.workers.calls import Failure, Workers, call

NESTED_TRIALS = 15
"""Enough for the first trials of each family."""

Results = Mapping[Hashable, object]


class NoVerdictError(TunerError):
    """Says why, in words that follow "There is no verdict:"."""


@dataclass(frozen=True)
class _Contest:
    """A selection and the default, to be fitted on one side of a split and scored on the other."""

    problem: Problem
    """Its folds lie within the split's training rows."""
    split: Split
    selection: Selection
    default: Params
    default_out_of_fold: Logits | None = None


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the verdict's rows, and for a sample of them with each column shuffled."""

    whole: Predictions
    sample: Indices
    unshuffled: Predictions
    without: dict[str, Predictions]
    elsewhere: dict[str, Predictions]
    """For the rows of each of the problem's `further_splits` whose fits worked."""
    out_of_fold: Answer | None
    """For the rows of the search's folds, unless the verdict's rows are the same ones."""


class Judge:
    """Call `prepare` once, make the `fits` on as many rows as time allows, and ask for the rest.

    `default_pace` is that of a trial like the default.
    """

    def __init__(
        self, problem: Problem, selection: Selection, default_pace: Pace, shuffles: Shuffles
    ) -> None:
        self._shuffles, self._target = shuffles, problem.target
        self._problem, self._selection, self._default_pace = problem, selection, default_pace
        self._metric, recipe = problem.recipe.metric, problem.recipe
        first = selection.heaviest.trial.params
        self._contests = [
            _Contest(each, split, selection, recipe.untuned(first, len(split[0])))
            for each in (problem.nested if problem.setup.is_nested else [problem])
            if (split := each.verdict_split)
        ]
        self._failure: str | None = None
        self.nested_trials = 0
        """How many trials the shortest of the nested searches had."""

    @property
    def rows(self) -> int:
        """How many it scores, which is none if there is to be no verdict."""
        return sum(len(contest.split[1]) for contest in self._contests)

    @property
    def calibrates_default(self) -> bool:
        """A named family's default gets a threshold too, so the gain is the search's alone."""
        recipe = self._problem.recipe
        return (
            recipe.calibrates and needs_decision(self._metric) and not recipe.is_judged_by_boosting
        )

    def prepare(
        self, plan: Plan, workers: Workers, timeout: float | None, on_tick: Callable[[], object]
    ) -> None:
        """Make the fits that are no larger than the search's own. `plan` is a nested search's."""
        if self._problem.setup.is_nested:
            self._search_nested(plan, workers, timeout and timeout * NESTED_TRIALS, on_tick)
        if not self.calibrates_default:
            return
        rows = round(self._default_pace.rows)
        calls = {
            (k, fold): call(default_on_fold, k, contest.default, fold, rows)
            for k, contest in enumerate(self._contests)
            for fold in range(len(contest.problem.folds))
        }
        results = workers.run_all(calls, timeout, on_tick)
        for k, contest in enumerate(self._contests):
            answers = [results[k, fold] for fold in range(len(contest.problem.folds))]
            parts = [each for each in answers if isinstance(each, Logits)]
            if len(parts) == len(answers):
                self._contests[k] = replace(contest, default_out_of_fold=Logits.joined(parts))

    def fits(self) -> dict[Hashable, FinalFit]:
        """Those that grow with the table."""
        fits: dict[Hashable, FinalFit] = {}
        for k, contest in enumerate(self._contests):
            fits["default", k] = FinalFit(self._default_pace, contest.split, contest.default)
            for member in contest.selection.weights:
                fits["tuned", k, member] = FinalFit(
                    Pace(contest.problem, member.trial), contest.split, shuffles=self._shuffles
                )
        for name, splits in self._problem.further_splits.items() if self._contests else []:
            for member in self._selection.weights:
                pace = Pace(self._problem, member.trial)
                fits |= {(name, k, member): FinalFit(pace, split) for k, split in enumerate(splits)}
        return fits

    def keep_only(self, selection: Selection) -> None:
        """Judge these of the members, because the others cannot be delivered."""
        self._contests = [
            replace(each, selection=selection) if each.selection is self._selection else each
            for each in self._contests
        ]
        self._selection = selection

    def final_decision(self, results: Results, spread: Spread) -> Decision:
        """From every row that some model of the selection has answered without seeing it.

        It is for the final model, which has this `spread` and its classes in sorted order.
        """
        problem = self._problem
        known = [(self._selection.out_of_fold(), problem.scored_rows)]
        if problem.verdict_split and not self._failed("tuned", 0, self._selection, results):
            known.append(
                (self._answer("tuned", 0, self._selection, results), problem.verdict_split[1])
            )
        parts = [(answer, rows) for answer, rows in known if isinstance(answer, Logits)]
        if not parts:
            return Decision.plain(Calibration.none(spread)).at(problem.setup.threshold)
        logits = Logits.joined([answer for answer, _ in parts])
        rows = np.concatenate([rows for _, rows in parts])
        decision = problem.target.decide(self._metric, logits, rows).at(problem.setup.threshold)
        return decision.swapped() if problem.target.is_swapped else decision

    def held_out(self, results: Results) -> HeldOut:
        """What the tuned models make of the verdict's rows."""
        if self._failure:
            raise NoVerdictError(self._failure)
        rows, whole, orders = [], [], []
        for k, contest in enumerate(self._contests):
            selection, held = contest.selection, contest.split[1]
            answers = [self._answer("tuned", k, selection, results, each) for each in (False, True)]
            plain, shuffled = self._decided(contest, selection.out_of_fold(), answers)
            rows.append(self._shuffles.rows(held, self._problem.target.classes))
            whole.append(plain)
            orders.append(
                [shuffled.of(s) for s in gen_batches(len(shuffled.values), len(rows[-1]))]
            )
        unshuffled, *shuffles = (
            Predictions.joined(list(each)) for each in zip(*orders, strict=True)
        )
        without = dict(zip(self._shuffles.columns, shuffles, strict=True))
        elsewhere = {}
        for name, splits in self._problem.further_splits.items():
            with suppress(NoVerdictError):
                answers = [
                    self._answer(name, k, self._selection, results) for k in range(len(splits))
                ]
                contest = replace(self._contests[0], problem=self._problem)
                decided = self._decided(contest, self._selection.out_of_fold(), answers)
                elsewhere[name] = Predictions.joined(decided)
        folds = None if self._problem.setup.is_nested else self._selection.out_of_fold()
        sample = np.concatenate(rows)
        return HeldOut(Predictions.joined(whole), sample, unshuffled, without, elsewhere, folds)

    def verdict(
        self,
        results: Results,
        held: HeldOut,
        uses: int,
        workers: Workers,
        on_tick: Callable[[], object],
    ) -> Verdict:
        defaults, short_of = [], None
        for k, contest in enumerate(self._contests):
            if not isinstance(default := results["default", k], Answered):
                raise NoVerdictError(f"the default model failed ({_reason(default)})")
            defaults += self._decided(contest, contest.default_out_of_fold, [default.answer])
            if default.rounds < contest.default.get("rounds", 0):
                short_of = default.rounds, contest.default["rounds"]
        splits, rows = [contest.split for contest in self._contests], self._problem.verdict_rows
        predictions = {
            "tuned": held.whole,
            "default": Predictions.joined(defaults),
            "dummy": dummy(self._problem, splits),
        }
        calls = {name: call(TableWork.jackknife, rows, each) for name, each in predictions.items()}
        scores = {}
        for name, scored in workers.run_all(calls, None, on_tick).items():
            if isinstance(scored, Failure):
                raise NoVerdictError(f"scoring failed ({scored.reason})")
            scores[name] = scored
        naive = None
        if self._problem.setup.time_column:
            naive = naive_forecast(self._problem, rows, np.asarray(scores["tuned"])[0])
        verdict = judge(
            self._metric,
            scores["tuned"],
            scores["default"],
            scores["dummy"],
            one_row=self._target.worth_of_one_row(self._metric, rows),
            rows=len(rows),
            uses=uses,
            method=self._problem.setup.verdict_method,
            other_splits=[self._other_score(each, held) for each in self._problem.other_splits],
            baseline=self._baseline(short_of),
            naive=naive,
        )
        if verdict is None:
            raise NoVerdictError("the metric is undefined on the held-out rows")
        return verdict.model_copy(update={"nested_trials": self.nested_trials})

    def _baseline(self, short_of: tuple[int, int] | None) -> str:
        is_boosting = self._problem.recipe.is_judged_by_boosting
        words = "untuned boosting" if is_boosting else "the default settings"
        return (
            f"{words} (stopped after {short_of[0]} of {short_of[1]} rounds)" if short_of else words
        )

    def _search_nested(
        self, plan: Plan, workers: Workers, timeout: float | None, on_tick: Callable[[], object]
    ) -> None:
        """Each fold is held out in turn from a shorter search of its own."""
        searches = {k: call(nested_search, k, plan) for k in range(len(self._contests))}
        found, lengths = workers.run_all(searches, timeout, on_tick), []
        for k, contest in enumerate(self._contests):
            if isinstance(result := found[k], Failure):
                self._failure = f"a search inside the folds failed ({result.reason})"
                return
            self._contests[k] = replace(contest, selection=result[0])
            lengths.append(result[1])
        self.nested_trials = min(lengths)

    def _failed(self, name: str, k: int, selection: Selection, results: Results) -> object:
        each = [results[name, k, member] for member in selection.weights]
        return next((result for result in each if not isinstance(result, Answered)), None)

    def _answer(
        self, name: str, k: int, selection: Selection, results: Results, is_shuffled: bool = False
    ) -> Answer:
        if failure := self._failed(name, k, selection, results):
            raise NoVerdictError(f"the tuned model failed ({_reason(failure)})")
        each = [results[name, k, member] for member in selection.weights]
        answers = (
            one.shuffled if is_shuffled else one.answer for one in each if isinstance(one, Answered)
        )
        return selection.answer(filter(None, answers))

    def _decided(
        self, contest: _Contest, out_of_fold: Answer | None, answers: list[Answer]
    ) -> list[Predictions]:
        """Answers as the model gives them. A classifier's rows out of fold decide its labels."""
        decision, floor = None, floor_of(self._target.y)
        if isinstance(out_of_fold, Logits):
            rows = contest.problem.scored_rows
            decision = self._target.decide(self._metric, out_of_fold, rows, like=contest.split[0])
        return [
            (decision or Decision.plain(Calibration.none(each.spread)))
            .at(self._problem.setup.threshold)
            .predictions(each.standardised)
            if isinstance(each, Logits)
            else replace(each, values=each.values.clip(floor))
            for each in answers
        ]

    def _other_score(self, other: OtherSplit, held: HeldOut) -> OtherScore:
        def score(predictions: Predictions | None) -> float | None:
            with suppress(ValueError):  # such as a class that only the latest rows have
                if predictions:
                    found = self._target.score(self._metric, other.rows, predictions)
                    return found if math.isfinite(found) else None
            return None

        tuned, naive = score(held.elsewhere.get(other.code)), None
        if other.code == "time_order" and tuned is not None:
            naive = naive_forecast(self._problem, other.rows, tuned)
        return OtherScore(
            code=other.code,
            column=other.column,
            tuned=tuned,
            dummy=score(dummy(self._problem, other.splits)),
            naive=naive,
            rows=len(other.rows),
        )


def _reason(failure: object) -> str:
    assert isinstance(failure, Failure)
    return failure.reason
