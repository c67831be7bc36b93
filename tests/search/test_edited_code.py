"""Workers score the code that the caller has, whatever has become of its file."""

import importlib
import sys
import textwrap

import numpy as np
import pytest

from tests.support.tables import shop
from tuner import Family, Int, PSOSearchCV, Study, tune

ESTIMATOR = """
    from sklearn.base import BaseEstimator

    import {name}_helper as helper

    class Constant(BaseEstimator):
        def __init__(self, unused=0):
            self.unused = unused

        def fit(self, X, y=None):
            return self

        def score(self, X, y=None):
            return helper.score()

        def predict(self, X):
            return [helper.score()] * len(X)
"""
LOCKED = "import threading\nLOCK = threading.Lock()\ndef score():\n    with LOCK: return {}\n"
"""A lock cannot be pickled, so a worker has to import this module for itself."""


@pytest.fixture
def modules(tmp_path, monkeypatch, request):
    """The names of an estimator's module and of its helper, and a function to write the helper."""
    name = request.node.name.lower()[-40:].lstrip("_")
    (tmp_path / f"{name}.py").write_text(textwrap.dedent(ESTIMATOR).format(name=name))
    monkeypatch.syspath_prepend(tmp_path)
    yield name, f"{name}_helper", (tmp_path / f"{name}_helper.py").write_text
    del sys.modules[name], sys.modules[f"{name}_helper"]


def scored(name):
    estimator = importlib.import_module(name).Constant()
    search = PSOSearchCV(estimator, {"unused": [0, 1]}, n_iter=1, cv=2, trial_timeout=60)
    return search.fit(np.zeros((4, 1))).best_score_


def test_an_edit_counts_once_the_caller_has_reloaded_it_and_not_before(modules):
    name, helper, write_helper = modules
    write_helper("def score(): return 1")
    assert scored(name) == 1
    write_helper("def score(): return 22")
    assert scored(name) == 1
    importlib.reload(sys.modules[helper])
    assert scored(name) == 22


def test_a_warm_worker_that_has_imported_an_older_version_is_replaced(modules):
    name, helper, write_helper = modules
    write_helper(LOCKED.format(1))
    assert scored(name) == 1
    write_helper(LOCKED.format(22))
    importlib.reload(sys.modules[helper])
    assert scored(name) == 22


def test_a_training_and_an_own_family_run_the_callers_code_after_an_edit(modules):
    name, helper, write_helper = modules
    write_helper("def score(**params): return 1")
    family = Family(regressor=importlib.import_module(name).Constant, space={"unused": Int(0, 1)})
    write_helper("def score(**params): return 22")
    study = Study({"unused": Int(0, 1)}, n_trials=1)
    study.optimize(sys.modules[helper].score, workers=1, progress=False)
    assert study.best.score == 1
    table, options = shop(100), {"metric": "neg_mean_absolute_error", "verdict": False}
    result = tune(table, "y", model=family, n_trials=1, workers=1, progress=False, **options)
    assert result.best.score == pytest.approx(-(table["y"] - 1).abs().mean())
    assert type(result.model.pipeline_[-1]) is family.regressor
