"""What a release stored still opens, predicts the same and goes on as it would have."""

import gzip
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psycopg
import pytest
from fastapi.testclient import TestClient

from tests.released import make
from tests.support import repeatable
from tuner.api.app import create_app
from tuner.store.database import Database

pytestmark = pytest.mark.xdist_group("released")

COMMITS = ["64c413f"]
WITHDRAWN = {"code"}
"""Fields that the changelog says are gone."""


@pytest.fixture(scope="module", params=COMMITS)
def folder(request, tmp_path_factory):
    kept = Path(__file__).parent / request.param
    if json.loads((kept / "versions.json").read_text()) == make.versions():
        return kept
    made = tmp_path_factory.mktemp("released")  # a pickle loads only in the versions that wrote it
    make.make_with(request.param, made)
    return made


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))


def assert_holds(found, expected, where=""):
    """All that was there is there still. A later release may have added fields."""
    if isinstance(expected, dict):
        for key in expected.keys() - WITHDRAWN:
            assert_holds(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert found == (pytest.approx(expected) if type(expected) is float else expected), where


def test_a_database_opens_whole_and_everything_in_it_goes_on(db, folder, expected):
    kind = "postgres" if "://" in db else "sqlite"
    if kind == "sqlite":
        Path(db).write_bytes(gzip.decompress((folder / "sqlite.db.gz").read_bytes()))
    else:
        with psycopg.connect(db) as connection:
            connection.execute(gzip.decompress((folder / "postgres.sql.gz").read_bytes()))
    http = TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")

    found = make.contents(http, folder)
    assert len(found["jobs"]) == 8
    assert found["jobs"]["interrupted"]["job"]["interrupted"]
    assert_holds(found, expected[kind])

    make.go_on(http, db)
    resumed = make.contents(http, folder)["jobs"]
    assert resumed.keys() == found["jobs"].keys()
    for name, then in expected["resumed"]["jobs"].items():
        now = resumed[name]
        assert_holds(repeatable(now["trials"]), repeatable(then["trials"]), name)
        for field in ("status", "space", "trials_done", "model_trial"):
            assert now["job"][field] == then["job"][field], (name, field)
        for field in then.keys() & {"predictions", "probabilities"}:
            assert_holds(now[field], then[field], name)


def test_a_saved_model_of_each_family_predicts_the_same(folder, expected):
    rows = pd.read_csv(folder / "shop.csv")[-20:]
    assert len(expected["models"]) == 14
    for name, answers in expected["models"].items():
        model = joblib.load(folder / name)
        for method, answer in answers.items():
            assert_holds(getattr(model, method)(rows).tolist(), answer, name)
        assert np.isfinite(model.fit(rows, rows[model.target]).score(rows, rows[model.target]))


def test_a_pickled_search_and_study_load_and_go_on(folder, expected):
    search, study = (
        pickle.loads((folder / f"{name}.pickle").read_bytes()) for name in ("search", "study")
    )
    assert (study.trials_done, search.study_.trials_done) == (5, 8)
    for fitted in (lambda: search, lambda: search.fit(*make.IRIS)):
        found = {
            "best_params": fitted().best_params_,
            "best_score": search.best_score_,
            "status": list(search.cv_results_["status"]),
            "predictions": search.predict(make.IRIS[0]).tolist(),
            "study_xs": [t.params["x"] for t in make.drive(study, 9 - study.trials_done).trials],
        }
        assert_holds(found, expected["pickles"])
