"""What the verdict's rows show beside the verdict: what drives the model, how it errs, and whether
it beats an earlier job's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tuner.engine.arrays import Array, Indices
from tuner.evaluation.workers import Failure, Workers, call
from tuner.models.metrics import Predictions
from tuner.rounding import digits_to_tell_apart, score_text
from tuner.tables.checks.inspection import Concern
from tuner.tuning.importance import importances
from tuner.tuning.judge import HeldOut
from tuner.tuning.mistakes import Errors, misses
from tuner.tuning.problem import Problem, Rival
from tuner.tuning.scores import ColumnImportance, Comparison
from tuner.tuning.verdict import interval
from tuner.tuning.work import TableWork

_FEWEST_UNSEEN_ROWS = 10


@dataclass
class Findings:
    importance: list[ColumnImportance] = field(default_factory=list)
    errors: Errors | None = None
    misses: Array | None = None
    """A regression's, for its intervals."""
    comparison: Comparison | None = None
    warnings: list[Concern] = field(default_factory=list)


def find(
    problem: Problem, held: HeldOut | None, workers: Workers, on_tick: Callable[[], object]
) -> Findings:
    rival = problem.rival
    if held is None:
        return Findings(comparison=_not_compared(rival, "it has no verdict") if rival else None)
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
        # Where shuffled rows flatter the model, its intervals go by the split that does not.
        scored = [(rows, held.whole), *held.elsewhere]
        found.misses = max((misses(target.y[some], p.values) for some, p in scored), key=np.mean)
    if rival:
        found.comparison = _compared(problem, rival, held.whole)
    if len(importance) < (width := problem.X.shape[1]):
        message = f"Importance was measured for {len(importance):,} of the {width:,} columns."
        if len(columns) < width:
            message += " To save time, it left out the numbers least correlated with the target."
        found.warnings.append(Concern("short_importance", message, []))
    return found


def _importances(
    work: TableWork, rows: Indices, whole: Predictions, without: dict[str, Predictions]
) -> list[ColumnImportance]:
    return importances(work.problem, rows, whole, without)


def _compared(problem: Problem, rival: Rival, whole: Predictions) -> Comparison:
    rows, metric = rival.rows, problem.recipe.metric
    if rival.is_gone:
        return _not_compared(rival, "that is deleted, or no longer loads")
    if rival.predictions is None or len(rows) < _FEWEST_UNSEEN_ROWS:
        return _not_compared(
            rival,
            f"that takes {_FEWEST_UNSEEN_ROWS} held-out rows that it never saw, not {len(rows)}",
        )
    ours, work = whole.of(np.flatnonzero(np.isin(problem.verdict_rows, rows))), TableWork(problem)
    new, old = work.jackknife(rows, ours), work.jackknife(rows, rival.predictions)
    one_row = problem.target.worth_of_one_row(metric, rows)
    low, high = interval(new - old, one_row, problem.setup.verdict_method)
    if not math.isfinite(low + high):
        return _not_compared(
            rival, f"{metric} is undefined on the {len(rows)} rows that are new to it"
        )
    conclusion: Literal["switch", "keep", "either"] = (
        "switch" if low > 0 else "keep" if high < 0 else "either"
    )
    advice = {
        "switch": f"Switch: this model is better than {_name(rival)}",
        "keep": f"Do not switch: this model is worse than {_name(rival)}",
        "either": f"No need to switch: this model is not clearly better than {_name(rival)}",
    }[conclusion]
    digits = digits_to_tell_apart([new[0], old[0]])
    sentence = (
        f"{advice}. On {len(rows)} rows that neither saw, its {metric} is "
        f"{score_text(new[0], digits)} against {score_text(old[0], digits)} (95% interval of the "
        f"gain {low:+.3g} to {high:+.3g})."
    )
    return Comparison(
        job=rival.job,
        rows=len(rows),
        old=old[0],
        new=new[0],
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence=sentence,
    )


def _not_compared(rival: Rival, reason: str) -> Comparison:
    sentence = f"This model cannot be compared with {_name(rival)}: {reason}."
    return Comparison(job=rival.job, rows=len(rival.rows), conclusion="unknown", sentence=sentence)


def _name(rival: Rival) -> str:
    return "the earlier one" if rival.job is None else f"that of job {rival.job}"
