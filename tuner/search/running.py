"""Running a search's trials: where the fits go, and what happens when it is cut short."""

import multiprocessing
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from joblib import cpu_count, effective_n_jobs
from sklearn.exceptions import FitFailedWarning

from tuner.engine.plan import Plan
from tuner.errors import InputError, StoreError, TakenOverError, describe
from tuner.evaluation.loop import RunLoop, commonest_failure
from tuner.evaluation.placement import place
from tuner.evaluation.workers import Failure, InProcess, Workers
from tuner.progress import ProgressBar
from tuner.search.fingerprint import fingerprint
from tuner.search.work import SearchWork, UsageError
from tuner.study import Study

if TYPE_CHECKING:
    from tuner.search.estimator import PSOSearchCV
    from tuner.store.claims import Claim


class WrongTypeError(InputError, TypeError):
    """The estimator refuses the type of its data, for which scikit-learn expects a `TypeError`."""


@contextmanager
def searched(search: "PSOSearchCV", plan: Plan, work: SearchWork) -> Iterator[Study]:
    """A study with a best trial. A stored run counts as finished once the block is left."""
    claim = None
    if search.db is not None:
        plan, claim = _claim(search, plan, work)
    study = Study.from_plan(plan, claim.ledger() if claim else None)
    causes: list[Exception] = []
    try:
        is_whole = _run(search, study, work, claim, causes)
        _report_failures(study, causes)
        yield study
    except BaseException as error:
        if claim:
            with suppress(TakenOverError, StoreError):
                if isinstance(error, Exception):
                    claim.release("failed", error=describe(error))
                else:
                    claim.release("cancelled", stop_reason="cancelled")
        raise
    else:
        if claim and is_whole:
            claim.release("succeeded")
        elif claim:
            claim.release("cancelled", stop_reason="cancelled")
    finally:
        study.detach()


def _run(
    search: "PSOSearchCV",
    study: Study,
    work: SearchWork,
    claim: "Claim | None",
    causes: list[Exception],
) -> bool:
    """Whether it ran to its end. The first exception of a fit is added to `causes`."""

    def on_failure(failure: Failure) -> None:
        if search.error_score == "raise" or isinstance(failure.exception, UsageError):
            raise failure.exception or RuntimeError(failure.reason)
        if failure.exception and not causes:
            causes.append(failure.exception)

    try:
        with ExitStack() as stack:
            workers = stack.enter_context(_workers(search, study.plan, work))
            loop = RunLoop(
                study,
                workers,
                len(work.splits),
                search._is_racing(),
                search.trial_timeout,
                on_failure=on_failure,
            )
            if claim:
                loop.check = claim.check
            if search.verbose:
                bar = stack.enter_context(ProgressBar(search._metric_name()))
                loop.on_trial = lambda _: bar.update(study)
            loop.run()
    except KeyboardInterrupt:
        if study.best is None:
            raise
        study.cancel()
        message = f"Interrupted after {study.trials_done} trials; keeping the best of them."
        warnings.warn(message, stacklevel=5)
        return False
    return True


def _workers(search: "PSOSearchCV", plan: Plan, work: SearchWork) -> Workers:
    n_jobs = effective_n_jobs(None) if search.n_jobs is None else search.n_jobs
    may_have_children = not multiprocessing.current_process().daemon
    if (
        search.cluster is None
        and search.trial_timeout is None
        and (n_jobs == 1 or not may_have_children)
    ):
        return InProcess(work)
    size = n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)
    return place(work, (plan.window or 1) * len(work.splits), size, search.cluster)


def _claim(search: "PSOSearchCV", plan: Plan, work: SearchWork) -> tuple[Plan, "Claim"]:
    from tuner.search.stored import claim_search

    decides: list[Any] = [
        plan.to_json() | {"seed": None if search.random_state is None else plan.seed},
        [[axis.dimension.value(unit / 9) for unit in range(10)] for axis in plan.space.axes],
        [getattr(axis.dimension, "choices", None) for axis in plan.space.axes],
        *(work.estimator, work.X, work.y, work.splits, work.fit_params, work.score_params),
        *(search.scoring, work.refit, work.return_train_score, search._is_racing()),
    ]
    settings = {"metric": search._metric_name(), "validation": f"{len(work.splits)} folds"}
    name = search.name or type(search.estimator).__name__
    return claim_search(search.db or "", name, plan, fingerprint(*decides), settings)


def _report_failures(study: Study, causes: list[Exception]) -> None:
    trials = study.trials
    if study.best is None:
        cause = next(iter(causes), None)
        kind = WrongTypeError if isinstance(cause, TypeError) else InputError
        raise kind(f"All the {len(trials)} trials failed. {commonest_failure(trials)}") from cause
    if failed := sum(trial.status == "failed" for trial in trials):
        message = f"{failed} of {len(trials)} trials failed. {commonest_failure(trials)}"
        warnings.warn(message, FitFailedWarning, stacklevel=5)
