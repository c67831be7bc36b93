"""Programs that fork, each run by its name in a process of its own. Nothing here imports `tuner`
until a program does, and a child that hangs is ended by an alarm."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import joblib
import numpy as np
import pandas as pd

FORK = multiprocessing.get_context("fork")
X = np.random.default_rng(0).normal(size=(300, 20))
TABLE = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + X[:, 1] ** 2)


def in_child(function, fork=os.fork, leave=os._exit):
    if not (pid := fork()):
        signal.alarm(60)
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        leave(0)
    assert os.waitpid(pid, 0)[1] == 0, f"{function} failed or hung in a forked child"


def use_openmp():
    """Fit models as a user's own code might, with several threads."""
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor
    from xgboost import XGBRegressor

    LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1).fit(X, X[:, 0])
    XGBRegressor(n_estimators=2, n_jobs=2).fit(X, X[:, 0])
    HistGradientBoostingRegressor(max_iter=2).fit(X, X[:, 0])


def predictions(paths):
    return [joblib.load(path).predict(TABLE).tolist() for path in paths]


def load_then_fork(*paths):
    models, expected = list(map(joblib.load, paths)), predictions(paths)

    def predict():
        assert [model.predict(TABLE).tolist() for model in models] == expected

    def predict_and_load():
        predict()
        assert predictions(paths) == expected

    in_child(predict_and_load)
    predict()
    in_child(use_openmp)
    predict()
    in_child(predict, fork=ctypes.PyDLL(None).fork)  # as a server that is written in C forks


def fork_then_import(*paths):
    def load_and_fork_again():
        assert "tuner" not in sys.modules
        predictions(paths)
        in_child(partial(predictions, paths))

    use_openmp()
    in_child(load_and_fork_again)


def tuned(**options):
    from tuner import tune

    signal.alarm(120)
    settings = {"model": "boosting", "n_trials": 2, "folds": 2, "seed": 0, "verdict": False}
    result = tune(TABLE, "y", workers=1, progress=False, **settings | options)
    return result.model.predict(TABLE).tolist(), len(multiprocessing.active_children())


def square(x):
    return x**2


def studied():
    from tuner import Float, Study

    signal.alarm(120)
    study = Study({"x": Float(-1, 1)}, n_trials=2, seed=0)
    study.optimize(square, workers=2)
    return [trial.status for trial in study.trials]


def tune_then_fork():
    expected, _ = tuned()
    (worker,) = multiprocessing.active_children()
    with ProcessPoolExecutor(1, FORK) as executor:
        assert executor.submit(tuned).result() == (expected, 1)
    with FORK.Pool(1) as pool:
        assert pool.apply_async(tuned).get(100) == (expected, 0)
        assert pool.apply_async(studied).get(100) == ["complete"] * 2
    in_child(lambda: None, leave=sys.exit)  # which runs the handlers that end a process's children
    worker.join(0.2)
    assert worker.is_alive()


def fork_while_a_thread_tells():
    from tuner import Float, Study

    study = Study({"x": Float(-1, 1)}, seed=0, db="forks.db", name="parent")

    def tell(study, trials):
        for _ in range(trials):
            trial = study.ask()
            study.tell(trial, square(**trial.params))

    def use_both_studies():
        tell(Study({"x": Float(-1, 1)}, seed=0, db="forks.db", name=str(os.getpid())), 12)
        assert study.trials

    for done in (0, 12, 24):
        thread = threading.Thread(target=tell, args=(study, 12))
        thread.start()
        while study.trials_done < done + 6:
            time.sleep(0.001)
        in_child(use_both_studies)
        thread.join()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    print("done")
