"""Stores one of everything with commit d25412d, whose modules it imports."""

import json
import pickle
from contextlib import suppress
from importlib.util import find_spec
from unittest import mock

import joblib
import pandas as pd

from tests.released import common
from tuner import Int, Study, tune
from tuner.progress import ProgressBar

FAMILIES = ["linear", "svm", "knn", "tree", "forest", "extra_trees", "boosting", "mlp"]
OPTIONAL_FAMILIES = ["xgboost", "catboost"]
QUIET = {"seed": 0, "workers": 1, "progress": False}
SOLD = {"target": "sold", "drop": ["price"]}
PRICE = {"target": "price", "drop": ["sold"]}


def fill(target, folder):
    """Fill a database, and return the token of an admin's key."""
    shop, stored = folder / "shop.csv", {"db": target, **QUIET}
    rows = pd.read_csv(shop, dtype={"branch": "str"})
    weighted = rows.assign(worth=1 + rows.index % 3, customer=rows.index // 4)
    weighted.to_csv(folder / "weighted.csv", index=False)
    tune(shop, name="blend", n_trials=4, metric="f1", **SOLD, **stored)
    tune(shop, name="dated", model="linear", n_trials=2, time_column="day", **PRICE, **stored)
    columns = {"weight": "worth", "group": "customer"}
    tune(
        folder / "weighted.csv",
        name="weighted",
        model="tree",
        n_trials=2,
        **columns,
        **PRICE,
        **stored,
    )
    tune(folder / "small.csv", name="nested", model="knn", n_trials=2, **PRICE, **stored)
    tune(shop, name="renewed", from_job="nested", n_trials=2, **stored)

    def kill(bar, study):
        if study.trials_done == 4:
            raise common.Killed

    with mock.patch.object(ProgressBar, "update", kill), suppress(common.Killed):
        tune(shop, name="interrupted", n_trials=common.MORE_TRIALS, **PRICE, **stored)

    curves = Study(common.SPACE, n_trials=14, max_steps=8, seed=0, db=target, name="curves")
    curves.optimize(common.training, n_trials=10, progress=False)
    curves.report(curves.ask(), -9.0, step=1)
    common.two_objectives(db=target, name="front")
    space = json.dumps({"x": common.SPACE["x"]})
    words = ["--space", space, "--minimize", "loss", "--trials", 3, "--seed", 0, "--db", target]
    common.command("run", *words, "--name", "command", "--", "echo", "loss={x}")

    http = common.service(target)
    common.start_searches(http, target)
    token = http.post("/keys", json={"name": "admin", "role": "admin"}).json()["token"]
    http = common.service(target, token)
    for role in ("member", "viewer"):
        http.post("/keys", json={"name": role, "role": role}).raise_for_status()
    http.post(
        "/datasets", files={"file": ("waits.parquet", (folder / "waits.parquet").read_bytes())}
    )
    jobs = {job["name"]: job["id"] for job in http.get("/jobs").json()["items"]}
    for name, job in [("sales", "blend"), *(("prices", j) for j in ("dated", "nested", "renewed"))]:
        http.put(f"/models/{name}", json={"job": jobs[job]}).raise_for_status()
    http.post("/models/prices/rollback").raise_for_status()
    return token


def save_models(folder, scratch):
    rows = pd.read_csv(folder / "shop.csv", dtype={"branch": "str"})
    few, jobs = rows[:60], {}
    for family in FAMILIES + [name for name in OPTIONAL_FAMILIES if find_spec(name)]:
        jobs[f"{family}-sold"] = few, {"model": family, "verdict": False, **SOLD}
        jobs[f"{family}-price"] = few, {"model": family, "folds": 2, **PRICE}
    jobs |= {
        "blend-sold": (rows, {"n_trials": 4, **SOLD}),
        "blend-price": (rows, {"n_trials": 4, **PRICE}),
        "blend-town": (rows, {"n_trials": 4, "target": "town", "metric": "balanced_accuracy"}),
        "scikit-learn-boosting": (
            few,
            {"model": "boosting", "space": {"max_iter": Int(5, 9)}, **PRICE},
        ),
        "floored": (
            few.assign(price=few["price"].abs()),
            {"model": "linear", "metric": "neg_mean_squared_log_error", **PRICE},
        ),
    }
    for name, (table, settings) in jobs.items():
        result = tune(table, **{"n_trials": 1} | settings, **QUIET)
        assert len(result.blend) > 1 or not name.startswith("blend")
        joblib.dump(result.model, folder / f"{name}.joblib", compress=9)
    result = tune(rows, n_trials=2, **PRICE, **QUIET)
    (folder / "result.pickle").write_bytes(pickle.dumps(result))
    (folder / "front.pickle").write_bytes(pickle.dumps(common.two_objectives()))
