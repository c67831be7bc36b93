"""A job's search space: one family's, the user's own, or one over every family that suits."""

import math

from tuner.engine.dimensions import Categorical
from tuner.engine.space import Space, SpaceLike
from tuner.engine.values import Params
from tuner.errors import InputError, unknown_name
from tuner.models.families import AUTO, FAMILY_NAMES, family_named
from tuner.models.families.family import Task

FAMILY = "model"
"""The parameter that names the family when a job searches several."""

# These decide how a fit runs and not what it learns, so the pool keeps them to itself.
_RESERVED = {"n_jobs", "verbose", "cache_size", "warm_start", "copy_X", "categorical_features"}
_FEWEST_SEARCHED, _MOST_SEARCHED = 5000, 100_000
"""Fewer rows rank settings poorly, and more hardly rank them better."""
_CELLS_A_SECOND, _NARROW = 2000, 20
"""For each second of the budget. Under so many columns, a row's cost stops falling."""


def most_searched_rows(model: str, columns: int, time_budget: float | None) -> int:
    """Enough to rank settings, and few enough to try dozens of them in the time."""
    rows = min(_MOST_SEARCHED, _CELLS_A_SECOND * (time_budget or math.inf) / max(_NARROW, columns))
    if model != AUTO:
        rows = min(rows, 2 * family_named(model).most_rows or math.inf)
    return int(max(_FEWEST_SEARCHED, rows))


def first_trials(space: Space) -> list[Params]:
    """For a search over several families, one trial of each."""
    return [{FAMILY: axis.dimension.value(0)} for axis in space.axes if axis.name == FAMILY]


def search_space(
    model: str, task: Task, rows: int, all_rows: int, given: SpaceLike | None
) -> Space:
    """The job's own space, checked against the model, or else one for fits on `rows` rows."""
    if given is None and model == AUTO:
        return Space(
            [
                {FAMILY: Categorical([name]), **family_named(name).space(task, rows)}
                for name in FAMILY_NAMES
                if all_rows <= family_named(name).most_rows
            ]
        )
    if given is None:
        return Space(family_named(model).space(task, rows))
    space = Space(given)
    if model == AUTO:
        raise InputError("A space belongs to one model, so name the model too.")
    allowed = sorted(family_named(model).estimator(task).get_params().keys() - _RESERVED)
    for name in space.names:
        if name not in allowed:
            raise unknown_name(f"{model} parameter", name, allowed)
    return space
