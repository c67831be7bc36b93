import json
import os
import signal

import joblib
import pandas as pd
import pytest

from tests.support import PENGUINS, wait_for
from tests.support.processes import tuner
from tests.support.service import OPTIONS, stored_trials, trials_done, unbroken_trials

QUICK = ["--target", "species", "--model", "tree", "--seed", 0]


def test_tuning_prints_the_best_and_saves_a_model(sqlite, tmp_path):
    output = tmp_path / "model.joblib"
    result = tuner("tune", PENGUINS, *QUICK, "--trials", 12, "--db", sqlite, "--output", output)
    assert result.code == 0, result.stderr
    assert "12/12 trials, best accuracy 0.9" in result.stderr
    assert "5 stratified folds" in result.stdout
    assert "\n  max_depth = " in result.stdout
    assert tuner("show", 1, "--db", sqlite).stdout == result.stdout
    assert "succeeded" in tuner("jobs", "--db", sqlite).stdout
    assert tuner("trials", 1, "--db", sqlite).stdout.count("max_depth=") == 12
    penguins = pd.read_csv(PENGUINS)
    assert joblib.load(output).score(penguins, penguins["species"]) > 0.9


def test_rows_without_a_target_are_left_out_and_counted(sqlite):
    options = "--target Sex --model knn --trials 2 --json".split()
    job = tuner("tune", PENGUINS, *options, "--db", sqlite).json
    assert job["warnings"][0] == {
        "code": "missing_target",
        "message": "11 of 344 rows have no 'sex' and were left out.",
        "columns": ["sex"],
    }


def test_a_fault_in_a_dropped_column_stops_nothing_and_the_checks_still_see_the_rest(
    sqlite, tmp_path
):
    rows = [f"{n % 7},{n * 3 % 11},{n % 5},{n % 7 + n * 3 % 11},{n or 'x'}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c,y,slip", *rows]))
    options = "--target y --drop a --drop slip --model knn --trials 1 --no-verdict --json".split()
    assert tuner("tune", tmp_path / "t.csv", *options, "--db", sqlite).json["features"] == ["c"]


def test_a_job_may_bring_its_own_space(sqlite, tmp_path):
    space = json.dumps({"max_leaf_nodes": {"type": "int", "low": 2, "high": 3}})
    options = ["--space", space, "--output", tmp_path / "m", "--db", sqlite, "--json"]
    job = tuner("tune", PENGUINS, *QUICK, *options).json
    trials = sorted(stored_trials(sqlite), key=lambda trial: trial["params"]["max_leaf_nodes"])
    assert [trial["params"] for trial in trials] == [{"max_leaf_nodes": 2}, {"max_leaf_nodes": 3}]
    # Two leaves can name only two of the three species, which are 80% of the rows.
    assert max(trials[0]["fold_scores"]) < 0.82 < 0.9 < trials[1]["score"] == job["best"]["score"]
    assert job["stop_reason"] == "exhausted"
    assert joblib.load(tmp_path / "m").pipeline_[-1].estimator_.get_n_leaves() == 3


def test_a_job_whose_trials_all_fail_gives_the_cause(sqlite):
    space = json.dumps({"max_depth": {"type": "int", "low": -3, "high": -1}})
    result = tuner("tune", PENGUINS, *QUICK, "--space", space, "--db", sqlite)
    assert result.code == 1
    assert "Every trial failed" in result.stderr
    assert "'max_depth' parameter" in result.stderr
    assert tuner("show", 1, "--db", sqlite, "--json").json["stop_reason"] == "all_failed"


def test_one_seed_gives_the_same_trials_on_any_workers_and_after_any_stop(db, processes):
    process = processes.forked("tune", PENGUINS, *OPTIONS, "--db", db, "--workers", 2)
    wait_for(lambda: trials_done(db) >= 5)
    process.kill()
    process.wait()
    assert "interrupted" in tuner("jobs", "--db", db).stdout

    kept = trials_done(db)
    process = processes.tuner("resume", 1, "--db", db, "--workers", 1)
    wait_for(lambda: trials_done(db) >= kept + 3)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    assert process.wait() == 130
    assert "To go on: tuner resume 1" in process.output()
    assert "Traceback" not in process.output()
    assert "not-for-the-logs" not in process.output()
    assert "running" not in {trial["status"] for trial in stored_trials(db)}

    total = trials_done(db) + 10
    resumed = tuner("resume", 1, "--trials", total, "--db", db, "--workers", 2, "--json").json
    assert (resumed["status"], stored_trials(db)) == ("succeeded", unbroken_trials(total))


def test_users_text_is_not_markup_or_a_terminal_code(sqlite):
    name = "[bold]:smile:[/x]\x1b[2J"
    tuner("tune", PENGUINS, *QUICK, "--trials", 1, "--name", name, "--db", sqlite)
    for command in (["jobs"], ["show", name]):
        assert "[bold]:smile:[/x]\\x1b[2J" in tuner(*command, "--db", sqlite).stdout


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "No such file"),
        ("", [], "empty"),
        ("x,y\n" + "1,a\n" * 20, [], "only the value 'a'"),
        ("x,y\n" + "1,a\n2,a\n" * 9 + "3,c\n", [], "class 'c' of 'y' has 1 row. It takes two"),
        ("x,y\n" + "".join(f"{n % 7},w{n}\n" for n in range(60)), [], "60 classes in 60 rows"),
        ("y\n" + "a\nb\n" * 9, [], "No column is left"),
        (PENGUINS, ["--target", "speces"], "Did you mean 'species'?"),
        (PENGUINS, ["--model", "forrest"], "Did you mean 'forest'?"),
        (PENGUINS, ["--metric", "acuracy"], "Did you mean 'accuracy'?"),
        (PENGUINS, ["--metric", "r2"], "is for regression"),
        (PENGUINS, ["--metric", "f1"], "Try 'f1_macro'"),
        (PENGUINS, ["--drop", "yeer"], "Did you mean 'year'?"),
        (PENGUINS, ["--trials", 0], "--trials"),
        (PENGUINS, ["--time", "nan"], "--time"),
        (PENGUINS, ["--swarm", "size=0"], "size must be at least 1"),
        (PENGUINS, ["--space", "{"], "not valid JSON"),
        (
            PENGUINS,
            ["--model", "svm", "--space", '{"C": {"type": "float", "low": 2, "high": 1}}'],
            "above high",
        ),
        (
            PENGUINS,
            ["--model", "svm", "--space", '{"gama": {"type": "int", "low": 1, "high": 2}}'],
            "'gamma'?",
        ),
        (PENGUINS, ["--output", "no/such/folder/model.joblib"], "existing folder"),
        (PENGUINS, ["--output", PENGUINS], "would overwrite"),
    ],
)
def test_bad_input_is_one_line_and_stores_nothing(tmp_path, sqlite, content, options, message):
    file = PENGUINS if content is PENGUINS else tmp_path / "table.csv"
    if isinstance(content, str):
        file.write_text(content)
    target = "species" if content is PENGUINS else "y"
    result = tuner("tune", file, "--target", target, *options, "--db", sqlite)
    assert (result.code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert not os.path.exists(sqlite)
