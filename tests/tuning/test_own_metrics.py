"""A job scored by the user's own metric or costs, judged on fresh rows of a known generator."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, spearmanr
from sklearn import metrics as sk

import tuner
from tests.support.tables import as_classes, prepared, run, shop, tune
from tuner.errors import ConflictError, InputError
from tuner.jobs.service import Service
from tuner.models.losses import Loss
from tuner.models.metrics import metric_named
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.scorers import scorer_metric
from tuner.store.database import Database
from tuner.study.state import StudyState

FRESH = shop(4000, seed=1)
MEAN = 2 * FRESH["strong"] + 0.5 * FRESH["weak"] + 2 * (FRESH["kind"] == "a")


def positive(table):
    return table.assign(y=np.exp(table["y"] / 2))


def ratings(table):
    return table.assign(y=1 + np.searchsorted([-3, -1, 2, 4], table["y"] + 2 * table["noise"]))


def in_this_process(table, scorer, **options):
    options = {"model": "linear", "n_trials": 2, "seed": 0, "progress": False} | options
    return tuner.tune(table, "y", metric=scorer, workers=1, **options)


@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("rmse", sk.root_mean_squared_error, {}),
        ("mae", sk.mean_absolute_error, {}),
        ("mape", sk.mean_absolute_percentage_error, {}),
        ("rmsle", sk.root_mean_squared_log_error, {}),
        ("poisson", sk.mean_poisson_deviance, {}),
        ("tweedie:1.5", sk.mean_tweedie_deviance, {"power": 1.5}),
        ("pinball:0.9", sk.mean_pinball_loss, {"alpha": 0.9}),
    ],
)
def test_an_error_is_a_positive_number_that_the_job_lowers(name, function, options):
    result, fresh = tune(positive(shop()), metric=name, model="auto", n_trials=3), positive(FRESH)
    verdict, scores = result.verdict, [t.score for t in result.study.trials if t.score]
    assert 0 < result.study.best.score == min(scores)
    assert verdict.gain_low < verdict.gain == verdict.default - verdict.tuned < verdict.gain_high
    assert 0 < verdict.tuned < verdict.dummy
    assert result.importance[0].column == "strong"
    # The truth is log-normal, so that the best prediction under each metric is known.
    shifts = {"mae": 0, "mape": -0.25, "rmsle": 0.07, "pinball:0.9": 0.5 * norm.ppf(0.9)}
    ideal = function(fresh["y"], np.exp(MEAN / 2 + shifts.get(name, 0.125)), **options)
    assert function(fresh["y"], result.model.predict(fresh), **options) < 1.5 * ideal


@pytest.mark.parametrize("model", ["auto", "boosting", "linear"])
def test_a_quantile_holds_its_share_of_fresh_rows_and_its_rivals_are_fair(model):
    result = tune(shop(1000), metric="pinball:0.9", model=model, n_trials=3)
    assert np.mean(FRESH["y"] <= result.model.predict(FRESH)) == pytest.approx(0.9, abs=0.03)
    # A prediction of the mean would lose 0.4, and one constant for all 1.0.
    assert result.verdict.default < 0.3
    assert result.verdict.dummy == pytest.approx(FRESH["y"].std() * 0.1755, rel=0.15)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from("rmse mae mape rmsle poisson gamma tweedie:1.3 pinball:0.2".split()),
    st.integers(0, 1000),
)
def test_a_loss_orders_predictions_as_its_metric_does_and_knows_its_best_constant(name, seed):
    rng, metric = np.random.default_rng(seed), metric_named(name)
    y, weights = rng.lognormal(size=30), rng.random(30) + 0.1
    rows, guesses = Rows(None, y, weights), y.min() + rng.lognormal(size=(5, 30))
    merits = [metric.merit(rows, Predictions(each)) for each in guesses]
    assert (np.argsort(metric.loss.mean(y, guesses, weights)) == np.argsort(merits)[::-1]).all()
    constants = metric.loss.best_constant(y, weights) * np.array([1, 0.9, 1.1])
    best, *others = (metric.merit(rows, Predictions(np.full(30, each))) for each in constants)
    assert best >= max(others) - 1e-12


def test_ratings_get_cut_points_that_beat_the_likeliest_rating():
    table, fresh = ratings(shop(800)).drop(columns="noise"), ratings(FRESH)
    result = tune(table, metric="quadratic_kappa", model="auto", n_trials=3)
    model, verdict = result.model, result.verdict

    def kappa(labels):
        return sk.cohen_kappa_score(fresh["y"], labels, weights="quadratic")

    likeliest = model.classes_[model.predict_proba(fresh).argmax(axis=1)]
    assert set(model.predict(fresh)) == {1, 2, 3, 4, 5}
    assert len(model.cut_points_) == 4
    assert kappa(model.predict(fresh)) > kappa(likeliest) + 0.02
    assert verdict.tuned == pytest.approx(kappa(model.predict(fresh)), abs=0.1)
    assert verdict.dummy == 0


def test_fbeta_moves_the_threshold_towards_recall():
    table = as_classes(shop(600), cuts=(3,))
    low, high = (tune(table, metric=name).threshold for name in ("fbeta:3", "fbeta:0.3"))
    assert low < 0.25 < 0.5 < high


@pytest.mark.parametrize("labels", [("good", "bad"), (0, 1)])
def test_two_classes_get_the_threshold_of_least_cost(labels):
    table, fresh = (as_classes(each, (3,), labels) for each in (shop(1000), FRESH))
    usual, rare = map(str, labels)
    result = tune(table, costs={rare: {usual: 9}, usual: {rare: 1}}, model="auto")
    called, is_rare = result.model.predict(fresh) == labels[1], fresh["y"] == labels[1]
    cost = np.mean(9 * (is_rare & ~called) + (~is_rare & called))
    assert (result.threshold, result.positive_class) == (0.1, labels[1])
    assert result.verdict.tuned == pytest.approx(cost, abs=0.15)
    assert result.verdict.dummy == pytest.approx(1 - is_rare.mean(), abs=0.04)  # all are flagged
    assert result.verdict.default < 0.5


def test_more_classes_get_the_label_of_least_expected_cost():
    table = as_classes(shop(), (-1, 2), ("low", "middle", "high"))
    model = tune(table, costs={"High": {"low": 20, "middle": 5}}).model
    by_truth = np.array([[0, 20, 5], [1, 0, 1], [1, 1, 0]])  # high, low and middle
    cheapest = (model.predict_proba(FRESH) @ by_truth).argmin(axis=1)
    assert (model.predict(FRESH) == model.classes_[cheapest]).all()


def test_a_scorer_sees_real_labels_and_columns_and_chooses_the_threshold():
    def profit(model, X, y):
        is_called = model.predict(X) == "bad"
        return np.mean(is_called * np.where(y == "bad", 9, -1) * (1 + 0 * X["strong"]))

    table = as_classes(shop(1000), (3,), ("good", "bad"))
    result = in_this_process(table, profit)
    assert result.model.threshold_ < 0.25
    assert result.verdict.tuned > result.verdict.dummy + 0.3
    renewed = tuner.tune(table, from_job=result, workers=1, progress=False)
    assert "scored by profit (your scorer)" in repr(renewed)


def test_a_scorer_of_probabilities_gets_them_for_the_class_that_it_names():
    scorer = sk.make_scorer(
        sk.brier_score_loss,
        greater_is_better=False,
        response_method="predict_proba",
        pos_label="bad",
    )
    verdict = in_this_process(as_classes(shop(), (3,), ("good", "bad")), scorer).verdict
    assert verdict.dummy < -0.1 < verdict.tuned < 0


def test_a_scorer_that_a_constant_leaves_undefined_still_gets_a_verdict():
    scorer = sk.make_scorer(lambda y, predicted: spearmanr(y, predicted).statistic)
    verdict = in_this_process(shop(), scorer).verdict
    assert abs(verdict.dummy) < 0.3 < 0.8 < verdict.tuned


@pytest.mark.parametrize(
    ("function", "options", "loss"),
    [
        (sk.root_mean_squared_error, {}, Loss("squared")),
        (sk.mean_poisson_deviance, {}, Loss("squared")),
        (sk.mean_absolute_error, {}, Loss("absolute")),
        (sk.mean_absolute_percentage_error, {}, Loss("absolute")),
        (sk.mean_pinball_loss, {"alpha": 0.8}, Loss("pinball", 0.8)),
    ],
)
def test_a_scorer_chooses_the_loss(function, options, loss):
    scorer = sk.make_scorer(function, greater_is_better=False, **options)
    table = positive(shop(1000))
    assert scorer_metric("own", scorer, Rows(table, table["y"].to_numpy()), None).loss == loss


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (sk.make_scorer(lambda y, predicted: 1 / 0), "fails on this table. ZeroDivisionError"),
        (sk.make_scorer(lambda y, predicted: np.nan), "gives nan"),
        (sk.mean_absolute_error, "make_scorer"),
        (sk.make_scorer(sk.mean_absolute_error), "greater_is_better=False"),
    ],
)
def test_a_broken_scorer_is_refused(scorer, message):
    with pytest.raises(InputError, match=message):
        in_this_process(shop(), scorer)


def test_a_plugin_adds_a_metric(tmp_path, monkeypatch):
    (info := tmp_path / "worst_miss-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: worst-miss\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tuner.metrics]\nworst = worst_miss:WORST\nlost = no:X")
    (tmp_path / "worst_miss.py").write_text(
        "from sklearn.metrics import make_scorer\n"
        "WORST = make_scorer(lambda y, p: abs(y - p).max(), greater_is_better=False)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    verdict = tune(shop(), metric="worst").verdict
    del sys.modules["worst_miss"]
    assert verdict.dummy < -4 < verdict.tuned < 0
    with pytest.raises(InputError, match="'lost' cannot be loaded from no:X"):
        prepared(shop(), metric="lost")


def test_an_unknown_metric_lists_those_that_suit_the_task():
    with pytest.raises(InputError, match=r"Did you mean 'rmse'.*pinball:0.9") as amounts:
        prepared(shop(), metric="RMSE")
    with pytest.raises(InputError, match=r"fbeta:2.* f1_macro") as classes:
        prepared(as_classes(shop(), (-1, 2), ("a", "b", "c")), metric="best")
    assert not {"auc,", "poisson,"} & {*str(amounts.value).split()}
    assert not {"rmse,", "f1,"} & {*str(classes.value).split()}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (shop(), {"metric": "pinball"}, "a quantile between 0 and 1, as in 'pinball:0.9'"),
        (shop(), {"metric": "pinball:90"}, "a quantile between 0 and 1"),
        (shop(), {"metric": "tweedie:nan"}, "a power from 1 to 2"),
        (shop(), {"metric": "poisson"}, "does not suit this target"),
        (shop().round(), {"metric": "mape"}, "divides by the target"),
        (as_classes(shop(), (0, 2), ("low", "mid", "hi")), {"metric": "quadratic_kappa"}, "order"),
        (as_classes(shop()), {"costs": {"maybe": {"no": 2}}}, "Unknown class in costs 'maybe'"),
        (as_classes(shop()), {"costs": {"yes": {"no": 0}}}, "'no' is the cheapest for every row"),
        (as_classes(shop()), {"costs": {}, "metric": "auc"}, "the metric is the mean cost"),
        (as_classes(shop()), {"metric": "cost"}, "needs --costs"),
        (shop(), {"costs": {}, "task": "regression"}, "Costs are for classes"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        prepared(table, **options)


def test_a_renewal_compares_errors_as_errors():
    options = {"workers": 1, "progress": False}
    blind = shop(400).assign(strong=shop(400, seed=5)["strong"])
    old = tuner.tune(blind, "y", metric="rmse", model="linear", n_trials=2, seed=0, **options)
    comparison = tuner.tune(shop(600, seed=2), from_job=old, **options).comparison
    assert 0 < comparison.new < comparison.old
    assert (comparison.conclusion, comparison.gain_low > 0) == ("switch", True)


def test_a_scorer_may_predict_some_of_its_rows_but_no_others():
    def on_one_kind(model, X, y):
        is_a = (X["kind"] == "a").to_numpy()
        return -np.abs(model.predict(X[is_a]) - y[is_a]).mean()

    table = shop()
    rows, right = Rows(table, table["y"].to_numpy()), np.where(table["kind"] == "a", table["y"], 9)
    assert scorer_metric("own", on_one_kind, rows, None).merit(rows, Predictions(right)) == 0
    with pytest.raises(InputError, match="only the rows that it is given"):
        scorer_metric("own", lambda model, X, y: model.predict(X.assign(weak=0)).sum(), rows, None)


def test_a_stored_job_with_a_scorer_object_is_not_spoiled_by_a_resume(tmp_path):
    scorer = sk.make_scorer(sk.mean_pinball_loss, greater_is_better=False)
    job = in_this_process(shop(), scorer, db=tmp_path / "t.db").study.id
    service = Service(Database(tmp_path / "t.db"))
    with pytest.raises(ConflictError, match="Python object"):
        service.resume(job, n_trials=3)
    assert service.job(job).status == "succeeded"


def test_trials_that_an_earlier_release_fitted_by_another_loss_are_scored_again():
    job = prepared(positive(shop()), metric="mape", model="boosting", n_trials=1)
    run(job, study := StudyState(job.plan))
    folds = [{k: v for k, v in each.items() if k != "loss"} for each in study.best.details["folds"]]
    params = study.best.params | {"objective": "poisson"}
    old = replace(study.best, score=9.0, params=params, details={"folds": folds})
    result = run(job, resumed := StudyState(replace(job.plan, n_trials=2), trials=[old]))
    assert resumed.trials[0].score < 1
    assert result.verdict.tuned < 1
