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
from tuner.tables.options import Kind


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

    def code(self, params: Mapping[str, Any]) -> str:
        """The model as scikit-learn code, for columns that are already complete and numeric."""
        family, estimator = FAMILIES[self.family_name(params)], self.estimator(params)
        kind, values = type(estimator), estimator.get_params()
        names = [name for name in {**params, **family.fixed, "random_state": 0} if name in values]
        imports = {kind.__module__.partition("._")[0]: kind.__name__}
        arguments = "".join(f"    {name}={_literal(values[name])},\n" for name in names)
        lines = [f"model = {kind.__name__}(\n{arguments})"]
        if family.needs == "scaled":
            imports |= {
                "sklearn.pipeline": "make_pipeline",
                "sklearn.preprocessing": "StandardScaler",
            }
            lines.append("model = make_pipeline(StandardScaler(), model)")
        if self.task == "regression" and family.scales_target:
            imports |= {
                "sklearn.compose": "TransformedTargetRegressor",
                "sklearn.preprocessing": "StandardScaler",
            }
            lines.append("model = TransformedTargetRegressor(model, transformer=StandardScaler())")
        return "\n".join(
            [*(f"from {home} import {name}" for home, name in sorted(imports.items())), "", *lines]
        )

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


def _literal(value: Any) -> str:
    return repr(float(f"{value:.12g}") if isinstance(value, float) else value)
