"""CatBoost, stopped round by round. Saved models refer to these classes by name."""

from dataclasses import dataclass
from types import SimpleNamespace

import catboost
import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Features
from tuner.models.monotonic import padded
from tuner.models.stopping import (
    EarlyStopping,
    Iterative,
    IterativeClassifier,
    IterativeRegressor,
    Rows,
    boosting_limits,
)

_DEFAULT_ITERATIONS = 1000
"""CatBoost is never asked for fewer, and `_RoundCallback` stops it in time. Asked for under 200, it
changes `max_ctr_complexity` and `leaf_estimation_iterations`, and so fits another model."""


class _RoundCallback:
    """The callback through which `EarlyStopping` ends CatBoost's own loop of rounds."""

    def __init__(self, stopping: EarlyStopping, loss: str) -> None:
        self._stopping, self._loss, self._rounds = stopping, loss, iter(stopping)
        next(self._rounds)

    def after_iteration(self, info: SimpleNamespace) -> bool:
        held = info.metrics.get("validation")
        self._stopping.is_best(held[self._loss][-1] if held else None)
        return next(self._rounds, None) is not None


@dataclass(eq=False, repr=False)
class _CatBoost(Iterative):
    """CatBoost with its own parameters. Without a `learning_rate`, it chooses one itself."""

    learning_rate: float | None = None
    depth: int = 6
    l2_leaf_reg: float | None = None
    random_strength: float = 1.0
    rsm: float = 1.0
    border_count: int = 254
    monotonic_cst: list[int] | None = None
    categorical_features: list[int] | None = None
    rounds: int | None = None
    random_state: int = 0

    _prediction = "RawFormulaVal"

    def _limits(self, rows: int) -> tuple[int, int]:
        return boosting_limits(self.learning_rate or 0.03)

    def _loss(self) -> str:
        return "RMSE"

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        options.pop("categorical_features", None)
        options.pop("rounds", None)
        if signs := options.pop("monotonic_cst", None):
            options["monotone_constraints"] = padded(signs, rows[0].shape[1])
            options["max_ctr_complexity"] = 1  # it would cross a category with a cut of a number
        iterations = max(stopping.most_rounds, _DEFAULT_ITERATIONS)
        self.booster_ = catboost.CatBoost(
            options
            | {"loss_function": self._loss(), "iterations": iterations}
            | {"use_best_model": False, "thread_count": 1, "allow_writing_files": False}
        )
        self.booster_.fit(
            self._pool(*rows),
            eval_set=self._pool(*validation) if validation else None,
            callbacks=[_RoundCallback(stopping, self._loss())],
            silent=True,
        )
        self.booster_.shrink(stopping.best_round)

    def _pool(
        self, X: Features, y: Array | None = None, weights: Array | None = None
    ) -> catboost.Pool:
        """Make CatBoost's data set.

        It takes a category as a whole number, so a missing one is -1.
        """
        columns, categories = pd.DataFrame(X), self.categorical_features or []
        for column in categories:
            columns[column] = columns[column].fillna(-1).astype(int)
        return catboost.Pool(columns, y, cat_features=categories, weight=weights, thread_count=1)

    def _output(self, X: Features) -> Array:
        return np.asarray(self.booster_.predict(self._pool(X), self._prediction), dtype=float)


class CatBoostedClassifier(IterativeClassifier, _CatBoost):
    """A CatBoost classifier that can stop early."""

    _prediction = "Probability"

    def _loss(self) -> str:
        return "Logloss" if len(self.classes_) <= 2 else "MultiClass"


class CatBoostedRegressor(IterativeRegressor, _CatBoost):
    """A CatBoost regressor that can stop early."""
