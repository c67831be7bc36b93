"""The verdict's rows, their slices, and the user's own test rows and folds."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support.tables import as_classes, prepared, saved, shop
from tuner import ConflictError, InputError, tune


def tuned(table, **options):
    quick = {"model": "linear", "n_trials": 1, "seed": 0, "workers": 1, "progress": False}
    return tune(table, "y", **quick | options)


def messages(result, code):
    return " ".join(each.message for each in result.warnings if each.code == code)


@pytest.mark.parametrize(("rows", "method"), [(400, "held_out"), (90, "nested")])
def test_the_held_out_rows_point_into_the_table_and_give_the_verdict_again(rows, method):
    table = as_classes(shop(rows), labels=("usual", "=rare")).assign(w=np.arange(rows) % 7)
    table.loc[[3, 11], "y"] = None
    table.loc[5] = None
    result = pickle.loads(pickle.dumps(tuned(table, weight="w", metric="neg_log_loss", folds=3)))
    held = result.held_out
    chances = ["probability_=rare", "probability_usual"]
    assert list(held) == ["row", "truth", "prediction", *chances, "weight"]
    assert (result.verdict.method, result.verdict.rows) == (method, len(held))
    assert held["row"].is_monotonic_increasing
    own = table.iloc[held["row"]]
    assert own["y"].tolist() == held["truth"].tolist()
    assert np.ptp(own["w"].to_numpy() / held["weight"]) == pytest.approx(0)
    loss = metrics.log_loss(held["truth"], held[chances], sample_weight=held["weight"])
    assert -loss == pytest.approx(result.verdict.tuned)


def test_without_a_verdict_there_are_no_held_out_rows():
    with pytest.raises(ConflictError, match="no verdict"):
        tuned(shop(40), verdict=False).slices("kind")


def test_slices_show_where_the_model_is_weak_by_any_column():
    rng, table = np.random.default_rng(0), shop(1000)
    table["region"] = rng.choice(["north", "south", None], 1000)
    table["y"] += (table["region"] == "south") * rng.normal(0, 4, 1000)
    table["w"], table["name"] = rng.uniform(1, 2, 1000), [f"n{n % 40}" for n in range(1000)]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 1000), "D")
    result = tuned(table, metric="mae", weight="w", drop=["region", "name", "day"], folds=2)

    found = result.slices("Region").set_index("value")
    assert found.index.tolist() == ["north", "south", "(missing)"]
    held = result.held_out[table["region"][result.held_out["row"]].to_numpy() == "south"]
    error = np.average((held["truth"] - held["prediction"]).abs(), weights=held["weight"])
    south = found.loc["south"]
    assert (south["rows"], south["score"]) == (len(held), pytest.approx(error))
    assert found["high"]["north"] < south["low"] < south["score"] < south["high"]

    days, names = result.slices("day"), result.slices("name")
    assert days["value"].str.fullmatch(r"2024-..-.. to 2024-..-..").tolist() == [True] * 4
    assert (len(names), names["value"].iloc[-1]) == (21, "(all others)")
    assert days["rows"].sum() == names["rows"].sum() == result.verdict.rows
    assert set(names["note"][names["low"].isna()]) == {"Too few rows for an interval."}
    with pytest.raises(InputError, match="Did you mean 'region'"):
        result.slices("regoin")


@pytest.mark.parametrize(("metric", "undefined"), [("roc_auc", ["no", "yes"]), ("f1", ["no"])])
def test_a_slice_says_when_the_metric_is_undefined(metric, undefined):
    found = tuned(as_classes(shop()), metric=metric, folds=2).slices("y")
    assert found["value"][found["score"].isna()].tolist() == undefined
    assert found["note"][0] == f"{metric} is undefined on these rows."


@pytest.mark.parametrize("test", [None, shop(40, seed=1)], ids=["held out", "test file"])
def test_the_users_own_scorer_gets_the_features_of_a_slice(test):
    def share_of_a(model, X, y):
        return (X["kind"] == "a").mean() - 1e-9 * np.abs(model.predict(X) - y).mean()

    found = tuned(shop(300), test=test, metric=share_of_a, folds=2).slices("kind")
    assert found["score"].tolist() == pytest.approx([1, 0, 0], abs=1e-6)


def test_a_slices_interval_is_wider_when_its_rows_come_in_groups():
    table = shop(100).loc[np.arange(100).repeat(8)].reset_index(names="shop").assign(all="rows")
    table["noise"] = np.random.default_rng(0).normal(size=800)
    alone, grouped = (
        tuned(table[:400], test=table[400:], folds=2, **options).slices("all").iloc[0]
        for options in ({"drop": "shop"}, {"group": "shop"})
    )
    assert grouped["high"] - grouped["low"] > 1.5 * (alone["high"] - alone["low"])


@pytest.mark.parametrize("labelled", [lambda table: table, as_classes], ids=["amounts", "classes"])
def test_the_verdict_scores_the_delivered_blend_which_owes_nothing_to_the_test_rows(labelled):
    table, test = labelled(shop(150)), labelled(shop(60, seed=1))
    other = labelled(shop(40, seed=2)).assign(kind="new", y=test["y"][:40])
    options = {"model": "auto", "n_trials": 3, "folds": 2}
    first, second = (tuned(table, test=each, **options) for each in (test, other))
    assert (first.verdict.method, first.verdict.rows) == ("test", 60)
    assert "on your 60 test rows" in str(first)
    assert first.held_out["prediction"].tolist() == first.model.predict(test).tolist()
    assert first.verdict.tuned == pytest.approx(first.model.score(test, test["y"]))
    assert first.importance[0].column == "strong"
    assert first.verdict.tuned > second.verdict.tuned
    assert "never saw in 40 of 40 rows" in messages(second, "reading")

    trials = [[(t.params, t.score) for t in each.study.trials] for each in (first, second)]
    assert trials[0] == trials[1]
    assert first.model.layout == second.model.layout
    for name in {"predict", "predict_proba", "predict_interval"} & {*dir(first.model)}:
        assert (getattr(first.model, name)(test) == getattr(second.model, name)(test)).all()


def test_a_test_file_is_read_as_the_training_file_was(tmp_path):
    table = as_classes(shop(140).round(3), labels=("no", "Yes")).assign(w=2, day="01/02/2024")
    table.loc[:99, "day"] = [f"{1 + n % 28:02}/01/2024" for n in range(100)]
    test = table[100:].reset_index(drop=True).assign(extra=["a", "b"] * 20)
    test.loc[1, "y"], test.loc[2, "w"], test.loc[3], test.loc[4, "weak"] = "?", 0, None, 99
    test["y"] = test["y"].str.upper()
    for name, rows in {"train": table[:100], "test": test.iloc[:, ::-1]}.items():
        (tmp_path / name).write_bytes(saved(rows.rename(columns=str.title), sep=";", decimal=","))
    files = {"table": tmp_path / "train", "test": tmp_path / "test"}
    result = tuned(**files, weight="w", missing=["?", "99,0"], folds=2)
    assert result.held_out["row"].tolist() == [0, *range(4, 40)]
    assert result.held_out["truth"].tolist() == table["y"][[100, *range(104, 140)]].tolist()
    assert result.verdict.tuned > 0.8
    assert "In the test file: 1 of 39 rows have no 'Y'" in messages(result, "missing_target")
    assert result.slices("day")["value"].tolist() == ["2024-02-01"]
    assert result.slices("weak")["value"].iloc[-1] == "(missing)"
    assert result.slices("extra")["rows"].tolist() == [19, 18]


def test_a_test_files_exposure_times_and_overlaps_count():
    rng, table = np.random.default_rng(0), shop(200)
    table = table.assign(week=np.arange(200) // 4, years=rng.uniform(0.1, 3, 200))
    table["y"] = rng.poisson(table["years"] * np.exp(table["strong"] / 2 + 1))
    test = table[147:]
    result = tuned(table[:150], test=test, exposure="years", time_column="week", folds=2)
    assert result.held_out["prediction"].tolist() == result.model.predict(test).tolist()
    deviance = metrics.mean_poisson_deviance(test["y"], result.held_out["prediction"])
    assert result.verdict.tuned == pytest.approx(deviance)
    assert result.verdict.naive.is_beaten
    found = messages(result, "test_overlap")
    assert "3 of the 53 test rows are also in the training table, so" in found
    assert "5 of the 53 test rows are no later by 'week'" in found


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns=["y", "weak"]), {}, "lacks .* columns 'weak', 'y'"),
        (lambda t: t.drop(columns="w"), {}, "lacks .* column 'w'"),
        (lambda t: t.assign(w=-1), {}, "test file: Weights cannot be negative"),
        (lambda t: t.assign(y="maybe"), {}, "40 rows have a 'y' that no training row .* 'maybe'"),
        (lambda t: t.assign(y=None), {}, "takes 10 rows that have a 'y', and it has 0"),
        (lambda t: t[:0], {}, "test file: .* no rows"),
        (lambda t: t.assign(strong="high"), {}, "test file: .*'strong'"),
        (lambda t: t.assign(y="no"), {"metric": "roc_auc"}, "'roc_auc' is undefined"),
        (lambda t: t, {"verdict": False}, "cannot be switched off"),
    ],
)
def test_a_test_file_that_cannot_be_used_is_refused(change, options, message):
    table = as_classes(shop(80)).assign(w=1)
    with pytest.raises(InputError, match=message):
        tuned(table[:40], test=change(table[40:]), weight="w", **options)


def test_an_earlier_model_is_compared_on_the_test_rows_that_it_never_saw():
    table = shop(200)
    earlier = tuned(table[:60], test=table[180:], drop="strong", folds=2)
    test = table[40:100]
    result = tuned(table[100:], test=test, from_job=earlier, keep="strong")
    new = test[20:]
    assert (result.comparison.rows, result.comparison.conclusion) == (40, "switch")
    with warnings.catch_warnings(action="ignore"):  # of a number beyond these few rows' range
        scores = [each.model.score(new, new["y"]) for each in (earlier, result)]
    assert [result.comparison.old, result.comparison.new] == pytest.approx(scores)
    assert tuned(shop(300), from_job=result).verdict.method == "held_out"


def with_folds(rows, names="edcba"):
    return shop(rows).assign(fold=np.resize(list(names), rows))


@pytest.mark.parametrize(("rows", "judged"), [(400, ["e"]), (100, list("abcde"))])
def test_no_split_cuts_one_of_the_users_folds(rows, judged):
    table = with_folds(rows)
    job = prepared(table, fold_column="Fold", model="linear", time_budget=0.1)

    def names(splits):
        sides = [[set(table["fold"][side]) for side in split] for split in splits]
        assert not any(train & test for train, test in sides)
        return ["".join(sorted(test)) for _, test in sides]

    assert names(job.folds) == list("abcd" if rows == 400 else "abcde")
    assert names(job.verdict_splits) == judged
    for inner, held in zip(job.nested, judged, strict=bool(job.nested)):
        assert sorted(names(inner.folds)) == sorted({*"abcde"} - {held})
    assert "fold" not in job.setup.features


def test_with_a_test_file_a_trial_is_scored_on_all_of_the_users_folds():
    table = with_folds(300, [2, 10, 1])
    table["y"] += (table["fold"] == 10) * 50
    result = tuned(table, fold_column="fold", test=shop(30, seed=1), metric="mae")
    assert result.best.fold_scores == pytest.approx([25, 25, 50], abs=2)
    renewed = tuned(table, from_job=result)
    assert set(table["fold"][renewed.held_out["row"]]) == {10}


def test_two_folds_leave_none_for_a_verdict():
    (warning,) = prepared(with_folds(400, "ab"), fold_column="fold").warnings
    assert "two folds are too few" in warning.message


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["a", "b", None], {}, "Rows with no 'fold': 20"),
        ("a", {}, "only one fold"),
        (range(30), {}, "30 folds, and the most is 20"),
        ("abc", {"folds": 3}, "--folds cannot choose them"),
        ("abc", {"time_column": "weak"}, "--time-column cannot choose them"),
        ("abc", {"group": "kind"}, "3 values of 'kind' are in several folds"),
    ],
)
def test_folds_that_cannot_be_used_are_refused(names, options, message):
    with pytest.raises(InputError, match=message):
        prepared(with_folds(60, names), fold_column="fold", **options)
