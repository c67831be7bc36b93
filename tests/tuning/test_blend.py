import io
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline

import tuner
from tests.support import processes
from tests.support.tables import prepared, run, tune
from tests.support.work import Shuffled
from tuner.models.families import family_named
from tuner.store.database import Database
from tuner.study.state import StudyState
from tuner.tuning import out_of_fold
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.out_of_fold import InMemory
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.search import search
from tuner.tuning.select import MOST_MEMBERS, greedy, select
from tuner.workers.calls import InProcess


def table(rows, seed=0):
    """A linear model gets one part of it right, and trees the other."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8)).round(3)
    signal = X[:, 2:].sum(axis=1) / 2 + 2 * ((X[:, 0] > 0) & (X[:, 1] > 0))
    return pd.DataFrame(X).add_prefix("x").assign(y=signal + rng.normal(size=rows) / 2)


def labelled(numbers):
    """The rarer class, which is the positive one, sorts first."""
    return numbers.assign(y=np.where(numbers["y"] > 1.2, "high", "low"))


TRAIN, FRESH = table(600), table(4000, seed=1)
AUTO = {"model": "auto", "n_trials": 4, "folds": 3}


def test_a_blend_beats_its_best_trial_and_untuned_boosting_on_new_rows():
    blended, single = tune(TRAIN, **AUTO), tune(TRAIN, **AUTO, blend=False)
    assert (blended.study.trials, single.blend) == (single.study.trials, [])
    assert len({member.model for member in blended.blend}) > 1
    assert sum(member.weight for member in blended.blend) == pytest.approx(1)
    untuned = LGBMRegressor(verbosity=-1).fit(TRAIN.drop(columns="y"), TRAIN["y"])
    scores = [
        each.score(FRESH.drop(columns="y"), FRESH["y"])
        for each in (blended.model, single.model, untuned)
    ]
    assert scores[0] > scores[1] > scores[2]
    assert blended.verdict.tuned != single.verdict.tuned
    assert blended.verdict.default == single.verdict.default


def test_the_verdicts_default_is_untuned_boosting_whichever_family_wins():
    straight = TRAIN.assign(y=TRAIN["x0"] + TRAIN["x1"] + TRAIN["y"] / 20)
    tuned, (train, test) = tune(straight, **AUTO), prepared(straight, **AUTO).verdict_split
    X, y = straight.drop(columns="y"), straight["y"]
    untuned = LGBMRegressor(verbosity=-1).fit(X.iloc[train], y[train]).score(X.iloc[test], y[test])
    assert tuned.study.best.params["model"] != "boosting"
    assert tuned.verdict.default == pytest.approx(untuned, abs=0.01)
    assert tuned.verdict.sentence.startswith(
        "Tuning gave a real gain over untuned boosting, with 9"
    )


@pytest.mark.parametrize("metric", ["neg_log_loss", "f1"])
def test_a_blend_of_classifiers_is_a_calibrated_pipeline_that_can_be_saved_and_refitted(metric):
    train, fresh = labelled(TRAIN), labelled(FRESH)
    tuned = tune(train, **AUTO, metric=metric)
    model = joblib.load(io.BytesIO(tuned.model.to_bytes()))
    assert len(tuned.blend) > 1
    assert isinstance(model.pipeline_, Pipeline)
    chances = model.predict_proba(fresh)
    assert chances[:, 0].mean() == pytest.approx((fresh["y"] == "high").mean(), abs=0.03)
    assert log_loss(fresh["y"], chances) < 0.33
    assert ((model.predict(fresh) == "high") == (chances[:, 0] >= model.threshold_)).all()
    assert clone(model).fit(train, train["y"]).predict_proba(fresh) == pytest.approx(
        chances, abs=0.02
    )


def test_nothing_that_is_chosen_depends_on_the_held_out_targets():
    def choices(job):
        study = StudyState(job.plan)
        result = run(job, study)
        return study.trials, result.summary.blend, result.verdict.tuned

    job = prepared(TRAIN, **AUTO)
    y, held_out = job.rows.y.copy(), job.verdict_split[1]
    y[held_out] = y[held_out[::-1]]
    true, false = (
        choices(job),
        choices(replace(job, rows=replace(job.rows, y=y))),
    )
    assert true[:2] == false[:2]
    assert false[2] < 0 < 0.7 < true[2]


@given(st.integers(1, 30), st.integers(0, 99))
def test_a_greedy_blend_is_small_and_no_worse_than_any_that_it_may_use(count, seed):
    def losses(errors):
        return (errors**2).mean(axis=-1)

    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(count + 1, 50)) * rng.uniform(0.5, 2, (count + 1, 1))
    errors[0] = 0  # perfect, but not allowed
    picks, loss = greedy(errors, rng.choice(["a", "b"], count + 1), losses, lambda p: 0 not in p)
    assert 0 not in picks
    assert len(picks) <= MOST_MEMBERS
    alone = [greedy(errors[[index]], ["a"], losses)[1] for index in range(1, count + 1)]
    assert losses(errors[list(picks.elements())].mean(axis=0)) <= loss <= min(alone) + 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_a_blend_does_not_shrink_to_the_luckiest_of_a_thousand_equal_trials(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=300) + rng.normal(size=(1000, 300)) / 10
    picks, _ = greedy(errors, rng.choice(["a", "b", "c"], 1000), lambda e: (e**2).mean(axis=-1))
    assert max(picks.values()) / picks.total() <= 1 / 3


def test_a_default_job_ends_by_itself_and_has_one_member_of_a_slow_family():
    result = tune(TRAIN[:320], model="auto", n_trials=None, verdict=False)
    assert result.study.stop_reason in ("settled", "default_budget")
    assert 12 <= result.study.trials_done < 60
    slow = [each.model for each in result.blend if family_named(each.model).predicts_slowly]
    assert len(slow) == len(set(slow))


class Killed(BaseException):
    pass


def test_the_same_few_predictions_are_kept_on_any_workers_and_after_a_kill(monkeypatch):
    monkeypatch.setattr(out_of_fold, "MOST_CANDIDATES", 3)
    job = prepared(labelled(TRAIN), **AUTO | {"n_trials": 7, "folds": 2, "verdict": False})

    def finish(storage, trials=(), size=1, on_trial=lambda study: None):
        study = StudyState(job.plan, trials=trials)
        workers = Shuffled(TableEvaluator(job), size, 0)
        model = run(job, study, workers, storage, listener=Listener(on_trial)).model
        return study.trials, model.predict_proba(FRESH).tolist()

    def kill_at_five(study):
        if study.trials_done == 5:
            raise Killed("at the fifth trial")

    whole, broken = InMemory(), InMemory()
    trials, chances = finish(whole)
    with pytest.raises(Killed, match="fifth trial"):
        finish(broken, on_trial=kill_at_five)
    # The fifth trial's predictions were stored, but not yet the trial.
    assert finish(broken, trials[:4], size=3) == (trials, chances)
    kept = whole.read_predictions().keys()
    assert (len(kept), broken.read_predictions().keys()) == (3, kept)


def test_a_stored_job_is_extended_to_the_blend_of_an_unbroken_one_and_deleted_whole(db):
    def stored():
        with Database(db).read() as connection:
            return connection.scalar(sa.text("SELECT count(*) FROM tuner_predictions"))

    options = {"folds": 2, "seed": 0, "progress": False}
    tuner.tune(TRAIN, "y", n_trials=2, db=db, **options)
    job = processes.tuner("resume", 1, "--trials", 4, "--db", db, "--json").json
    unbroken = tuner.tune(TRAIN, "y", n_trials=4, workers=1, **options)
    assert job["blend"] == [member.model_dump() for member in unbroken.blend]
    assert (job["verdict"]["tuned"], stored()) == (unbroken.verdict.tuned, 4)
    assert f"a blend of {len(job['blend'])} trials" in processes.tuner("show", 1, "--db", db).stdout
    processes.tuner("delete", 1, "--db", db)
    assert stored() == 0


def test_a_far_worse_model_does_not_stand_in_for_a_best_trial_that_is_too_slow():
    curved = TRAIN.assign(y=np.cos(TRAIN["x0"]) * TRAIN["x1"].abs())
    job = prepared(curved, **AUTO | {"n_trials": 2})
    workers = InProcess(TableEvaluator(job))
    predictions = search(job, StudyState(job.plan), workers, InMemory(), Resources(), Listener())

    def only_linear(blend):
        return {member.trial.params["model"] for member in blend.picks} == {"linear"}

    (member,) = select(predictions, only_linear).picks
    assert member.trial.params["model"] == "boosting"


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_the_summary_opens_with_the_model_that_the_user_gets(model):
    options = {"n_trials": 2, "folds": 2, "seed": 0, "workers": 1, "progress": False}
    result = tuner.tune(TRAIN, "y", model=model, **options)
    opening = repr(result).partition(result.verdict.sentence)[0]
    assert "The model is" in opening
    for params in [member.settings for member in result.blend] or [result.best.params]:
        assert all(name in opening for name in params)
