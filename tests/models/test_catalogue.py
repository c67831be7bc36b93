import io

import joblib
import numpy as np
import pandas as pd
import pytest

from tests.support import PENGUINS
from tuner import InputError
from tuner.engine.space import Space
from tuner.jobs.create import TableFile, draft_job
from tuner.jobs.problem import frame_problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.models.catalogue import FAMILIES
from tuner.tables.options import ReadingOptions


def prepare(frame, **settings):
    file = TableFile.read("t.csv", frame.to_csv(index=False).encode(), ReadingOptions())
    settings = TuneSettings(seed=0, verdict=False, **settings)
    problem = frame_problem(file.table, settings, seed=0).problem
    space = Space(draft_job(file, settings)["plan"].space.to_json())
    return problem, TableWork(problem, file), space


def deliver(frame, **settings):
    _, work, space = prepare(frame, **settings)
    return joblib.load(io.BytesIO(work.refit(space.params([0.5] * len(space)), 10**6)))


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


@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize(("target", "floor"), [("species", 0.7), ("body_mass_g", 0.5)])
def test_every_family_learns_and_its_ranges_end_on_legal_values(penguins, model, target, floor):
    problem, work, space = prepare(penguins.drop(columns="remark"), target=target, model=model)
    middle = space.params([0.5] * len(space))
    assert work.evaluate(middle, 0).score > floor
    fold = next(
        k for k, (_, test) in enumerate(problem.partition.splits()) if problem.X["once"][test].any()
    )
    for corner in (0, 1):
        assert np.isfinite(work.evaluate(space.params([corner] * len(space)), fold).score)


def test_the_model_reads_raw_columns_as_they_come(penguins):
    model = deliver(penguins, target="species", model="svm")
    expected = model.predict(penguins)
    assert (expected == penguins["species"]).mean() > 0.95
    messy = (
        penguins.drop(columns="species").iloc[:, ::-1].astype(object).fillna("?").assign(extra=1)
    )
    messy["island"] = " " + messy["island"].str.upper()
    assert (model.predict(messy.rename(columns=str.title)) == expected).all()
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
    assert prepare(table, target="y")[0].target.labels[1] == labels[1]  # the positive class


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
    problem = prepare(pd.DataFrame({"x": np.sin(range(100)), "y": values}), target="y")[0]
    assert (problem.recipe.task, problem.recipe.metric) == (task, metric)
    if task == "classification":
        counts = [np.bincount(problem.target.y[test]) for _, test in problem.partition.splits()]
        assert np.ptp(counts, axis=0).max() == 0


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc_ovr", "f1_macro"])
def test_a_support_vector_machine_serves_any_kind_of_metric(penguins, metric):
    _, work, space = prepare(penguins, target="species", model="svm", metric=metric)
    assert np.isfinite(work.evaluate(space.params([0.5] * len(space)), 0).score)
