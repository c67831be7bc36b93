"""The description of a model family: its estimators, its search space and what a fit costs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args

from tuner.engine import checks
from tuner.engine.dimensions import Categorical, Dimension, Int
from tuner.engine.space import Space
from tuner.engine.values import Params
from tuner.errors import InputError
from tuner.models.losses import Loss

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    Maker: TypeAlias = Callable[..., BaseEstimator] | BaseEstimator

TaskName = Literal["classification", "regression"]
Dimensions = dict[str, Dimension]
Needs = Literal["codes", "one-hot", "scaled", "linear", "positive"]
"""The form in which a model takes a table.

codes     categories as codes, for an estimator with `categorical_features`; numbers keep their gaps
one-hot   categories as one-hot columns; gaps are filled
scaled    the same, with numbers standardised and their long tails drawn in
linear    the same, but numbers are only standardised, and text stays sparse
positive  as one-hot, but every number is brought to between 0 and 1
"""

KNOTS = "knots"
"""The parameter that gives each number splines with this many knots, in preprocessing."""

_LARGEST_LEAF = 500
_MOST_NODE_CELLS = 40_000
_MOST_SPLINES, _MOST_SPLINE_CELLS = 800, 60_000_000
_USUAL_ROWS, _USUAL_COLUMNS, _USUAL_ROUNDS = 5000, 20, 100
_LEAST_COST = 0.01
"""Any fit takes so many seconds to set up and to score."""


@dataclass(frozen=True)
class Shape:
    """The facts about a job's table on which a family's search space may depend."""

    task: TaskName
    loss: Loss
    """The loss by which a regressor is fitted, if it can be."""
    rows: int
    """The number of rows that one fit of the search is trained on."""
    all_rows: int
    columns: int
    """The approximate number of columns after preprocessing."""
    classes: int = 0
    has_categories: bool = False
    is_never_negative: bool = False
    """Whether the task is a regression whose target has no negative value."""


class Size(NamedTuple):
    """All that a fit's cost depends on, besides its settings."""

    rows: float
    columns: float
    classes: int


@dataclass(frozen=True)
class Alias:
    """Another name for a parameter of an estimator, such as `n_estimators` for `rounds`."""

    parameter: str
    convert: Callable[[Any], object] = lambda value: value
    """Turns a value that is given under the other name into the parameter's value."""


def aliases_of(**other_names: str) -> dict[str, Alias]:
    """Make the aliases of each parameter from its other names, which spaces separate."""
    return {name: Alias(own) for own, names in other_names.items() for name in names.split()}


