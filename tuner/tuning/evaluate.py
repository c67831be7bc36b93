"""The last step of a job: what the fits show on rows that they never saw."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from tuner.engine.arrays import Array, Indices, Split
from tuner.errors import TunerError, describe
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.intervals import Intervals
from tuner.models.predictions import Output, Predictions
from tuner.models.tasks import Classification, Regression
from tuner.tables.warnings import JobWarning
from tuner.tuning.evaluation.comparison import compare, not_compared
from tuner.tuning.evaluation.importance import importances, shuffled
from tuner.tuning.evaluation.intervals import Scored, learn_intervals
from tuner.tuning.evaluation.jackknife import jackknife
from tuner.tuning.evaluation.naive import naive_forecast
from tuner.tuning.evaluation.verdict import judge, no_verdict
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.held_out import HeldOut
from tuner.tuning.mistakes import Errors, rare_class_scores
from tuner.tuning.plan_fits import FitKey, OuterFold
from tuner.tuning.preparation.splits import OtherSplit, scored_rows
from tuner.tuning.prepared import PREVIOUS, Prepared
from tuner.tuning.renewal import predictions_of
from tuner.tuning.run_fits import FailedFitError, Fitted
from tuner.tuning.scores import (
    ColumnImportance,
    Comparison,
    NaiveForecast,
    OtherScore,
    RareClass,
    Verdict,
)
from tuner.workers.calls import Failure, Workers, call

_NUMERICAL_ERRORS = ArithmeticError, LookupError, ValueError
_CELLS_AT_ONCE = 1_000_000


class _NoVerdictError(TunerError):
    """Its message says why, in words that follow "There is no verdict:"."""


@dataclass
class Evaluation:
    """All that is known of a model from rows that its fits never saw."""

    verdict: Verdict | None = None
    held_out: HeldOut | None = None
    importance: list[ColumnImportance] = field(default_factory=list)
    errors: Errors | None = None
    rare_classes: list[RareClass] = field(default_factory=list)
    intervals: Intervals | None = None
    comparison: Comparison | None = None
    warnings: list[JobWarning] = field(default_factory=list)


def evaluate(
    fitted: Fitted,
    model: TableClassifier | TableRegressor,
    workers: Workers,
    uses: int,
    on_tick: Callable[[], object],
) -> Evaluation:
    """Judge the `model`. The verdict's rows will then have judged this job so many `uses`."""
    prepared, found = fitted.plan.prepared, Evaluation()
    if prepared.previous:
        found.comparison = not_compared(prepared.previous, "it has no verdict")
    if not fitted.plan.outer_folds:
        return found
    try:
        tuned, shuffled = (
            _test_predictions(fitted, model) if prepared.test else _held_out_predictions(fitted)
        )
    except _NoVerdictError as error:
        found.warnings.append(JobWarning(code="verdict_failed", message=no_verdict(str(error))))
        return found
    further = _further_predictions(fitted)
    try:
        found.verdict = _verdict(fitted, tuned, further, uses, workers, on_tick)
        found.held_out = HeldOut.of(prepared, tuned)
    except _NoVerdictError as error:
        found.warnings.append(JobWarning(code="verdict_failed", message=no_verdict(str(error))))
    found.importance, shortfall = _importance(fitted, shuffled, workers, on_tick)
    found.warnings += shortfall
    held_out = prepared.all_rows.take(prepared.verdict_rows)
    with _optional("the errors", found.warnings):
        found.errors = Errors.of(prepared.task, prepared.rows, held_out, tuned)
        if isinstance(prepared.task, Classification):
            found.rare_classes = rare_class_scores(prepared.task, held_out, tuned.values)
    if isinstance(prepared.task, Regression):
        with _optional("the intervals", found.warnings):
            found.intervals = _intervals(fitted, tuned, further)
    if prepared.previous:
        found.comparison = None
        if prepared.test:
            further[PREVIOUS] = tuned.take(
                scored_rows(prepared.previous.splits) - len(prepared.rows)
            )
        with _optional("the comparison", found.warnings):
            found.comparison = compare(prepared, prepared.previous, further.get(PREVIOUS))
    return found


@contextmanager
def _optional(what: str, warnings: list[JobWarning]) -> Iterator[None]:
    """A table on which some finding cannot be worked out must not cost the job its model."""
    try:
        yield
    except _NUMERICAL_ERRORS as error:
        message = f"The model is sound, but {what} could not be worked out. {describe(error)}"
        warnings.append(JobWarning(code="finding_failed", message=message))


def _as_delivered(
    prepared: Prepared, train: Indices, out_of_fold: Output | None, outputs: list[Output]
) -> list[Predictions]:
    """Turn outputs into predictions, as a job would that knew only its own folds."""
    known = (out_of_fold, prepared.rows.take(prepared.scored_rows)) if out_of_fold else None
    return prepared.task.predictions(prepared.metric, outputs, known, prepared.rows.take(train))


