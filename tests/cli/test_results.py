"""From a table to a verdict, and from the model to predictions."""

import errno
import io
import json
import os
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS, drive
from tests.support.processes import tuner
from tuner import Categorical, Study
from tuner.api.app import create_app
from tuner.engine.trial import Outcome
from tuner.errors import TakenOverError
from tuner.jobs.resume import take_over
from tuner.jobs.run import run_job
from tuner.models.families import FAMILY_NAMES
from tuner.store.database import Database
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.settings import Budget


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    db = tmp_path_factory.mktemp("tuned") / "tuned.db"
    options = ["--target", "species", "--trials", 18, "--folds", 2, "--seed", 0, "--json"]
    return db, tuner("tune", PENGUINS, *options, "--db", db).json


def test_auto_tries_every_family_and_shows_the_winners_settings(tuned):
    db, job = tuned
    assert {family["model"] for family in job["families"]} == set(FAMILY_NAMES)
    assert (job["families"][0]["model"], job["families"][0]["score"]) == (
        job["best"]["params"]["model"],
        job["best"]["score"],
    )
    assert job["verdict"]["tuned"] > 0.9 > 0.5 > job["verdict"]["dummy"]
    shown = tuner("show", 1, "--db", db).stdout
    assert all(part in shown for part in (job["verdict"]["sentence"], "the search's own"))
    assert f"because {job['task_reason']}" in shown
    for name, value in job["best"]["params"].items():
        written = re.search(rf"^  {name} = (.*)", shown, re.MULTILINE)[1]
        is_number = isinstance(value, float)
        assert float(written) == pytest.approx(value) if is_number else written == str(value)
    assert "import" not in shown


def test_a_column_that_is_new_to_the_model_is_named_through_every_interface(tuned, tmp_path):
    file, db = tmp_path / "new.csv", tuned[0]
    rows = pd.read_csv(PENGUINS)[:3].assign(island="Île\r\nX: 1")
    rows.to_csv(file, index=False)
    note = "Column 'island' has a category that the model never saw in 3 of 3 rows"
    assert note in tuner("predict", 1, file, "--db", db).stderr
    http = TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")
    upload = {"file": file.read_bytes()}
    notes = http.post("/jobs/1/predict", files=upload).json()["notes"]
    header = http.post("/jobs/1/predict?format=csv", files=upload).headers["Tuner-Notes"]
    assert (note in notes[0], json.loads(header)) == (True, notes)
    with pytest.warns(UserWarning, match=note):
        joblib.load(io.BytesIO(http.get("/jobs/1/model").content)).predict(rows)


@pytest.mark.parametrize(
    "command", [["model", 1], ["trials", 1], ["report", 1], ["predict", 1, PENGUINS], ["resume", 1]]
)
def test_an_output_replaces_only_its_own_kind_and_only_whole(tuned, tmp_path, command, monkeypatch):
    def write(path):
        return tuner(*command, "--db", tuned[0], "--output", path)

    other, own = tmp_path / "other.csv", tmp_path / "own"
    other.write_text("a,b\n1,2\n")
    assert ("would overwrite" in write(other).stderr, other.read_text()) == (True, "a,b\n1,2\n")
    own.touch(0o600)
    assert (write(own).code, write(own).code, own.stat().st_mode & 0o777) == (0, 0, 0o600)

    def disk_is_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = own.stat().st_ino, own.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_is_full)
    assert f"No space left on device: {own}" in write(own).stderr
    assert (own.stat().st_ino, own.read_bytes()) == before
    assert sorted(tmp_path.iterdir()) == [other, own]


def test_tables_tell_the_best_scores_apart_and_mark_infeasible_trials(sqlite, tmp_path):
    study = Study({"x": Categorical([0, 1, 2])}, penalty=lambda p: p["x"] - 1, db=sqlite)
    drive(study, lambda x: [0.99997, 0.9999702, 1][x])
    shown = tuner("trials", 1, "--db", sqlite).stdout
    assert sorted(re.findall(r"(complete|infeasible) +(\S+)", shown)) == [
        ("complete", "0.99997"),
        ("complete", "0.9999702"),
        ("infeasible", "1"),
    ]
    for command in (["jobs"], ["show", 1]):
        assert "0.99997" in tuner(*command, "--db", sqlite).stdout
    tuner("trials", 1, "--db", sqlite, "--output", tmp_path / "trials.csv")
    worst = pd.read_csv(tmp_path / "trials.csv").set_index("param_x").loc[2]
    assert (worst["status"], worst["violation"]) == ("infeasible", 1)
    page = TestClient(create_app(Database(sqlite)), "http://127.0.0.1").get("/jobs/1/table").text
    assert ("<td>infeasible</td>" in page, "0.9999702" in page) == (True, True)


def test_a_name_that_several_jobs_have_is_refused_with_their_ids(sqlite):
    for _ in range(2):
        Study({"c": Categorical([1])}, db=sqlite)
    assert "The jobs 1, 2 are all named 'study'" in tuner("delete", "study", "--db", sqlite).stderr
    assert len(tuner("jobs", "--db", sqlite, "--json").json["items"]) == 2


def test_a_model_and_its_verdict_stay_until_better_founded_ones_replace_them(db):
    options = "--target sex --model tree --metric f1 --trials 2 --seed 0 --json --db".split()
    first = tuner("tune", PENGUINS, *options, db).json
    http = TestClient(create_app(Database(db)), "http://127.0.0.1/api/v1")
    model = http.get("/jobs/1/model").content
    assert f"a probability of {first['threshold']} or more" in tuner("show", 1, "--db", db).stdout

    def cancel_after_a_better_trial(study):
        if study.best.number != first["best"]["number"]:
            http.post("/jobs/1/cancel")

    lease = take_over(Database(db), 1, Budget(n_trials=500))
    with pytest.raises(TakenOverError, match="was cancelled"):
        run_job(lease, Resources(1), Listener(cancel_after_a_better_trial))
    cancelled = http.get("/jobs/1").json()
    assert (cancelled["status"], cancelled["verdict"]) == ("cancelled", first["verdict"])
    assert http.get("/jobs/1/model").content == model
    assert "tuner finish 1" in tuner("show", 1, "--db", db).stdout
    page = http.get("http://127.0.0.1/jobs/1").text
    assert all(words in page for words in ("Download the model", "Finish with", "rows that tuning"))

    finished = tuner("finish", 1, "--db", db, "--json").json
    assert (finished["status"], finished["trials_done"]) == ("succeeded", cancelled["trials_done"])
    assert (finished["model_trial"], finished["verdict"]["uses"]) == (finished["best"]["number"], 2)
    assert http.post("/jobs/1/finish").json() == finished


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
        *"--target sex --model tree --time 1 --swarm topology=ring --json --db".split(),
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
    study._state.tell(study.ask(), Outcome("pruned", folds=[1, 3], fold_scores=[0.25, 0.5]))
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
