"""From a trial's parameters to unfitted preprocessing and an unfitted estimator."""

from dataclasses import dataclass, field, replace

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tuner.engine.values import Params
from tuner.models.boosted_trees import why_unavailable
from tuner.models.families import AUTO, family_or_own
from tuner.models.families.family import KNOTS, Family, TaskName
from tuner.models.losses import SQUARED, Loss
from tuner.models.monotonic import Monotonic
from tuner.models.preprocessing import Blocks, as_float64, blocks
from tuner.models.spaces import FAMILY, SEARCH_ROWS
from tuner.models.stopping import Iterative
from tuner.tables.options import Kind

_USUAL_FAMILY = "boosting"
"""What most people would fit without a search."""


@dataclass(frozen=True)
class Recipe:
    """Makes the unfitted steps of a job's pipelines from a trial's settings."""

    model: str
    task: TaskName
    """The kind of estimator to make. Ratings are classes, but are learned by a regressor."""
    kinds: dict[str, Kind]
    classes: int
    seed: int
    own: Family | None = None
    """A family that the user has passed directly."""
    loss: Loss = SQUARED
    signs: dict[str, int] = field(default_factory=dict)
    """The columns with which the prediction may only rise (1) or only fall (-1)."""

    @property
    def is_judged_by_boosting(self) -> bool:
        """Whether the verdict's default is untuned boosting, whichever family wins."""
        return self.model == AUTO and not why_unavailable()

    def family_name(self, params: Params) -> str:
        return str(params.get(FAMILY, self.model))

    def family(self, params: Params) -> Family:
        return family_or_own(self.family_name(params), self.own)

    def untuned(self, best: Params, rows: int) -> Params:
        """Return the settings that a sensible user would fit on so many rows without a search."""
        named = {FAMILY: _USUAL_FAMILY if self.is_judged_by_boosting else self.family_name(best)}
        return named | self.family(named).untuned(self.task, rows)

    def blocks(self, params: Params) -> Blocks:
        needs = self.family(params).needs
        if not self.signs:
            return blocks(self.kinds, needs, params.get(KNOTS, 0), self.classes, self.seed)
        # The numbers must be in a known place, and have no splines that could go the other way.
        found = blocks(self.kinds, needs, 0, self.classes, self.seed)
        first = [name for name in found if name == "codes" or name.startswith("numbers")]
        return dict.fromkeys(first) | found

    def reversed(self) -> "Recipe":
        """Return the recipe for the same two classes, numbered the other way round."""
        return replace(self, signs={name: -sign for name, sign in self.signs.items()})

    def estimator(self, params: Params, copy: int = 0) -> BaseEstimator:
        """Make the estimator that follows the `blocks`. Each `copy` has another seed."""
        family = self.family(params)
        estimator = family.estimator(self.task)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed ^ copy)
        count = list(self.kinds.values()).count("category")
        if family.needs == "codes" and count and "categorical_features" in estimator.get_params():
            estimator.set_params(categorical_features=list(range(count)))
        settings = family.for_loss(self.loss) | family.without_aliases(params, self.task)
        own = settings.keys() - {FAMILY, KNOTS, SEARCH_ROWS}
        estimator.set_params(**{name: settings[name] for name in own})
        if self.signs:
            numbers = [name for name, kind in self.kinds.items() if kind == "number"]
            signs = [0] * count * (family.needs == "codes")
            signs += [self.signs.get(name, 0) for name in numbers]
            if isinstance(estimator, Iterative):
                estimator.set_params(monotonic_cst=signs)
            else:
                estimator = Monotonic(estimator, signs)
        if self.task == "regression" and family.scales_target:
            # A prediction may come in 32 bits, which are too few for the target's own scale.
            widened = FunctionTransformer(inverse_func=as_float64, check_inverse=False)
            scaling = make_pipeline(StandardScaler(with_mean=family.centres_target), widened)
            return TransformedTargetRegressor(estimator, transformer=scaling)
        return estimator
