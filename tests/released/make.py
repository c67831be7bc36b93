"""Store one of everything with a released commit, and note what that commit makes of it.

    python tests/released/make.py COMMIT FOLDER

It needs git, this repository's history and, for the dump, Postgres. The script starts itself again
with the release's code in front, so the names that it imports are those of the release.
"""

import gc
import gzip
import io
import json
import os
import pickle
import platform
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import warnings
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.svm import SVC

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = ["linear", "svm", "knn", "tree", "forest", "boosting", "mlp"]
IRIS = load_iris(return_X_y=True)
SPACE = {
    "x": {"type": "float", "low": 0, "high": 5},
    "shape": {"type": "categorical", "choices": [None, True, "wide"]},
}
MORE_TRIALS = 9
"""The total with which each table job is resumed."""


def versions():
    """What the pickles, and the digest of a stored search, depend on."""
    libraries = {name: version(name) for name in ("joblib", "numpy", "pandas", "scipy")}
    minor = {
        name: ".".join(number.split(".")[:2])
        for name, number in (libraries | {"python": platform.python_version()}).items()
    }
    return minor | {"scikit-learn": version("scikit-learn")}


def objective(x, shape):
    return -((x - 2) ** 2) - (shape is None)


def drive(study, trials):
    for _ in range(trials):
        trial = study.ask()
        study.tell(trial, objective(**trial.params))
    return study


def search(**options):
    from tuner import PSOSearchCV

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


def tune(db, file, killed_after=None, **settings):
    from tuner.jobs.create import TableFile, draft_job, start_here
    from tuner.jobs.run import Runner
    from tuner.jobs.settings import TuneSettings
    from tuner.tables.options import ReadingOptions

    def on_trial(study):
        if study.trials_done == killed_after:
            raise Killed

    table = TableFile.read(file.name, file.read_bytes(), ReadingOptions())
    claim = start_here(db, table, draft_job(table, TuneSettings(seed=0, **settings)))
    with suppress(Killed):
        Runner(1, on_trial=on_trial).run(claim, table)
    return claim.job.id


def fill(target, folder):
    from unittest import mock

    from fastapi.testclient import TestClient

    from tuner import Study
    from tuner.api.app import create_app
    from tuner.evaluation.folds import CrossValidation
    from tuner.store.database import Database

    db, shop = Database(target), folder / "shop.csv"
    sold = {"target": "sold", "drop": ["price"], "metric": "f1"}
    price = {"target": "price", "n_trials": 3}
    tune(db, shop, name="finished", model="svm", n_trials=6, **sold)
    tune(db, shop, name="interrupted", model="tree", n_trials=MORE_TRIALS, killed_after=4, **sold)
    illegal = {"max_depth": {"type": "int", "low": -20, "high": -1}}
    tune(db, shop, name="failed", model="tree", space=illegal, **price)
    tune(db, folder / "waits.parquet", name="durations", model="linear", **price)
    tune(db, folder / "sites.xlsx", name="merged cells", model="knn", **price)

    study = drive(Study(SPACE, n_trials=10, seed=0, db=target, name="study"), 5)
    study.tell(study.ask(), error="no luck")
    study.ask()
    del study
    gc.collect()  # whoever held the open trial and the interrupted job is now gone
    with db.write() as connection:  # and their leases have run out since
        for table in ("tuner_jobs", "tuner_trials"):
            connection.exec_driver_sql(f"UPDATE {table} SET lease_until = lease_until - 3600")

    http = TestClient(create_app(db), "http://127.0.0.1/api/v1")
    http.post("/datasets", files={"file": ("small.csv", (folder / "small.csv").read_bytes())})
    request = {"space": SPACE, "n_trials": 8, "seed": 0, "name": "remote", "join": True}
    remote = http.post("/jobs", json=request).json()["id"]
    for _ in range(4):
        tell_next(http, remote)

    def fit(work, params, fold):
        fits.append(fold)
        if len(fits) == 14:
            raise KeyboardInterrupt
        return real_fit(work, params, fold)

    fits, real_fit = [], CrossValidation.fit
    with mock.patch.object(CrossValidation, "fit", fit):
        search(db=target, name="search").fit(*IRIS)
    return http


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
    return {"datasets": datasets, "jobs": jobs}


