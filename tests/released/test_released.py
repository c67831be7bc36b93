"""What a release stored still opens, predicts the same and goes on as it would have."""

import gzip
import io
import json
import pickle
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psycopg
import pytest

from tests.released import common, make
from tests.support import repeatable
from tuner import ConflictError, tune
from tuner.jobs.service import Service
from tuner.store.database import Database

JOBS = {"64c413f": 8, "d25412d": 12}
"""How many each released commit stored."""
MODELS = {"64c413f": 14, "d25412d": 21}
"""How many it saved, without those of the libraries that are optional."""
WITHDRAWN = {"code"}
"""Fields that the changelog says are gone."""


@pytest.fixture(scope="module", params=JOBS)
def commit(request):
    return request.param


@pytest.fixture(scope="module")
def folder(commit, tmp_path_factory):
    kept = Path(__file__).parent / commit
    if json.loads((kept / "versions.json").read_text()) == make.versions():
        return kept
    made = tmp_path_factory.mktemp("released")  # a pickle loads only in the versions that wrote it
    make.make_with(commit, made)
    return made


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))


def assert_holds(found, expected, where=""):
    """All that was there is there still. A later release may have added fields."""
    if isinstance(expected, dict):
        for key in expected.keys() - WITHDRAWN:
            assert_holds(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list) and {*map(type, expected)} == {float}:
        # Processors and library versions round 32-bit sums differently, by a share of their terms.
        rounding = 32 * np.finfo("float32").eps * np.abs(expected).mean()
        assert found == pytest.approx(expected, abs=rounding, rel=1e-6), where
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert found == (pytest.approx(expected) if type(expected) is float else expected), where


def test_a_database_opens_whole_and_everything_in_it_goes_on(db, commit, folder, expected):
    kind = "postgres" if "://" in db else "sqlite"
    if kind == "sqlite":
        Path(db).write_bytes(gzip.decompress((folder / "sqlite.db.gz").read_bytes()))
    else:
        with psycopg.connect(db) as connection:
            connection.execute(gzip.decompress((folder / "postgres.sql.gz").read_bytes()))
    token = expected[kind].get("token")
    http = common.service(db, token)

    found = common.contents(http, folder) | {"token": token}
    assert len(found["jobs"]) == JOBS[commit]
    assert found["jobs"]["interrupted"]["job"]["interrupted"]
    assert_holds(found, expected[kind])
    judged = next(each["job"]["id"] for each in found["jobs"].values() if each["job"]["verdict"])
    assert "Resume it with one more trial" in http.get(f"/jobs/{judged}/held-out").text
    ids = [each["job"]["id"] for each in found["jobs"].values()]
    compared = "&".join(f"job={job}" for job in ids[:12])
    for path in (f"/jobs/{judged}", f"/compare?{compared}"):
        assert http.get(http.base_url.join(path)).is_success

    common.go_on(http, db)
    resumed = common.contents(http, folder)["jobs"]
    assert resumed.keys() == found["jobs"].keys()
    for name, then in expected["resumed"]["jobs"].items():
        now = resumed[name]
        for field in ("status", "space", "trials_done"):
            assert now["job"][field] == then["job"][field], (name, field)
        if now["job"]["kind"] == "table":
            # It goes on with today's preprocessing, schedule and rounds, and so other scores.
            stored = found["jobs"][name]["trials"]
            ended = [trial for trial in stored if trial["status"] != "running"]
            by_number = {trial["number"]: trial for trial in now["trials"]}
            for old in ended:
                new = by_number[old["number"]]
                is_rescored = "earlier_score" in new["notes"]
                assert new["params"] == old["params"]
                assert new["notes"]["earlier_score"] == old["score"] if is_rescored else new == old
            if commit == "64c413f" and (best := now["job"]["best"]) and best["number"] < len(ended):
                assert "earlier_score" in best["notes"], name
            assert now["job"]["model_trial"] == (now["job"]["best"] or {}).get("number")
            assert len(now.get("predictions", [])) == len(then.get("predictions", []))
            continue
        assert_holds(repeatable(now["trials"]), repeatable(then["trials"]), name)


