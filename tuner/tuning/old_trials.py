"""Going on with a job whose trials an earlier release fitted with other estimators."""

from collections.abc import Callable
from dataclasses import replace

from tuner.errors import TunerError
from tuner.tuning.library import Library
from tuner.tuning.work import TableWork
from tuner.workers.calls import Failure, Workers, call


def measure_old_best(
    library: Library, work: TableWork, workers: Workers, on_tick: Callable[[], object]
) -> None:
    """Fit the best trial's folds again if it lacks the rounds or predictions that a model needs.

    The trial's stored row stays as it is.
    """
    if (trial := library.best_trial) is None:
        return
    recipe, folds = library.problem.recipe, (trial.details or {}).get("folds")
    if folds and (folds[0]["rounds"] or not recipe.family(trial.params).stops_early(recipe.task)):
        return
    calls = {fold: call(TableWork.measure, trial.params, fold) for fold in range(work.n_steps)}
    measured = {}
    for fold, result in workers.run_all(calls, on_tick=on_tick).items():
        if isinstance(result, Failure):
            raise TunerError(
                f"Trial {trial.number}, which an earlier release made, cannot be fitted now. "
                f"{result.reason} Start a new job."
            )
        measured[fold] = result
    details = work.outcome("complete", measured, None).details
    library.renew(replace(trial, details=details), measured)
