"""Running a search's trials: where the fits go, and what happens when it is cut short."""

import multiprocessing
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from joblib import cpu_count, effective_n_jobs
from sklearn.exceptions import FitFailedWarning

from tuner.engine.plan import Plan
from tuner.errors import InputError, StoreError, TakenOverError, describe
from tuner.search.fingerprint import fingerprint
from tuner.search.work import SearchWork, UsageError
from tuner.study import loop
from tuner.study.loop import commonest_failure
from tuner.study.progress import ProgressBar
from tuner.study.state import StudyState
from tuner.utils.rounding import counted
from tuner.workers.calls import Failure, InProcess, Workers
from tuner.workers.edited_code import sending_edited_code
from tuner.workers.placement import place

if TYPE_CHECKING:
    from tuner.search.estimator import PSOSearchCV
    from tuner.store.leases import Lease


class WrongTypeError(InputError, TypeError):
    """The estimator refuses the type of its data, for which scikit-learn expects a `TypeError`."""


@contextmanager
def searched(search: "PSOSearchCV", plan: Plan, work: SearchWork) -> Iterator[StudyState]:
    """A study with a best trial. A stored run counts as finished once the block is left."""
    lease = None
    if search.db is not None:
        plan, lease = _lease(search.db, search, plan, work)
    study = StudyState(plan, lease.storage() if lease else None)
    try:
        _report_failures(study, _run(search, study, work, lease))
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
    search: "PSOSearchCV", study: StudyState, work: SearchWork, lease: "Lease | None"
) -> Exception | None:
    """Gives the first exception that a fit raised."""
    causes: list[Exception] = []

    def on_failure(failure: Failure) -> None:
        if search.error_score == "raise" or isinstance(failure.exception, UsageError):
            raise failure.exception or RuntimeError(failure.reason)
        if failure.exception and not causes:
            causes.append(failure.exception)

    try:
        with (
            _workers(search, study.plan, work) as workers,
            ProgressBar(search._metric_name(), is_shown=bool(search.verbose)) as bar,
        ):
            hooks = loop.Hooks(
                on_trial=lambda _: bar.update(study),
                on_failure=on_failure,
                on_tick=lease.check if lease else lambda: None,
            )
            timeout = search.trial_timeout
            loop.run(
                study, work, workers, prunes=search._is_racing(), step_timeout=timeout, hooks=hooks
            )
    except KeyboardInterrupt:
        if study.best is None:
            raise
        study.interrupt()
        message = f"Interrupted after {counted(study.trials_done, 'trial')}; keeping the best."
        warnings.warn(message, stacklevel=5)
    return next(iter(causes), None)


@contextmanager
def _workers(search: "PSOSearchCV", plan: Plan, work: SearchWork) -> Iterator[Workers]:
    n_jobs = effective_n_jobs(None) if search.n_jobs is None else search.n_jobs
    # As in scikit-learn, a worker of another pool does not start a pool of its own.
    is_alone = n_jobs == 1 or multiprocessing.current_process().daemon
    if is_alone and search.cluster is None and search.trial_timeout is None:
        with InProcess(work) as workers:
            yield workers
        return
    size = n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)
    with (
        sending_edited_code(work.estimator, work.scorer, plan.space),
        place(work, (plan.window or 1) * len(work.splits), size, search.cluster) as workers,
    ):
        yield workers


def _lease(
    db: str | os.PathLike[str], search: "PSOSearchCV", plan: Plan, work: SearchWork
) -> tuple[Plan, "Lease"]:
    from tuner.store.database import Database
    from tuner.store.leases import lease_search
    from tuner.store.records import NewJob

    decides: list[object] = [
        plan.to_json() | {"seed": None if search.random_state is None else plan.seed},
        [[axis.dimension.value(unit / 9) for unit in range(10)] for axis in plan.space.axes],
        [getattr(axis.dimension, "choices", None) for axis in plan.space.axes],
        *(work.estimator, work.X, work.y, work.splits, work.fit_params, work.score_params),
        *(search.scoring, work.refit, work.return_train_score, search._is_racing()),
    ]
    settings = {"metric": search._metric_name(), "validation": f"{len(work.splits)} folds"}
    name = search.name or type(search.estimator).__name__
    return lease_search(Database(db), NewJob("search", name, plan, settings), fingerprint(*decides))


def _report_failures(study: StudyState, cause: Exception | None) -> None:
    trials = study.trials
    if study.best is None:
        kind = WrongTypeError if isinstance(cause, TypeError) else InputError
        raise kind(f"All the {len(trials)} trials failed. {commonest_failure(trials)}") from cause
    if failed := sum(trial.status == "failed" for trial in trials):
        message = f"{failed} of {len(trials)} trials failed. {commonest_failure(trials)}"
        warnings.warn(message, FitFailedWarning, stacklevel=5)
