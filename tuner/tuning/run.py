"""Searching and then delivering, from wherever a study stands. Every interface calls this."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from joblib import cpu_count

from tuner.engine.trial import Trial
from tuner.errors import TunerError
from tuner.models.spaces import FAMILY
from tuner.pruning import racing
from tuner.study import loop
from tuner.study.state import StudyState
from tuner.tuning.deliver import Delivery, Earlier, FinalFits
from tuner.tuning.library import Library, Shelf
from tuner.tuning.old_trials import measure_old_best
from tuner.tuning.problem import Problem
from tuner.tuning.report import BlendMember, FamilyBest, Summary
from tuner.tuning.selection import MOST_MEMBERS
from tuner.tuning.work import TableWork
from tuner.workers.calls import Workers
from tuner.workers.placement import place

_MOST_FOR_ONE_FIT, _SHORTEST_TIMEOUT = 0.25, 10.0
"""Under a time budget, one fit may take this share of it, but always so many seconds."""
_RESERVE_AGE = 0.03
"""As a share of the budget."""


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
    pauses: Callable[[], bool] = lambda: False
    """While it is true, the search finishes its open trials and then raises `PausedError`."""
    finishes_if_interrupted: bool = False
    """Whether Ctrl-C ends only the search, and the best trial so far is still delivered."""


class PausedError(Exception):
    """The search has more to do, and can go on from its finished trials."""


def search_and_deliver(
    problem: Problem,
    study: StudyState,
    resources: Resources,
    listener: Listener,
    began: float,
    earlier: Earlier | None = None,
    shelf: Shelf | None = None,
) -> Delivery | None:
    """None if the `earlier` model stays. `began` is when the user began to wait, by `monotonic`."""
    run = Run(problem, study, resources, listener, earlier, shelf)
    try:
        with run.workers() as workers:
            run.search(workers, began)
            return run.deliver(workers)
    except KeyboardInterrupt:
        if not (listener.finishes_if_interrupted and study.best):
            raise
    study.interrupt()
    run.library.forget_all_but(study.trials)
    listener.on_stage("Interrupted. Keeping the best so far; interrupt again to give it up.")
    with run.workers() as workers:
        return run.deliver(workers)


class Run:
    """One process's turn at a job."""

    def __init__(
        self,
        problem: Problem,
        study: StudyState,
        resources: Resources | None = None,
        listener: Listener | None = None,
        earlier: Earlier | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self._problem, self._study = problem, study
        self._resources, self._listener = resources or Resources(), listener or Listener()
        self._budget = study.plan.time_budget or math.inf
        self.work = TableWork(problem, study.plan.time_budget)
        self.library = Library(problem, study.plan.objectives, shelf)
        self.library.restore(study.trials)
        self._final = FinalFits(
            self.library,
            study.plan,
            self._resources.fit_seconds,
            earlier or Earlier(),
        )
        for trial in study.trials:
            self._final.note(trial)
        self._start_up = 0.0
        """Seconds of the budget that went before the study's own clock ran."""
        self._reserved_at = -math.inf
        self._is_reserve_stale = True

    def workers(self) -> Workers:
        resources = self._resources
        most_useful = max((self._study.plan.window or 1) * self.work.n_steps, MOST_MEMBERS)
        limits = self._problem.setup.trial_timeout, resources.fit_seconds, resources.fit_bytes
        return place(
            self.work,
            most_useful,
            resources.workers or cpu_count(),
            resources.cluster,
            resources.fit_bytes,
            may_run_here=not any(limits),
        )

    def search(self, workers: Workers, began: float) -> None:
        study = self._study
        measure_old_best(self.library, self.work, workers, self._listener.on_tick)
        self._start_up = time.monotonic() - began
        loop.run(
            study,
            self.work,
            workers,
            prunes=self._problem.setup.racing,
            step_timeout=self._fit_timeout(),
            hooks=loop.Hooks(
                self._on_trial,
                self.library.add,
                on_tick=lambda: self._on_tick(workers),
                pauses=self._listener.pauses,
            ),
        )
        if self._listener.pauses() and study.stop_reason is None:
            raise PausedError
        if study.best is None:
            raise TunerError(f"Every trial failed. {loop.commonest_failure(study.trials)}")

    def deliver(self, workers: Workers) -> Delivery | None:
        self._listener.on_stage("Fitting the final models")
        left = self._budget - self._start_up - self._study.clock.seconds
        return self._final.deliver(workers, self._study.trials_done, left, self._listener.on_tick)

    def _fit_timeout(self) -> float | None:
        share = max(_MOST_FOR_ONE_FIT * self._budget, _SHORTEST_TIMEOUT)
        patience = min(share, self._resources.fit_seconds or math.inf)
        return self._problem.setup.trial_timeout or (None if math.isinf(patience) else patience)

    def _on_trial(self, trial: Trial) -> None:
        study = self._study
        self._final.note(trial)
        self._is_reserve_stale |= trial.status == "complete"
        if study.best and study.trials_done >= self._resources.most_trials:
            study.reserved_seconds = math.inf  # only a time budget gets this far
        self._listener.on_trial(study)

    def _on_tick(self, workers: Workers) -> None:
        """Choosing a blend takes a moment, so the reserve is not worked out after every trial."""
        study, now = self._study, time.monotonic()
        is_due = self._is_reserve_stale and now >= self._reserved_at + _RESERVE_AGE * self._budget
        if is_due and math.isfinite(self._budget + study.reserved_seconds) and study.best:
            self._reserved_at, self._is_reserve_stale = now, False
            usable = self._budget - self._start_up
            final = self._final.reserve(workers, usable, left=usable - study.clock.seconds)
            study.reserved_seconds = self._start_up + final
        self._listener.on_tick()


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
        importance=delivery.findings.importance,
        rare_classes=delivery.findings.rare_classes,
        comparison=delivery.findings.comparison,
        blend=[
            BlendMember(
                trial=trial.number, model=trial.params[FAMILY], weight=share, params=trial.params
            )
            for trial, share in delivery.blend
        ],
    )


def _family_bests(study: StudyState) -> list[FamilyBest]:
    """Each family's best trial, best first. If it has no complete one, its score is estimated."""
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
