"""From a trial's parameters to an unfitted pipeline."""

from dataclasses import dataclass

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tuner.engine.values import Params
from tuner.models.delivered import WithProbabilities
from tuner.models.families import family_named
from tuner.models.families.family import Family, Task
from tuner.models.metrics import looks_at
from tuner.models.preprocessing import preprocessing
from tuner.models.spaces import FAMILY
from tuner.tables.options import Kind


@dataclass(frozen=True)
class Recipe:
    """All that a job's pipelines have in common."""

    model: str
    task: Task
    metric: str
    kinds: dict[str, Kind]
    seed: int
    is_legacy: bool = False
    """A job of version 0.1 is fitted and scored as it was, so that its trials stay comparable."""

    @property
    def calibrates(self) -> bool:
        return self.task == "classification" and not self.is_legacy

    def family_name(self, params: Params) -> str:
        return str(params.get(FAMILY, self.model))

    def family(self, params: Params) -> Family:
        return family_named(self.family_name(params))

    def untuned(self, params: Params, rows: int) -> Params:
        """What a sensible user of the same family would fit on so many rows without a search."""
        name = self.family_name(params)
        return {FAMILY: name, **family_named(name).untuned(self.task, rows)}

    def pipeline(self, params: Params, *, is_final: bool = False) -> Pipeline:
        family = self.family(params)
        estimator = family.estimator(self.task)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed)
        if family.needs == "codes" and (count := list(self.kinds.values()).count("category")):
            estimator.set_params(categorical_features=list(range(count)))
        scales_target = family.scales_target
        if self.is_legacy:
            scales_target &= self.family_name(params) not in ("forest", "boosting")
            estimator.set_params(**dict.fromkeys(family.fixed.keys() & {"early_stopping"}, "auto"))
        estimator.set_params(**{name: params[name] for name in params.keys() - {FAMILY}})
        if self.task == "regression" and scales_target:
            estimator = TransformedTargetRegressor(estimator, transformer=StandardScaler())
        elif self.is_legacy and self.task == "classification":
            needs_them = looks_at(self.metric) == "probabilities" or "_ov" in self.metric
            if (is_final or needs_them) and not hasattr(estimator, "predict_proba"):
                estimator = WithProbabilities(estimator)
        prepare = preprocessing(self.kinds, family.needs, self.seed)
        return Pipeline([("prepare", prepare), ("model", estimator)])
