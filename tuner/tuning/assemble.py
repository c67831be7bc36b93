"""The sixth step of a job: making one calibrated model of the fitted pipelines."""

import math
from contextlib import suppress

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from tuner.models.blend import ClassifierBlend, RegressorBlend
from tuner.models.calibration import Calibration, Spread
from tuner.models.decision import Decision
from tuner.models.delivered import ModelPipeline, TableClassifier, TableRegressor
from tuner.models.losses import Line
from tuner.models.predictions import Output
from tuner.models.reasons import background_of
from tuner.models.rows import Rows
from tuner.models.tasks import Classification, Regression
from tuner.tuning.run_fits import FailedFitError, Fitted

_ROWS_FOR_A_KERNEL = 2000


def assemble(fitted: Fitted) -> TableClassifier | TableRegressor:
    """Return the model that the job delivers."""
    model, prepared = _model(fitted), fitted.plan.prepared
    model.background_ = background_of(prepared.rows.as_input(prepared.setup.exposure), model.layout)
    if math.isfinite(prepared.recipe.family(fitted.blend.heaviest.trial.params).row_limit):
        model.batch_rows_ = _ROWS_FOR_A_KERNEL
    return model


def _model(fitted: Fitted) -> TableClassifier | TableRegressor:
    task, shares = fitted.plan.prepared.task, fitted.blend.shares
    members = [copy for copies in fitted.pipelines.values() for copy in copies]
    weights = [shares[m] / len(copies) for m, copies in fitted.pipelines.items() for _ in copies]
    if isinstance(task, Classification):
        return _classifier(fitted, task, members, weights)
    assert isinstance(task, Regression)
    return _regressor(fitted, task, members, weights)


def _regressor(
    fitted: Fitted, task: Regression, members: list[Pipeline], weights: list[float]
) -> TableRegressor:
    prepared, pipeline, setup = fitted.plan.prepared, members[0], fitted.plan.prepared.setup
    # A line through a mean is the mean of the lines, so each member takes the blend's own.
    if (known := _known(fitted)) and (line := task.calibration(prepared.metric, *known)):
        for member, copies in fitted.pipelines.items():
            own = member.calibration if len(fitted.pipelines) > 1 else None
            for copy in copies:
                copy[-1].set_params(
                    **line.after(own if isinstance(own, Line) else Line())._asdict()
                )
    if len(members) > 1:
        pipeline = _around(RegressorBlend(clone(members), weights).adopt(members), fitted)
    model = TableRegressor(clone(pipeline), prepared.layout, setup.target, setup.exposure)
    model.floor_ = task.floor
    return model.adopt(pipeline)


def _classifier(
    fitted: Fitted, task: Classification, members: list[Pipeline], weights: list[float]
) -> TableClassifier:
    def in_sorted_order(decision: Decision) -> Decision:
        return decision.swapped() if task.is_swapped else decision

    prepared, pipeline, unchanged = fitted.plan.prepared, members[0], Spread.none(task.n_classes)
    if len(members) == 1:
        pipeline[-1].decision = in_sorted_order(_decision(fitted, task, pipeline[-1].spread_))
    else:
        for member, copies in fitted.pipelines.items():
            # A blend of one trial has that trial's output as it comes.
            calibration = member.calibration if len(fitted.pipelines) > 1 else None
            if not isinstance(calibration, Calibration):
                calibration = Calibration.none(unchanged)
            own = in_sorted_order(Decision.plain(calibration))
            for copy in copies:
                copy[-1].decision = own
        decision = in_sorted_order(_decision(fitted, task, unchanged))
        pipeline = _around(
            ClassifierBlend(clone(members), weights, decision).adopt(members), fitted
        )
    labels = np.sort(task.labels)
    return TableClassifier(clone(pipeline), prepared.layout, prepared.setup.target, labels).adopt(
        pipeline
    )


def _decision(fitted: Fitted, task: Classification, spread: Spread) -> Decision:
    if not (known := _known(fitted)):
        return task.uncalibrated(spread)
    return task.decision(fitted.plan.prepared.metric, *known, task.totals)


def _known(fitted: Fitted) -> tuple[Output, Rows] | None:
    """Return every row that some fit of the blend has predicted without seeing it, to calibrate."""
    prepared, known = fitted.plan.prepared, []
    if out_of_fold := fitted.blend.out_of_fold():
        known.append((out_of_fold, prepared.scored_rows))
    if prepared.verdict_split and not prepared.test:
        with suppress(FailedFitError):
            known.append((fitted.output("tuned", 0, fitted.blend), prepared.verdict_split[1]))
    if not known:
        return None
    output = Output.joined([output for output, _ in known])
    return output, prepared.rows.take(np.concatenate([rows for _, rows in known]))


def _around(blend: RegressorBlend | ClassifierBlend, fitted: Fitted) -> Pipeline:
    """Each member prepares the columns in its own way, so the first step passes them on."""
    first_row = fitted.plan.prepared.rows.X[:1]
    passing_on = FunctionTransformer(feature_names_out="one-to-one").fit(first_row)
    return ModelPipeline([("prepare", passing_on), ("model", blend)])