def _held_out_predictions(fitted: Fitted) -> tuple[Predictions, list[Predictions]]:
    """Predict the verdict's rows, and a sample of them in each order of the plan's shuffles."""
    if fitted.plan.nested_failure:
        raise _NoVerdictError(fitted.plan.nested_failure)
    whole, orders = [], []
    for k, fold in enumerate(fitted.plan.outer_folds):
        blend = fold.blend or fitted.blend
        try:
            results = [fitted.result(FitKey("tuned", k, member)) for member in blend.picks]
        except FailedFitError as error:
            raise _NoVerdictError(f"the tuned model failed ({error})") from None
        outputs = [
            blend.output([result.output for result in results]),
            blend.output([result.shuffled for result in results if result.shuffled]),
        ]
        plain, shuffled = _as_delivered(fold.prepared, fold.split[0], blend.out_of_fold(), outputs)
        whole.append(plain)
        batches = gen_batches(len(shuffled.values), len(_sample(fitted, fold)))
        orders.append([shuffled.take(batch) for batch in batches])
    return Predictions.joined(whole), list(map(Predictions.joined, zip(*orders, strict=True)))


def _test_predictions(
    fitted: Fitted, model: TableClassifier | TableRegressor
) -> tuple[Predictions, list[Predictions]]:
    """Have the delivered model predict the test rows, and each shuffle of a sample of them."""
    prepared, sample = fitted.plan.prepared, _sample(fitted, fitted.plan.outer_folds[0])
    orders = list(fitted.plan.shuffles.orders(len(sample)))

    def typed(places: Indices) -> pd.DataFrame:
        return prepared.all_rows.take(places).as_input(prepared.setup.exposure)

    rows, width, X = prepared.verdict_rows, len(prepared.setup.features), typed(sample)
    try:
        whole = [
            predictions_of(model, typed(rows[some]), prepared.task)
            for some in gen_batches(len(rows), 1 + _CELLS_AT_ONCE // width)
        ]
        copies = [
            predictions_of(model, shuffled(X, orders[some]), prepared.task)
            for some in gen_batches(len(orders), 1 + _CELLS_AT_ONCE // X.size)
        ]
    except _NUMERICAL_ERRORS as error:  # such as a number too large for the model
        raise _NoVerdictError(f"the model cannot take the test rows ({describe(error)})") from None
    batches = gen_batches(len(orders) * len(X), len(X))
    return Predictions.joined(whole), list(map(Predictions.joined(copies).take, batches))


def _sample(fitted: Fitted, fold: OuterFold) -> Indices:
    return fitted.plan.shuffles.rows(fold.split[1], fitted.plan.prepared.strata)


def _further_predictions(fitted: Fitted) -> dict[str, Predictions]:
    """Predict the rows of each of the job's `further_splits` whose fits worked."""
    prepared, blend, found = fitted.plan.prepared, fitted.blend, {}
    train = fitted.plan.outer_folds[0].split[0]
    for name, splits in prepared.further_splits.items():
        with suppress(FailedFitError):
            outputs = [fitted.output(name, k, blend) for k in range(len(splits))]
            parts = _as_delivered(prepared, train, blend.out_of_fold(), outputs)
            found[name] = Predictions.joined(parts)
    return found


def _verdict(
    fitted: Fitted,
    tuned: Predictions,
    further: dict[str, Predictions],
    uses: int,
    workers: Workers,
    on_tick: Callable[[], object],
) -> Verdict:
    prepared, rows = fitted.plan.prepared, fitted.plan.prepared.verdict_rows
    default, baseline = _default(fitted)
    models = {
        "tuned": tuned,
        "default": default,
        "dummy": _dummy(prepared, prepared.verdict_splits),
    }
    calls = {name: call(_jackknife, predictions) for name, predictions in models.items()}
    scores = {}
    for name, scored in workers.run_all(calls, None, on_tick).items():
        if isinstance(scored, Failure):
            raise _NoVerdictError(f"scoring failed ({scored.reason})")
        scores[name] = scored
    verdict = judge(
        prepared.metric,
        scores["tuned"],
        scores["default"],
        scores["dummy"],
        one_row=prepared.metric.worth_of_one_row(prepared.all_rows.take(rows)),
        rows=len(rows),
        uses=uses,
        method=prepared.setup.verdict_method,
        other_splits=[
            _other_score(prepared, each, further.get(each.code))
            for each in prepared.other_splits
            if not prepared.test  # the user's own rows answer their question
        ],
        baseline=baseline,
        naive=_naive(prepared, rows, scores["tuned"][0]) if prepared.setup.time_column else None,
    )
    if verdict is None:
        raise _NoVerdictError("the metric is undefined on the held-out rows")
    return verdict.model_copy(update={"nested_trials": fitted.plan.nested_trials})


def _default(fitted: Fitted) -> tuple[Predictions, str]:
    """Return the default's predictions for the verdict's rows, and its name in words."""
    is_boosting, parts, stop = fitted.plan.prepared.recipe.is_judged_by_boosting, [], ""
    for k, fold in enumerate(fitted.plan.outer_folds):
        try:
            result = fitted.result(FitKey("default", k))
        except FailedFitError as error:
            raise _NoVerdictError(f"the default model failed ({error})") from None
        parts += _as_delivered(
            fold.prepared, fold.split[0], fold.default_out_of_fold, [result.output]
        )
        if result.rounds < fold.default.get("rounds", 0):
            stop = f" (stopped after {result.rounds} of {fold.default['rounds']} rounds)"
    name = "untuned boosting" if is_boosting else "the default settings"
    return Predictions.joined(parts), name + stop


def _dummy(prepared: Prepared, splits: list[Split]) -> Predictions:
    return prepared.task.dummy(prepared.metric, prepared.all_rows, splits)


def _naive(prepared: Prepared, rows: Indices, tuned: float) -> NaiveForecast | None:
    with suppress(*_NUMERICAL_ERRORS):  # the verdict stands without it
        return naive_forecast(prepared, rows, tuned)
    return None


def _jackknife(evaluator: TableEvaluator, predictions: Predictions) -> Array:
    prepared, rows = evaluator.prepared, evaluator.prepared.verdict_rows
    batches = prepared.batches_of(rows)
    return jackknife(prepared.metric, prepared.all_rows.take(rows), predictions, batches)


def _other_score(prepared: Prepared, other: OtherSplit, tuned: Predictions | None) -> OtherScore:
    """Score the model and the dummy on the split that a warning asks for."""

    def score(predictions: Predictions | None) -> float | None:
        with suppress(ValueError):  # such as a class that only the latest rows have
            if predictions:
                found = prepared.metric.merit(prepared.rows.take(other.rows), predictions)
                return prepared.metric.score_of(found) if math.isfinite(found) else None
        return None

    tuned_score, naive = score(tuned), None
    if other.code == "time_order" and tuned_score is not None:
        naive = _naive(prepared, other.rows, prepared.metric.merit_of(tuned_score))
    return OtherScore(
        code=other.code,
        column=other.column,
        tuned=tuned_score,
        dummy=score(_dummy(prepared, other.splits)),
        naive=naive,
        rows=len(other.rows),
    )


def _importance(
    fitted: Fitted, shuffled: list[Predictions], workers: Workers, on_tick: Callable[[], object]
) -> tuple[list[ColumnImportance], list[JobWarning]]:
    """Score the shuffled columns on the workers, and warn if some were left out."""
    columns, width = fitted.plan.shuffles.columns, len(fitted.plan.prepared.setup.features)
    sample = np.concatenate([_sample(fitted, fold) for fold in fitted.plan.outer_folds])
    without = list(zip(columns, shuffled[1:], strict=True))
    calls = {
        k: call(_importances, sample, shuffled[0], dict(without[k :: workers.size]))
        for k in range(min(workers.size, len(columns)))
    }
    parts = workers.run_all(calls, None, on_tick).values()
    found = [each for part in parts if not isinstance(part, Failure) for each in part]
    found.sort(key=lambda each: (-each.loss, each.column))
    if len(found) == width:
        return found, []
    message = f"Importance was measured for {len(found):,} of the {width:,} columns."
    if len(columns) < width:
        message += " To save time, it left out the numbers least correlated with the target."
    return found, [JobWarning(code="short_importance", message=message)]


def _importances(
    evaluator: TableEvaluator, rows: Indices, whole: Predictions, without: dict[str, Predictions]
) -> list[ColumnImportance]:
    return importances(evaluator.prepared, rows, whole, without)


def _intervals(
    fitted: Fitted, tuned: Predictions, further: dict[str, Predictions]
) -> Intervals | None:
    prepared = fitted.plan.prepared
    # A nested verdict has scored the folds' rows itself.
    folds = None if prepared.setup.is_nested else fitted.blend.out_of_fold()
    train = fitted.plan.outer_folds[0].split[0]
    inner = _as_delivered(prepared, train, folds, [folds])[0] if folds else None
    verdict = Scored(prepared.verdict_splits, tuned.values)
    others = Scored(prepared.folds, inner.values) if inner else None
    if prepared.test:  # the model may owe nothing to those rows, so the last fold stands in
        if not inner:
            return None
        *earlier, last = prepared.folds
        verdict = Scored([last], inner.values[-len(last[1]) :])
        others = Scored(earlier, inner.values[: -len(last[1])]) if earlier else None
    return learn_intervals(
        prepared,
        verdict,
        others,
        {
            other.code: Scored(other.splits, further[other.code].values)
            for other in prepared.other_splits
            if other.code in further
        },
    )
