"""Next month: a job that starts from an earlier one."""

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from tests.support.processes import tuner
from tests.support.tables import as_classes, shop
from tuner import Family, Float, InputError, tune

QUIET = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def earlier():
    return tune(
        shop(500),
        "y",
        model="linear",
        metric="neg_mean_absolute_error",
        drop=["noise"],
        n_trials=6,
        seed=0,
        **QUIET,
    )


def test_it_has_the_earlier_settings_and_begins_with_the_best(earlier):
    later = tune(pd.concat([shop(500), shop(500, seed=1)]), from_job=earlier, n_trials=2, **QUIET)
    assert later.study.trials[0].params == earlier.best.params
    assert "neg_mean_absolute_error" in repr(later)
    assert "noise" not in later.model.feature_names_in_
    assert (later.verdict.rows, later.comparison.conclusion) == (200, "either")
    assert later.comparison.rows == 300


def test_the_verdict_holds_out_no_row_on_which_the_inherited_settings_were_chosen(earlier):
    table = pd.concat([shop(500), shop(500, seed=1)]).sample(frac=1, random_state=0)
    later = tune(table, from_job=earlier, n_trials=1, seed=5, **QUIET)

    def held_out_targets(result):
        return {round(predicted + miss, 6) for predicted, miss in result.errors.residuals}

    old_targets = set(shop(500)["y"].round(6))
    assert held_out_targets(later) & old_targets == held_out_targets(earlier)


def test_it_says_to_switch_when_the_world_has_changed(earlier):
    changed = shop(500, seed=1).assign(y=lambda rows: rows["y"] - 3 * rows["weak"])
    comparison = tune(changed, from_job=earlier, n_trials=1, **QUIET).comparison
    assert (comparison.conclusion, comparison.rows) == ("switch", 300)
    assert comparison.old < -2 < -1 < comparison.new


def test_it_says_to_stay_when_the_new_model_is_worse(earlier):
    later = tune(shop(500, seed=1), from_job=earlier, drop=["strong"], n_trials=1, **QUIET)
    assert later.comparison.sentence.startswith("Do not switch")


def test_rows_that_the_earlier_model_saw_are_never_scored_however_they_are_saved(earlier, tmp_path):
    again = shop(500).sample(frac=1, random_state=0).rename(columns=str.upper)
    again["WEAK"] += 0.5  # as if corrected
    again.to_csv(tmp_path / "again.csv", index=False, sep=";", decimal=",", float_format="%.3f")
    comparison = tune(tmp_path / "again.csv", from_job=earlier, n_trials=1, **QUIET).comparison
    assert (comparison.conclusion, comparison.rows, comparison.old) == ("unknown", 0, None)


def test_rows_of_few_values_are_told_apart_by_their_other_columns():
    def month(seed):
        rows = shop(seed=seed)
        return rows[["kind", "y"]].assign(high=rows["strong"] > 0, order=rows.index + 400 * seed)

    old = tune(month(0), "y", model="linear", n_trials=1, drop=["order"], **QUIET)
    rows = [tune(month(seed), from_job=old, **QUIET).comparison.rows for seed in (0, 1)]
    assert rows[0] == 0 < 40 < rows[1]


def test_columns_and_families_that_only_the_earlier_job_had():
    ridge = Family(regressor=Ridge, space={"alpha": Float(0.1, 1)})
    old = tune(
        shop().assign(w=2), "y", model=ridge, weight="w", drop=["noise"], n_trials=1, **QUIET
    )
    new = shop(seed=1).drop(columns="noise")
    with pytest.raises(InputError, match="lacks 'w', the earlier job's weight"):
        tune(new, from_job=old, **QUIET)
    for table in (new, new.assign(w=new["y"].abs())):
        model = tune(table, from_job=old, weight="", **QUIET).model
        assert model.feature_names_in_.tolist() == ["strong", "weak", "kind"]
        assert isinstance(model.pipeline_[-1], Ridge)


def test_a_class_that_is_new_counts_against_the_earlier_model():
    old = tune(as_classes(shop()), "y", model="linear", n_trials=1, seed=0, **QUIET)
    three = as_classes(shop(2000, seed=1), (-1, 0.7), ("never", "no", "yes"))
    assert tune(three, from_job=old, **QUIET).comparison.conclusion == "switch"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="weak"), {}, "lacks the earlier job's columns 'weak'"),
        (lambda rows: rows.assign(more=1), {}, "lacked: 'more'. Name each with `keep` or `drop`"),
        (lambda rows: rows.assign(weak=rows["kind"]), {}, "'weak' was read as number"),
        (lambda rows: rows, {"target": "strong"}, "predicts 'y', not 'strong'"),
        (lambda rows: rows, {"from_job": 1}, "with `db`"),
    ],
)
def test_another_table_is_refused(earlier, change, options, message):
    with pytest.raises(InputError, match=message):
        tune(change(shop()), **{"from_job": earlier} | options)


def test_a_blend_is_renewed_from_the_command_line_and_outlives_the_earlier_job(
    db, tmp_path, monkeypatch
):
    def run(*words):
        return tuner(*words, "--db", db, "--workers", 1, "--json").json

    monkeypatch.setattr("signal.signal", lambda *_: None)
    for month in (0, 1):
        as_classes(shop(seed=month)).assign(w=2, shop=range(400 * month, 400 * month + 400)).to_csv(
            tmp_path / f"{month}.csv", index=False
        )
    old = run(
        "tune",
        tmp_path / "0.csv",
        *"--target y --weight w --group SHOP --trials 4 --name may --seed 0".split(),
    )
    members = [
        tuner("show", 1, "--trial", m["trial"], "--db", db, "--json").json for m in old["blend"]
    ]
    new = run("tune", tmp_path / "1.csv", "--from", "may")
    trials = tuner("trials", 2, "--db", db, "--json").json["items"]
    assert [t["params"] for t in trials[: len(members)]] == [member["params"] for member in members]
    assert (new["from_job"], new["weight"], new["n_trials"], new["name"]) == (1, "w", 4, "1: y")
    assert (new["comparison"]["job"], new["comparison"]["rows"]) == (1, 320)
    assert run("resume", 2, "--trials", 5)["comparison"]["old"] == new["comparison"]["old"]
    tuner("delete", 1, "--db", db)
    assert "deleted" in run("resume", 2, "--trials", 6)["comparison"]["sentence"]
