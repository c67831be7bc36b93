"""XGBoost, fitted round by round. Saved models refer to these classes by name."""

from dataclasses import dataclass

import numpy as np
import xgboost

from tuner.engine.arrays import Array, Features
from tuner.engine.values import Params
from tuner.models.monotonic import padded
from tuner.models.stopping import (
    EarlyStopping,
    Iterative,
    IterativeClassifier,
    IterativeRegressor,
    Rows,
    boosting_limits,
)


@dataclass(eq=False, repr=False)
class _XGBoost(Iterative):
    """XGBoost with its own parameters and their defaults."""

    learning_rate: float = 0.3
    max_depth: int = 6
    min_child_weight: float = 1.0
    gamma: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float = 1.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    monotonic_cst: list[int] | None = None
    categorical_features: list[int] | None = None
    rounds: int | None = None
    random_state: int = 0

    def _limits(self, rows: int) -> tuple[int, int]:
        return boosting_limits(self.learning_rate)

    def _task_options(self) -> Params:
        """Return XGBoost's objective, and the options that go with it."""
        raise NotImplementedError

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        options = self.get_params() | self._task_options() | {"verbosity": 0}
        del options["categorical_features"], options["rounds"]
        if signs := options.pop("monotonic_cst"):
            options["monotone_constraints"] = str(tuple(padded(signs, rows[0].shape[1])))
        train, held = self._matrix(*rows), self._matrix(*validation) if validation else None
        booster = xgboost.Booster(options, [train] if held is None else [train, held])
        for number in stopping:
            booster.update(train, number - 1)
            stopping.is_best(None if held is None else float(booster.eval(held).split(":")[-1]))
        self.booster_ = booster[: stopping.best_round]

    def _matrix(
        self, X: Features, y: Array | None = None, weights: Array | None = None
    ) -> xgboost.DMatrix:
        categories = set(self.categorical_features or [])
        types = ["c" if column in categories else "q" for column in range(X.shape[1])]
        return xgboost.DMatrix(X, y, weight=weights, feature_types=types, enable_categorical=True)

    def _output(self, X: Features) -> Array:
        return np.asarray(self.booster_.predict(self._matrix(X)), dtype=float)


class XGBoostClassifier(IterativeClassifier, _XGBoost):
    """An XGBoost classifier that can stop early."""

    def _task_options(self) -> Params:
        if len(self.classes_) <= 2:
            return {"objective": "binary:logistic"}
        return {"objective": "multi:softprob", "num_class": len(self.classes_)}


class XGBoostRegressor(IterativeRegressor, _XGBoost):
    """An XGBoost regressor that can stop early."""

    def _task_options(self) -> Params:
        return {"objective": "reg:squarederror"}
