"""The script's files: what is in each, how they are saved, and the model that the script saves."""

import ast
import io
import runpy
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tests.export.test_script import HOSTILE, in_the_scripts_folder  # noqa: F401
from tests.support.processes import tuner
from tests.support.tables import as_classes, shop
from tuner import InputError, tune
from tuner.api.app import create_app
from tuner.store.database import Database

QUICK = {"n_trials": 1, "folds": 2, "seed": 0, "workers": 1, "progress": False}


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a script as its command line does, and return any predictions that it prints."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", list(arguments))
        capsys.readouterr()
        runpy.run_path(arguments[0], run_name="__main__")
        printed = capsys.readouterr().out
        return pd.read_csv(io.StringIO(printed))["prediction"].tolist() if printed else None

    return run


def job(table, name="old.csv", target="y", **options):
    table.to_csv(name, index=False)
    return tune(name, target, **{"model": "linear", "verdict": False} | QUICK | options)


def helpers_in(folder):
    return sorted(Path(folder).glob("helpers_*.py"))


def test_a_blend_is_a_short_file_with_each_member_once(tmp_path):
    # Networks and boosting, of which a blend has several copies, can learn a product.
    table = as_classes(shop(400).assign(y=lambda rows: rows["strong"] * rows["weak"]))
    result = job(table, model="auto", n_trials=5, verdict=True)
    result.save_code("train.py")
    text, (helpers,) = Path("train.py").read_text(), helpers_in(tmp_path)
    script = runpy.run_path("train.py")
    assert len(result.model.pipeline_[-1].members_) > len(script["MEMBERS"]) > 1
    weights = sorted(member.weight for member in script["MEMBERS"])
    assert weights == pytest.approx(sorted(member.weight for member in result.blend), abs=1e-6)
    assert text.count("\n") < 100 + 12 * len(result.blend)
    comments = " ".join(
        word for line in text.splitlines() if line[:1] == "#" for word in line.split()[1:]
    )
    for fact in (result.verdict.sentence, "roc_auc", "2 stratified folds"):
        assert fact in comments
    for unused in (
        "difflib",
        "deadline",
        "abandon",
        "stopping",
        "validation",
        "lbfgs",
        "date_parts",
    ):
        assert unused not in helpers.read_text().lower()
    predicted = script["predict"](script["train"](table), table)
    assert predicted["prediction"].tolist() == result.model.predict(table).tolist()
    assert predicted.iloc[:, 1:].to_numpy() == pytest.approx(
        result.model.predict_proba(table), abs=1e-5
    )


def test_training_saves_the_model_and_predicting_loads_it(run):
    result = job(table := shop(60))
    result.save_code("train.py")
    table.to_csv("new.csv", index=False)
    table.assign(y=table["y"] + 100).to_csv("later.csv", index=False)
    assert run("train.py") is None
    Path("old.csv").unlink()
    expected = result.model.predict(table)
    assert run("train.py", "--predict", "new.csv") == pytest.approx(expected, abs=1e-4)
    for arguments in (["later.csv"], []):
        later = run("train.py", *arguments, "--predict", "new.csv")
        assert later == pytest.approx(expected + 100, abs=1e-3)


def test_scripts_in_one_folder_keep_their_own_helpers_and_models(run, tmp_path):
    table = shop(60)
    results = [job(table), job(table, target="strong", model="tree")]
    for result, name in [*zip(results, ["a.py", "b.py"], strict=True), (results[1], "a.py")]:
        result.save_code(name)
        expected = result.model.predict(table)
        assert run(name, "--predict", "old.csv") == pytest.approx(expected, abs=1e-4)
    assert len(helpers_in(tmp_path)) == len(list(tmp_path.glob("model-*"))) == 2
    for helpers in helpers_in(tmp_path):
        helpers.write_text("# Mine.\n" + helpers.read_text())
    with pytest.raises(InputError, match=r"would overwrite .*helpers_"):
        results[0].save_code("c.py")
    assert not Path("c.py").exists()
    assert all(each.read_text().startswith("# Mine.") for each in helpers_in(tmp_path))


def test_rest_gives_the_same_files_and_a_stream_gets_one_that_stands_alone(sqlite, run, tmp_path):
    result = job(table := shop(60), db=sqlite, verdict=True)
    api = TestClient(create_app(Database(sqlite)), "http://127.0.0.1/api/v1")
    Path("joined.py").write_text(api.get("/jobs/1/code").text)
    assert tuner("code", 1, "--db", sqlite).stdout == Path("joined.py").read_text()
    for _ in range(2):  # it trains, and then it loads
        joined = run("joined.py", "--predict", "old.csv")
        assert joined == pytest.approx(result.model.predict(table), abs=1e-4)
    result.save_code("train-1.py")
    archive = zipfile.ZipFile(io.BytesIO(api.get("/jobs/1/code?format=zip").content))
    assert archive.namelist() == ["train-1.py", helpers_in(tmp_path)[0].name]
    assert all(archive.read(name) == Path(name).read_bytes() for name in archive.namelist())
    assert run("train-1.py", "--predict", "old.csv") == joined


def test_names_stay_text_and_long_lists_go_to_the_helpers(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 60))).add_prefix("a long name of a column ")
    labels = [f"one\n{HOSTILE}", "from helpers_00000000 import (x)"]
    table[HOSTILE] = np.where(table.iloc[:, 0] > 0, *labels)
    table[group := f"by {HOSTILE} \N{RIGHT-TO-LEFT OVERRIDE}"] = rng.integers(30, size=120)
    result = tune(
        table, HOSTILE, model="boosting", group=group, increasing=[table.columns[1]], **QUICK
    )
    result.save_code("train.py")
    text = Path("train.py").read_text()
    assert (text.count("\n") < 110, "0, 0, 0" in text) == (True, False)
    assert text.replace("\n", "").isprintable()
    assert "touch" not in ast.get_docstring(ast.parse(text))
    table.to_parquet("new.parquet")
    assert run("train.py", "--predict", "new.parquet") == result.model.predict(table).tolist()
    assert not Path("ran").exists()
