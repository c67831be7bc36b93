"""From the final fits' pipelines to the model that a job delivers."""

from collections.abc import Callable, Mapping

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from tuner.models.blend import ClassifierBlend, RegressorBlend
from tuner.models.calibration import Calibration, Spread
from tuner.models.decision import Decision
from tuner.models.delivered import ModelPipeline, TableClassifier, TableRegressor, floor_of
from tuner.tuning.library import Candidate
from tuner.tuning.problem import Problem
from tuner.tuning.selection import Selection

Fitted = Mapping[Candidate, list[Pipeline]]
"""Each member's copies."""


def assembled(
    problem: Problem, selection: Selection, fitted: Fitted, decision: Callable[[Spread], Decision]
) -> TableClassifier | TableRegressor:
    """`decision` gives a classifier's, for the selection's answers."""
    target, layout = problem.target, problem.layout
    (pipeline, *others), *other_members = fitted.values()
    if others or other_members:
        pipeline = _blend(problem, selection, fitted, decision)
    elif problem.recipe.calibrates:
        pipeline[-1].decision = decision(pipeline[-1].spread_)
    if target.labels is None:
        model = TableRegressor(clone(pipeline), layout, target.name).adopt(pipeline)
        model.floor_ = floor_of(target.y)
        return model
    return TableClassifier(clone(pipeline), layout, target.name, np.sort(target.labels)).adopt(
        pipeline
    )


def _blend(
    problem: Problem, selection: Selection, fitted: Fitted, decision: Callable[[Spread], Decision]
) -> Pipeline:
    members = [copy for copies in fitted.values() for copy in copies]
    weights = [selection.shares[m] / len(copies) for m, copies in fitted.items() for _ in copies]
    blend: RegressorBlend | ClassifierBlend
    if problem.recipe.calibrates:
        unchanged = Spread.none(problem.recipe.classes)
        for member, copies in fitted.items():
            # A selection of one answers with its logits as they come.
            calibration = member.calibration if len(fitted) > 1 else None
            own = Decision.plain(calibration or Calibration.none(unchanged))
            for copy in copies:
                copy[-1].decision = own.swapped() if problem.target.is_swapped else own
        blend = ClassifierBlend(clone(members), weights, decision(unchanged))
    else:
        blend = RegressorBlend(clone(members), weights)
    # Each member prepares the columns in its own way.
    prepare = FunctionTransformer(feature_names_out="one-to-one").fit(problem.X[:1])
    return ModelPipeline([("prepare", prepare), ("model", blend.adopt(members))])
