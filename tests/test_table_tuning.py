"""`tune`, from Python."""

import re
import signal
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from jupyter_client.manager import run_kernel

from tests.support import PENGUINS
from tests.support.processes import tuner
from tests.support.service import stored_trials, trials_of
from tuner import Float, InputError, Int, plots, tune
from tuner.api.app import create_app
from tuner.jobs.results import load_model
from tuner.jobs.run import run_job
from tuner.store.database import Database
from tuner.store.leases import lease_next
from tuner.study.progress import ProgressBar
from tuner.tuning.resources import Listener, Resources

QUICK = {"model": "tree", "n_trials": 4, "seed": 0, "workers": 1}
FRAME = pd.read_csv(PENGUINS)


@pytest.fixture(scope="module")
def result():
    return tune(PENGUINS, "species", **QUICK)


def test_every_interface_gives_the_same_trials_verdict_and_model(result, sqlite, tmp_path):
    options = "--target species --model tree --trials 4 --seed 0 --workers 1".split()
    assert tuner("tune", PENGUINS, *options, "--db", sqlite).code == 0
    db = Database(sqlite)
    api = TestClient(create_app(db), "http://127.0.0.1/api/v1")
    dataset = api.post("/datasets", files={"file": ("p.csv", PENGUINS.read_bytes())}).json()["id"]
    job = {"dataset": dataset, "target": "species", "model": "tree", "n_trials": 4, "seed": 0}
    api.post("/jobs", json=job).raise_for_status()
    run_job(lease_next(db), Resources(1), Listener())
    stored = tune(FRAME, "species", db=sqlite, **QUICK)

    assert (result.study.id, stored.study.id, stored.verdict) == (None, 3, result.verdict)
    for job_id in (1, 2, 3):
        assert stored_trials(sqlite, job_id) == trials_of(result)
        assert api.get(f"/jobs/{job_id}").json()["verdict"] == result.verdict.model_dump()
        chances = load_model(db, job_id).predict_proba(FRAME)
        assert np.array_equal(chances, result.model.predict_proba(FRAME))


def test_a_frame_is_read_as_its_parquet_file_is(tmp_path):
    frame = FRAME.assign(
        day=pd.date_range("2020-01-01", periods=len(FRAME))[::-1],
        island=FRAME["island"].astype("category"),
        is_heavy=FRAME["body_mass_g"] > 4000,
    )
    frame.to_parquet(tmp_path / "p.parquet")
    tables = [tmp_path / "p.parquet", frame, pl.read_parquet(tmp_path / "p.parquet")]
    first, *others = [tune(table, "species", **QUICK) for table in tables]
    for other, table in zip(others, tables[1:], strict=True):
        assert (trials_of(other), other.model.layout) == (trials_of(first), first.model.layout)
        assert np.array_equal(other.model.predict_proba(table), first.model.predict_proba(frame))


def test_without_a_database_it_loads_no_sql_and_writes_no_file(tmp_path):
    program = f"""if True:
        import sys, tuner
        tuner.tune({str(PENGUINS)!r}, "species", model="tree", n_trials=1, workers=1)
        assert "sqlalchemy" not in sys.modules
    """
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stdout, list(tmp_path.iterdir())) == (0, b"", []), ran.stderr
    assert b"1/1 trial, best accuracy 0." in ran.stderr


@pytest.mark.parametrize("is_stored", [False, True])
def test_ctrl_c_delivers_the_best_so_far(is_stored, sqlite, monkeypatch):
    def press_at_the_third(_, study):
        if study.trials_done == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ProgressBar, "update", press_at_the_third)
    cut = tune(FRAME, "species", db=sqlite if is_stored else None, **QUICK | {"n_trials": 500})
    assert (cut.study.trials_done, cut.study.stop_reason) == (3, "cancelled")
    assert re.search(r"3 of 500 trials in [\d.]+ s; it was stopped on request", str(cut))
    assert min(cut.verdict.tuned, cut.model.score(FRAME, FRAME["species"])) > 0.85
    if is_stored:
        assert tuner("resume", 1, "--trials", 4, "--db", sqlite, "--json").json["trials_done"] == 4


def test_in_a_notebook_it_shows_progress_and_its_result_and_the_stop_button_works():
    shown = []

    def on_message(message):
        shown.append(message["content"].get("data", {}).get("text/html", ""))
        if "best accuracy" in shown[-1] and not any("best accuracy" in each for each in shown[:-1]):
            kernel.parent.interrupt_kernel()

    cell = f"import tuner; tuner.tune({str(PENGUINS)!r}, 'species', model='tree', n_trials=9999)"
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(cell, output_hook=on_message, timeout=90)
    assert reply["content"]["status"] == "ok", reply["content"]
    assert any(each.startswith("<progress") and "/9999 trials" in each for each in shown)
    assert "rows that tuning never saw" in "".join(shown)


def test_the_result_prints_saves_and_plots(result, tmp_path):
    assert result.verdict.sentence in repr(result)
    assert f"max_depth = {result.best.params['max_depth']}" in repr(result)
    joblib.dump(result.model, tmp_path / "model.joblib")
    assert joblib.load(tmp_path / "model.joblib").score(FRAME, FRAME["species"]) > 0.9
    assert plots.history(result.study).data


def test_users_text_stays_text_and_advice_names_keywords():
    odd = tune(FRAME.assign(**{"<b>\x1b[2J": 1}), "species", **QUICK | {"n_trials": 1})
    assert "<b>\\x1b[2J. `keep` restores a column." in repr(odd)
    assert "&lt;b&gt;" in odd._repr_html_()


def test_a_space_of_ones_own_is_searched():
    space = {"max_depth": Int(2, 3), "max_features": Float(0.5, 1)}
    trials = tune(FRAME, "species", space=space, verdict=False, **QUICK).study.trials
    assert {trial.params["max_depth"] for trial in trials} == {2, 3}
    assert all(trial.params.keys() == space.keys() for trial in trials)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FRAME, {"n_trails": 3}, "Did you mean 'n_trials'?"),
        (FRAME, {"scoring": "f1"}, "Did you mean 'metric'?"),
        (FRAME, {"n_trials": 0}, "n_trials: "),
        (FRAME, {"drop": "yeer"}, "Did you mean 'year'?"),
        (FRAME, {"workers": 0}, "workers"),
        (FRAME[:0], {}, "no rows"),
        (FRAME.to_numpy(), {}, "Pass a pandas or Polars DataFrame"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(table, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tune(table, "species", db=tmp_path / "t.db", **options)
    assert list(tmp_path.iterdir()) == []


def test_columns_may_be_numbered_and_options_any_collection():
    frame = FRAME.set_axis(range(8), axis=1)
    numbered = tune(frame, 5, drop=frame.columns[:2], keep={7}, **QUICK | {"n_trials": 1})
    assert list(numbered.model.layout.kinds) == ["2", "3", "4", "6", "7"]
    known = frame.dropna(subset=5)
    score = numbered.model.score
    assert score(frame, frame[5]) == pytest.approx(score(known, known[5]))
    with pytest.raises(InputError, match="name of one of the table's columns"):
        tune(frame, frame[5])


def test_rows_without_a_target_do_not_count_as_wrong_and_no_rows_are_refused(result):
    half = FRAME["species"].where(FRAME.index % 2 == 0)
    assert result.model.score(FRAME, half) == result.model.score(FRAME[::2], half[::2])
    with pytest.raises(InputError, match="no rows"):
        result.model.predict(FRAME[:0])
