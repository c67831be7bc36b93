"""Families from elsewhere: passed directly, installed as a package, or XGBoost's and CatBoost's."""

import shutil
import subprocess
import sys

import pytest
from sklearn.linear_model import Lasso, PoissonRegressor
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier

import tuner
from tests.support import ROOT, tables
from tests.support.tables import as_classes, prepared, shop
from tuner import Categorical, Family, Float, InputError
from tuner.models.families import OPTIONAL_NAMES, family_named, installed_names
from tuner.tuning.fitting import rounds_of

ALPHA = {"alpha": Float(1e-4, 0.1, log=True)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The example package, and two others that are broken."""
    folder = tmp_path_factory.mktemp("plugins")
    package = shutil.copytree(ROOT / "examples" / "ridge_family", folder / "source")
    options = "--quiet --no-deps --no-index --no-build-isolation --target".split()
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, folder / "site", package], check=True
    )
    broken = folder / "site" / "broken-1.dist-info"
    broken.mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    entries = "[tuner.families]\nlost = no_such_module:F\nodd = json:loads\ntree = json:loads\n"
    (broken / "entry_points.txt").write_text(entries)
    return folder / "site"


def test_an_installed_family_is_a_model_and_a_broken_one_stops_nothing(site, monkeypatch, request):
    monkeypatch.syspath_prepend(site)
    request.addfinalizer(family_named.cache_clear)
    assert installed_names()[-3:] == ["lost", "odd", "ridge"]
    result = tuner.tune(
        as_classes(shop()), "y", model="ridge", n_trials=2, workers=1, progress=False
    )
    fresh = as_classes(shop(4000, seed=1))  # the verdict's 80 rows vary too much with the seed
    assert result.model.score(fresh, fresh["y"]) > 0.8 > result.verdict.dummy
    auto = prepared(shop())
    assert {"ridge", "tree"} <= {params["model"] for params in auto.plan.portfolio}
    assert [each.code for each in auto.warnings] == ["family_left_out"] * 2
    for name, message in [
        ("lost", "No module named 'no_such_module'"),
        ("odd", "must be a tuner.Family"),
        ("json:loads", "Unknown model"),
    ]:
        with pytest.raises(InputError, match=message):
            prepared(shop(), model=name)


def test_tune_takes_a_family_of_an_estimator_that_is_defined_on_the_spot():
    class Counted(PoissonRegressor):
        pass

    space = ALPHA | {
        "solver": Categorical(["lbfgs"]),
        "tol": Float(1e-4, 1e-3, when={"solver": ["lbfgs"]}),
    }
    family = Family(regressor=Counted(max_iter=50), needs="scaled", space=space, name="counts")
    table = shop().assign(y=lambda rows: (rows["y"] / 4).map(lambda y: 2.7**y))
    result = tuner.tune(table, "y", model=family, n_trials=3, workers=1, progress=False)
    assert (result.model.pipeline_[-1].max_iter, "with model counts" in repr(result)) == (50, True)
    assert result.verdict.tuned > 0.6


@pytest.mark.parametrize(
    ("family", "is_classes", "message"),
    [
        (Family(regressor=Lasso, space=ALPHA), True, "no estimator for classification"),
        (Family(regressor=Lasso, space={"alfa": Float(0, 1)}), False, "Did you mean 'alpha'"),
        (Family(regressor=Lasso), False, "no ranges of its own"),
        (Family(regressor=Lasso, space=ALPHA, fixed={"beta": 1}), False, "cannot be made"),
        (Family(OutputCodeClassifier(KNeighborsClassifier()), space=ALPHA), True, "predict_proba"),
        (Family(regressor=Lasso, space=ALPHA, name="tree"), False, "is taken"),
        (Lasso(), False, "wrap it in a tuner.Family"),
    ],
)
def test_a_bad_family_is_refused(family, is_classes, message):
    with pytest.raises(InputError, match=message):
        tuner.tune(as_classes(shop()) if is_classes else shop(), "y", model=family, workers=1)


@pytest.mark.parametrize("model", OPTIONAL_NAMES)
def test_the_other_boosters_stop_early_and_are_used_only_when_named(model):
    pytest.importorskip(model)
    table = shop().assign(kind=lambda rows: rows["kind"].mask(rows.index % 9 == 0))
    for rows, least in [(table, 0.7), (as_classes(table, (-1, 2), list("abc")), 0.6)]:
        tuned = tables.tune(rows, model=model, n_trials=1, folds=2, verdict=False)
        assert tuned.study.best.score > least
        assert 5 < rounds_of(tuned.model.pipeline_[-1]) < 500
        assert tuned.model.score(rows, rows["y"]) > least
    assert model not in {params["model"] for params in prepared(table).plan.portfolio}


def test_a_missing_library_is_named(monkeypatch):
    family_named.cache_clear()
    monkeypatch.setattr("tuner.models.families.find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install catboost"):
        prepared(shop(), model="catboost")
