"""Searching and then delivering, from wherever a study stands. Every interface calls this."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from joblib import cpu_count

from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.evaluation import loop
from tuner.evaluation.placement import place
from tuner.evaluation.state import StudyState
from tuner.models.spaces import FAMILY
from tuner.pruning import pruner_named
from tuner.tuning.deliver import Delivery, Earlier, FinalFits
from tuner.tuning.judge import NESTED_TRIALS
from tuner.tuning.problem import Problem
from tuner.tuning.report import FamilyBest, Summary
from tuner.tuning.work import TableWork

_MOST_FOR_ONE_FIT, _SHORTEST_TIMEOUT = 0.25, 10.0
"""Under a time budget, one fit may take this share of it, but always so many seconds."""


@dataclass(frozen=True)
class Resources:
    """Where a job runs, and within which limits. Short of those, none of it changes a trial."""

    workers: int | None = None
    cluster: str | None = None
    fit_seconds: float | None = None
    fit_bytes: int | None = None
    most_trials: float = math.inf


@dataclass(frozen=True)
class Listener:
    """Each call may stop the job by raising."""

    on_trial: Callable[[StudyState], object] = lambda study: None
    on_stage: Callable[[str], object] = lambda stage: None
    on_tick: Callable[[], object] = lambda: None
    """Called several times a second."""
    finishes_if_interrupted: bool = False
    """Whether Ctrl-C ends only the search, and the best trial so far is still delivered."""


def search_and_deliver(
    problem: Problem,
    study: StudyState,
    resources: Resources,
    listener: Listener,
    began: float,
    earlier: Earlier | None = None,
) -> Delivery | None:
    """None if the `earlier` model stays. `began` is when the user began to wait, by `monotonic`."""
    try:
        return _Run(problem, study, resources, listener, earlier or Earlier()).run(began)
    except KeyboardInterrupt:
        if not (listener.finishes_if_interrupted and study.best):
            raise
    study.interrupt()
    listener.on_stage("Interrupted. Keeping the best so far; interrupt again to give it up.")
    return _Run(problem, study, resources, listener, earlier or Earlier()).run(time.monotonic())


class _Run:
    def __init__(
        self,
        problem: Problem,
        study: StudyState,
        resources: Resources,
        listener: Listener,
        earlier: Earlier,
    ) -> None:
        self._problem, self._study = problem, study
        self._resources, self._listener = resources, listener
        self._size = resources.workers or cpu_count()
        self._budget = study.plan.time_budget or math.inf
        self._final = FinalFits(problem, study.plan, self._size, resources.fit_seconds, earlier)
        self._first_trials = study.trials[:NESTED_TRIALS]
        self._start_up = 0.0
        """Seconds of the budget that went before the study's own clock ran."""

    def run(self, began: float) -> Delivery | None:
        study, resources, work = self._study, self._resources, TableWork(self._problem)
        most_useful = (study.plan.window or 1) * work.n_steps
        with place(
            work, most_useful, self._size, resources.cluster, resources.fit_bytes
        ) as workers:
            self._start_up = time.monotonic() - began
            loop.run(
                study,
                work,
                workers,
                prunes=self._problem.setup.racing,
                step_timeout=self._fit_timeout(),
                hooks=loop.Hooks(on_trial=self._on_trial, on_tick=self._listener.on_tick),
            )
            if (best := study.best) is None:
                raise TunerError(f"Every trial failed. {loop.commonest_failure(study.trials)}")
            self._listener.on_stage("Fitting the final models")
            left = self._budget - self._start_up - study.clock.seconds
            return self._final.deliver(
                workers, best, study.trials_done, left, self._listener.on_tick
            )

    def _fit_timeout(self) -> float | None:
        share = max(_MOST_FOR_ONE_FIT * self._budget, _SHORTEST_TIMEOUT)
        patience = min(share, self._resources.fit_seconds or math.inf)
        return self._problem.setup.trial_timeout or (None if math.isinf(patience) else patience)

    def _on_trial(self, trial: Trial) -> None:
        study = self._study
        if trial.number < NESTED_TRIALS:
            self._first_trials.append(trial)
        if best := study.best:
            final = self._final.reserve(best, self._first_trials, self._budget)
            study.reserved_seconds = self._start_up + final
            if study.trials_done >= self._resources.most_trials:
                study.reserved_seconds = self._budget  # only a time budget gets this far
        self._listener.on_trial(study)


def summary_of(
    study: StudyState, delivery: Delivery | None, earlier: Summary | None = None
) -> Summary:
    """With no `delivery`, what was said of the `earlier` model still holds."""
    families = _family_bests(study)
    if delivery is None:
        return (earlier or Summary()).model_copy(update={"families": families})
    weights = getattr(delivery.model, "class_weights_", None)
    return Summary(
        model_trial=delivery.trial.number,
        model_rows=delivery.rows,
        threshold=getattr(delivery.model, "threshold_", None),
        positive_class=getattr(delivery.model, "positive_class_", None),
        class_weights=weights and {str(label): weight for label, weight in weights.items()},
        families=families,
    )


def _family_bests(study: StudyState) -> list[FamilyBest]:
    """Each family's best trial, best first. A pruned trial's score is estimated."""
    best, objectives, pruner = study.best, study.plan.objectives, pruner_named(study.plan.pruner)
    by_family: dict[str, list[Trial]] = {}
    for trial in study.trials:
        if FAMILY in trial.params:
            by_family.setdefault(trial.params[FAMILY], []).append(trial)

    def merit(trial: Trial) -> float:
        if trial.status == "pruned" and best:
            return objectives.merit(pruner.estimate(trial, best, objectives).score)
        return objectives.merit_of(trial)

    leaders = [
        max(tried, key=lambda t: (merit(t), t.status == "complete")) for tried in by_family.values()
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
