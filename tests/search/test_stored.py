import textwrap

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tests.support import wait_for
from tests.support.processes import tuner
from tuner import PSOSearchCV
from tuner.search.fingerprint import fingerprint

X, y = load_iris(return_X_y=True)
SPACE = {"C": stats.loguniform(1e-3, 1e3), "kernel": ["rbf", "poly"]}


@pytest.fixture
def fits(monkeypatch):
    """Counts fits, and presses Ctrl-C at the one that `fits.interrupt_at` names."""

    def counted(self, X, y):
        counted.count += 1
        if counted.count == counted.interrupt_at:
            raise KeyboardInterrupt("Ctrl-C")
        return fit(self, X, y)

    fit, counted.count, counted.interrupt_at = SVC.fit, 0, 30
    monkeypatch.setattr(SVC, "fit", counted)
    return counted


def search(**options):
    same = {"n_iter": 20, "scoring": ["accuracy", "f1_macro"], "refit": "accuracy"}
    return PSOSearchCV(SVC(), SPACE).set_params(**same | options)


def jobs(db):
    return tuner("jobs", "--db", db, "--json").json["items"]


def test_ctrl_c_keeps_the_best_and_the_same_search_then_resumes(db, fits):
    with pytest.warns(UserWarning, match="Interrupted"):
        cut_short = search(db=db).fit(X, y)
    assert cut_short.study_.stop_reason == "cancelled"
    assert cut_short.score(X, y) > 0.9
    assert [job["status"] for job in jobs(db)] == ["cancelled"]

    before = fits.count
    resumed = search(db=db).fit(X, y)
    paid, before = fits.count - before, fits.count
    unbroken = search(random_state=resumed.study_.seed).fit(X, y)
    assert paid <= fits.count - before - 25
    tables = (
        pd.DataFrame(s.cv_results_).filter(regex="test|param|status") for s in (resumed, unbroken)
    )
    pd.testing.assert_frame_equal(*tables)
    assert [(job["status"], job["metric"], job["trials_done"]) for job in jobs(db)] == [
        ("succeeded", "accuracy", 20)
    ]

    search(db=db).fit(X, y)
    assert len(jobs(db)) == 2


def test_ctrl_c_before_any_result_is_passed_on(fits):
    fits.interrupt_at = 2
    with pytest.raises(KeyboardInterrupt, match="Ctrl-C"):
        search().fit(X, y)


@pytest.mark.filterwarnings("ignore:Interrupted")
def test_any_other_search_starts_anew_and_overwrites_nothing(sqlite, fits):
    search(db=sqlite).fit(X, y)
    unfinished = jobs(sqlite)[0]
    changes = [
        {"estimator__tol": 0.1},
        {"cv": 3},
        {"refit": "f1_macro"},
        {"random_state": 5},
        {"racing": False},
        {"param_distributions": SPACE | {"C": stats.loguniform(1e-3, 1e2)}},
    ]
    for change in changes:
        search(db=sqlite, n_iter=1, **change).fit(X, y)
    search(db=sqlite, n_iter=1).fit(np.where(X.max() == X, 0, X), y)
    assert jobs(sqlite)[len(changes) + 1 :] == [unfinished]


def test_the_fingerprint_follows_a_notebooks_code_and_not_its_names():
    def of(source):
        notebook = {"__name__": "__main__", "SVC": SVC}
        exec(source, notebook)
        return fingerprint(notebook["it"])

    function = "SCALE = {}\ndef helper(): return SCALE\nit = lambda x: x * helper()"
    estimator = "class Mine(SVC):\n def fit(self, X, y): return super().fit(X * {}, y)\nit = Mine()"
    costs = "COSTS = dict(miss={})\nit = lambda rows: sum(COSTS[row] for row in rows)"
    for source in (function, estimator, costs):
        assert of(source.format(1)) == of("\n\n" + source.format(1)) != of(source.format(2))


def test_a_script_that_was_killed_resumes_when_run_again(sqlite, processes):
    script = f"""
        import os, time
        from sklearn.datasets import load_iris
        from sklearn.svm import SVC
        from tuner import Float
        from tuner import PSOSearchCV

        class Slow(SVC):
            def fit(self, X, y):
                time.sleep(float(os.environ["PAUSE"]))
                return super().fit(X, y)

        search = PSOSearchCV(
            Slow(), {{"C": Float(0.01, 9)}}, n_iter=30, db={sqlite!r},
            scoring=lambda model, X, y: model.score(X, y),
        )
        search.fit(*load_iris(return_X_y=True, as_frame=True))
    """
    process = processes.python("-c", textwrap.dedent(script), env={"PAUSE": "0.05"})
    wait_for(lambda: process.poll() or sum(job["trials_done"] for job in jobs(sqlite)) >= 2)
    process.kill()
    process.wait()
    again = processes.python("-c", textwrap.dedent(script), env={"PAUSE": "0"})
    assert again.wait() == 0, again.output()
    assert [(job["status"], job["trials_done"]) for job in jobs(sqlite)] == [("succeeded", 30)]
