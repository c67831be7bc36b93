"""The fits that the verdict needs, and what follows from them."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tuner.engine.arrays import Indices, Split
from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.errors import TunerError
from tuner.evaluation.workers import Call, Failure, Workers, call
from tuner.models import metrics
from tuner.models.calibration import Calibration, Spread
from tuner.models.decision import Decision, Logits, decide, needs_decision
from tuner.models.metrics import Predictions
from tuner.tuning.problem import Problem
from tuner.tuning.splits import OtherSplit, Partition
from tuner.tuning.verdict import OtherScore, Verdict, judge
from tuner.tuning.work import Answer, TableWork

NESTED_TRIALS = 15
"""Enough for one trial of each family and a few steps from the best."""

Answers = Mapping[Hashable, Answer | Failure]


class NoVerdictError(TunerError):
    """Says why, in words that follow "There is no verdict:"."""


@dataclass(eq=False)
class _Contender:
    """Settings to be judged on one split."""

    params: Params
    split: Split | None
    folds: list[Split]
    """Within its training rows, for a classifier's calibration and threshold, if it gets any."""
    out_of_fold: list[tuple[Logits, Split]] = field(default_factory=list)


class Judge:
    """Call `prepare` once, run `calls` on as many rows as the time allows, and ask for the rest."""

    def __init__(
        self, problem: Problem, best: Params, workers: Workers, on_tick: Callable[[], object]
    ) -> None:
        self._workers, self._on_tick = workers, on_tick
        self._problem, self._metric, self._y = problem, problem.recipe.metric, problem.target.y
        self._best = self._contender(best, problem.partition)
        self._tuned = [self._best] if self._best.split else []
        self._defaults: list[_Contender] = []
        self._failure: str | None = None
        self.nested_trials = 0
        """How many trials the shortest of the nested searches had."""

    def prepare(self, plan: Plan, timeout: float | None) -> None:
        """Make the fits that are no larger than the search's own. `plan` is a nested search's."""
        partitions = [self._problem.partition]
        if self._problem.setup.is_nested:
            try:
                partitions = self._search_nested(plan, timeout)
            except TunerError as error:
                self._failure = f"a search inside the folds failed ({error})"
        for tuned, partition in zip(self._tuned, partitions, strict=False):
            assert tuned.split
            untuned = self._problem.recipe.untuned(tuned.params, len(tuned.split[0]))
            default = self._contender(untuned, partition)
            self._defaults.append(
                default if needs_decision(self._metric) else replace(default, folds=[])
            )
        contenders = dict.fromkeys([self._best, *self._tuned, *self._defaults])
        calls = {
            (contender, fold): call(TableWork.answer, contender.params, split, len(self._y))
            for contender in contenders
            for fold, split in enumerate(contender.folds)
        }
        results = self._workers.run_all(calls, timeout, self._on_tick)
        for contender in contenders:
            contender.out_of_fold = [
                (answer, split)
                for fold, split in enumerate(contender.folds)
                if isinstance(answer := results[contender, fold], Logits)
            ]

    def calls(self, most_rows: int) -> dict[Hashable, Call[Answer]]:
        """The fits that grow with the table."""
        fits: dict[Hashable, tuple[Params, Split]] = {
            contender: (contender.params, contender.split)
            for contender in [*self._tuned, *self._defaults]
            if contender.split
        }
        for other in self._problem.other_splits if self._tuned else []:
            fits |= {
                (other.code, k): (self._best.params, split) for k, split in enumerate(other.splits)
            }
        return {key: call(TableWork.answer, *fit, most_rows) for key, fit in fits.items()}

    def final_decision(self, results: Answers, spread: Spread) -> Decision:
        """From every row that some model of the best settings has answered without seeing it.

        It is for the final model, which has this `spread` and its classes in sorted order.
        """
        answers, held_out = list(self._best.out_of_fold), results.get(self._best)
        if isinstance(held_out, Logits) and self._best.split:
            answers.append((held_out, self._best.split))
        decision = self._decide(answers, spread, np.arange(len(self._y)))
        return decision.swapped() if answers and self._problem.target.is_swapped else decision

    def verdict(self, results: Answers, uses: int) -> Verdict:
        if self._failure:
            raise NoVerdictError(self._failure)
        splits = [contender.split for contender in self._tuned if contender.split]
        rows = np.concatenate([test for _, test in splits])
        predictions = {"dummy": self._dummy(splits)}
        for name, contenders in {"tuned": self._tuned, "default": self._defaults}.items():
            predictions[name] = Predictions.joined(
                [self._predictions(name, each, results[each]) for each in contenders]
            )
        calls = {name: call(TableWork.jackknife, rows, each) for name, each in predictions.items()}
        y, scores = self._y[rows], {}
        for name, scored in self._workers.run_all(calls, None, self._on_tick).items():
            if isinstance(scored, Failure):
                raise NoVerdictError(f"scoring failed ({scored.reason})")
            scores[name] = scored
        verdict = judge(
            scores["tuned"],
            scores["default"],
            scores["dummy"],
            one_row=metrics.worth_of_one_row(self._metric, y),
            rows=len(y),
            uses=uses,
            method="nested" if self._problem.setup.is_nested else "held_out",
            other_splits=[self._other_score(each, results) for each in self._problem.other_splits],
        )
        if verdict is None:
            raise NoVerdictError("the metric is undefined on the held-out rows")
        return verdict.model_copy(update={"nested_trials": self.nested_trials})

    def _contender(self, params: Params, partition: Partition) -> _Contender:
        folds = partition.splits() if self._problem.recipe.calibrates else []
        return _Contender(params, partition.verdict_split(), folds)

    def _search_nested(self, plan: Plan, timeout: float | None) -> list[Partition]:
        """Each fold is held out in turn from a shorter search of its own."""
        problem = self._problem
        partitions = problem.partition.nested(problem.target.classes, problem.recipe.seed)
        searches = {k: call(TableWork.search, plan, each) for k, each in enumerate(partitions)}
        winners = self._workers.run_all(
            searches, timeout and timeout * NESTED_TRIALS, self._on_tick
        )
        tuned, lengths = [], []
        for k, partition in enumerate(partitions):
            if isinstance(winner := winners[k], Failure):
                raise TunerError(winner.reason)
            tuned.append(self._contender(winner[0], partition))
            lengths.append(winner[1])
        self._tuned, self.nested_trials = tuned, min(lengths)
        return partitions

    def _predictions(
        self, name: str, contender: _Contender, answer: Answer | Failure
    ) -> Predictions:
        if isinstance(answer, Failure):
            raise NoVerdictError(f"the {name} model failed ({answer.reason})")
        if isinstance(answer, Predictions):
            return answer
        known = contender.split[0] if contender.split else np.arange(len(self._y))
        decision = self._decide(contender.out_of_fold, answer.spread, known)
        return decision.predictions(answer.standardised)

    def _decide(
        self, answers: list[tuple[Logits, Split]], spread: Spread, known: Indices
    ) -> Decision:
        if not answers:
            return Decision.plain(Calibration.none(spread))
        y = np.concatenate([self._y[test] for _, (_, test) in answers])
        counts = self._problem.target.class_counts(known)
        return decide(self._metric, [logits for logits, _ in answers], y, counts)

    def _dummy(self, splits: list[Split]) -> Predictions:
        """The best that can be done while ignoring every column."""
        train = np.unique(np.concatenate([train for train, _ in splits]))
        n_rows = sum(len(test) for _, test in splits)
        if self._problem.target.labels is None:
            typical = np.median if "absolute" in self._metric else np.mean
            return Predictions(np.full(n_rows, typical(self._y[train])))
        counts = self._problem.target.class_counts(train)
        spread = Spread(np.log(counts / counts.sum()), 1.0)
        nothing = Logits(np.zeros((len(train), len(counts))), spread)
        decision = decide(self._metric, [nothing], self._y[train], counts)
        return decision.predictions(np.zeros((n_rows, len(counts))))

    def _other_score(self, other: OtherSplit, results: Answers) -> OtherScore:
        y = np.concatenate([self._y[test] for _, test in other.splits])
        try:
            answers = [results[other.code, k] for k in range(len(other.splits))]
            tuned = Predictions.joined([self._predictions("tuned", self._best, a) for a in answers])
            both = [metrics.score(self._metric, y, p) for p in (tuned, self._dummy(other.splits))]
        except (NoVerdictError, ValueError):  # such as a class that only the latest rows have
            both = [math.nan, math.nan]
        tuned_score, dummy = (score if math.isfinite(score) else None for score in both)
        return OtherScore(
            code=other.code, column=other.column, tuned=tuned_score, dummy=dummy, rows=len(y)
        )
