"""LightGBM, under the names that scikit-learn's histogram boosting gives its parameters.

Saved models refer to these classes by name.
"""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from tuner.engine.arrays import Array, Features, Values
from tuner.engine.values import Params
from tuner.errors import unknown_name
from tuner.models.leaf_tables import booster_predictions
from tuner.models.losses import Loss
from tuner.models.monotonic import padded
from tuner.models.stopping import (
    EarlyStopping,
    Iterative,
    IterativeClassifier,
    IterativeRegressor,
    Rows,
    boosting_limits,
)

MOST_LEAVES = 4096
_BINNED_CELLS, _FEWEST_BINNED = 2_000_000, 500
"""The bins come from a sample of this size, since on a wide table they cost more than the trees."""
_BINNED_RARE_ROWS = 200
"""The sample grows until it has about this many of the rarest rows of any column."""
_OBJECTIVES = {
    "squared_error": {"objective": "l2", "metric": "rmse"},
    "absolute_error": {"objective": "l1", "metric": "l1"},
    "huber": {"objective": "huber", "metric": "huber"},
    "quantile": {"objective": "quantile", "metric": "quantile"},
    "poisson": {"objective": "poisson", "metric": "rmse"},
    "gamma": {"objective": "gamma", "metric": "rmse"},
    "tweedie": {"objective": "tweedie", "metric": "rmse"},
}
_OBJECTIVES |= dict.fromkeys(["regression", "l2", "mse", "rmse"], _OBJECTIVES["squared_error"])
_OBJECTIVES |= dict.fromkeys(["regression_l1", "l1", "mae"], _OBJECTIVES["absolute_error"])
_LOGARITHMIC_OBJECTIVES = "poisson", "gamma", "tweedie"
_LOG_LOSS_NAMES = "log_loss", "binary", "multiclass"


def why_unavailable() -> str | None:
    """Return what to install if LightGBM cannot be loaded, and otherwise None."""
    try:
        import lightgbm  # noqa: F401
    except (ImportError, OSError) as error:
        return (
            f"LightGBM cannot be loaded ({error}). It needs OpenMP: `apt-get install libgomp1` on "
            "Debian and Ubuntu, or `brew install libomp` on macOS."
        )
    return None


