"""A table's job from its search to its model. Every interface calls `tune_prepared`."""

import math
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Literal

from joblib import cpu_count

from tuner.models import OWN_SCORER
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.spaces import FAMILY
from tuner.study.state import StudyState
from tuner.tables.warnings import JobWarning
from tuner.tuning.assemble import assemble
from tuner.tuning.evaluate import Evaluation, evaluate
from tuner.tuning.finished import Result
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.out_of_fold import InMemory, OutOfFoldPredictions, PredictionStorage
from tuner.tuning.outer_folds import search_outer_folds
from tuner.tuning.plan_fits import FitPlan, plan_fits, seconds_to_reserve
from tuner.tuning.predict_time import LIMIT_ROWS, model_seconds
from tuner.tuning.prepared import Prepared
from tuner.tuning.report import BlendMember, Report, Summary
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.run_fits import Fitted, can_fit, run_fits
from tuner.tuning.search import family_bests, search
from tuner.tuning.select import MOST_MEMBERS, select
from tuner.workers.calls import Workers
from tuner.workers.edited_code import sending_edited_code
from tuner.workers.placement import place


def tune_prepared(
    prepared: Prepared,
    study: StudyState,
    resources: Resources,
    listener: Listener,
    began: float,
    earlier: Report | None = None,
    storage: PredictionStorage | None = None,
) -> Result | None:
    """Run a job from wherever its study stands, on workers of its own.

    `began` is when the user began to wait, by `time.monotonic`. A stored job passes the report
    of its `earlier` result, and gets None if that result stays.
    """
    storage = storage or InMemory()
    start_up = time.monotonic() - began

    def run(began: float) -> Result | None:
        own, metric = prepared.recipe.own, prepared.metric
        has_own_code = own or metric.name.endswith(OWN_SCORER)
        with (
            sending_edited_code(own, metric) if has_own_code else nullcontext(),
            _workers(prepared, resources) as workers,
        ):
            return run_steps(prepared, study, workers, storage, earlier, resources, listener, began)

    try:
        return run(began)
    except KeyboardInterrupt:
        if not (listener.finishes_if_interrupted and study.best):
            raise
        study.interrupt()
        listener.on_stage("Interrupted. Keeping the best so far; interrupt again to give it up.")
        return run(time.monotonic() - start_up)  # as a resumed job that has no trials left


def run_steps(
    prepared: Prepared,
    study: StudyState,
    workers: Workers,
    storage: PredictionStorage,
    earlier: Report | None,
    resources: Resources,
    listener: Listener,
    began: float,
) -> Result | None:
    """Take the steps that follow `prepare`, on workers that hold a `TableEvaluator` of it.

    It returns None as soon as it is clear that a new model would be less well founded than the
    `earlier` one: fitted on fewer rows or rounds, or judged by a shorter search or not at all.
    """
    seconds = (prepared.plan.time_budget or math.inf) - (time.monotonic() - began)
    on_tick, earlier_verdict = listener.on_tick, earlier.verdict if earlier else None
    earlier_rows = (earlier.model_rows if earlier else None) or 0

    def best_plan(predictions: OutOfFoldPredictions, within: float) -> FitPlan:
        """Select the best blend that can be fitted in so many seconds, and plan its fits."""
        blend = select(
            predictions, lambda blend: plan_fits(predictions, blend, workers.size).fits_in(within)
        )
        return plan_fits(predictions, blend, workers.size)

    def reserve(predictions: OutOfFoldPredictions) -> float:
        left = seconds - study.clock.seconds
        return seconds_to_reserve(partial(best_plan, predictions), seconds, left)

    predictions = search(prepared, study, workers, storage, resources, listener, seconds, reserve)

    listener.on_stage("Fitting the final models")
    seconds_left = seconds - study.clock.seconds
    deadline = time.monotonic() + seconds_left
    plan = best_plan(predictions, seconds_left)
    if not can_fit(plan, earlier_rows, deadline):
        return None

    plan = search_outer_folds(plan, study.trials_done, seconds_left, workers, resources, on_tick)
    if earlier_verdict and plan.nested_trials < earlier_verdict.nested_trials:
        return None

    fitted = run_fits(plan, workers, deadline, earlier_rows, resources.fit_seconds, on_tick)
    was_whole = earlier and all(warning.code != "short_fit" for warning in earlier.warnings)
    if earlier_rows and (not fitted.has_heaviest or (fitted.is_cut_short and was_whole)):
        return None

    model = assemble(fitted)
    fitted, model, slowness = _within_predict_seconds(fitted, model)

    evaluation = evaluate(
        fitted, model, workers, earlier_verdict.uses + 1 if earlier_verdict else 1, on_tick
    )
    if earlier_verdict and not evaluation.verdict:
        return None
    if isinstance(model, TableRegressor):
        model.intervals_ = evaluation.intervals

    summary = _summary(study, fitted, model, evaluation)
    warnings = [*fitted.warnings(study.trials_done), *slowness, *evaluation.warnings]
    return Result(
        model, summary, evaluation.verdict, evaluation.errors, warnings, evaluation.held_out
    )


