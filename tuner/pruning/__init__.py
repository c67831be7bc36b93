"""Pruners, which stop a trial once its first steps show that it will not win.

To add one, write a subclass of `NoPruning` in a new file here, with its own `learn` and
`is_behind`, and list it in `PRUNERS`. A job then takes it as `--pruner NAME`, and it is tested with
the others. `tuner.engine.protocols.Pruner` has all that a pruner may decide.

Those judge folds, which are alike and may come in any order. The steps of a training loop build on
each other, and `curves` judges them.
"""

from pkgutil import resolve_name

from tuner.engine.objectives import Objectives
from tuner.engine.plan import Plan
from tuner.engine.protocols import Estimate, Pruner
from tuner.engine.trial import Trial
from tuner.errors import unknown_name
from tuner.pruning import curves
from tuner.pruning.base import NoPruning

PRUNERS = {
    "racing": "tuner.pruning.racing:Racing",
}


def pruner_named(name: str, is_wanted: bool = True) -> type[Pruner]:
    """`is_wanted` is false where a user has switched pruning off."""
    if name not in PRUNERS:
        raise unknown_name("pruner", name, PRUNERS, list_all=True)
    pruner: type[Pruner] = resolve_name(PRUNERS[name])
    return pruner if is_wanted else NoPruning


def estimated(
    trial: Trial, best: Trial | None, objectives: Objectives, plan: Plan
) -> Estimate | None:
    """What a trial would have scored, if it was pruned and its steps tell."""
    if trial.status != "pruned":
        return None
    if trial.folds:
        return pruner_named(plan.pruner).estimate(trial, best, objectives) if best else None
    return curves.estimate(trial, best, objectives, plan.max_steps)
