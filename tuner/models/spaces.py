"""A job's search space: one family's, the user's own, or one over every family that suits."""

from collections.abc import Iterable, Mapping

from tuner.engine.dimensions import Categorical
from tuner.engine.space import Space
from tuner.errors import InputError, unknown_name
from tuner.models.families import AUTO
from tuner.models.families.family import KNOTS, Dimensions, Family, TaskName

FAMILY = "model"
"""The parameter that names the family when a job searches several."""
SEARCH_ROWS = "search_rows"
"""The parameter that gives the rows of a trial's fits, if they are not all those of a fold."""

# These decide how a fit runs and not what it learns, so the pool keeps them to itself.
_RESERVED = {"n_jobs", "verbose", "cache_size", "warm_start", "copy_X", "categorical_features"}
# These go by the order of the encoded columns or classes, which is the job's own.
_RESERVED |= {"monotonic_cst", "priors", "class_prior", "stopping_power"}
_STOPPING_RULES = {"early_stopping", "n_iter_no_change", "scoring", "tol", "validation_fraction"}


def joined(model: str, spaces: Mapping[str, Dimensions]) -> Space:
    """Return a job's space: its one family's, or for `auto` a choice among the families' spaces."""
    if model != AUTO:
        return Space(spaces[model])
    return Space([{FAMILY: Categorical([name]), **space} for name, space in spaces.items()])


def parameter_names(family: Family, task: TaskName) -> set[str]:
    """Return the names that a space for this family may have."""
    return {*family.estimator(task).get_params(), *family.aliases(task), KNOTS} - _RESERVED


def check_parameters(model: str, family: Family, task: TaskName, names: Iterable[str]) -> None:
    """Refuse a space that names a parameter twice, or one that the family's estimator lacks."""
    aliases, known = family.aliases(task), parameter_names(family, task)
    first_names: dict[str, str] = {}
    for name in names:
        if name not in known:
            if name in _STOPPING_RULES and family.stops_early(task):
                raise InputError(
                    f"The model {model!r} stops early by each fold's held rows, so {name!r} has "
                    "no effect. Take it out. To fix the length of a fit, name 'rounds'."
                )
            raise unknown_name(f"{model} parameter", name, sorted(known))
        parameter = aliases[name].parameter if name in aliases else name
        if (first := first_names.setdefault(parameter, name)) != name:
            raise InputError(f"{first!r} and {name!r} are the same parameter. Keep one of them.")
