"""The conversion of RandomizedSearchCV's `param_distributions` to a space."""

import difflib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from tuner.engine.checks import is_number
from tuner.engine.dimensions import Categorical, Dimension, Float, Int, Quantiles
from tuner.engine.space import Space
from tuner.engine.values import identity
from tuner.errors import InputError, unknown_name

_DRAWS = 1000


def space_of(distributions: object, seed: int) -> Space:
    """Return the space for `param_distributions`. `seed` serves objects that can only `rvs`."""
    if isinstance(distributions, Mapping) and distributions:
        return Space(_dimensions(distributions, seed))
    alternatives = [distributions] if isinstance(distributions, Mapping) else distributions
    if not isinstance(alternatives, list | tuple) or not all(
        isinstance(a, Mapping) for a in alternatives
    ):
        raise InputError(
            f"param_distributions must be a dict or a list of dicts: {distributions!r}"
        )
    return Space([_dimensions(alternative, seed) for alternative in alternatives])


def _dimensions(distributions: Mapping[str, object], seed: int) -> dict[str, object]:
    dimensions = {}
    for name, given in distributions.items():
        try:
            dimensions[name] = _dimension(given, seed)
        except InputError as error:
            raise InputError(f"Parameter {name!r}: {error}") from None
    return dimensions


def _dimension(given: object, seed: int) -> object:
    if isinstance(given, Dimension | Mapping):
        return given
    if isinstance(getattr(given, "dist", given), stats.rv_continuous | stats.rv_discrete):
        return _scipy(given)
    if hasattr(given, "rvs"):  # all that it can do is draw
        rng = np.random.RandomState(seed)
        draws = [given.rvs(random_state=rng) for _ in range(_DRAWS)]
        return _choices(sorted(draws) if all(map(is_number, draws)) else draws)
    if isinstance(given, range) and given:
        return Int(min(given[0], given[-1]), max(given[0], given[-1]), step=abs(given.step))
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise InputError(f"Expected a list or a distribution, not {given!r}.")
    return _choices(given)


def _choices(values: Iterable[Any]) -> Categorical:
    choices = list({identity(value): value for value in values}.values())
    # Beside sizes, as in max_depth, None means "no limit" and so belongs at the large end.
    numbers = [choice for choice in choices if choice is not None]
    if len(numbers) > 1 and all(map(is_number, numbers)):
        rises = {bool(low < high) for low, high in pairwise(numbers)}
        if len(rises) == 1:
            return Categorical(
                sorted(numbers) + [None] * (len(choices) - len(numbers)), ordered=True
            )
    return Categorical(choices)


def _scipy(frozen: stats.rv_continuous) -> Dimension:
    quantiles = Quantiles(frozen)
    name, (low, high) = getattr(frozen, "dist", frozen).name, frozen.support()
    if name == "randint":
        return Int(low, high)
    is_log = (
        name in ("loguniform", "reciprocal")
        and low > 0
        and np.isclose(frozen.median() ** 2, low * high, atol=0)
    )
    if name != "uniform" and not is_log:
        return quantiles
    # A draw never lands on an end, but a particle can, and exactly 0 or 1 is often illegal.
    margin = 0 if is_log else 1e-6 * (high - low)
    return Float(
        low + margin * (low in (0, 1)), high - (margin or 1e-9) * (high == 1), log=bool(is_log)
    )


def check_names(estimator: BaseEstimator, space: Space) -> None:
    """Refuse a name that neither the estimator nor any estimator among the choices has."""
    known = set(estimator.get_params())
    for axis in space.axes:
        if axis.name and isinstance(axis.dimension, Categorical):
            for choice in axis.dimension.choices:
                if hasattr(choice, "get_params") and not isinstance(choice, type):
                    known |= {f"{axis.name}__{name}" for name in choice.get_params()}
                elif isinstance(choice, list):  # perhaps a pipeline's steps
                    with suppress(Exception):
                        known |= (
                            clone(estimator)
                            .set_params(**{axis.name: clone(choice, safe=False)})
                            .get_params()
                            .keys()
                        )
    for name in space.names:
        if name not in known and not _is_passed_through(estimator, space, name, known):
            raise unknown_name(f"{type(estimator).__name__} parameter", name, sorted(known))


def _is_passed_through(estimator: BaseEstimator, space: Space, name: str, known: set[str]) -> bool:
    """Return whether an estimator takes this name though it does not list it.

    LightGBM and XGBoost take any name, so for them only a near miss counts as a typo.
    """
    owner, _, leaf = name.rpartition("__")
    siblings = [other.rpartition("__")[2] for other in known if other.rpartition("__")[0] == owner]
    if difflib.get_close_matches(leaf, siblings, cutoff=0.88):
        return False
    owners = [estimator.get_params().get(owner) if owner else estimator]
    for axis in space.axes:
        if axis.name == owner and isinstance(axis.dimension, Categorical):
            owners += axis.dimension.choices
    for candidate in owners:
        with suppress(ValueError, TypeError):
            clone(candidate).set_params(**{leaf: None})
            return True
    return False


def count_fixed_steps(estimator: BaseEstimator, space: Space) -> int:
    """Return how many leading steps of a plain pipeline are the same in every trial."""
    if type(estimator) is not Pipeline or estimator.memory is not None:
        return 0
    names = [name for name, _ in estimator.steps]
    touched = {name.partition("__")[0] for name in space.names}
    if not touched <= set(names):
        return 0
    return min([names.index(name) for name in touched], default=len(names) - 1)
