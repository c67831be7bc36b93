"""From a table to a verdict, and from the model to predictions."""

import io

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from tuner.api.app import create_app

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner import Categorical, Study
from tuner.engine.trial import Outcome
from tuner.store.database import Database

pytestmark = pytest.mark.xdist_group("results")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    db = tmp_path_factory.mktemp("tuned") / "tuned.db"
    return db, tuner(
        "tune", PENGUINS, "--target", "species", "--trials", 9, "--seed", 0, "--db", db, "--json"
    ).json


def test_auto_tries_every_family_and_shows_the_winner_as_code(tuned):
    db, job = tuned
    assert len(job["families"]) == 7
    assert (job["families"][0]["model"], job["families"][0]["score"]) == (
        job["best"]["params"]["model"],
        job["best"]["score"],
    )
    assert job["verdict"]["tuned"] > 0.9 > 0.5 > job["verdict"]["dummy"]
    shown = tuner("show", 1, "--db", db).stdout
    assert all(
        part in shown for part in (job["verdict"]["sentence"], job["code"], "the search's own")
    )
    names = {}
    exec(job["code"], names)
    penguins = pd.read_csv(PENGUINS).dropna()
    X = penguins.select_dtypes("number")
    assert names["model"].fit(X, penguins["species"]).score(X, penguins["species"]) > 0.9


def test_every_door_and_every_saved_form_gives_the_same_predictions(tuned, tmp_path):
    db, penguins = tuned[0], pd.read_csv(PENGUINS)
    expected = tuner("predict", 1, PENGUINS, "--db", db, "--json").json
    assert (penguins["species"] == expected["predictions"]).mean() > 0.95
    other = penguins.iloc[:, :0:-1].assign(note="=1+1", loss=-1.5)
    other.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    other.to_excel(tmp_path / "new.xlsx", index=False, startrow=2)
    other.to_parquet(tmp_path / "new.parquet")
    http = TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")
    for path in tmp_path.glob("new.*"):
        assert http.post("/jobs/1/predict", files={"file": path.read_bytes()}).json() == expected
    rows = other.astype(object).where(other.notna(), None).to_dict("records")
    assert http.post("/jobs/1/predict", json={"rows": rows}).json() == expected

    written = pd.read_csv(
        io.StringIO(tuner("predict", 1, tmp_path / "new.parquet", "--db", db).stdout)
    )
    assert list(written["prediction"]) == expected["predictions"]
    assert written.filter(like="probability_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert (written["note"][0], written["loss"][0]) == ("'=1+1", -1.5)

    for change, message in [
        ({"island": None}, None),
        ({"year": "soon"}, "'soon' in column 'year'"),
    ]:
        reply = http.post("/jobs/1/predict", json={"rows": [rows[0] | change]})
        assert reply.is_success if message is None else message in reply.json()["detail"]
    assert (
        "missing columns 'island'"
        in http.post("/jobs/1/predict", json={"rows": [{"year": 1}]}).text
    )


def test_random_labels_score_near_chance_and_claim_no_gain(sqlite, tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "noise.csv"
    pd.DataFrame(rng.normal(size=(600, 5))).assign(y=rng.choice(["a", "b"], 600)).to_csv(
        file, index=False
    )
    job = tuner(
        "tune", file, *"--target y --model knn --trials 20 --seed 0 --json --db".split(), sqlite
    ).json
    assert job["verdict"]["tuned"] == pytest.approx(0.5, abs=0.12)
    assert (job["verdict"]["conclusion"], job["verdict"]["rows"]) == ("no_gain", 120)
    assert "is the total" in tuner("resume", 1, "--trials", 5, "--db", sqlite).stderr
    again = tuner("resume", 1, "--trials", 22, "--db", sqlite, "--json").json["verdict"]
    assert (again["uses"], again["default"]) == (2, job["verdict"]["default"])


def test_a_time_budget_ends_with_a_model(sqlite):
    job = tuner(
        "tune",
        PENGUINS,
        *"--target sex --model tree --time 3 --swarm topology=ring --json --db".split(),
        sqlite,
    ).json
    assert (job["status"], job["stop_reason"], job["swarm"]["topology"]) == (
        "succeeded",
        "time_budget",
        "ring",
    )
    assert job["verdict"]["tuned"] > 0.6


def test_exported_trials_hold_no_formula(sqlite, tmp_path):
    study = Study({"c": Categorical(["@SUM(A1)"]), "n": Categorical([-2])}, db=sqlite)
    study.tell(study.ask(), error="=cmd|'/c calc'!A0")
    tuner("trials", 1, "--db", sqlite, "--output", tmp_path / "trials.csv")
    row = pd.read_csv(tmp_path / "trials.csv").iloc[0]
    assert (row["param_c"], row["error"][:2], row["param_n"]) == ("'@SUM(A1)", "'=", -2)


def test_exported_fold_scores_stand_in_the_columns_of_their_folds(sqlite, tmp_path):
    study = Study({"c": Categorical([1])}, db=sqlite)
    study.finish(study.ask(), Outcome("pruned", folds=[1, 3], fold_scores=[0.25, 0.5]))
    tuner("trials", 1, "--db", sqlite, "--output", tmp_path / "trials.csv")
    row = pd.read_csv(tmp_path / "trials.csv").iloc[0]
    assert row.filter(like="fold_").dropna().to_dict() == {"fold_1": 0.25, "fold_3": 0.5}


def test_inspect_reads_a_workbook_and_parquet_as_it_reads_csv(tmp_path):
    table = pd.read_csv(PENGUINS).assign(day=pd.date_range("2020-01-01", periods=344))
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_excel(tmp_path / "t.xlsx", index=False)
    table.astype({"island": "category"}).sample(frac=1, random_state=0).to_parquet(
        tmp_path / "t.parquet"
    )
    first, *others = (
        tuner("inspect", path, "--json").json["columns"] for path in tmp_path.iterdir()
    )
    assert others == [first, first]
    assert "2020-01-01 to 2020-12-09" in tuner("inspect", tmp_path / "t.xlsx").stdout

    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        table.to_excel(book, sheet_name="Old", index=False)
        table[:9].to_excel(book, sheet_name="New", index=False)
    assert "Old, New. Choose one with --sheet" in tuner("inspect", tmp_path / "two.xlsx").stderr
    assert tuner("inspect", tmp_path / "two.xlsx", "--sheet", "New", "--json").json["rows"] == 9
    for name in ("t.xlsx", "t.parquet"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:999])
        assert "damaged" in tuner("inspect", tmp_path / name).stderr
