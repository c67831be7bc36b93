"""What the releases' fixtures share: their tables, and the calls that read and resume them.

These run under a release's code as well as today's, so they keep to public interfaces.
"""

import gc
import sys
from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tuner import PSOSearchCV, Study
from tuner.api.app import create_app
from tuner.cli.main import main
from tuner.store.database import Database

IRIS = load_iris(return_X_y=True)
SPACE = {
    "x": {"type": "float", "low": 0, "high": 5},
    "shape": {"type": "categorical", "choices": [None, True, "wide"]},
}
MORE_TRIALS = 9
"""The total with which each table job is resumed."""


def objective(x, shape):
    return -((x - 2) ** 2) - (shape is None)


def training(x, shape):
    for step in range(1, 9):
        yield objective(x, shape) - 4 / step


def trade_off(x, shape):
    return {"gain": objective(x, shape), "cost": x}


def drive(study, trials):
    for _ in range(trials):
        trial = study.ask()
        study.tell(trial, objective(**trial.params))
    return study


def two_objectives(**stored):
    directions = {"gain": "maximize", "cost": "minimize"}
    study = Study(SPACE, direction=directions, n_trials=9, seed=0, **stored)
    study.optimize(trade_off, n_trials=6, progress=False)
    return study


def search(**options):
    space = {"C": stats.loguniform(1e-2, 1e2), "kernel": ["rbf", "poly"]}
    return PSOSearchCV(SVC(), space, n_iter=8, cv=3, random_state=0, **options)


def write_tables(folder):
    """Each file has something that later releases read in another way."""
    import openpyxl

    rng, rows = np.random.default_rng(0), 320
    size, age = rng.normal(size=(2, rows)).round(2)
    town = rng.choice(["Köln", "Sète", "Oslo"], rows)
    signal = size + age * (town == "Oslo") + rng.normal(scale=0.5, size=rows)
    table = pd.DataFrame({"size": size, "age": np.where(age > 1.5, np.nan, age), "town": town})
    table["branch"] = rng.choice(["01", "02", "10"], rows)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D")
    table["price"] = signal.round(2)
    table["sold"] = np.where(signal + rng.normal(size=rows) > 1.2, "gone", "here")
    table.to_csv(folder / "shop.csv", index=False)
    table[:60].to_csv(folder / "small.csv", index=False)

    wait = pd.to_timedelta(rng.integers(1, 9, size=rows), "min")
    waits = table[["size"]].assign(wait=wait, price=(signal + wait.seconds / 60).round(2))
    waits[:60].to_parquet(folder / "waits.parquet")

    book = openpyxl.Workbook()
    book.active.append(["site", "size", "price"])
    for row in range(60):
        book.active.append([f"site {row // 10}", size[row], round(signal[row] + row // 10, 2)])
    for first in range(2, 62, 10):
        book.active.merge_cells(f"A{first}:A{first + 9}")
    book.save(folder / "sites.xlsx")


class Killed(BaseException):
    pass


def service(target, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(create_app(Database(target)), "http://127.0.0.1/api/v1", headers=headers)


def command(*words):
    """Run `tuner` in this process. What came of it is in the database."""
    with mock.patch.object(sys, "argv", ["tuner", *map(str, words)]), suppress(SystemExit):
        main()


def end_leases(target):
    """Make it so that whoever held a job or an open trial went away an hour ago."""
    gc.collect()
    with Database(target).write() as connection:
        for table in ("tuner_jobs", "tuner_trials"):
            connection.exec_driver_sql(f"UPDATE {table} SET lease_until = lease_until - 3600")


def start_searches(http, target):
    """Leave a study, a remote study and a `PSOSearchCV` half done."""
    study = drive(Study(SPACE, n_trials=10, seed=0, db=target, name="study"), 5)
    study.tell(study.ask(), error="no luck")
    study.ask()
    request = {"space": SPACE, "n_trials": 8, "seed": 0, "name": "remote", "join": True}
    remote = http.post("/jobs", json=request).json()["id"]
    for _ in range(4):
        tell_next(http, remote)

    def fit(*arguments, **options):
        fits.append(None)
        if len(fits) == 14:
            raise KeyboardInterrupt
        return real_fit(*arguments, **options)

    fits, real_fit = [], SVC.fit
    with mock.patch.object(SVC, "fit", fit):
        search(db=target, name="search").fit(*IRIS)


def tell_next(http, job):
    trial = http.post(f"/jobs/{job}/ask").json()
    result = {"score": objective(**trial["params"])}
    http.post(f"/jobs/{job}/trials/{trial['number']}/tell", json=result).raise_for_status()


def contents(http, folder):
    """All that the service tells of a database."""
    datasets = http.get("/datasets").json()["items"]
    files = {dataset["id"]: folder / dataset["name"] for dataset in datasets}
    jobs = {}
    for job in http.get("/jobs").json()["items"]:
        found = jobs[job["name"]] = {"job": job}
        found["trials"] = http.get(f"/jobs/{job['id']}/trials").json()["items"]
        if job["model_trial"] is not None:
            upload = {"file": files[job["dataset"]].read_bytes()}
            reply = http.post(f"/jobs/{job['id']}/predict", files=upload).json()
            found["predictions"] = reply["predictions"][:40]
            found["probabilities"] = (reply["probabilities"] or [])[:40]
        if job.get("importance"):  # the first release had none of this
            found["errors"] = http.get(f"/jobs/{job['id']}/errors").json()
            with_ends = http.post(f"/jobs/{job['id']}/predict?interval=0.8", files=upload).json()
            found["ends"] = [with_ends.get(end, [])[:40] for end in ("low", "high")]
        if isinstance(job["direction"], dict):
            found["front"] = http.get(f"/jobs/{job['id']}/front").json()["items"]
    published = http.get("/models").json().get("items", [])
    upload = {"file": (folder / "small.csv").read_bytes()}
    served = [http.post(f"/models/{each['name']}/predict", files=upload) for each in published]
    return {
        "datasets": datasets,
        "jobs": jobs,
        "keys": http.get("/keys").json().get("items", []),
        "published": published,
        "served": [reply.json()["predictions"] for reply in served],
    }


def go_on(http, target):
    """Resume everything that can be resumed."""
    jobs = {job["name"]: job for job in http.get("/jobs").json()["items"]}
    for job in jobs.values():
        if job["kind"] == "table":
            command("resume", job["id"], "--trials", MORE_TRIALS, "--workers", 1, "--db", target)
    drive(Study(SPACE, db=target, name="study"), 4)
    for _ in range(4):
        tell_next(http, jobs["remote"]["id"])
    search(db=target, name="search").fit(*IRIS)
    if "curves" in jobs:
        Study.load(target, "curves").optimize(training, progress=False)
        Study.load(target, "front").optimize(trade_off, progress=False)


def answers(model, rows, methods=("predict", "predict_proba", "predict_interval")):
    """All that a saved model says of some rows."""
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}
