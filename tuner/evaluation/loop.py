"""The one run loop: ask, evaluate folds, tell.

Trials end in the order of their numbers, each raced against all before it. Trial n is proposed,
and its folds are ordered, from the results up to n - window. So nothing depends on which worker
finishes first. Spare workers run folds ahead; a result that racing would not have asked for is
dropped.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from tuner.engine.racing import Race
from tuner.engine.trial import Outcome, Trial, TrialStatus
from tuner.evaluation.open_trials import OpenTrial, by_need
from tuner.evaluation.workers import Call, Failure, FoldResult, Workers
from tuner.study import Study

WINDOW = 4
"""How many trials are open at once, unless a run asks for more."""

_POLL_SECONDS = 0.2


@dataclass
class RunLoop:
    study: Study
    workers: Workers
    n_folds: int
    racing: bool = True
    trial_timeout: float | None = None
    on_trial: Callable[[Trial], None] = lambda trial: None
    on_failure: Callable[[Failure], None] = lambda failure: None
    """Called for the fit that fails a trial, before the trial is told. It may raise."""
    check: Callable[[], None] = lambda: None
    """Called several times a second. It stops the run by raising."""

    def run(self) -> None:
        """Run until the study stops. After an exception, its open trials are still open."""
        self._open: list[OpenTrial] = []
        self._window = self.study.plan.window or 1
        self._race = Race(self.n_folds)
        self._orders = dict.fromkeys(range(self._window), self._race.fold_order)
        self._has_result = False
        for trial in self.study.trials:
            self._count(trial)
        self._ask()
        while self._open and not self._is_out_of_time():
            self.check()
            self._start_folds()
            for (number, fold), result in self.workers.collect(_POLL_SECONDS):
                self._open[number - self._open[0].trial.number].results[fold] = _checked(result)
            self._start_folds()  # keep the workers busy while the guide thinks
            self._tell_finished()
        if self._open:
            for open_trial in self._open:
                self._abandon(open_trial)
            self.study.drop_open()

    def _is_out_of_time(self) -> bool:
        # Without a result there is nothing to deliver, so the open trials may still bring one.
        return self._has_result and self.study.is_out_of_time

    def _ask(self) -> None:
        while len(self._open) < self._window and (trial := self.study.ask()):
            self._open.append(OpenTrial(trial, self._orders.pop(trial.number)))

    def _tell_finished(self) -> None:
        while self._open and (outcome := self._outcome(self._open[0])):
            ended = self._open.pop(0)
            self._abandon(ended)
            if outcome.status == "failed" and (failure := ended.leading_results()[1]):
                self.on_failure(failure)
            trial = self.study.finish(ended.trial, outcome)
            self._count(trial)
            self.on_trial(trial)
            self._ask()

    def _count(self, trial: Trial) -> None:
        if trial.status == "complete":
            self._has_result = True
            if self.racing:
                self._race.add(trial.fold_scores)
        self._orders[trial.number + self._window] = self._race.fold_order

    def _abandon(self, open_trial: OpenTrial) -> None:
        for fold in open_trial.order[: open_trial.started]:
            if fold not in open_trial.results:
                self.workers.abandon((open_trial.trial.number, fold))

    def _outcome(self, open_trial: OpenTrial) -> Outcome | None:
        """How the trial ends as the race stands, or None if that takes more folds."""
        counted, failure = open_trial.leading_results()
        scores = [result.score for result in counted.values()]
        if folds := self._race.lost_after(open_trial.order, scores):
            return _summarise("pruned", dict(islice(counted.items(), folds)))
        if failure:
            return _summarise("failed", counted, failure.reason)
        return _summarise("complete", counted) if len(counted) == self.n_folds else None

    def _start_folds(self) -> None:
        if self.workers.idle <= 0:
            return
        contenders = [open_trial for open_trial in self._open if not self._has_lost(open_trial)]
        for open_trial in islice(by_need(contenders, self._race.best), self.workers.idle):
            trial, fold = open_trial.trial, open_trial.order[open_trial.started]
            open_trial.started += 1
            call = Call("evaluate", (trial.params, fold), self.trial_timeout)
            self.workers.start((trial.number, fold), call)

    def _has_lost(self, open_trial: OpenTrial) -> bool:
        outcome = self._outcome(open_trial)
        return open_trial.has_failed or (outcome is not None and outcome.status == "pruned")


def _checked(result: FoldResult | Failure) -> FoldResult | Failure:
    # Beyond this size a mean or a variance of scores overflows.
    if isinstance(result, FoldResult) and not abs(result.score) < 1e150:
        return Failure(f"The score was {result.score}.")
    return result


def _summarise(
    status: TrialStatus, results: dict[int, FoldResult], error: str | None = None
) -> Outcome:
    folds = sorted(results)
    scores = [results[fold].score for fold in folds]
    details = [results[fold].details for fold in folds if results[fold].details]
    return Outcome(
        status,
        # NumPy's mean, so that it equals cross_val_score's to the last digit.
        score=float(np.mean(scores)) if status == "complete" else None,
        folds=folds,
        fold_scores=scores,
        seconds=sum(result.seconds for result in results.values()),
        error=error,
        details={"folds": details} if details else None,
    )


def call_all(
    workers: Workers, calls: dict[Hashable, Call], check: Callable[[], None]
) -> dict[Hashable, Any]:
    """Run some calls to their ends, such as the final fits. A result may be a `Failure`."""
    for key, call in calls.items():
        workers.start(key, call)
    results: dict[Hashable, Any] = {}
    while len(results) < len(calls):
        check()
        results.update(workers.collect(_POLL_SECONDS))
    return results


def commonest_failure(trials: Iterable[Trial]) -> str:
    errors = Counter(trial.error for trial in trials if trial.error)
    error, count = errors.most_common(1)[0]
    return f"The commonest cause, in {count} of {errors.total()}: {error}"
