"""Every model family learns from raw tables, awkward ones among them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, SVR

from tests.support import PENGUINS
from tests.support.tables import prepared, saved, tune
from tuner import InputError
from tuner.engine.space import Space
from tuner.models.families import FAMILY_NAMES
from tuner.models.support_vectors import QuickSVC, QuickSVR
from tuner.tuning.fitting import TableEvaluator

RNG = np.random.default_rng(0)
SMALL = pd.DataFrame(RNG.normal(size=(40, 2)).round(2), columns=["a", "b"])
SMALL["y"] = (SMALL["a"] + SMALL["b"] + RNG.normal(size=40) / 4).round(2)


def prepare(table, **settings):
    job = prepared(table, verdict=False, **settings)
    return job, TableEvaluator(job), Space(job.plan.space.to_json())


def deliver(table, **settings):
    return tune(table, n_trials=1, verdict=False, **settings).model


@pytest.fixture(scope="module")
def penguins():
    """With a column of each kind, and one that is empty in some training fold."""
    table = pd.read_csv(PENGUINS)
    table["day"] = (
        pd.date_range("2020-01-01", periods=len(table))
        .to_series()
        .sample(frac=1, random_state=0)
        .array
    )
    table["remark"] = [
        f"seen near rock number {number * 7 % 100}" if number % 3 else None
        for number in table.index
    ]
    table.loc[7, "day"] = pd.Timestamp("9999-12-31")
    table["once"] = pd.Series({5: 1.0})
    return table


@pytest.mark.parametrize("model", FAMILY_NAMES)
@pytest.mark.parametrize(("target", "floor"), [("species", 0.7), ("body_mass_g", 0.5)])
def test_every_family_learns_and_its_ranges_end_on_legal_values(penguins, model, target, floor):
    job, work, space = prepare(penguins.drop(columns="remark"), target=target, model=model)
    middle = space.params([0.5] * len(space))
    assert work.measure(middle, 0).score > floor
    fold = next(
        k for k, (_, test) in enumerate(job.partition.splits()) if job.rows.X["once"][test].any()
    )
    for corner in (0, 1):
        assert np.isfinite(work.measure(space.params([corner] * len(space)), fold).score)


@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_no_family_uses_anything_deprecated(penguins, target):
    """A job silences the warnings of its fits, so these are made outside one."""
    job = prepared(penguins[::3], target=target, verdict=False)
    recipe, X, y = job.recipe, job.rows.X, job.rows.y
    firsts = {params["model"]: params for params in reversed(job.plan.portfolio)}
    assert firsts.keys() == {*FAMILY_NAMES}
    for params in firsts.values():
        rounds = {"rounds": 2} if recipe.family(params).stops_early(recipe.task) else {}
        steps = make_union(*recipe.blocks(params).values()), recipe.estimator(params | rounds)
        assert len(make_pipeline(*steps).fit(X, y).predict(X)) == len(y)


def test_a_smaller_c_is_a_stronger_penalty_in_any_version_of_scikit_learn():
    def size_of_weights(C):
        space = {"C": {"type": "categorical", "choices": [C]}}
        model = deliver(SMALL.assign(y=SMALL["y"] > 0), space=space, folds=2)
        return np.abs(model.pipeline_[-1].estimator_.coef_).sum()

    assert size_of_weights(0.001) < 0.1 < 2 < size_of_weights(10)


def test_the_model_reads_raw_columns_as_they_come(penguins):
    model = deliver(penguins, target="species", model="svm")
    expected = model.predict(penguins)
    assert (expected == penguins["species"]).mean() > 0.95
    messy = (
        penguins.drop(columns="species").iloc[:, ::-1].astype(object).fillna("?").assign(extra=1)
    )
    messy["island"] = " " + messy["island"].str.upper()
    assert (model.predict(messy.rename(columns=str.title)) == expected).all()
    with pytest.warns(UserWarning, match="'island'|'sex'|'once'"):
        assert model.predict(penguins[:1].assign(island="Atlantis", sex=np.nan)).shape == (1,)
    assert model.predict_proba(penguins).sum(axis=1) == pytest.approx(1)
    with pytest.raises(InputError, match="missing columns 'island'"):
        model.predict(penguins.drop(columns="island"))


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (3, -1), (0.5, 1.5), ("b", "a")])
def test_labels_come_back_as_pandas_reads_them(labels):
    table = pd.DataFrame({"x": range(40), "y": [labels[0]] * 25 + [labels[1]] * 15})
    model = deliver(table, target="y", model="linear", metric="f1")
    predicted = model.predict(table[::39])
    assert repr(predicted.tolist()) == repr(list(labels))
    assert (model.classes_[model.predict_proba(table[::39]).argmax(axis=1)] == predicted).all()
    assert prepare(table, target="y")[0].task.labels[1] == labels[1]  # the positive class


@pytest.mark.parametrize(
    ("values", "task", "metric"),
    [
        (["a", "b"] * 50, "classification", "accuracy"),
        ([0] * 90 + [1] * 10, "classification", "roc_auc"),
        (["a", "b"] * 45 + ["c"] * 10, "classification", "balanced_accuracy"),
        (list(range(100)), "regression", "r2"),
        ([0.5, 1.5, 2.5, 3.5] * 25, "regression", "r2"),
    ],
)
def test_the_task_and_metric_follow_the_target(values, task, metric):
    job = prepare(pd.DataFrame({"x": np.sin(range(100)), "y": values}), target="y")[0]
    assert (job.task.name, job.metric.name) == (task, metric)
    if task == "classification":
        counts = [np.bincount(job.rows.y[test]) for _, test in job.partition.splits()]
        assert np.ptp(counts, axis=0).max() == 0


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc_ovr", "f1_macro"])
def test_a_support_vector_machine_serves_any_kind_of_metric(penguins, metric):
    _, work, space = prepare(penguins, target="species", model="svm", metric=metric)
    assert np.isfinite(work.measure(space.params([0.5] * len(space)), 0).score)


@pytest.mark.parametrize("model", ["linear", "tree", "forest", "boosting", "mlp"])
def test_the_scale_of_a_column_or_of_the_target_changes_no_score(rng, model):
    def score(table):
        _, work, space = prepare(table, target="y", model=model)
        return work.measure(space.params([0.5] * len(space)), 0).score

    table = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"]).eval("y = a + b ** 2 / 2")
    for factor in (2.0**-30, 2.0**150):
        assert score(table * factor) == pytest.approx(score(table))
    assert score(table) > 0.3


@pytest.mark.parametrize("model", FAMILY_NAMES)
def test_a_target_that_crowds_far_from_zero_keeps_its_digits(rng, model):
    table = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    table["y"] = 1e9 + table["a"] + table["b"] / 2 + rng.normal(size=200) / 9
    assert deliver(table, model=model, folds=2).score(table, table["y"]) > 0.6


@pytest.mark.parametrize("model", ["tree", "forest"])
def test_one_huge_value_is_named_and_fails_no_fit(model):
    table = SMALL.assign(b=SMALL["b"].mask(SMALL.index == 3, 1e45))
    assert "Line 5 has 1e+45 in column 'b'" in prepared(table).warnings[0].message
    assert deliver(table, model=model).score(table, table["y"]) > 0.5


@pytest.mark.parametrize("labels", [("01", "02", "10"), (0.5, 1.5, 2.0), ("1", "2", "10")])
def test_labels_stay_what_they_were_and_can_be_scored_however_pandas_read_them(labels):
    table = SMALL.assign(y=np.array(labels)[pd.qcut(SMALL["y"], 3, labels=False)])
    model = deliver(saved(table, "parquet"), task="classification")
    assert set(model.predict(table).tolist()) == set(labels)
    assert model.score(table, table["y"]) == model.score(table, table["y"].astype(float)) > 0.7


def test_a_saved_model_takes_what_pandas_reads_from_its_own_file(rng, tmp_path):
    table = SMALL.assign(
        shift=pd.to_datetime(np.where(SMALL["a"] > 0, "09:00", "17:30"), format="%H:%M").time,
        wait=pd.to_timedelta((SMALL["b"] * 100).round(), "h"),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(40), "D"),
    )
    table.drop(columns=["a", "b"]).set_index("day").to_parquet(tmp_path / "t.parquet")
    model = deliver((tmp_path / "t.parquet").read_bytes())
    assert model.layout.kinds == {"shift": "number", "wait": "number", "day": "date"}
    rows = pd.read_parquet(tmp_path / "t.parquet")
    assert model.score(rows, rows["y"]) > 0.6
    rows.to_csv(tmp_path / "t.csv")
    assert model.predict(pd.read_csv(tmp_path / "t.csv")) == pytest.approx(model.predict(rows))


@pytest.mark.parametrize("metric", [None, "neg_log_loss", "roc_auc_ovr", "f1_macro"])
@pytest.mark.parametrize("model", ["linear", "svm"])
def test_a_class_of_one_row_is_named_and_stops_nothing(model, metric):
    table = SMALL.assign(y=np.where(SMALL["y"] > 0, "oak", "elm"))
    table.loc[0, "y"] = "yew"
    assert "'yew' (1 row)" in prepared(table).warnings[0].message
    tuned = tune(table, model=model, metric=metric, n_trials=1)
    assert (list(tuned.model.classes_), tuned.codes) == (["elm", "oak", "yew"], ["rare_class"])
    assert tuned.model.score(table, table["y"]) > 0.8
    assert tuned.verdict.tuned > tuned.verdict.dummy


def test_boosting_fits_a_large_table_with_a_very_rare_class(rng):
    a = rng.normal(size=13_000)
    table = pd.DataFrame({"a": a, "y": np.where(a + rng.normal(size=len(a)) > 0, "up", "down")})
    table.loc[:1, "y"] = "rare"
    space = {"max_iter": {"type": "int", "low": 5, "high": 5}}
    model = deliver(table, model="boosting", space=space, folds=2)
    assert model.score(table, table["y"]) > 0.7


def test_a_class_too_small_for_the_folds_gets_fewer():
    table = SMALL.assign(y=SMALL["y"] >= SMALL["y"].nlargest(3).min())
    assert prepared(table).setup.validation == "3 stratified folds"


@pytest.mark.parametrize("family", ["tree", "forest"])
def test_values_that_crowd_far_from_zero_are_told_apart(family):
    x = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"x": 1e9 + x, "y": x > 0.3})
    assert tune(table, model=family, n_trials=1, metric="accuracy").verdict.tuned > 0.9


@pytest.mark.parametrize("options", [{"gamma": 0.3}, {}, {"gamma": 0.3, "kernel": "poly"}])
def test_the_quick_machines_answer_as_libsvm_does(rng, options):
    X, y = rng.normal(size=(300, 3)).astype("float32"), rng.integers(3, size=300)
    for labels in (y, y > 0):
        quick, usual = (kind(**options).fit(X, labels) for kind in (QuickSVC, SVC))
        assert quick.decision_function(X) == pytest.approx(usual.decision_function(X))
    quick, usual = (kind(**options).fit(X, y) for kind in (QuickSVR, SVR))
    assert quick.predict(X) == pytest.approx(usual.predict(X))


@pytest.mark.parametrize("metric", ["neg_mean_squared_log_error", "neg_mean_poisson_deviance"])
def test_a_metric_with_a_logarithm_fails_no_trial_on_counts(rng, metric):
    table = pd.DataFrame({"a": rng.normal(size=400)})
    table["y"] = rng.poisson(3 * np.exp(1.5 * table["a"]))
    tuned = tune(table, model="auto", metric=metric, n_trials=3, folds=2)
    assert tuned.verdict.tuned > tuned.verdict.dummy
    with pytest.warns(UserWarning, match="far outside its training range"):
        assert tuned.model.predict(pd.DataFrame({"a": [-9.0]})) > 0


def test_a_space_that_does_not_name_the_penalty_still_learns():
    space = {"l1_ratio": {"type": "float", "low": 0.8, "high": 0.9}}
    assert deliver(SMALL, space=space).score(SMALL, SMALL["y"]) > 0.8