def test_a_stored_jobs_script_predicts_as_its_model_does(folder, expected, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (db := tmp_path / "old.db").write_bytes(gzip.decompress((folder / "sqlite.db.gz").read_bytes()))
    service = Service(Database(str(db)))
    jobs = [
        each["job"]["id"] for each in expected["sqlite"]["jobs"].values() if "predictions" in each
    ]
    assert jobs
    for job in jobs:
        service.script(job).save(tmp_path / "train.py")
        script = runpy.run_path(str(tmp_path / "train.py"))
        is_copied = (tmp_path / script["TABLE"]).exists()
        table = script["read_table"]((tmp_path if is_copied else folder) / script["TABLE"])
        found = script["predict"](script["train"](table), table)
        model = joblib.load(io.BytesIO(service.model_file(job)))
        wanted = pd.DataFrame({"prediction": model.predict(table)})
        if hasattr(model, "predict_proba"):
            wanted[found.columns[1:]] = model.predict_proba(table)
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-4, atol=1e-4, obj=f"Job {job}")


def test_a_saved_model_of_each_family_predicts_the_same(commit, folder, expected):
    rows = pd.read_csv(folder / "shop.csv")[-20:]
    assert len(expected["models"]) >= MODELS[commit]
    for name, answers in expected["models"].items():
        model = joblib.load(folder / name)
        assert_holds(common.answers(model, rows, methods=answers), answers, name)
        assert np.isfinite(model.fit(rows, rows[model.target]).score(rows, rows[model.target]))


@pytest.mark.filterwarnings("ignore:Column")
def test_a_saved_model_of_each_family_explains_a_row_and_says_what_it_lacks(folder, expected):
    table = pd.read_csv(folder / "shop.csv")
    for name in expected["models"]:
        model, row = joblib.load(folder / name), table[-1:]
        with pytest.warns(UserWarning, match="without typical rows"):
            total = model.explain(row).sum(axis=1).item()
        outputs = getattr(model, "predict_proba", model.predict)(row)
        assert np.isclose(outputs, total, atol=1e-5).any(), name
    model = joblib.load(folder / "linear-price.joblib")
    base = model.explain(row, background=table)["base"].item()
    assert base == pytest.approx(model.predict(table).mean(), abs=0.1 * table["price"].std())


def test_a_pickled_search_and_study_load_and_go_on(folder, expected):
    search, study = (
        pickle.loads((folder / f"{name}.pickle").read_bytes()) for name in ("search", "study")
    )
    assert (study.trials_done, search.study_.trials_done) == (5, 8)
    for fitted in (lambda: search, lambda: search.fit(*common.IRIS)):
        found = {
            "best_params": fitted().best_params_,
            "best_score": search.best_score_,
            "status": list(search.cv_results_["status"]),
            "predictions": search.predict(common.IRIS[0]).tolist(),
            "study_xs": [t.params["x"] for t in common.drive(study, 9 - study.trials_done).trials],
        }
        assert_holds(found, expected["pickles"])


@pytest.mark.parametrize("commit", ["d25412d"], indirect=True)
def test_a_pickled_study_of_several_objectives_goes_on_as_an_unbroken_one(folder):
    study = pickle.loads((folder / "front.pickle").read_bytes())
    assert study.trials_done == 6
    unbroken = common.two_objectives()
    for each in (study, unbroken):
        each.optimize(common.trade_off, progress=False)
    assert [(t.params, t.scores) for t in study.front] == [
        (t.params, t.scores) for t in unbroken.front
    ]


@pytest.mark.parametrize("commit", ["d25412d"], indirect=True)
def test_a_pickled_result_prints_predicts_and_can_be_renewed(folder):
    result = pickle.loads((folder / "result.pickle").read_bytes())
    rows = pd.read_csv(folder / "shop.csv", dtype={"branch": "str"})
    assert result.verdict.sentence in repr(result)
    assert result.model.score(rows, rows["price"]) > result.verdict.dummy + 0.3
    with pytest.raises(ConflictError, match=r"earlier release.*Tune again"):
        result.slices("branch")
    renewed = tune(rows, from_job=result, n_trials=1, workers=1, progress=False)
    assert renewed.study.trials[0].params == result.study.trials[result.blend[0].trial].params
