"""What a job reports, held against fresh rows from the generator that made its table."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, r2_score, recall_score

from tuner import tune

pytestmark = pytest.mark.filterwarnings("ignore:Column")


def tuned(table, **settings):
    usual = {"target": "y", "model": "boosting", "n_trials": 1, "seed": 0}
    return tune(table, workers=1, progress=False, **usual | settings)


def panel(shops, months, seed=0):
    """Each shop has a level that lasts, a season, and noise in proportion to its level."""
    rng = np.random.default_rng([seed, shops.start, months.start])
    shop, month = (each.ravel() for each in np.meshgrid(shops, months))
    level = np.random.default_rng(seed).normal(size=5000)[shop]
    x = rng.normal(size=len(shop))
    y = 3 * level + x + np.sin(month * np.pi / 6) + 0.5 * rng.normal(size=len(shop))
    dates = {"year": 2000 + month // 12, "month": 1 + month % 12}
    return pd.DataFrame({"shop": [f"s{each}" for each in shop], **dates, "x": x, "y": y})


def coverage(model, rows, level=0.9):
    return rows["y"].between(*model.predict_interval(rows, level).T)


def width(model, rows):
    return np.diff(model.predict_interval(rows, 0.9)).mean()


def by_tenth(model, rows):
    tenths = pd.Series(model.predict(rows), rows.index).rank(method="first", pct=True) * 9.999 // 1
    return coverage(model, rows).groupby(tenths).mean()


def costs(rows, seed):
    """A quarter are zero, and the rest have a long tail that grows with their mean."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    amounts = np.exp(table["a"]) * rng.lognormal(sigma=0.8, size=rows)
    return table.assign(y=amounts * (rng.random(rows) > 0.25))


def test_the_width_follows_the_prediction_and_no_end_is_negative():
    model, fresh = tuned(costs(5000, 0)).model, costs(20_000, 1)
    assert by_tenth(model, fresh).between(0.85, 0.95).all()
    predictions, (low, high) = model.predict(fresh), model.predict_interval(fresh, 0.9).T
    assert ((low >= 0) & (low <= predictions) & (predictions <= high)).all()
    one_width = 2 * np.quantile(abs(fresh["y"] - predictions), 0.9)
    assert width(model, fresh) < 0.8 * one_width
    narrow, wide = (model.predict_interval(fresh, level) for level in (0.5, 0.97))
    assert ((wide[:, 0] <= low) & (low <= narrow[:, 0])).all()
    assert ((narrow[:, 1] <= high) & (high <= wide[:, 1])).all()


