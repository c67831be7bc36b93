"""PSOSearchCV beside RandomizedSearchCV: on a finite space both try everything, so they agree."""

import os
import pickle
import time
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from lightgbm import LGBMClassifier
from scipy import stats
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator
from sklearn.utils.fixes import parse_version
from xgboost import XGBClassifier

from tuner import Categorical, Float, InputError, PSOSearchCV

X, y = make_classification(120, 6, flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).exponential(size=120)
GROUPS = np.arange(120) // 10
GRID = {"C": [0.001, 0.03, 1]}
PENALTY = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
"""The name that the installed scikit-learn prefers for the penalty of a logistic regression."""
WIDE = {"C": stats.loguniform(1e-3, 1e3), "gamma": stats.loguniform(1e-4, 10)}
SHUFFLED = selection.KFold(4, shuffle=True, random_state=0)


class Faulty(ClassifierMixin, BaseEstimator):
    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y):
        if self.fault == "raises":
            raise KeyError("its own")
        if self.fault == "crashes":
            os._exit(3)
        time.sleep(600 if self.fault == "hangs" else 0)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X))


def several(estimator, X, y):
    return {"right": estimator.score(X, y), "size": -abs(estimator.coef_).sum()}


def is_since(version):
    return parse_version(sklearn.__version__) >= parse_version(version)


def since(version, options):
    """Earlier, RandomizedSearchCV did not give the weights to its scorer, as we do."""
    return pytest.param(options, marks=pytest.mark.skipif(not is_since(version), reason="old peer"))


def assert_same_as_randomized(estimator=None, grid=None, data=(X, y), fit=None, **options):
    estimator = LogisticRegression() if estimator is None else estimator
    grid = {PENALTY: [0.03, 1, 30]} if grid is None else grid
    n_iter = len(selection.ParameterGrid(grid))
    theirs = selection.RandomizedSearchCV(estimator, grid, n_iter=n_iter, **options)
    ours = PSOSearchCV(estimator, grid, racing=False, random_state=0, **options)
    tables = []
    for search in (theirs, ours):
        results = search.fit(*data, **fit or {}).cv_results_
        table = pd.DataFrame(results).drop(columns=["status", "pruned"], errors="ignore")
        table.index = [str(sorted(params.items())) for params in table.pop("params")]
        tables.append(table.sort_index().sort_index(axis=1))
    assert list(tables[0]) == list(tables[1])
    pd.testing.assert_frame_equal(*(t.filter(regex="test|train") for t in tables), rtol=1e-9)
    assert [str(dtype) for dtype in tables[0].dtypes] == [str(dtype) for dtype in tables[1].dtypes]
    public = {name for name in dir(theirs) if name[0] != "_"} - {"set_callbacks"}
    assert {name for name in public if hasattr(theirs, name)} == {
        name for name in public if hasattr(ours, name)
    }
    assert getattr(ours, "best_score_", 0) == pytest.approx(getattr(theirs, "best_score_", 0))
    return ours


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False, "return_train_score": True},
        {"scoring": "neg_log_loss", "cv": 3},
        {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc", "return_train_score": True},
        {"scoring": {"a": make_scorer(accuracy_score), "b": "f1"}, "refit": False},
        {"scoring": several, "refit": "size"},
        {"refit": lambda results: int(np.argmin(results[f"param_{PENALTY}"]))},
        {"cv": list(SHUFFLED.split(X))},
        {"cv": selection.TimeSeriesSplit(3)},
        {"cv": selection.PredefinedSplit([-1] * 90 + [0] * 30)},
        {"cv": selection.GroupKFold(3), "fit": {"groups": GROUPS}},
        since("1.7", {"fit": {"sample_weight": WEIGHTS}, "return_train_score": True}),
        since(
            "1.7",
            {"fit": {"sample_weight": list(WEIGHTS)}, "scoring": ["f1", "recall"], "refit": "f1"},
        ),
        {"data": (pd.DataFrame(X, index=GROUPS).add_prefix("x"), pd.Series(y).astype(str))},
        {"data": (scipy.sparse.coo_array(X), y)},
        {"data": (X.tolist(), y.tolist())},
        {"grid": {}},
        {"estimator": SVC(kernel="precomputed"), "grid": GRID, "data": (X @ X.T, y)},
        {
            "estimator": SVC(),
            "grid": [{"kernel": ["rbf"], "gamma": [0.1, 1]}, {"kernel": ["poly"], "degree": [2]}],
        },
        {"estimator": Ridge(), "grid": {"alpha": [0.1, 100]}, "data": (X, X[:, :2])},
        {"estimator": KMeans(random_state=0), "grid": {"n_clusters": [2, 3]}, "data": (X,)},
        {"estimator": KernelDensity(), "grid": {"bandwidth": [0.5, 2]}, "data": (X,)},
        {"estimator": PCA(), "grid": {"n_components": [1, 2]}, "data": (X,)},
        {
            "estimator": LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
            "grid": {"num_leaves": [2, 4]},
        },
        {
            "estimator": XGBClassifier(n_estimators=5, n_jobs=1),
            "grid": {"max_depth": [1, 3]},
            "fit": {"eval_set": [(X[:9], y[:9])], "verbose": False},
        },
        {
            "estimator": make_pipeline(CountVectorizer(), "passthrough", LogisticRegression()),
            "grid": {f"logisticregression__{PENALTY}": [0.01, 10]},
            "data": ([f"word{n} kind{label}" for n, label in zip(GROUPS, y, strict=True)], y),
        },
        {
            "estimator": make_pipeline(
                TargetEncoder(cv=SHUFFLED) if is_since("1.9") else TargetEncoder(random_state=0),
                FunctionTransformer(np.sin),
                StandardScaler(copy=False),
                SVC(),
            ),
            "grid": {"standardscaler__with_std": [True, False], "svc__C": [1, 9]},
            "data": (X.round(), y),
            "return_train_score": True,
        },
        {
            "estimator": make_pipeline(StandardScaler(), SVC()),
            "grid": {"svc__C": [0.1, 1]},
            "fit": {"svc__sample_weight": WEIGHTS},
        },
    ],
    ids=lambda options: "-".join(options) or "defaults",
)
def test_results_equal_randomized_searchs(options):
    assert_same_as_randomized(**options)