def _within_predict_seconds(
    fitted: Fitted, model: TableClassifier | TableRegressor
) -> tuple[Fitted, TableClassifier | TableRegressor, list[JobWarning]]:
    """Time the real model, and drop its lightest members while it is slower than was estimated."""
    prepared = fitted.plan.prepared
    limit = prepared.setup.predict_seconds
    while limit and (seconds := model_seconds(model, prepared)) > limit:
        if len(fitted.pipelines) == 1:
            message = (
                f"The model takes {seconds:.2g} s for {LIMIT_ROWS:,} rows, more than the "
                f"predict_seconds of {limit:g} that its folds kept. Tune again with less."
            )
            return fitted, model, [JobWarning(code="slow_model", message=message)]
        fitted = replace(fitted, too_slow=(*fitted.too_slow, list(fitted.pipelines)[-1]))
        model = assemble(fitted)
    return fitted, model, []


def _workers(prepared: Prepared, resources: Resources) -> Workers:
    limits = prepared.setup.trial_timeout, resources.fit_seconds, resources.fit_bytes
    return place(
        TableEvaluator(prepared),
        max((prepared.plan.window or 1) * len(prepared.folds), MOST_MEMBERS),
        resources.workers or cpu_count(),
        resources.cluster,
        resources.fit_bytes,
        may_run_here=not any(limits),
    )


def _label_rule(model: TableClassifier | TableRegressor) -> Literal["costs", "cut_points"] | None:
    decision = getattr(model.pipeline_[-1], "decision", None)
    if decision and decision.costs is not None:
        return "costs"
    return "cut_points" if decision and decision.cut_points is not None else None


def _summary(
    study: StudyState,
    fitted: Fitted,
    model: TableClassifier | TableRegressor,
    evaluation: Evaluation,
) -> Summary:
    assert study.best
    class_weights = getattr(model, "class_weights_", None)
    shares = fitted.blend.shares if fitted.plan.prepared.setup.blends else {}
    return Summary(
        model_trial=study.best.number,
        model_rows=fitted.rows,
        threshold=getattr(model, "threshold_", None),
        positive_class=getattr(model, "positive_class_", None),
        class_weights=class_weights and {str(label): each for label, each in class_weights.items()},
        label_rule=_label_rule(model),
        families=family_bests(study),
        blend=[
            BlendMember(
                trial=trial.number, model=trial.params[FAMILY], weight=share, params=trial.params
            )
            for trial, share in ((member.trial, share) for member, share in shares.items())
        ],
        importance=evaluation.importance,
        rare_classes=evaluation.rare_classes,
        comparison=evaluation.comparison,
    )