def test_the_width_follows_columns_that_do_not_move_the_prediction():
    def readings(rows, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": rng.normal(size=rows), "age": rng.random(rows)})
        table["make"] = rng.choice(["fine", "crude"], rows)
        noise = np.where(table["make"] == "fine", 0.1, 1) * np.exp(2 * table["age"])
        return table.assign(y=5 * table["x"] + noise * rng.normal(size=rows))

    model, fresh = tuned(readings(3000, 0), model="linear").model, readings(20_000, 1)
    shares = coverage(model, fresh).groupby([fresh["make"], fresh["age"] > 0.5]).mean()
    assert shares.between(0.85, 0.95).all()


def test_intervals_count_rows_by_their_weights():
    def rows(seed):
        rng = np.random.default_rng(seed)
        x, is_heavy = rng.normal(size=4000), rng.random(4000) < 0.2
        noise = rng.normal(size=4000) * np.where(is_heavy, 3, 1)
        return pd.DataFrame({"x": x, "w": np.where(is_heavy, 10, 1), "y": 9 * x + noise})

    model, fresh = tuned(rows(0), model="linear", weight="w").model, rows(1)
    assert np.average(coverage(model, fresh), weights=fresh["w"]) == pytest.approx(0.9, abs=0.03)


KNOWN, NEW, PAST, FUTURE = range(120), range(1000, 1600), range(48), range(48, 60)


@pytest.mark.parametrize(
    ("settings", "shops"),
    [
        ({}, KNOWN),
        ({"group": "shop"}, NEW),
        ({"time_column": "year"}, KNOWN),
        ({"group": "shop", "time_column": "year"}, NEW),
    ],
    ids=["shuffled", "grouped", "in time", "grouped and in time"],
)
def test_the_verdict_and_the_intervals_hold_on_the_rows_that_the_split_stands_for(settings, shops):
    result, fresh = tuned(panel(KNOWN, PAST), model="linear", **settings), panel(shops, FUTURE)
    assert coverage(result.model, fresh).mean() == pytest.approx(0.9, abs=0.06)
    error = 1 - r2_score(fresh["y"], result.model.predict(fresh))
    assert 1 - result.verdict.tuned == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize("settings", [{}, {"time_column": "year"}], ids=["shuffled", "in time"])
def test_a_known_entity_gets_the_interval_of_known_ones_and_a_new_one_that_of_new_ones(settings):
    result = tuned(panel(KNOWN, PAST), **settings)
    known, new = panel(KNOWN, FUTURE), panel(NEW, FUTURE)
    for rows in (known, new):
        assert coverage(result.model, rows).mean() == pytest.approx(0.9, abs=0.06)
    assert width(result.model, known) < width(result.model, new) / 3
    if settings:
        assert "shuffled" not in " ".join(each.message for each in result.warnings)


@pytest.mark.parametrize("clock", ["day", "year"])
def test_a_later_row_of_a_series_gets_a_wider_interval_than_one_in_between(clock):
    rng, days = np.random.default_rng(0), pd.date_range("2010-01-01", periods=2500)
    times = {"day": days} if clock == "day" else {"year": days.year, "month": days.month}
    table = pd.DataFrame({**times, "x": rng.normal(size=2500)})
    table["y"] = table["x"] + np.arange(2500) / 100 + rng.normal(size=2500)
    past, later = table[:2000], table[2040:2400]
    model, between = tuned(past[::2]).model, past[1::2]
    assert coverage(model, between).mean() == pytest.approx(0.9, abs=0.04)
    assert coverage(model, later).mean() > 0.85
    assert width(model, later) > 2 * width(model, between)


def test_all_the_advice_for_a_panel_can_be_followed():
    table = panel(range(30), PAST)
    table["y"] += np.random.default_rng(1).normal(size=(48, 30)).cumsum(axis=0).ravel() / 4
    advice = {each.code: each.message for each in tuned(table, model="linear").warnings}
    assert "`time_column`" in advice["time_order"]
    assert "`group`" in advice["repeated_entities"]
    followed = tuned(table, model="linear", time_column="year", group="shop")
    assert (followed.warnings, followed.verdict.other_splits) == ([], [])

    table.loc[0, "year"] = np.nan  # which a time column may not be
    advice = {each.code: each.message for each in tuned(table, model="linear").warnings}
    assert "`time_column`" not in advice["time_order"]


def test_a_naive_forecast_that_beats_the_model_is_named():
    table = panel(range(6), range(120)).drop(columns="x")
    seasons = np.random.default_rng(1).normal(size=(12, 6))
    table["y"] += 10 * np.tile(seasons.ravel(), 10)
    verdict = tuned(table, model="linear", time_column="year").verdict
    latest, year_before = table["y"][-verdict.rows :], table["y"][-verdict.rows - 72 : -72]
    assert verdict.naive.score == pytest.approx(r2_score(latest, year_before))
    assert "not beat a naive forecast: the value of the same 'shop' 12 periods" in verdict.sentence


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "neg_log_loss"])
def test_the_naive_forecast_of_classes_is_the_last_one(metric):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=900), "x": rng.normal(size=900)})
    table["y"] = np.where((rng.random(900) < 0.1).cumsum() % 2, "wet", "dry")
    verdict = tuned(table, model="linear", time_column="day", metric=metric).verdict
    assert (verdict.naive.rule, verdict.naive.is_beaten) == ("the last value", False)


def test_a_model_that_beats_the_naive_forecast_hears_no_more_of_it():
    result = tuned(panel(range(20), PAST), model="linear", time_column="year")
    assert result.verdict.naive.is_beaten
    assert "naive" not in result.verdict.sentence
    assert "naive  " in repr(result)


def growing(months):
    """Every shop grows, which trees cannot foresee."""
    table = panel(range(20), months)
    return table.assign(y=table["y"] + (12 * (table["year"] - 2000) + table["month"]) / 8)


@pytest.mark.parametrize("settings", [{"time_column": "year"}, {}], ids=["named", "warned of"])
@pytest.mark.parametrize("months", [12, 1])
def test_a_model_that_knows_the_latest_periods_is_the_one_to_switch_to(settings, months):
    past, recent = growing(range(96)), growing(range(96, 96 + months))
    recent["y"] += 3 * (months == 1)
    old = tuned(past, **settings)
    new = tuned(pd.concat([past, recent]), from_job=old)
    future = growing(range(108, 120))
    errors = [abs(each.model.predict(future) - future["y"]).mean() for each in (new, old)]
    assert (errors[0] < errors[1], new.comparison.conclusion) == (True, "switch")


@pytest.mark.parametrize("settings", [{"time_column": "year"}, {}], ids=["in time", "shuffled"])
@pytest.mark.parametrize(("change", "conclusions"), [(3, ["switch"]), (0, ["either", "switch"])])
def test_a_change_that_only_the_new_rows_show_is_a_reason_to_switch(settings, change, conclusions):
    past, recent = panel(range(10), range(108)), panel(range(10), range(108, 120))
    recent["y"] += change * recent["x"]
    old = tuned(past, model="linear", **settings)
    new = tuned(pd.concat([past, recent]), model="linear", from_job=old)
    assert new.comparison.conclusion in conclusions


