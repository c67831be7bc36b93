"""What the verdict must learn within each outer fold, before that fold's final fits are made.

A small table gets a shorter search in each fold. A default that needs a threshold gets its own
out-of-fold predictions. These fits are no larger than the search's own.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.models.predictions import Output
from tuner.models.spaces import SEARCH_ROWS
from tuner.study.state import StudyState
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.out_of_fold import InMemory
from tuner.tuning.plan_fits import NESTED_TRIALS, FitPlan
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.search import search
from tuner.tuning.select import Blend, select
from tuner.workers.calls import Failure, InProcess, Workers, call


def search_outer_folds(
    plan: FitPlan,
    trials_done: int,
    seconds_left: float,
    workers: Workers,
    resources: Resources,
    on_tick: Callable[[], object],
) -> FitPlan:
    """Return the plan with each outer fold's own blend and calibrated default, if it needs them."""
    timeout = resources.fit_seconds
    if plan.prepared.setup.is_nested:
        spare = (seconds_left - plan.seconds(len(plan.prepared.rows))) / plan.nested_turns
        shorter = replace(
            plan.prepared.plan,
            n_trials=min(trials_done, NESTED_TRIALS),
            time_budget=None if math.isinf(spare) else max(spare, 0.001),
        )
        calls = {k: call(_nested_search, k, shorter) for k in range(len(plan.outer_folds))}
        plan = _with_blends(
            plan, workers.run_all(calls, timeout and timeout * NESTED_TRIALS, on_tick)
        )
    if not plan.calibrates_default:
        return plan
    rows = {SEARCH_ROWS: round(plan.default_cost.rows)} if plan.prepared.plan.fidelity else {}
    fits = {
        (k, inner): call(_default_on_fold, k, fold.default | rows, inner)
        for k, fold in enumerate(plan.outer_folds)
        for inner in range(len(fold.prepared.folds))
    }
    results, folds = workers.run_all(fits, timeout, on_tick), list(plan.outer_folds)
    for k, fold in enumerate(folds):
        found = [results[k, inner] for inner in range(len(fold.prepared.folds))]
        if len(outputs := [each for each in found if isinstance(each, Output)]) == len(found):
            folds[k] = replace(fold, default_out_of_fold=Output.joined(outputs))
    return replace(plan, outer_folds=folds)


def _with_blends(plan: FitPlan, found: dict[int, tuple[Blend, int] | Failure]) -> FitPlan:
    folds, lengths = [], []
    for k, fold in enumerate(plan.outer_folds):
        if isinstance(result := found[k], Failure):
            return replace(
                plan, nested_failure=f"a search inside the folds failed ({result.reason})"
            )
        folds.append(replace(fold, blend=result[0]))
        lengths.append(result[1])
    return replace(plan, outer_folds=folds, nested_trials=min(lengths))


def _within(evaluator: TableEvaluator, outer_fold: int) -> TableEvaluator:
    nested = evaluator.prepared.nested
    return TableEvaluator(nested[outer_fold]) if nested else evaluator


def _nested_search(outer: TableEvaluator, outer_fold: int, plan: Plan) -> tuple[Blend, int]:
    """In a worker, find what a search would deliver from one fold's rows, and count its trials."""
    inner, study = _within(outer, outer_fold), StudyState(plan)
    predictions = search(
        inner.prepared, study, InProcess(inner), InMemory(), Resources(), Listener()
    )
    return select(predictions), study.trials_done


def _default_on_fold(outer: TableEvaluator, outer_fold: int, params: Params, fold: int) -> object:
    return _within(outer, outer_fold).measure(params, fold, must_be_quick=False).output
