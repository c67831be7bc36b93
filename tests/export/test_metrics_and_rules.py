"""Both exports keep a job's own metric, costs, exposure, rules and rows."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer

from tests.export.test_script import in_the_scripts_folder  # noqa: F401
from tests.support.tables import shop
from tuner import Categorical, Float, tune

QUICK = {"n_trials": 1, "seed": 1, "verdict": False, "workers": 1, "progress": False}


def policies(rows=160):
    rng, table = np.random.default_rng(1), shop(rows)
    years, rate = rng.uniform(0.1, 3, rows), np.exp(table["y"] / 6)
    return table.drop(columns="y").assign(
        years=years,
        w=rng.integers(0, 4, rows),
        amount=rate,
        claims=rng.poisson(rate * years),
        stars=pd.qcut(table["y"], 4, labels=False) + 1,
        grade=pd.qcut(table["y"], 3, ["low", "middle", "high"]).astype(str),
        sold=np.where(table["y"] > table["y"].quantile(0.7), "gone", "here"),
    )


def waste(truth, predicted):
    return (3 * (truth - predicted).clip(0) + (predicted - truth).clip(0)).mean()


def only(**settings):
    return {name: Categorical([value]) for name, value in settings.items()}


def tuned(target, **options):
    """Return a job's result and its table, which has none of the other targets."""
    roles = [target, *filter(None, map(options.get, ("exposure", "weight")))]
    table = policies()[["strong", "weak", "noise", "kind", *roles]]
    return tune(table, target, folds=2, **QUICK | options), table


def trained_script(result):
    result.save_code("train.py")
    script = runpy.run_path("train.py")
    return script, script["train"](script["read_table"](script["TABLE"]))


def served(result):
    result.save_mlflow("served")
    return importlib.import_module("mlflow.pyfunc").load_model("served")


def assert_predicts_alike(found, model, table):
    wanted = pd.DataFrame({"prediction": model.predict(table)})
    if hasattr(model, "predict_proba"):
        wanted[[f"probability_{label}" for label in model.classes_]] = model.predict_proba(table)
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-4, atol=1e-5)


RULES = {"increasing": ["strong"], "decreasing": ["noise"]}
COSTS = {"high": {"low": 20, "middle": 9}}
JOBS = {
    "exposure": ("claims", "boosting", {"exposure": "years", "weight": "w"}),
    "poisson": ("claims", "mlp", {"metric": "poisson"}),
    "tweedie": ("claims", "glm", {"metric": "tweedie:1.5", "exposure": "years"}),
    "pinball": ("amount", "boosting", {"metric": "pinball:0.9"}),
    "rmsle": ("amount", "boosting", {"metric": "rmsle"}),
    "mape": ("amount", "linear", {"metric": "mape"}),
    "scorer": ("amount", "linear", {"metric": make_scorer(waste, greater_is_better=False)}),
    "two costs": ("sold", "linear", {"costs": {"gone": {"here": 9}}}),
    "three costs": ("grade", "linear", {"costs": COSTS}),
    "cut points": ("stars", "mlp", {"metric": "quadratic_kappa"}),
    "rules": ("sold", "boosting", RULES),
    "rules of a tree": ("amount", "tree", RULES),
    "rules of xgboost": ("sold", "xgboost", RULES),
    "rules of catboost": ("sold", "catboost", RULES),
    "by name": ("amount", "HuberRegressor", {"space": {"epsilon": Float(1.1, 2)}}),
    "a classifier by name": ("grade", "MultinomialNB", {"space": {"alpha": Float(0.1, 2)}}),
    "lbfgs": ("sold", "mlp", {"space": only(solver="lbfgs", max_iter=30, hidden_layer_sizes=[8])}),
    "class weights": ("sold", "boosting", {"space": only(class_weight="balanced")}),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_script_and_mlflow_predict_as_the_model_does(name):
    target, model, options = JOBS[name]
    result, table = tuned(target, model=model, **options)
    script, trained = trained_script(result)
    assert_predicts_alike(script["predict"](trained, table), result.model, table)
    if name in ("exposure", "scorer", "three costs", "cut points", "rules of a tree", "by name"):
        rows = table.drop(columns=target)
        assert_predicts_alike(served(result).predict(rows), result.model, rows)


def test_a_blend_with_exposure_has_its_intervals_and_refuses_a_bad_exposure():
    result, table = tuned("claims", exposure="years", n_trials=3, verdict=True)
    assert len(result.blend) > 1
    script, trained = trained_script(result)
    expected = np.c_[result.model.predict(table), result.model.predict_interval(table, 0.8)]
    assert script["predict"](trained, table, 0.8).to_numpy() == pytest.approx(expected, abs=1e-4)
    for years in (-1, None):
        with pytest.raises(ValueError, match="'years' must not be missing or negative"):
            script["predict"](trained, table.assign(years=years))


@pytest.mark.parametrize("as_files", [True, False])
def test_the_test_rows_and_the_fold_column_stay_out_of_the_script(as_files):
    table = shop(160).assign(fold=np.arange(160) % 3)
    train, test = table[:120], table[120:].assign(y=lambda rows: rows["y"] + 1000, kind="unseen")
    train.to_csv("train.csv", index=False)
    test.drop(columns="fold").to_csv("test.csv", index=False)
    options = QUICK | {"verdict": True, "model": "linear", "fold_column": "fold"}
    source, test = ("train.csv", "test.csv") if as_files else (train, test)
    result = tune(source, "y", test=test, **options)
    script, trained = trained_script(result)
    assert len(script["read_table"](script["TABLE"])) == 120
    rows = train.drop(columns=["fold", "y"])
    assert_predicts_alike(script["predict"](trained, rows), result.model, rows)
    comments = " ".join(Path("train.py").read_text().replace("#", "").split())
    assert (result.verdict.basis in comments, "'fold'" in comments) == (True, True)
    if as_files:
        assert_predicts_alike(served(result).predict(rows), result.model, rows)
