"""A fitted model in a script's terms: its libraries' own estimators, with fixed numbers of rounds.

Our estimators can stop early and by the clock, which a script has no use for. Each becomes the
library's estimator that gives the same predictions.
"""

import ast
import re
from dataclasses import replace

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, SVR

from tuner.engine.arrays import Values
from tuner.engine.values import Params
from tuner.export import parts
from tuner.export.source import SourceWriter
from tuner.models.calibration import Calibration
from tuner.models.delivered import Calibrated, Transformed
from tuner.models.encoders.categories import TargetMeans
from tuner.models.monotonic import padded
from tuner.models.network import by_lbfgs
from tuner.models.preprocessing import as_numbers
from tuner.models.shortcuts import target_scaler
from tuner.models.stopping import Iterative, IterativeRegressor
from tuner.models.support_vectors import QuickSVC, QuickSVR

_LIGHTGBM_NAMES = {
    "boosting": "boosting_type",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "feature_fraction": "colsample_bytree",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "seed": "random_state",
}
"""What LightGBM's scikit-learn estimators call its parameters."""
_LIGHTGBM_DEFAULTS = {
    "path_smooth": 0,
    "cat_smooth": 10,
    "cat_l2": 10,
    "min_data_per_group": 100,
    "feature_fraction_bynode": 1,
    "extra_trees": False,
    "max_bin": 255,
    "max_delta_step": 0,
}
"""The defaults of the parameters that those estimators' signatures lack."""
_LIGHTGBM_BINNED_ROWS = 200_000
_CATBOOST_CHOICES = "learning_rate", "leaf_estimation_iterations", "max_ctr_complexity"
"""CatBoost chooses these by its number of iterations, which in a job is only an upper bound."""


def blend_of(pipeline: Pipeline, y: Values) -> parts.Blend:
    """Return the unfitted blend that predicts as this pipeline does, once it is fitted on `y`.

    The copies of a member, which differ only in their seeds, become one member.
    """
    encoders, members = dict[str, BaseEstimator](), dict[str, parts.Member]()
    last, weighted = pipeline[-1], [(pipeline, 1.0)]
    if hasattr(last, "members_"):
        weighted = list(zip(last.members_, last.weights, strict=True))
    for each, weight in weighted:
        blocks = getattr(each[0], "transformer_list", [("columns", each[0])])
        used = {name: _encoder(block) for name, block in blocks if not _makes_nothing(block)}
        encoders |= used
        member = _member(each[-1], y, list(used))
        seeds = list(parts.seed_of(member.estimator).values())
        line = ast.unparse(ast.parse(SourceWriter().expression(member)))
        member = members.setdefault(re.sub(r"random_state=\d+", "", line), member)
        member.weight, member.seeds = member.weight + weight, [*member.seeds, *seeds]
    shown = [
        replace(each, weight=round(each.weight, 6), seeds=each.seeds if each.seeds[1:] else ())
        for each in members.values()
    ]
    return parts.Blend(encoders, shown)


def _makes_nothing(block: BaseEstimator) -> bool:
    return isinstance(block, TargetMeans) and not block.means_


def _encoder(block: BaseEstimator) -> BaseEstimator:
    if isinstance(block, Pipeline):
        return make_pipeline(*(_encoder(step) for _, step in block.steps))
    if isinstance(block, TargetMeans) and block.means_:  # it skips columns of few categories
        return clone(block).set_params(columns=list(block.means_))
    if getattr(block, "func", None) is as_numbers:
        numbers, dates = block.kw_args["numbers"], block.kw_args["dates"]
        return parts.NumbersAndDates(numbers, dates) if dates else parts.Numbers(numbers)
    return clone(block)


def _member(step: BaseEstimator, y: Values, encoders: list[str]) -> parts.Member:
    if isinstance(step, Calibrated):
        kind = parts.RescaledMember if step.standardises else parts.CalibratedMember
        calibration = step.decision.calibration if step.decision else Calibration.none(step.spread_)
        return kind(_estimator(step.estimator_, y), 0, encoders, calibration=calibration)
    # Only version 0.1 delivered a classifier that was not calibrated.
    plain = parts.UncalibratedMember if is_classifier(step) else parts.Member
    return plain(_estimator(step, y), 0, encoders)


