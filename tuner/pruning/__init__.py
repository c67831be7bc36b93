"""Pruners, which stop a trial once its first steps show that it will not win.

`racing` judges the folds of a cross-validation, which are alike and may run in any order. `curves`
judges the steps of a training loop, which build on each other.
"""

from tuner.engine.objectives import Objectives
from tuner.engine.plan import Plan
from tuner.engine.protocols import Estimate
from tuner.engine.trial import Trial
from tuner.pruning import curves, racing


def estimated(
    trial: Trial, best: Trial | None, objectives: Objectives, plan: Plan
) -> Estimate | None:
    """Estimate what a pruned trial would have scored. Return None if that cannot be done."""
    if trial.status != "pruned":
        return None
    if trial.folds:
        return racing.estimate(trial, best, objectives) if best else None
    return curves.estimate(trial, best, objectives, plan.max_steps)
