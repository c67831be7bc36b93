"""CatBoost, stopped round by round. Saved models refer to these classes by name."""

from types import SimpleNamespace

import catboost
import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Features
from tuner.models.stopping import (
    Iterative,
    IterativeClassifier,
    IterativeRegressor,
    Rows,
    Stopper,
    boosting_limits,
)

_DEFAULT_ITERATIONS = 1000
"""CatBoost is never asked for fewer, and `_EachRound` stops it in time. Asked for under 200, it
changes `max_ctr_complexity` and `leaf_estimation_iterations`, and so fits another model."""


class _EachRound:
    """CatBoost keeps the loop to itself, and calls this back."""

    def __init__(self, stopper: Stopper, loss: str) -> None:
        self._stopper, self._loss, self._rounds = stopper, loss, iter(stopper)
        next(self._rounds)

    def after_iteration(self, info: SimpleNamespace) -> bool:
        held = info.metrics.get("validation")
        self._stopper.is_best(held[self._loss][-1] if held else None)
        return next(self._rounds, None) is not None


class _CatBoost(Iterative):
    """The parameters are CatBoost's. Without a `learning_rate`, it chooses one for its rounds."""

    def __init__(
        self,
        learning_rate: float | None = None,
        depth: int = 6,
        l2_leaf_reg: float | None = None,
        random_strength: float = 1.0,
        rsm: float = 1.0,
        border_count: int = 254,
        categorical_features: list[int] | None = None,
        rounds: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.depth = depth
        self.l2_leaf_reg = l2_leaf_reg
        self.random_strength = random_strength
        self.rsm = rsm
        self.border_count = border_count
        self.categorical_features = categorical_features
        self.rounds = rounds
        self.random_state = random_state

    _prediction = "RawFormulaVal"

    def _limits(self, rows: int) -> tuple[int, int]:
        return boosting_limits(self.learning_rate or 0.03)

    def _loss(self) -> str:
        return "RMSE"

    def _train(self, rows: Rows, validation: Rows | None, stopper: Stopper) -> None:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        options.pop("categorical_features", None)
        options.pop("rounds", None)
        iterations = max(stopper.most_rounds, _DEFAULT_ITERATIONS)
        self.booster_ = catboost.CatBoost(
            options
            | {"loss_function": self._loss(), "iterations": iterations}
            | {"use_best_model": False, "thread_count": 1, "allow_writing_files": False}
        )
        self.booster_.fit(
            self._pool(*rows),
            eval_set=self._pool(*validation) if validation else None,
            callbacks=[_EachRound(stopper, self._loss())],
            silent=True,
        )
        self.booster_.shrink(stopper.best_round)

    def _pool(
        self, X: Features, y: Array | None = None, weights: Array | None = None
    ) -> catboost.Pool:
        """It takes a category as a whole number, so a missing one is -1."""
        columns, categories = pd.DataFrame(X), self.categorical_features or []
        for column in categories:
            columns[column] = columns[column].fillna(-1).astype(int)
        return catboost.Pool(columns, y, cat_features=categories, weight=weights, thread_count=1)

    def _output(self, X: Features) -> Array:
        return np.asarray(self.booster_.predict(self._pool(X), self._prediction), dtype=float)


class CatBoostedClassifier(IterativeClassifier, _CatBoost):
    _prediction = "Probability"

    def _loss(self) -> str:
        return "Logloss" if len(self.classes_) <= 2 else "MultiClass"


class CatBoostedRegressor(IterativeRegressor, _CatBoost):
    pass