def test_routed_metadata_reaches_whoever_asked_also_in_workers():
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_as_randomized(
            make_pipeline(
                StandardScaler().set_fit_request(sample_weight=False),
                LogisticRegression().set_fit_request(sample_weight="for_fit"),
            ),
            {f"logisticregression__{PENALTY}": [0.01, 1]},
            scoring=make_scorer(accuracy_score).set_score_request(sample_weight="for_score"),
            cv=selection.GroupKFold(3),
            fit={"for_fit": WEIGHTS, "for_score": WEIGHTS[::-1], "groups": GROUPS},
            n_jobs=2,
        )


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_every_split_when_nested(routing):
    class Spy(selection.GroupKFold):
        def split(self, X, y=None, groups=None):
            assert (groups == X[:, 0]).all()
            calls.append(len(groups))
            return super().split(X, y, groups)

    calls, given = [], {"params": {"groups": GROUPS}} | ({} if routing else {"groups": GROUPS})
    with sklearn.config_context(enable_metadata_routing=routing):
        search = PSOSearchCV(Ridge(), {"alpha": [1, 2]}, cv=Spy(2))
        selection.cross_validate(
            search, np.c_[GROUPS, X], y, cv=Spy(3), error_score="raise", **given
        )
    assert calls == [120, 80, 80, 80]


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [(Ridge(), {"alpha": [0.1, 1]}), (LogisticRegression(), {PENALTY: [0.1, 1]})],
)
def test_check_estimator_passes_wherever_it_does_for_randomized_search(estimator, grid):
    def search(kind):
        return kind(estimator, grid, n_iter=2, cv=2, random_state=0)

    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(search(PSOSearchCV), on_fail=None, on_skip=None)
        failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
        for theirs, check in estimator_checks_generator(search(selection.RandomizedSearchCV)):
            if (name := check.func.__name__) in failures:
                try:
                    check(theirs)
                except Exception:
                    del failures[name]
    assert len(results) > 40
    assert failures == {}


def test_racing_marks_pruned_trials_and_the_best_score_is_cross_val_scores():
    search = PSOSearchCV(SVC(), WIDE, n_iter=25, cv=SHUFFLED, random_state=0).fit(X, y)
    table = pd.DataFrame(search.cv_results_)
    pruned, complete = table[table["pruned"]], table[table["status"] == "complete"]
    assert len(pruned) > 5
    assert pruned["mean_test_score"].isna().all()
    splits = pruned.filter(regex="^split").to_numpy()
    assert np.isnan(splits).any(axis=1).all()
    assert np.isnan(splits[:, 0]).any()  # another fold ran first
    for params, row in zip(pruned["params"], splits, strict=True):
        whole = selection.cross_val_score(SVC(**params), X, y, cv=SHUFFLED)
        assert 0 < np.sum(row == whole) == np.sum(~np.isnan(row))
    assert pruned["rank_test_score"].min() > complete["rank_test_score"].max()
    assert search.best_index_ == table["rank_test_score"].argmin() == search.study_.best.number
    assert (
        search.best_score_
        == selection.cross_val_score(SVC(**search.best_params_), X, y, cv=SHUFFLED).mean()
    )
    assert list(table["params"]) == [trial.params for trial in search.study_.trials]