def _rows_for_bins(X: Features) -> int:
    """Return how many rows to sample for the bins, so that no rarely set column looks constant.

    A column's rare rows may be its gaps, its values among gaps, or its few unusual values.
    """
    rows, columns = len(X), len(X.T)
    usual_size = max(_FEWEST_BINNED, _BINNED_CELLS // columns)
    if rows <= usual_size:
        return rows
    sample = np.sort(X[:: rows // _FEWEST_BINNED], axis=0)  # NaN sorts last
    medians = sample[(~np.isnan(sample)).sum(axis=0) // 2, np.arange(columns)]
    gaps = np.isnan(X).sum(axis=0)
    counts = np.r_[gaps, rows - gaps, (medians < X).sum(axis=0), (medians > X).sum(axis=0)]
    rarest = int(counts.min(where=counts > 0, initial=rows))
    return min(rows, max(usual_size, rows * _BINNED_RARE_ROWS // rarest))


def share_of_columns(max_features: float | str | None, columns: float) -> float:
    """Read `max_features` in each of the forms that scikit-learn has for it."""
    if isinstance(max_features, str):
        counts = {"sqrt": math.sqrt(columns), "log2": max(1, math.log2(columns))}
        if max_features not in counts:
            raise unknown_name("max_features", max_features, counts, list_all=True)
        return counts[max_features] / columns
    if max_features is None:
        return 1.0
    return max_features if max_features <= 1 else min(1.0, max_features / columns)


@dataclass(eq=False, repr=False)
class _BoostedTrees(Iterative):
    """Gradient boosting with LightGBM's defaults.

    `objective`, `quantile` and `tweedie_variance_power` are for regression. `class_weight` and
    `scale_pos_weight`, which is the weight of the rarer of two classes, are for classification.
    With a `stopping_power`, a regression stops early by the Tweedie deviance of that power.
    `monotonic_cst` may cover only the first columns.

    Splits by sets of categories overfit easily, so a column with more than `most_categories` is
    split by its codes, as if they were numbers. `largest_step` bounds a leaf's value, unless it is
    zero. Without that, a fit of many classes diverges.
    """

    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float | str | None = 1.0
    subsample: float = 1.0
    extra_trees: bool = False
    max_bins: int = 255
    most_categories: int = 255
    largest_step: float = 0.0
    objective: str = "squared_error"
    max_depth: int | None = None
    reg_alpha: float = 0.0
    min_child_weight: float = 1e-3
    min_split_gain: float = 0.0
    subsample_freq: int = 1
    colsample_bynode: float = 1.0
    path_smooth: float = 0.0
    cat_smooth: float = 10.0
    cat_l2: float = 10.0
    min_data_per_group: int = 100
    boosting_type: str = "gbdt"
    class_weight: str | None = None
    scale_pos_weight: float = 1.0
    quantile: float = 0.5
    tweedie_variance_power: float = 1.5
    stopping_power: float | None = None
    monotonic_cst: list[int] | None = None
    categorical_features: list[int] | None = None
    rounds: int | None = None
    random_state: int = 0

    def _limits(self, rows: int) -> tuple[int, int]:
        return boosting_limits(self.learning_rate)

    def _task_options(self) -> Params:
        """Return LightGBM's objective, and the options that go with it."""
        raise NotImplementedError

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        if reason := why_unavailable():
            raise ImportError(reason)
        import lightgbm

        if self.boosting_type == "dart" and validation:
            raise ValueError("dart changes its earlier trees, so it needs a number of rounds.")
        options = self._task_options() | {
            "learning_rate": self.learning_rate,
            "num_leaves": self.max_leaf_nodes or MOST_LEAVES,
            "min_data_in_leaf": self.min_samples_leaf,
            "lambda_l2": self.l2_regularization,
            "max_depth": self.max_depth or -1,
            "lambda_l1": self.reg_alpha,
            "min_sum_hessian_in_leaf": self.min_child_weight,
            "min_gain_to_split": self.min_split_gain,
            "path_smooth": self.path_smooth,
            "cat_smooth": self.cat_smooth,
            "cat_l2": self.cat_l2,
            "min_data_per_group": self.min_data_per_group,
            "boosting": self.boosting_type,
            "feature_fraction": share_of_columns(self.max_features, rows[0].shape[1]),
            "feature_fraction_bynode": self.colsample_bynode,
            "bagging_fraction": self.subsample,
            "bagging_freq": 0 if self.boosting_type == "goss" else self.subsample_freq,
            "extra_trees": self.extra_trees,
            "max_bin": self.max_bins,
            "bin_construct_sample_cnt": _rows_for_bins(rows[0]),
            # It would discard the columns that it cannot split in that sample.
            "feature_pre_filter": False,
            "max_delta_step": self.largest_step,
            "seed": self.random_state % 2**31,
            # Left to itself, it would time both layouts, and its trees would depend on the clock.
            "force_col_wise": True,
            "deterministic": True,
            "verbosity": -1,
        }
        if self.monotonic_cst:
            options["monotone_constraints"] = padded(self.monotonic_cst, rows[0].shape[1])
        categories = [
            column
            for column in self.categorical_features or []
            if not (rows[0][:, column] >= self.most_categories).any()
        ]
        train = lightgbm.Dataset(
            *rows[:2], weight=rows[2], categorical_feature=categories, params=options
        )
        self.booster_ = lightgbm.Booster(options, train)
        if validation:
            self.booster_.add_valid(train.create_valid(*validation, params=options), "validation")
        for _ in stopping:
            self.booster_.update()
            if stopping.is_best(self._validation_loss(validation) if validation else None):
                self.booster_.best_iteration = self.booster_.current_iteration()

    def _validation_loss(self, rows: Rows) -> float:
        # LightGBM's own deviances lack a constant, so a share of them would mean nothing.
        def deviance(predicted: Array, _: object) -> tuple[str, float, bool]:
            loss = Loss("deviance", self.stopping_power or 1)
            return "", math.sqrt(max(0, float(loss.mean(rows[1], predicted, rows[2])))), False

        is_deviance = self.stopping_power and self.objective in _LOGARITHMIC_OBJECTIVES
        return float(self.booster_.eval_valid(deviance if is_deviance else None)[-1][2])

    def _output(self, X: Features) -> Array:
        return booster_predictions(self.booster_, X)


class BoostedClassifier(IterativeClassifier, _BoostedTrees):
    """A LightGBM classifier that can stop early."""

    def _task_options(self) -> Params:
        if self.objective not in ("squared_error", *_LOG_LOSS_NAMES):  # the first is the default
            raise unknown_name("objective for classes", self.objective, _LOG_LOSS_NAMES)
        if len(self.classes_) <= 2:
            return {"objective": "binary"}
        return {"objective": "multiclass", "num_class": len(self.classes_)}

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        if self.class_weight or self.scale_pos_weight != 1:
            factors = self.class_factors(rows[1])
            rows = _reweighted(rows, factors)
            validation = validation and _reweighted(validation, factors)
        super()._train(rows, validation, stopping)

    def class_factors(self, y: Values) -> Array:
        factors = compute_class_weight(self.class_weight, classes=np.unique(y), y=y)
        if len(factors) == 2:
            factors[np.bincount(y).argmin()] *= self.scale_pos_weight
        return np.asarray(factors)


def _reweighted(rows: Rows, class_factors: Array) -> Rows:
    X, y, weights = rows
    return X, y, class_factors[y] * (1 if weights is None else weights)


class BoostedRegressor(IterativeRegressor, _BoostedTrees):
    """A LightGBM regressor that can stop early."""

    def _task_options(self) -> Params:
        if self.objective not in _OBJECTIVES:
            raise unknown_name("objective", self.objective, _OBJECTIVES, list_all=True)
        shapes: dict[str, Params] = {
            "quantile": {"alpha": self.quantile},
            "tweedie": {"tweedie_variance_power": self.tweedie_variance_power},
        }
        return _OBJECTIVES[self.objective] | shapes.get(self.objective, {})

    @property
    def has_log_link(self) -> bool:
        return self.objective in _LOGARITHMIC_OBJECTIVES

    def _learn_target(self, y: Values) -> None:
        super()._learn_target(y)
        if self.has_log_link:  # a logarithm needs the target's own zero
            self.centre_ = 0.0
