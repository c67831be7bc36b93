"""The script of `tuner code` gives the job's model where swarm-tuner is not there."""

import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.processes import tuner
from tests.support.tables import as_classes, shop, source
from tuner import tune
from tuner.models.families import FAMILY_NAMES, OPTIONAL_NAMES
from tuner.tables.table import read_table

HOSTILE = '"""\' + __import__("os").system("touch ran") + \' {{ 7*7 }} \\'
ALONE = """
import runpy, sys
class Absent:
    def find_spec(name, *_):
        if name in ("tuner", "pyarrow", "pydantic", "chardet", "jinja2"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
sys.argv = ["train.py", "--predict", "new.csv", "--output", "predicted.csv"]
runpy.run_path("train.py", run_name="__main__")
"""


def rich(rows, seed=0):
    rng, table = np.random.default_rng(seed), shop(rows, seed)
    table.loc[::7, "weak"] = np.nan
    table[HOSTILE] = [f"s{each}" for each in rng.integers(20, size=rows)]
    table["remark"] = [f"a long remark on visit {each}" for each in rng.integers(10**6, size=rows)]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return table.assign(w=rng.integers(0, 4, rows))


@pytest.fixture(autouse=True)
def in_the_scripts_folder(tmp_path, monkeypatch):
    """Unlike Python itself, `runpy` does not look for modules beside a script."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def retrained(result, folder, path):
    """What the script predicts for its own table, in this process."""
    result.save_code(folder / "train.py")
    script = runpy.run_path(str(folder / "train.py"))
    table = script["read_table"](folder / script["TABLE"])
    assert (script["TABLE"] == path.name) if path else script["TABLE"].endswith(".parquet")
    return script["predict"](script["train"](table), table)["prediction"].to_numpy()


def test_a_weighted_blend_runs_without_us(tmp_path, sqlite):
    as_classes(rich(400), labels=("z", "a")).to_csv("old.csv", index=False)
    rich(50, seed=1).drop(columns=["y", "w"]).to_csv("new.csv", index=False)
    options = {"keep": ["remark"], "weight": "w", "metric": "f1", "verdict": False, "seed": 0}
    result = tune("old.csv", "y", n_trials=4, db=sqlite, workers=1, progress=False, **options)
    assert len(result.blend) > 1
    assert tuner("code", 1, "--output", "train.py", "--db", sqlite).code == 0
    subprocess.run([sys.executable, "-c", ALONE], check=True)
    predicted, new = pd.read_csv("predicted.csv"), pd.read_csv("new.csv")
    assert predicted["prediction"].tolist() == result.model.predict(new).tolist()
    assert predicted.iloc[:, 1:].to_numpy() == pytest.approx(
        result.model.predict_proba(new), abs=1e-4
    )
    assert not (tmp_path / "ran").exists()
    lint = "-m ruff check --isolated --no-cache --select F"
    assert subprocess.run([sys.executable, *lint.split()]).returncode == 0
    assert tuner("code", 1, "--output", "train.py", "--db", sqlite).code == 0
    (tmp_path / "train.py").write_text("# Mine.\n" + (tmp_path / "train.py").read_text())
    for mine in ("old.csv", "train.py"):
        assert "not an unedited script" in tuner("code", 1, "--output", mine, "--db", sqlite).stderr


def test_the_script_keeps_rows_and_files_and_names_new_categories(tmp_path, monkeypatch, capsys):
    options = {"model": "linear", "n_trials": 1, "verdict": False, "progress": False}
    tune(shop(50), "y", workers=1, **options).save_code("train.py")
    (tmp_path / "new.csv").write_text("strong,weak,noise,kind\n1,1,1,a\n,,,\n1,1,1,z\n")
    main = runpy.run_path("train.py")["main"]
    monkeypatch.setattr(sys, "argv", ["train.py", "--predict", "new.csv"])
    with pytest.warns(match=r"'kind' has categories that the model never saw: \['z'\]"):
        main()
    assert len(capsys.readouterr().out.split()) == 1 + 3
    sys.argv += ["--output", "new.csv"]
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "not a file of predictions" in capsys.readouterr().err
    assert (tmp_path / "new.csv").read_text().startswith("strong")


@pytest.mark.parametrize("model", [*FAMILY_NAMES, *OPTIONAL_NAMES])
def test_every_family_comes_out_the_same(model, tmp_path):
    table = shop(150).assign(y=lambda rows: rows["y"].abs())
    options = {"n_trials": 1, "folds": 2, "verdict": False, "metric": "neg_mean_squared_log_error"}
    result = tune(table, "y", model=model, workers=1, progress=False, seed=0, **options)
    assert retrained(result, tmp_path, None) == pytest.approx(result.model.predict(table), 1e-4)


def german(table, path):
    table = table.assign(day=table["day"].dt.strftime("%d.%m.%Y"), weak=table["weak"].round(3))
    text = table.rename(columns={"kind": "Größe"}).to_csv(
        index=False, sep=";", decimal=",", na_rep="n/a"
    )
    path.write_bytes(("Übersicht für März\n\n" + text.replace(";b;", "; B ;", 1)).encode("cp1252"))


def with_totals(table, path):
    path.write_text(table.to_csv(index=False) + "Total" + "," * (table.shape[1] - 1) + "\n")


@pytest.mark.parametrize(
    ("name", "save", "is_read"),
    [
        ("t.csv", german, True),
        ("t.xlsx", lambda table, path: table.to_excel(path, index=False), True),
        ("t.parquet", lambda table, path: table.set_index("kind").to_parquet(path), True),
        ("t.csv", with_totals, False),
    ],
)
def test_a_file_is_read_alike_or_else_copied(name, save, is_read, tmp_path):
    table = rich(100).drop(columns=["remark", HOSTILE])
    save(table, tmp_path / name)
    result = tune(
        tmp_path / name, "y", model="linear", n_trials=1, verdict=False, workers=1, progress=False
    )
    expected = result.model.predict_typed(read_table(source((tmp_path / name).read_bytes())).frame)
    assert retrained(result, tmp_path, tmp_path / name if is_read else None) == pytest.approx(
        expected, 1e-4
    )


def test_the_script_writes_labels_as_tuner_predict_does(tmp_path, sqlite, monkeypatch):
    labels = ["=1+1", "@home, or away", "-5"]
    table = shop(90).assign(y=lambda rows: pd.qcut(rows["y"], 3, labels))
    table.to_csv("t.csv", index=False)
    options = {"model": "linear", "n_trials": 1, "verdict": False, "progress": False}
    tune("t.csv", "y", db=sqlite, workers=1, **options).save_code("train.py")
    assert tuner("predict", 1, "t.csv", "--output", "ours.csv", "--db", sqlite).code == 0
    monkeypatch.setattr(sys, "argv", ["train.py", "--output", "its.csv"])
    for _ in range(2):  # it knows its own output, and replaces it
        runpy.run_path("train.py", run_name="__main__")
    ours, its = pd.read_csv("ours.csv"), pd.read_csv("its.csv")
    assert set(its["prediction"]) == {"'=1+1", "'@home, or away", "-5"}
    pd.testing.assert_frame_equal(its, ours[its.columns], atol=1e-3)


def test_it_gives_the_saved_models_intervals_for_known_later_and_new_rows():
    rng, table = np.random.default_rng(0), shop(900)
    branch = rng.integers(20, size=900)
    table["branch"] = [f"b{each}" for each in branch]
    table["day"] = pd.date_range("2020-01-01", periods=900)
    noise = np.exp(table["noise"]) * rng.normal(size=900)
    table["y"] = (table["y"] + branch + np.arange(900) / 50 + noise - 8).clip(0)
    table[:800].to_csv("old.csv", index=False)
    new = table[700:].assign(branch=lambda rows: rows["branch"].replace("b3", "opened"))
    new.to_csv("new.csv", index=False)
    result = tune("old.csv", "y", model="linear", n_trials=1, seed=0, workers=1, progress=False)
    assert {"time_order", "repeated_entities"} <= {each.code for each in result.warnings}
    result.save_code("train.py")
    alone = ALONE.replace('"train.py", "--predict"', '"train.py", "--interval=0.8", "--predict"')
    subprocess.run([sys.executable, "-c", alone], check=True)
    with pytest.warns(match="opened"):
        expected = np.c_[result.model.predict(new), result.model.predict_interval(new, 0.8)]
    assert pd.read_csv("predicted.csv").to_numpy() == pytest.approx(expected, abs=1e-4)
