"""The second step of a job: running trials, and keeping their out-of-fold predictions."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from tuner.engine.trial import Measurement, Trial
from tuner.engine.values import Json
from tuner.errors import TunerError
from tuner.models.spaces import FAMILY
from tuner.pruning import racing
from tuner.study import loop
from tuner.study.state import StudyState
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.out_of_fold import OutOfFoldPredictions, PredictionStorage, is_old
from tuner.tuning.prepared import Prepared
from tuner.tuning.report import FamilyBest
from tuner.tuning.resources import Listener, PausedError, Resources
from tuner.tuning.select import standing
from tuner.workers.calls import Failure, Workers, call

_MOST_FOR_ONE_FIT, _SHORTEST_TIMEOUT = 0.25, 10.0
"""Under a time budget, one fit may take this share of it, but always so many seconds."""
_RESERVE_AGE = 0.03
"""Choosing a blend takes a moment, so the reserve is kept for this share of the budget."""


def search(
    prepared: Prepared,
    study: StudyState,
    workers: Workers,
    storage: PredictionStorage,
    resources: Resources,
    listener: Listener,
    seconds: float = math.inf,
    reserve: Callable[[OutOfFoldPredictions], float] = lambda predictions: 0,
) -> OutOfFoldPredictions:
    """Run the study's trials until it stops, and return what the complete ones predicted.

    Of the time budget, only `seconds` were left when the job got this far. The search ends in time
    to leave what `reserve` says that the later steps will need.
    """
    budget = study.plan.time_budget or math.inf
    predictions = OutOfFoldPredictions(prepared, study.trials, storage)
    _score_old_best_again(study, predictions, workers, listener)
    reserved_at, is_reserve_stale = -math.inf, True

    def on_complete(trial: Trial, measured: Mapping[int, Measurement]) -> Json:
        predictions.add(trial, measured)
        return standing(predictions, trial) if study.plan.portfolio else {}

    def on_trial(trial: Trial) -> None:
        nonlocal is_reserve_stale
        predictions.trials.append(trial)
        is_reserve_stale |= trial.status == "complete"
        if study.best and study.trials_done >= resources.most_trials:
            study.reserved_seconds = math.inf  # only a time budget gets this far
        listener.on_trial(study)

    def on_tick() -> None:
        nonlocal reserved_at, is_reserve_stale
        is_due = is_reserve_stale and time.monotonic() >= reserved_at + _RESERVE_AGE * budget
        if is_due and math.isfinite(seconds + study.reserved_seconds) and study.best:
            reserved_at, is_reserve_stale = time.monotonic(), False
            study.reserved_seconds = budget - seconds + reserve(predictions)
        listener.on_tick()

    patience = min(
        max(_MOST_FOR_ONE_FIT * budget, _SHORTEST_TIMEOUT), resources.fit_seconds or math.inf
    )
    loop.run(
        study,
        TableEvaluator(prepared),
        workers,
        prunes=prepared.setup.racing,
        step_timeout=prepared.setup.trial_timeout or (None if math.isinf(patience) else patience),
        hooks=loop.Hooks(on_trial, on_complete, on_tick=on_tick, pauses=listener.pauses),
    )
    if listener.pauses() and study.stop_reason is None:
        raise PausedError
    if study.best is None:
        raise TunerError(f"Every trial failed. {loop.commonest_failure(study.trials)}")
    return predictions


def _score_old_best_again(
    study: StudyState, predictions: OutOfFoldPredictions, workers: Workers, listener: Listener
) -> None:
    """Fit the best trial's folds again while it is one that an earlier release fitted otherwise.

    Such a trial lacks the rounds or the predictions that a model needs, and its score does not
    compare with those of new trials. If no trials follow, its stored score stays as it is.
    """
    prepared = predictions.prepared
    while predictions.best_trial and is_old(prepared, trial := predictions.best.trial):
        folds = range(len(prepared.folds))
        calls = {fold: call(TableEvaluator.measure, trial.params, fold) for fold in folds}
        measured = {}
        for fold, result in workers.run_all(calls, on_tick=listener.on_tick).items():
            if isinstance(result, Failure):
                raise TunerError(
                    f"Trial {trial.number}, which an earlier release made, cannot be fitted now. "
                    f"{result.reason} Start a new job with --from."
                )
            measured[fold] = result
        outcome = TableEvaluator(prepared).outcome("complete", measured, None)
        predictions.replace(replace(trial, details=outcome.details), measured)
        if study.stop_reason is None:
            predictions.candidates[trial.number].trial = study.rescore(trial.number, outcome)
            predictions.best_trial = study.best


def family_bests(study: StudyState) -> list[FamilyBest]:
    """List each family's best trial, best first. A pruned one has an estimated score."""
    best, objectives = study.best, study.plan.objectives
    by_family: dict[str, list[Trial]] = {}
    for trial in study.trials:
        if FAMILY in trial.params:
            by_family.setdefault(trial.params[FAMILY], []).append(trial)

    def merit(trial: Trial) -> float:
        if trial.status == "pruned" and best:
            return objectives.merit(racing.estimate(trial, best, objectives).score)
        return objectives.merit_of(trial)

    leaders = [
        max(tried, key=lambda t: (t.status == "complete", merit(t))) for tried in by_family.values()
    ]
    return [
        FamilyBest(
            model=leader.params[FAMILY],
            trials=len(by_family[leader.params[FAMILY]]),
            trial=leader.number,
            score=None if leader.status == "failed" else objectives.score(merit(leader)),
            is_estimate=leader.status == "pruned",
        )
        for leader in sorted(leaders, key=lambda trial: (-merit(trial), trial is not best))
    ]
