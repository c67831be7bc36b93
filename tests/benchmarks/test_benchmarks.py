"""A tiny pass of each benchmark, on stand-ins for the data that is not part of the project."""

import importlib
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from benchmarks import portfolio, predicting
from tests.support import PENGUINS, ROOT, missing


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    landmarks = {
        "yahpo": {f"lcbench/{task}": {"median": 0.5, "best": 1} for task in (1, 2)},
        "live": {"svc/digits": {"top_tenth": 0.98, "best": 1}},
    }
    (folder / "landmarks.json").write_text(json.dumps(landmarks))
    scenario = folder / "yahpo" / "lcbench"
    scenario.mkdir(parents=True)
    (scenario / "encoding.json").write_text(json.dumps({"OpenML_task_id": {"1": 1, "2": 2}}))
    momentum = {"name": "momentum", "type": "uniform_float", "lower": 0, "upper": 1, "log": False}
    (scenario / "config_space.json").write_text(
        json.dumps({"hyperparameters": [momentum], "conditions": []})
    )
    # A surrogate whose score is the momentum, and whose time is the same.
    weights = np.zeros((8, 2), np.float32)
    weights[3] = 1
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x_cont", "weights"], ["y"])],
        "surrogate",
        [
            helper.make_tensor_value_info("x_cat", TensorProto.INT32, [None, 1]),
            helper.make_tensor_value_info("x_cont", TensorProto.FLOAT, [None, 8]),
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 2])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    (scenario / "model.onnx").write_bytes(model.SerializeToString())
    return folder


QUALITY = "{shared} --seeds 1 --jobs 1 --cache {tmp} --plot {tmp}/plot.png"


@pytest.mark.parametrize(
    ("command", "row"),
    [
        (
            f"yahpo {QUALITY} --budget 12 --methods swarm random TPE",
            r"\| swarm \| 1 \| \S+ \| 0.000 \|",
        ),
        (
            f"cross_validation {QUALITY} --budget 40 --tasks svc/digits "
            "--methods swarm RandomizedSearchCV WILCOXON",
            r"\| TPE with WilcoxonPruner \| 1 \| \d",
        ),
        (
            f"cross_validation {QUALITY} --budget 40 --further --tasks tree/cancer "
            "--methods swarm RandomizedSearchCV",
            r"\| tree/cancer \| \d\.\d+ \| \d\.\d+ \|",
        ),
        (
            "wall_time {shared} --tasks svc/digits --fit-seconds 0.01 --trials 4 --seeds 1",
            r"\| 2 \| \d.*% \|",
        ),
        (
            f"learning_curves {QUALITY} --budget 260 --methods swarm HYPERBAND",
            r"\| TPE with HyperbandPruner \| 1 \| \d",
        ),
        (
            f"two_objectives {QUALITY} --budget 12 --methods swarm NSGA-II",
            r"\| swarm \| 1 \| \S+ \| -?0\.[0-2]\d\d \|",
        ),
        (
            "learn_from {shared} --seeds 1 --budget 5 --methods cold TPE_WINNERS "
            f"--estimators tree --tables diabetes friedman --against {ROOT}",
            r"(?s)\| TPE, winners first \| 2 \|.*\| tree \| 2 \|.* ms \|.* 2 of 2 tasks",
        ),
        ("steps --scale 0.01", r"\| SQLite \| 3 \| \d"),
        ("rastrigin --runs 2 --rounds 5 --plot {tmp}/plot.png", r"\| social = 0 \| 0% \| 0% \|"),
        ("optimisers --evals 200 --seeds 1", r"\| Griewank, 30-D( \| [\d.e+-]+){6} \|"),
        (
            "bbob --evals 200 --functions 1 8 --dimensions 2 --instances 1 --jobs 1",
            r"\| Targets reached, 2-D( \| \d+\.\d%){5} \|",
        ),
        (
            "verdicts --tables 1 --trials 1 --jobs 1 --models tree auto",
            r"\| r2, grouped \| tree \| 500 \| \d of 1",
        ),
        (
            "reasons --rows 2 --trials 1 --tables 1",
            r"mass \| 7 \| 1 \| \S+ \| \d+% \|",
        ),
        ("large_tables --rows 2000 --time 1", r"\| succeeded \|"),
        (
            "interfaces --rows 60 --seconds 0 --features looking minimizing",
            r"\| looking \| tuner show \| importing SQLAlchemy and Typer \| [\d.]+ \| [\d.]+ \|",
        ),
        ("growth --of jobs --scale 0.01", r"\| 10 to 100 jobs \| `jobs`( \| [\d.]+){4} \|"),
        ("dashboard --trials 20 --visits 1", r"\| ratio \| \d"),
    ],
    ids=lambda value: value.split()[0],
)
def test_a_benchmark_prints_its_table(command, row, shared, tmp_path, monkeypatch, capsys):
    name, *words = command.format(shared=shared, tmp=tmp_path).split()
    if name == "dashboard" and not shutil.which("chromium"):
        missing("Chromium")
    pruned = {"WILCOXON": "TPE with WilcoxonPruner", "HYPERBAND": "TPE with HyperbandPruner"}
    spaced = pruned | {"TPE_WINNERS": "TPE, winners first"}
    monkeypatch.setattr(sys, "argv", [name, *(spaced.get(word, word) for word in words)])
    importlib.import_module(f"benchmarks.{name}").main()
    assert re.search(row, capsys.readouterr().out)