def _estimator(fitted: BaseEstimator, y: Values) -> BaseEstimator:
    if isinstance(fitted, Iterative):
        estimator = _with_fixed_rounds(fitted, y)
        if isinstance(fitted, IterativeRegressor):
            return parts.Standardised(estimator, with_mean=bool(fitted.centre_))
        return estimator
    if isinstance(fitted, QuickSVC | QuickSVR):
        return (SVC if is_classifier(fitted) else SVR)(**fitted.get_params())
    if scaler := target_scaler(fitted):
        return parts.Standardised(_estimator(fitted.regressor_, y), scaler.with_mean)
    if isinstance(fitted, Transformed):
        inner = _estimator(fitted.estimator_, y)
        if fitted.log_offset is not None:
            inner = parts.OnLogarithm(inner, fitted.log_offset)
        return parts.Rescaled(inner, fitted.floor, fitted.slope, fitted.intercept)
    return clone(fitted)


def _with_fixed_rounds(fitted: Iterative, y: Values) -> BaseEstimator:
    if hasattr(fitted, "perceptron_"):
        kind = parts.ClassifierNetwork if is_classifier(fitted) else parts.Network
        training = [by_lbfgs] if fitted.solver == "lbfgs" else []
        return kind(clone(fitted.perceptron_), fitted.rounds_, *training)
    library = type(fitted.booster_).__module__.partition(".")[0]
    if library == "lightgbm":
        return _lightgbm(fitted, y)
    options = {name: value for name, value in fitted.get_params().items() if value is not None}
    categories = options.pop("categorical_features", [])
    options |= {"n_estimators": fitted.rounds_}
    options.pop("rounds", None)
    if signs := options.pop("monotonic_cst", None):
        signs = padded(signs, fitted.n_features_in_)
        options["monotone_constraints"] = tuple(signs) if library == "xgboost" else signs
    return (_xgboost if library == "xgboost" else _catboost)(fitted, options, categories)


def _lightgbm(fitted: Iterative, y: Values) -> BaseEstimator:
    import lightgbm

    options = {
        _LIGHTGBM_NAMES.get(name, name): value
        for name, value in fitted.booster_.params.items()
        if name not in ("metric", "num_class") and value != _LIGHTGBM_DEFAULTS.get(name)
    }
    if len(y) <= min(options["subsample_for_bin"], _LIGHTGBM_BINNED_ROWS):
        del options["subsample_for_bin"]
    options["n_jobs"] = 0  # as many threads as OpenMP is set to
    if not is_classifier(fitted):
        return lightgbm.LGBMRegressor(n_estimators=fitted.rounds_, **options)
    if fitted.class_weight or fitted.scale_pos_weight != 1:
        options["class_weight"] = dict(enumerate(fitted.class_factors(y)))
    return lightgbm.LGBMClassifier(n_estimators=fitted.rounds_, **options)


def _xgboost(fitted: Iterative, options: Params, categories: list[int]) -> BaseEstimator:
    import xgboost

    if categories:
        options |= {"feature_types": fitted.booster_.feature_types, "enable_categorical": True}
    return (xgboost.XGBClassifier if is_classifier(fitted) else xgboost.XGBRegressor)(**options)


def _catboost(fitted: Iterative, options: Params, categories: list[int]) -> BaseEstimator:
    import catboost

    chosen = fitted.booster_.get_all_params()
    options |= {name: chosen[name] for name in _CATBOOST_CHOICES if name in chosen}
    kind = catboost.CatBoostClassifier if is_classifier(fitted) else catboost.CatBoostRegressor
    estimator = kind(
        **options, cat_features=categories or None, allow_writing_files=False, silent=True
    )
    return parts.WholeCodes(estimator) if categories else estimator