def test_one_seed_gives_one_search_in_process_in_the_pool_refitted_cloned_or_pickled():
    search = PSOSearchCV(SVC(), WIDE, n_iter=15, random_state=0)
    with pytest.raises(NotFittedError, match="PSOSearchCV instance is not fitted"):
        search.predict(X)
    trials = search.fit(X, y).study_.trials
    assert clone(search).set_params(n_jobs=2).fit(X, y).study_.trials == trials
    assert search.fit(X[:60], y[:60]).fit(X, y).study_.trials == trials
    copied = pickle.loads(pickle.dumps(search))
    assert copied.study_.trials == trials
    assert copied.score(X, y) == search.score(X, y) > 0.8
    assert not hasattr(search.set_params(refit=False).fit(X, y), "best_estimator_")


def test_estimators_as_choices_are_never_fitted_or_changed():
    svc, tree = SVC(), DecisionTreeClassifier(random_state=0)
    space = {"model": Categorical([svc, tree]), "model__C": Float(0.1, 10, when={"model": [svc]})}
    search = PSOSearchCV(Pipeline([("model", Ridge())]), space, n_iter=8, random_state=0)
    before = pickle.dumps([svc, tree, search.estimator])
    assert clone(search).fit(X, y).best_score_ == search.fit(X, y).best_score_
    assert pickle.dumps([svc, tree, search.estimator]) == before
    assert hasattr(search, "decision_function") == isinstance(search.best_params_["model"], SVC)


def test_steps_that_no_parameter_touches_are_fitted_once_a_fold():
    fits = []

    class Counting(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            fits.append(len(X))
            return self

        def transform(self, X):
            return X

    def whole_pipeline(model, X, y):
        return len(model) + X.shape[1]

    pipeline = make_pipeline(Counting(), PCA(2), SVC())
    search = PSOSearchCV(pipeline, {"svc__C": [1, 2, 3]}, cv=3, scoring=whole_pipeline).fit(X, y)
    assert (fits, search.best_score_) == ([80, 80, 80, 120], 9)


def test_a_crashed_or_hung_fit_costs_one_trial_and_never_wins():
    faults = {"fault": [None, "raises", "crashes", "hangs"]}
    search = PSOSearchCV(Faulty(), faults, cv=2, n_jobs=2, trial_timeout=1.5, error_score=9)
    with pytest.warns(FitFailedWarning, match="3 of 4 trials failed"):
        search.fit(X, y)
    assert search.best_params_ == {"fault": None}
    assert sorted(search.cv_results_["rank_test_score"]) == [1, 2, 2, 2]
    assert sorted(search.cv_results_["mean_test_score"])[1:] == [9, 9, 9]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_failures_give_their_cause(n_jobs):
    search = PSOSearchCV(Faulty(), {"fault": ["raises"]}, n_jobs=n_jobs)
    with pytest.raises(ValueError, match=r"All the 1 trials failed.*KeyError: 'its own'"):
        search.fit(X, y)
    with pytest.raises(KeyError, match="its own"):
        search.set_params(error_score="raise").fit(X, y)


def test_a_second_metric_that_fails_is_nan_and_the_first_guides():
    scoring = {"first": "accuracy", "broken": lambda *_: 1 / 0}
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = PSOSearchCV(SVC(), GRID, scoring=scoring, refit=False).fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_broken"]).all()
    assert search.study_.best.score == np.nanmax(search.cv_results_["mean_test_first"])


def test_what_a_notebook_defines_works_in_workers():
    notebook = {"__name__": "__main__", "SVC": SVC}
    exec("class Mine(SVC): pass\ndef scorer(model, X, y): return -abs(model.C - 0.03)", notebook)
    search = PSOSearchCV(notebook["Mine"](), GRID, scoring=notebook["scorer"], n_jobs=2)
    assert search.fit(X, y).best_params_ == {"C": 0.03}


def test_a_time_budget_ends_the_search_and_verbose_shows_progress(capsys):
    search = PSOSearchCV(SVC(), WIDE, n_iter=None, time_budget=0.3, verbose=1).fit(X, y)
    assert search.study_.stop_reason == "time_budget"
    assert capsys.readouterr().err.startswith("1 trial, best score 0.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_distributions": {"gama": [1]}}, "Did you mean 'gamma'"),
        ({"n_iter": 0}, "n_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"error_score": "rasie"}, "error_score"),
        ({"scoring": ["f1", "recall"]}, "refit must be one of"),
        ({"scoring": lambda *_: {"a": 1}}, "refit must be one of"),
        ({"scoring": lambda *_: "good"}, "must return a number"),
        ({"cv": []}, "no splits"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        PSOSearchCV(SVC(), GRID).set_params(**options).fit(X, y)
