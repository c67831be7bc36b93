"""Real cross-validation tasks: rough surfaces, mostly with optima inside the range."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, make_friedman2
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

N_FOLDS = 5
WORST_SCORE = -10.0


def _range(kind: str, low: float, high: float, **options: Any) -> dict[str, Any]:
    return {"type": kind, "low": low, "high": high, **options}


SVC_SPACE = {
    "kernel": {"type": "categorical", "choices": ["rbf", "poly", "sigmoid"]},
    "C": _range("float", 1e-3, 1e3, log=True),
    "gamma": _range("float", 1e-5, 10, log=True),
    "degree": _range("int", 2, 5, when={"kernel": ["poly"]}),
    "coef0": _range("float", -1, 1, when={"kernel": ["poly", "sigmoid"]}),
}
SVR_SPACE = {**SVC_SPACE, "epsilon": _range("float", 1e-3, 1, log=True)}
TREE_SPACE = {
    "criterion": {"type": "categorical", "choices": ["gini", "entropy"]},
    "max_depth": _range("int", 1, 30),
    "min_samples_leaf": _range("int", 1, 500, log=True),
    "max_features": _range("float", 0.05, 1),
    "ccp_alpha": _range("float", 1e-6, 0.1, log=True),
}
REGRESSION_TREE_SPACE = {name: of for name, of in TREE_SPACE.items() if name != "criterion"}
RIDGE_SPACE = {
    "kernel": {"type": "categorical", "choices": ["rbf", "laplacian", "poly"]},
    "alpha": _range("float", 1e-4, 100, log=True),
    "gamma": _range("float", 1e-5, 10, log=True),
    "degree": _range("int", 2, 5, when={"kernel": ["poly"]}),
}
BOOST_SPACE = {
    "n_estimators": _range("int", 10, 200, log=True),
    "learning_rate": _range("float", 0.005, 1, log=True),
    "num_leaves": _range("int", 2, 64, log=True),
    "min_child_samples": _range("int", 2, 100, log=True),
    "colsample_bytree": _range("float", 0.1, 1),
    "subsample": _range("float", 0.3, 1),
    "reg_lambda": _range("float", 1e-3, 100, log=True),
    "extra_trees": {"type": "categorical", "choices": [False, True]},
}
BOOST_FIXED: dict[str, Any] = {
    "random_state": 0,
    "subsample_freq": 1,
    "max_bin": 63,
    "n_jobs": 1,
    "verbose": -1,
}

# name: (estimator, space, data set, metric)
TASKS: dict[str, tuple[Any, dict[str, Any], str, str]] = {
    "svr/automobile": (SVR(max_iter=5000), SVR_SPACE, "automobile", "r2"),
    "svr/bike": (SVR(max_iter=5000), SVR_SPACE, "bike", "r2"),
    "svc/digits": (SVC(max_iter=5000), SVC_SPACE, "digits", "accuracy"),
    "tree/bank": (DecisionTreeClassifier(random_state=0), TREE_SPACE, "bank", "roc_auc"),
    "boost/bike": (LGBMRegressor(**BOOST_FIXED), BOOST_SPACE, "bike", "r2"),
    "boost/cancer": (LGBMClassifier(**BOOST_FIXED), BOOST_SPACE, "cancer", "neg_log_loss"),
}
# These have no landmarks on file. They show whether a gain on the six above carries over.
FURTHER_TASKS: dict[str, tuple[Any, dict[str, Any], str, str]] = {
    "svr/diabetes": (SVR(max_iter=5000), SVR_SPACE, "diabetes", "r2"),
    "svc/bank": (SVC(max_iter=5000), SVC_SPACE, "small bank", "roc_auc"),
    "ridge/automobile": (KernelRidge(), RIDGE_SPACE, "automobile", "r2"),
    "tree/automobile": (
        DecisionTreeRegressor(random_state=0),
        REGRESSION_TREE_SPACE,
        "automobile",
        "r2",
    ),
    "tree/cancer": (DecisionTreeClassifier(random_state=0), TREE_SPACE, "cancer", "roc_auc"),
    "boost/friedman": (LGBMRegressor(**BOOST_FIXED), BOOST_SPACE, "friedman", "r2"),
}


@dataclass
class CrossValidationTask:
    estimator: Any
    space: dict[str, Any]
    X: NDArray[Any]
    y: NDArray[Any]
    metric: str

    def folds(self, seed: int = 0) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        return list(KFold(N_FOLDS, shuffle=True, random_state=seed).split(self.X))

    def score(self, params: dict[str, Any], fold: int, folds_seed: int = 0) -> float:
        """One fit. Scores are floored, and a fit that fails gets the floor."""
        train, test = self.folds(folds_seed)[fold]
        model = clone(self.estimator).set_params(**params)
        with warnings.catch_warnings(action="ignore"):
            try:
                model.fit(self.X[train], self.y[train])
                score = get_scorer(self.metric)(model, self.X[test], self.y[test])
            except ValueError:
                return WORST_SCORE
        return float(np.fmax(score, WORST_SCORE))


@cache
def load_task(name: str, shared: Path) -> CrossValidationTask:
    estimator, space, data, metric = (TASKS | FURTHER_TASKS)[name]
    return CrossValidationTask(estimator, space, *load_data(data, shared), metric)


def load_data(name: str, shared: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return X[:600] / 16, y[:600]
    if name == "cancer":
        X, y = load_breast_cancer(return_X_y=True)
        return X, y
    if name == "diabetes":
        X, y = load_diabetes(return_X_y=True)
        return scale(X), scale(y)
    if name == "friedman":
        X, y = make_friedman2(300, noise=100, random_state=0)
        return scale(X), scale(y)
    if name == "small bank":
        X, y = load_data("bank", shared)
        return scale(X[:500]), y[:500]
    file, target, left_out = {
        "automobile": ("automobile.csv", "price", []),
        "bike": ("bike_daily.csv", "cnt", ["casual", "registered", "dteday", "instant"]),
        "bank": ("bank_marketing.csv", "y", ["duration"]),
    }[name]
    table = pd.read_csv(shared / "tables" / file, na_values="?").dropna(subset=[target])
    features = pd.get_dummies(table.drop(columns=[target, *left_out]), dtype=float)
    X = features.fillna(features.median()).to_numpy(float)
    if name == "bank":
        return X, (table[target] == "yes").to_numpy(int)
    return scale(X), scale(table[target].to_numpy(float))
