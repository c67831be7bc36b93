"""From a trial's parameters to an unfitted pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tuner.models.catalogue import FAMILIES, FAMILY, Task
from tuner.models.delivered import WithProbabilities
from tuner.models.metrics import needs_probabilities
from tuner.models.preprocessing import preprocessing
from tuner.tables.columns import Kind


@dataclass(frozen=True)
class Recipe:
    model: str
    task: Task
    metric: str
    kinds: dict[str, Kind]
    seed: int

    def family_name(self, params: Mapping[str, Any]) -> str:
        return str(params.get(FAMILY, self.model))

    def estimator(self, params: Mapping[str, Any]) -> Any:
        family = FAMILIES[self.family_name(params)]
        estimator = family.estimator(self.task)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed)
        if family.needs == "codes" and (count := list(self.kinds.values()).count("category")):
            estimator.set_params(categorical_features=list(range(count)))
        return estimator.set_params(**{name: params[name] for name in params.keys() - {FAMILY}})

    def pipeline(self, params: Mapping[str, Any], *, is_final: bool = False) -> Pipeline:
        family, estimator = FAMILIES[self.family_name(params)], self.estimator(params)
        if self.task == "regression":
            if family.scales_target:
                estimator = TransformedTargetRegressor(estimator, transformer=StandardScaler())
        elif not hasattr(estimator, "predict_proba") and (
            is_final or needs_probabilities(self.metric)
        ):
            estimator = WithProbabilities(estimator)
        prepare = preprocessing(self.kinds, family.needs, self.seed)
        return Pipeline([("prepare", prepare), ("model", estimator)])
