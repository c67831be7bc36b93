"""What the verdict's rows show beside the verdict: what drives the model, how it errs, and whether
it beats an earlier job's."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tuner.engine.arrays import Indices
from tuner.models.intervals import Intervals
from tuner.models.metrics import Predictions
from tuner.tables.warnings import JobWarning
from tuner.tuning.comparison import compare, not_compared
from tuner.tuning.importance import importances
from tuner.tuning.intervals import Scored, learn_intervals
from tuner.tuning.judge import HeldOut
from tuner.tuning.mistakes import Errors, rare_class_scores
from tuner.tuning.problem import RIVAL, Problem
from tuner.tuning.scores import ColumnImportance, Comparison, RareClass
from tuner.tuning.work import TableWork
from tuner.workers.calls import Failure, Workers, call


@dataclass
class Findings:
    importance: list[ColumnImportance] = field(default_factory=list)
    errors: Errors | None = None
    rare_classes: list[RareClass] = field(default_factory=list)
    intervals: Intervals | None = None
    comparison: Comparison | None = None
    warnings: list[JobWarning] = field(default_factory=list)


def find(
    problem: Problem, held: HeldOut | None, workers: Workers, on_tick: Callable[[], object]
) -> Findings:
    rival = problem.rival
    if held is None:
        return Findings(comparison=not_compared(rival, "it has no verdict") if rival else None)
    rows, target, columns = problem.verdict_rows, problem.target, list(held.without)
    shares = [columns[start :: workers.size] for start in range(min(workers.size, len(columns)))]
    calls = {
        index: call(_importances, held.sample, held.unshuffled, {c: held.without[c] for c in share})
        for index, share in enumerate(shares)
    }
    parts = workers.run_all(calls, None, on_tick).values()
    importance = [each for part in parts if not isinstance(part, Failure) for each in part]
    importance.sort(key=lambda each: (-each.loss, each.column))
    found = Findings(importance, Errors.of(target, rows, held.whole))
    if target.labels is None:
        found.intervals = _intervals(problem, held)
    else:
        found.rare_classes = rare_class_scores(target, rows, held.whole.values)
    if rival:
        found.comparison = compare(problem, rival, held.elsewhere.get(RIVAL))
    if len(importance) < (width := problem.X.shape[1]):
        message = f"Importance was measured for {len(importance):,} of the {width:,} columns."
        if len(columns) < width:
            message += " To save time, it left out the numbers least correlated with the target."
        found.warnings.append(JobWarning(code="short_importance", message=message))
    return found


def _intervals(problem: Problem, held: HeldOut) -> Intervals:
    folds = held.out_of_fold
    return learn_intervals(
        problem,
        Scored(problem.verdict_splits, held.whole.values),
        Scored(problem.folds, folds.values) if isinstance(folds, Predictions) else None,
        {
            other.code: Scored(other.splits, held.elsewhere[other.code].values)
            for other in problem.other_splits
            if other.code in held.elsewhere
        },
    )


def _importances(
    work: TableWork, rows: Indices, whole: Predictions, without: dict[str, Predictions]
) -> list[ColumnImportance]:
    return importances(work.problem, rows, whole, without)
