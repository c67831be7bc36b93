"""The run of a search's trials: where the fits go, and what happens when it is cut short."""

import multiprocessing
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, cast

from joblib import cpu_count, effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning

from tuner.engine.plan import Plan
from tuner.errors import InputError, StoreError, TakenOverError, describe
from tuner.search.evaluator import SearchEvaluator, UsageError, named_scorers
from tuner.search.fingerprint import fingerprint
from tuner.study import loop
from tuner.study.earlier import key_of, learning_plan
from tuner.study.loop import commonest_failure
from tuner.study.planning import hint_at_learning
from tuner.study.progress import ProgressBar
from tuner.study.state import StudyState
from tuner.study.study import sources_of
from tuner.utils.rounding import counted
from tuner.workers.calls import Failure, InProcess, Workers
from tuner.workers.edited_code import sending_edited_code
from tuner.workers.placement import place

if TYPE_CHECKING:
    from tuner.store.leases import Lease


class WrongTypeError(InputError, TypeError):
    """The estimator refuses the type of its data, for which scikit-learn expects a `TypeError`."""


@contextmanager
def run_search(
    search: BaseEstimator, plan: Plan, evaluator: SearchEvaluator
) -> Iterator[StudyState]:
    """Run the trials of a `PSOSearchCV`, and yield its study, which has a best trial.

    A stored run is marked as finished only once the block is left, so that it includes the refit.
    """
    lease = None
    if search.db is None:
        plan = learning_plan(plan, sources_of(search.learn_from))
    else:
        plan, lease = _lease(search, plan, evaluator)
    study = StudyState(plan, lease.storage() if lease else None)
    try:
        _report_failures(study, _run(search, study, evaluator, lease))
        yield study
    except BaseException as error:
        if lease:
            with suppress(TakenOverError, StoreError):
                if isinstance(error, Exception):
                    lease.release("failed", error=describe(error))
                else:
                    lease.release("cancelled")
        raise
    else:
        if lease:
            lease.release("cancelled" if study.stop_reason == "cancelled" else "succeeded")
    finally:
        study.detach()


def _run(
    search: BaseEstimator, study: StudyState, evaluator: SearchEvaluator, lease: "Lease | None"
) -> Exception | None:
    """Run the loop, and return the first exception that a fit raised, if any."""
    causes: list[Exception] = []

    def on_failure(failure: Failure) -> None:
        if search.error_score == "raise" or isinstance(failure.exception, UsageError):
            raise failure.exception or RuntimeError(failure.reason)
        if failure.exception and not causes:
            causes.append(failure.exception)

    try:
        with (
            _workers(search, study.plan, evaluator) as workers,
            ProgressBar(_metric_name(search), is_shown=bool(search.verbose)) as bar,
        ):
            hooks = loop.Hooks(
                on_trial=lambda _: bar.update(study),
                on_failure=on_failure,
                on_tick=lease.check if lease else lambda: None,
            )
            prunes, timeout = _is_racing(search), search.trial_timeout
            loop.run(study, evaluator, workers, prunes=prunes, step_timeout=timeout, hooks=hooks)
    except KeyboardInterrupt:
        if study.best is None:
            raise
        study.interrupt()
        message = f"Interrupted after {counted(study.trials_done, 'trial')}; keeping the best."
        warnings.warn(message, stacklevel=5)
    return next(iter(causes), None)


@contextmanager
def _workers(search: BaseEstimator, plan: Plan, evaluator: SearchEvaluator) -> Iterator[Workers]:
    n_jobs = effective_n_jobs(None) if search.n_jobs is None else search.n_jobs
    # As in scikit-learn, a worker of another pool does not start a pool of its own.
    is_alone = n_jobs == 1 or multiprocessing.current_process().daemon
    if is_alone and search.cluster is None and search.trial_timeout is None:
        with InProcess(evaluator) as workers:
            yield workers
        return
    size = n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)
    with (
        sending_edited_code(evaluator.estimator, evaluator.scorer, plan.space),
        place(
            evaluator, (plan.window or 1) * len(evaluator.splits), size, search.cluster
        ) as workers,
    ):
        yield workers


def _lease(search: BaseEstimator, plan: Plan, evaluator: SearchEvaluator) -> tuple[Plan, "Lease"]:
    """Take over the unfinished stored run of this very search, or store a new one."""
    from tuner.store.database import Database
    from tuner.store.leases import kept_by_search, lease_search
    from tuner.store.records import NewJob

    db = Database(search.db)
    sources = sources_of(search.learn_from, db)
    determinants: list[object] = [
        plan.to_json() | {"seed": None if search.random_state is None else plan.seed},
        [[axis.dimension.value(unit / 9) for unit in range(10)] for axis in plan.space.axes],
        [getattr(axis.dimension, "choices", None) for axis in plan.space.axes],
        *(evaluator.estimator, evaluator.X, evaluator.y, evaluator.splits),
        *(evaluator.fit_params, evaluator.score_params),
        *(search.scoring, evaluator.refit, evaluator.return_train_score, _is_racing(search)),
        *map(key_of, sources),
    ]
    digest = fingerprint(*determinants)
    plan = learning_plan(plan, sources, db, kept_by_search(db, digest))
    settings = {"metric": _metric_name(search), "validation": f"{len(evaluator.splits)} folds"}
    name = search.name or type(evaluator.estimator).__name__
    plan, lease = lease_search(db, NewJob("search", name, plan, settings), digest)
    hint_at_learning(lease.job.settings.get("could_learn_from", []), lease.job.revision > 0)
    return plan, lease


def _report_failures(study: StudyState, cause: Exception | None) -> None:
    trials = study.trials
    if study.best is None:
        kind = WrongTypeError if isinstance(cause, TypeError) else InputError
        raise kind(f"All the {len(trials)} trials failed. {commonest_failure(trials)}") from cause
    if failed := sum(trial.status == "failed" for trial in trials):
        message = f"{failed} of {len(trials)} trials failed. {commonest_failure(trials)}"
        warnings.warn(message, FitFailedWarning, stacklevel=5)


def _is_racing(search: BaseEstimator) -> bool:
    return cast(bool, search.racing and not callable(search.refit))


def _metric_name(search: BaseEstimator) -> str:
    names = search.scoring, search.refit, *(named_scorers(search.estimator, search.scoring) or {})
    return next((name for name in names if isinstance(name, str)), "score")