def test_the_service_benchmark_prints_its_table():
    # In a process of its own, because it forks.
    options = "--clients 2 --trials 10 --peer-trials 4 --stored 10 20".split()
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.service", *options], cwd=ROOT, text=True
    )
    assert re.search(r"\| 2 \| \S+ over 10 \| \S+ over 4 \|", printed)


def test_the_benchmark_of_a_jobs_steps_prints_their_seconds(tmp_path):
    options = [PENGUINS, *"--target sex --trials 2 --seed 0 --db".split(), tmp_path / "a.db"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.job_steps", *options], cwd=ROOT, text=True
    )
    assert re.search(r"(\| \d+\.\d ){9}\| 2 \|", printed)


def test_the_benchmarks_on_tables_print_theirs(tmp_path, monkeypatch, capsys):
    def printed(name, *words):
        cache = [] if name in ("renewal", "intervals") else ["--cache", str(tmp_path / "cache")]
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *cache, *words])
        importlib.import_module(f"benchmarks.{name}").main()
        return capsys.readouterr().out

    (tmp_path / "tables").mkdir()
    shutil.copy(PENGUINS, tmp_path / "tables")
    tasks = {"penguins": {"target": "species", "metric": "neg_log_loss"}}
    (tmp_path / "tables" / "tasks.json").write_text(json.dumps(tasks))
    errors = printed("unseen_rows", "--runs", "random:1")
    assert re.search(r"\| geometric mean \| \d+\.\d+ \|", errors)
    assert re.search(r"\| penguins \| \d", printed("renewal", "--trials", "1"))
    tasks = {"penguins": {"target": "body_mass_g", "metric": "r2"}}
    (tmp_path / "tables" / "tasks.json").write_text(json.dumps(tasks))
    coverage = printed("intervals", "--trials", "1", "--splits", "1")
    assert len(re.findall(r"\| penguins \| [^|]+ \| 0\.[89]\d+ \|", coverage)) == 3
    monkeypatch.setattr("benchmarks.portfolio._POOLS", {"svm": portfolio._POOLS["svm"]})
    assert re.search(r"\| svm \| \{'C'", printed("portfolio", "--count", "2", "--jobs", "1"))


def test_the_benchmark_of_predicting_prints_both_ratios(tmp_path, monkeypatch, capsys):
    if not (ROOT / ".git").exists():
        missing("The repository's history")
    (tmp_path / "tables").mkdir()
    shutil.copy(PENGUINS, tmp_path / "tables")
    (tmp_path / "tables" / "tasks.json").write_text("{}")
    table, saved = tmp_path / "tables" / "penguins.csv", tmp_path / "penguins-HEAD-1-2000.joblib"
    predicting.tune(table, saved, 2000, {"target": "species", "model": "tree", "n_trials": 1})
    words = "--tables penguins --commit HEAD --trials 1 --rows 20 --cache".split()
    monkeypatch.setattr(sys, "argv", ["predicting", str(tmp_path), *words, str(tmp_path)])
    monkeypatch.setattr(predicting, "_TIMED_SECONDS", 0)
    predicting.main()
    assert re.search(r"\| penguins \| 20( \| [\d.]+){6} \| \de", capsys.readouterr().out)


def test_the_benchmark_of_metrics_prints_its_table(tmp_path, monkeypatch, capsys):
    (tmp_path / "tables").mkdir()
    shutil.copy(PENGUINS, tmp_path / "tables" / "wine_quality.csv")
    (tmp_path / "tables" / "tasks.json").write_text('{"wine_quality": {"target": "year"}}')
    words = [str(tmp_path), "--metrics", "quadratic_kappa", "--seconds", "0.5"]
    monkeypatch.setattr(sys, "argv", ["own_metrics", *words])
    importlib.import_module("benchmarks.own_metrics").main()
    assert re.search(r"\| wine_quality \| [\d.]+ \| [\d.]+ \|", capsys.readouterr().out)