def go_on(http, target):
    """Resume everything that can be resumed."""
    from tuner import Study
    from tuner.cli.main import main

    jobs = {job["name"]: job for job in http.get("/jobs").json()["items"]}
    for job in jobs.values():
        if job["kind"] == "table":
            words = ["resume", job["id"], "--trials", MORE_TRIALS, "--workers", 1, "--db", target]
            argv = mock.patch.object(sys, "argv", ["tuner", *map(str, words)])
            with argv, suppress(SystemExit):  # what came of it is in the database
                main()
    drive(Study(SPACE, db=target, name="study"), 4)
    for _ in range(4):
        tell_next(http, jobs["remote"]["id"])
    search(db=target, name="search").fit(*IRIS)


def save_models(folder, scratch):
    import joblib

    from tuner.jobs.views import model_file
    from tuner.store.database import Database

    db, rows, expected = Database(scratch / "models.db"), pd.read_csv(folder / "shop.csv"), {}
    for family in FAMILIES:
        for target, other in [("sold", "price"), ("price", "sold")]:
            settings = {"target": target, "drop": [other], "model": family, "n_trials": 1}
            path = folder / f"{family}-{target}.joblib"
            path.write_bytes(model_file(db, tune(db, folder / "small.csv", **settings)))
            model = joblib.load(path)
            expected[path.name] = {
                method: getattr(model, method)(rows[-20:]).tolist()
                for method in ("predict", "predict_proba")
                if hasattr(model, method)
            }
    return expected


def save_pickles(folder):
    from tuner import Study

    fitted, study = search().fit(*IRIS), drive(Study(SPACE, n_trials=9, seed=0), 5)
    (folder / "search.pickle").write_bytes(pickle.dumps(fitted))
    (folder / "study.pickle").write_bytes(pickle.dumps(study))
    return {
        "best_params": fitted.best_params_,
        "best_score": fitted.best_score_,
        "status": list(fitted.cv_results_["status"]),
        "predictions": fitted.predict(IRIS[0]).tolist(),
        "study_xs": [trial.params["x"] for trial in drive(study, 4).trials],
    }


def make(folder, scratch):
    sys.path.append(str(ROOT / "tests" / "support"))
    from postgres import Postgres, find_programs

    warnings.simplefilter("ignore")
    socket.gethostname = lambda: "example"  # it is stored as part of a job's owner
    write_tables(folder)
    expected = {"models": save_models(folder, scratch), "pickles": save_pickles(folder)}

    live = scratch / "live.db"
    http = fill(live, folder)
    expected["sqlite"] = contents(http, folder)
    with closing(sqlite3.connect(live)) as connection:
        connection.execute("VACUUM INTO ?", [str(scratch / "copy.db")])
    (folder / "sqlite.db.gz").write_bytes(gzip.compress((scratch / "copy.db").read_bytes()))
    go_on(http, live)
    expected["resumed"] = contents(http, folder)

    if programs := find_programs():
        server = Postgres(programs)
        try:
            url = server.new_database()
            expected["postgres"] = contents(fill(url, folder), folder)
            dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", url])
        finally:
            server.remove()
        # Commands for psql, which differ between its versions, are not part of the data.
        lines = [line for line in dump.splitlines() if not line.startswith(b"\\")]
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(b"\n".join(lines)))
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
    (folder / "versions.json").write_text(json.dumps(versions(), indent=2) + "\n")


def make_with(commit, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch, filter="data")
        for package in ("api", "migrations"):  # as they are installed
            shutil.move(Path(scratch, package), Path(scratch, "tuner"))
        command = [sys.executable, __file__, "--with-this-code", folder.resolve()]
        environment = os.environ | {"PYTHONPATH": scratch, "OMP_NUM_THREADS": "1"}
        subprocess.run(command, cwd=scratch, env=environment, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--with-this-code":
        make(Path(sys.argv[2]), Path.cwd())
    else:
        make_with(sys.argv[1], Path(sys.argv[2]))
