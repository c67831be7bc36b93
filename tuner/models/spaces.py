"""A job's search space: one family's, the user's own, or one over every family that suits."""

from collections.abc import Mapping

from tuner.engine.dimensions import Categorical
from tuner.engine.space import Space
from tuner.errors import InputError, unknown_name
from tuner.models.families import AUTO
from tuner.models.families.family import KNOTS, Dimensions, Family, Task

FAMILY = "model"
"""The parameter that names the family when a job searches several."""
SEARCH_ROWS = "search_rows"
"""The parameter that says on how many rows a trial's fits were made, if not on all of a fold's."""

# These decide how a fit runs and not what it learns, so the pool keeps them to itself.
_RESERVED = {"n_jobs", "verbose", "cache_size", "warm_start", "copy_X", "categorical_features"}


def joined(model: str, spaces: Mapping[str, Dimensions]) -> Space:
    """One space from those of a job's families."""
    if model != AUTO:
        return Space(spaces[model])
    return Space([{FAMILY: Categorical([name]), **space} for name, space in spaces.items()])


def needs_plain(model: str, family: Family, task: Task, names: list[str]) -> bool:
    """Whether only the family's `plain` estimator has the parameters that a user's space names."""

    def parameters(family: Family) -> set[str]:
        return set(family.estimator(task).get_params()) - _RESERVED

    own = parameters(family) | {KNOTS}
    if own >= {*names}:
        return False
    plain = parameters(family.plain) if family.plain else set()
    if plain >= {*names}:
        return True
    for name in names:
        if name not in own | plain:
            raise unknown_name(f"{model} parameter", name, sorted(own | plain))
    theirs, ours = (next(name for name in names if name not in known) for known in (own, plain))
    raise InputError(
        f"{theirs!r} is a parameter of scikit-learn's {model}, and {ours!r} of the one that stops "
        "early. A space can tune only one of the two."
    )