@dataclass(frozen=True)
class Family:
    """A scikit-learn classifier and regressor, and the space in which to tune them.

    Pass one to `tune` as its `model`, or list it under the entry-point group `tuner.families`.

    Parameters
    ----------
    classifier, regressor : class or unfitted estimator, optional
        Give at least one of them. A classifier needs `predict_proba` or `decision_function`.
    needs : {"one-hot", "scaled", "linear", "positive", "codes"}, default "one-hot"
        How the table is preprocessed. All but "codes" one-hot encode the categories and fill the
        gaps. "scaled" and "linear" also standardise the numbers, and "linear" keeps text sparse.
        "positive" brings every number to between 0 and 1.
    space : dict, or a function that gives one
        The search space, as for `Study`. The search starts in the middle of each range. A function
        gets one object with the table's `task`, `rows`, `columns` and `classes`.
    fixed : dict, optional
        Parameters that every trial gets.
    name : str, default "custom"
        The name that reports show, if the family is passed directly.
    joins_auto : bool, default False
        Whether the model `auto` also tries and blends it. This applies to an entry point only.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from tuner import Family, Float, tune
    >>> ridge = Family(RidgeClassifier, needs="scaled", space={"alpha": Float(0.01, 100, log=True)})
    >>> result = tune("examples/penguins.csv", "sex", model=ridge, n_trials=3, progress=False)
    >>> list(result.best.params)
    ['alpha']
    """

    classifier: "Maker | None" = None
    regressor: "Maker | None" = None
    needs: Needs = "one-hot"
    space: Mapping[str, object] | Callable[[Shape], Mapping[str, object]] = field(
        default_factory=dict
    )
    fixed: Params = field(default_factory=dict)
    untuned: Callable[[TaskName, int], Params] = lambda task, rows: {}
    """Gives the parameters of the untuned baseline, where the library's defaults would be unfair.
    """
    adapted: Callable[[Params, Shape], Params] = lambda params, shape: params
    """Adapts an entry of the portfolio to a table, where good settings depend on its shape."""
    scales_target: bool = False
    """Whether a regression's target is standardised, because the ranges presume unit variance."""
    centres_target: bool = True
    """Whether standardising also takes away the target's mean, which a log link cannot bear."""
    for_loss: Callable[[Loss], Params] = lambda loss: {}
    """Gives the parameters with which the regressor fits a loss, unless a trial has others."""
    logits_grow: bool = False
    """Whether the same settings give much larger logits when they are fitted on more rows."""
    most_rows: float = math.inf
    """On more rows than this, `auto` leaves the family out. With 0, it is used only when named."""
    row_limit: float = math.inf
    """A table of more rows is refused, because the fit would not fit in memory."""
    seconds: float = 0.1
    """The approximate time of a fit on 5,000 rows of 20 columns."""
    growth: float = 1.0
    """The time of a fit, or of each of its rounds, grows as the rows to this power."""
    class_cost: float = 0.05
    """Each class after the second adds this share to the time."""
    round_seconds: Callable[[Params, Size], float] | None = None
    """For a family that stops early, it gives the approximate time of one round."""
    copies: int = 1
    """A blend averages this many fits with different seeds, times the member's weight."""
    predicts_slowly: bool = False
    """Whether a blend takes only one member of it, and only for a clear gain."""
    aliases: Callable[[TaskName], Mapping[str, Alias]] = lambda task: {}
    """The other names by which a space may refer to the estimator's parameters."""
    name: str = "custom"
    joins_auto: bool = False

    def __post_init__(self) -> None:
        checks.one_of("needs", self.needs, get_args(Needs))
        if self.classifier is None and self.regressor is None:
            raise InputError("A family needs a classifier, a regressor or both.")

    def can_do(self, task: TaskName) -> bool:
        """Return whether the family has an estimator for this task."""
        return self._maker(task) is not None

    def dimensions(self, shape: Shape) -> Dimensions:
        """Return the family's search space for a table of this shape."""
        given = self.space(shape) if callable(self.space) else self.space
        return {str(axis.name): axis.dimension for axis in Space(given).axes}

    def estimator(self, task: TaskName) -> "BaseEstimator":
        """Return a new, unfitted estimator for this task, with the `fixed` parameters."""
        from sklearn.base import clone

        maker = self._maker(task)
        assert maker is not None
        if isinstance(maker, type) or not hasattr(maker, "fit"):
            return maker(**self.fixed)
        return clone(maker).set_params(**self.fixed)

    def without_aliases(self, params: Params, task: TaskName) -> Params:
        """Return the same settings under the names that the estimator itself has."""
        aliases = self.aliases(task)
        resolved = ((aliases.get(name, Alias(name)), value) for name, value in params.items())
        return {alias.parameter: alias.convert(value) for alias, value in resolved}

    def takes_weights(self, task: TaskName) -> bool:
        """Return whether the estimator's `fit` takes `sample_weight`."""
        from sklearn.utils.validation import has_fit_parameter

        return bool(has_fit_parameter(self.estimator(task), "sample_weight"))

    def can_be_monotonic(self, task: TaskName) -> bool:
        """Return whether the estimator can keep its prediction rising or falling with a column."""
        return "monotonic_cst" in self.estimator(task).get_params()

    def stops_early(self, task: TaskName) -> bool:
        """Return whether the estimator is fitted in rounds, and can stop by validation rows."""
        from tuner.models.stopping import Iterative

        return isinstance(self.estimator(task), Iterative)

    def _maker(self, task: TaskName) -> "Maker | None":
        return self.classifier if task == "classification" else self.regressor

    def usual_cost(self, size: Size) -> float:
        """Reckon the seconds that a fit with usual settings takes on a usual core."""
        width = (size.columns + _USUAL_COLUMNS / 2) / (1.5 * _USUAL_COLUMNS)
        classes = 1 + self.class_cost * max(0, size.classes - 2)
        height = (size.rows / _USUAL_ROWS) ** max(1, self.growth)
        return float(self.seconds * height * width * classes)

    def cost(self, params: Params, size: Size, rounds: int) -> float:
        """Reckon the seconds of a fit with these parameters of the estimator, and so many rounds.

        `rounds` is 0 for an estimator that does not stop early. No clock is read, so the choices
        that follow from a cost are the same on any machine.
        """
        if rounds and self.round_seconds:
            return rounds * self.round_seconds(params, size)
        if rounds:
            return rounds * self.usual_cost(size) / _USUAL_ROUNDS
        return self.usual_cost(size) + _LEAST_COST


def leaf_size(rows: int, largest_share: float) -> Int:
    """Return the range of a tree's `min_samples_leaf`, up to this share of the rows."""
    return Int(1, max(2, min(_LARGEST_LEAF, int(rows * largest_share))), log=True)


def with_few_nodes(params: Params, shape: Shape) -> Params:
    """Raise `min_samples_leaf` as far as it takes to keep a forest quick to save and to load."""
    least = math.ceil(shape.all_rows * (shape.classes + 8) / _MOST_NODE_CELLS)
    return params | {"min_samples_leaf": max(params["min_samples_leaf"], least)}


def splines(shape: Shape) -> Dimensions:
    """Return the dimension `knots`, with the choices that the table's size allows, if any."""
    most = min(_MOST_SPLINES, _MOST_SPLINE_CELLS / shape.all_rows) / shape.columns
    choices = [knots for knots in (0, 2, 5, 12, 30) if knots < most]
    return {KNOTS: Categorical(choices, ordered=True)} if len(choices) > 1 else {}