def buyers(rows, seed, labels=("no", "yes")):
    """One in sixteen buys, and none is likelier to than not."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    buys = rng.random(rows) < 0.3 / (1 + np.exp(2 - 1.5 * table["a"]))
    return table.assign(y=np.where(buys, labels[1], labels[0]))


@pytest.mark.parametrize("labels", [("no", "yes"), ("yes", "no"), (1, 0)])
@pytest.mark.parametrize("metric", [None, "neg_log_loss"])
def test_a_rare_class_is_found_as_often_as_the_summary_says(metric, labels):
    result = tuned(buyers(8000, 0, labels), model="linear", metric=metric)
    fresh, [rare] = buyers(20_000, 1, labels), result.rare_classes
    found = [
        score(fresh["y"], result.model.predict(fresh), pos_label=labels[1])
        for score in (precision_score, recall_score)
    ]
    assert (rare.label, found[1] > 0.3) == (labels[1], True)
    assert [rare.precision, rare.recall] == pytest.approx(found, abs=0.12)
    assert f"finds {rare.recall:.0%} (recall)" in repr(result)


def test_a_rare_class_among_three_is_found_too():
    def three(rows, seed):
        table = buyers(rows, seed)
        return table.assign(y=table["y"].mask((table["y"] == "no") & (table["b"] > 0), "maybe"))

    model, fresh = (
        tuned(three(5000, 0), model="linear", metric="neg_log_loss").model,
        three(5000, 1),
    )
    assert (model.predict(fresh[fresh["y"] == "yes"]) == "yes").mean() > 0.2


def test_predicted_counts_keep_their_mean():
    def stays(rows, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
        return table.assign(
            y=rng.poisson(np.exp(table["a"] / 2 - 1.5) * rng.gamma(1, 1, rows)).clip(0, 8)
        )

    result, fresh = tuned(stays(4000, 0), model="auto", n_trials=2), stays(20_000, 1)
    assert [each.code for each in result.warnings] == ["task"]
    predictions = result.model.predict(fresh)
    assert predictions.min() >= 0
    assert predictions.mean() == pytest.approx(fresh["y"].mean(), rel=0.1)


def test_the_interval_of_the_gain_stays_inside_the_metrics_range():
    table = buyers(600, 0).assign(y=lambda rows: (rows["a"] + rows["b"] / 2).rank() > 588)
    verdict = tuned(table, model="tree").verdict
    assert 0 <= verdict.default + verdict.gain_low < verdict.default + verdict.gain_high <= 1


def test_a_later_time_is_no_sign_that_the_rows_have_moved():
    model = tuned(panel(range(20), PAST), model="linear", time_column="year").model
    with warnings.catch_warnings(action="error"):
        model.predict(panel(range(20), FUTURE))


def test_a_small_panel_gets_its_nested_verdict():
    verdict = tuned(
        panel(range(12), range(24)), model="linear", time_column="year", group="shop"
    ).verdict
    assert (verdict.method, verdict.naive.rule.count("shop")) == ("nested", 0)


def test_a_time_that_cannot_be_split_costs_no_model():
    rng, days = np.random.default_rng(0), np.minimum(np.arange(600), 100)
    table = pd.DataFrame(
        {"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "w": 1 + days % 2}
    )
    table = table.assign(x=rng.normal(size=600), y=days + rng.normal(size=600))
    result = tuned(table, model="linear", weight="w")
    assert [each.code for each in result.warnings] == ["time_order"]
    assert result.verdict.tuned > 0.9


def test_rows_of_few_different_values_are_compared_whatever_their_labels():
    def month(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.choice(list("pqrs"), (1000, 3)), columns=list("abc"))
        return table.assign(y=(table["a"] < "r") ^ (rng.random(1000) < 0.1))

    old = tuned(month(0), model="linear")
    for table in (pd.concat([month(0), month(1)]), month(1)):
        comparison = tuned(table, model="linear", from_job=old).comparison
        assert comparison.old == pytest.approx(0.9, abs=0.06)
    assert tuned(month(0), model="linear", from_job=old).comparison.conclusion == "unknown"


def test_a_table_of_only_later_rows_is_not_judged_with_a_part_of_them():
    def days(start):
        rng = np.random.default_rng(start)
        table = pd.DataFrame(rng.normal(size=(400, 80))).add_prefix("x")
        y = table.sum(axis=1) + 3 * rng.normal(size=400)
        return table.assign(day=pd.date_range("2020", periods=800)[start : start + 400], y=y)

    old = tuned(days(0), model="linear", time_column="day")
    assert tuned(days(400), model="linear", from_job=old).comparison.conclusion == "either"


def test_a_rare_class_of_many_light_rows_is_found():
    table = buyers(3000, 0)
    table["y"] = np.select([table["a"] > 1.6, table["b"] > 0], ["yes", "maybe"], "no")
    table["w"] = np.where(table["y"] == "yes", 1, 60)
    [rare] = tuned(table, model="linear", weight="w", metric="balanced_accuracy").rare_classes
    assert (rare.label, rare.recall > 0.3) == ("yes", True)
