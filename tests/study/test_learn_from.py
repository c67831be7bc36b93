"""`learn_from` with a database, and through each interface."""

import json
import pickle
from types import SimpleNamespace
from unittest import mock

import optuna
import pytest
from fastapi.testclient import TestClient
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from tests.support import drive
from tests.support.processes import tuner
from tuner import Client, ConflictError, Float, InputError, NotFoundError, PSOSearchCV, Study
from tuner.api.app import create_app
from tuner.integrations.optuna import SwarmSampler
from tuner.store.database import Database
from tuner.store.jobs import delete_job, get_job

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}


def hill(x, y):
    return -((x - 0.85) ** 2) - (y - 0.15) ** 2


def settings_of(study):
    return [trial.params for trial in study.trials]


def march(**options):
    return drive(Study(SPACE, n_trials=12, seed=0, **options), hill)


@pytest.fixture(scope="module")
def unbroken():
    return drive(Study(SPACE, n_trials=8, seed=1, learn_from=[march()]), hill)


def test_a_stored_study_resumes_exactly_after_the_earlier_grows_and_goes(db, unbroken):
    earlier = march(db=db, name="march")

    def april(n_trials, learn_from):
        options = {"db": db, "name": "april", "seed": 1, "learn_from": learn_from}
        return drive(Study(SPACE, n_trials=n_trials, **options), hill)

    april(1, [earlier])
    earlier.extend(2)
    drive(earlier, hill)
    april(3, ["march"])
    delete_job(Database(db), earlier.id)
    april(4, [earlier.id])
    april(6, None)
    study = Study.load(db, "april")
    study.extend(2)
    assert settings_of(drive(study, hill)) == settings_of(unbroken)
    learned = {"name": "march", "id": 1, "trials": 12, "trust": unbroken.learned_from[0].trust}
    assert get_job(Database(db), study.id).learned_from == [learned]
    with pytest.raises(ConflictError, match="learns from 'march'"):
        april(9, ["may"])


def test_an_object_is_known_again_after_it_has_grown(sqlite):
    earlier, options = march(), {"db": sqlite, "name": "april"}
    kept = Study(SPACE, learn_from=[earlier], **options).plan.earlier
    earlier.extend(1)
    assert Study(SPACE, learn_from=[drive(earlier, hill)], **options).plan.earlier == kept


def test_a_new_study_gets_one_hint_and_learns_nothing_unasked(sqlite, capsys):
    cold = march(db=sqlite)
    Study({"x": Float(0, 1)}, db=sqlite)
    Study(SPACE, db=sqlite, learn_from=[1])
    assert capsys.readouterr().err == ""
    again = march(db=sqlite, name="again")
    Study(SPACE, db=sqlite, name="again")
    [line] = capsys.readouterr().err.splitlines()
    assert "learn_from=[1]" in line
    assert settings_of(again) == settings_of(cold)
    assert again.learned_from == []


def test_an_unknown_name_stores_nothing(sqlite):
    with pytest.raises(NotFoundError, match="There is no job 'march'"):
        Study(SPACE, db=sqlite, learn_from=["march"])
    assert Study(SPACE, db=sqlite).id == 1


def test_rest_and_the_client_give_the_same_trials(sqlite, unbroken, capsys):
    march(db=sqlite, name="march")
    http = TestClient(create_app(Database(sqlite)), "http://127.0.0.1")
    with mock.patch("httpx.Client", return_value=http):
        client = Client("http://127.0.0.1")
    for earlier in (1, "march", client.study(id=1)):
        study = client.study(SPACE, n_trials=8, seed=1, learn_from=[earlier])
        assert study.ask().params == unbroken.trials[0].params
    study.tell(0, unbroken.trials[0].score)
    assert settings_of(drive(study, hill)) == settings_of(unbroken)
    assert study.learned_from[0].trust == unbroken.learned_from[0].trust

    assert client.job(client.study(SPACE).id)["could_learn_from"] == [study.id, 1]
    assert capsys.readouterr().err.count("Hint") == 1
    with pytest.raises(InputError, match="of the same service"):
        client.study(SPACE, learn_from=[unbroken])
    for learn_from, status in [([99], 404), ([2], 422), ([1] * 51, 422), ([1.5], 422), (1, 422)]:
        reply = http.post("/api/v1/jobs", json={"space": SPACE, "learn_from": learn_from})
        assert reply.status_code == status
        assert "learn_from" in reply.text


def test_tuner_run_learns_and_says_from_what(sqlite, unbroken):
    march(db=sqlite, name="march")
    options = ["--space", json.dumps(SPACE), "--maximize", "score", "--db", sqlite, "--seed", 1]
    with mock.patch("signal.signal"):
        command = ["--trials", 2, "--learn-from", "march", "--", "echo", "{y}", "score={x}"]
        result = tuner("run", *options, *command)
    assert "Learned from march (trust 0." in result.stdout
    assert Study.load(sqlite, 2).trials[0].params == unbroken.trials[0].params


def test_a_search_learns_from_a_fitted_one_also_when_cloned_or_resumed(sqlite):
    X, y = load_iris(return_X_y=True)
    space = {"min_samples_leaf": range(1, 60), "ccp_alpha": Float(1e-3, 1, log=True)}
    search = PSOSearchCV(DecisionTreeClassifier(random_state=0), space, n_iter=8, cv=2)
    search.set_params(random_state=0)
    with pytest.raises(InputError, match="has been fitted"):
        clone(search).set_params(learn_from=[search]).fit(X, y)
    earlier = clone(search).set_params(db=sqlite, name="first").fit(X, y)
    search.set_params(learn_from=[earlier], scoring=score_unless_stopped)
    unbroken = clone(search).fit(X, y)
    assert unbroken.study_.trials[0].score > earlier.study_.trials[0].score - 0.01
    assert pickle.loads(pickle.dumps(unbroken)).study_.learned_from[0].trials == 8

    search.set_params(learn_from=["first"], db=sqlite)
    interruption.fits_left = 7
    with pytest.warns(UserWarning, match="Interrupted"):
        search.fit(X, y)
    delete_job(Database(sqlite), 1)
    assert settings_of(search.fit(X, y).study_) == settings_of(unbroken.study_)


interruption = SimpleNamespace(fits_left=0)


def score_unless_stopped(model, X, y):
    interruption.fits_left -= 1
    if interruption.fits_left == 0:
        raise KeyboardInterrupt
    return model.score(X, y)


def optuna_study(choices, n_trials, direction="maximize", **options):
    def objective(trial):
        if trial.suggest_categorical("kind", choices) != "hill":
            return -1 - trial.suggest_float("z", 0, 1)
        return hill(trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1))

    study = optuna.create_study(direction=direction, sampler=SwarmSampler(0, **options))
    study.optimize(objective, n_trials=n_trials)
    return study


def test_the_sampler_learns_from_its_first_trial_on():
    earlier = optuna_study(["hill", "flat"], 20)
    study = optuna_study(["new", "flat", "hill"], 8, learn_from=[earlier])
    assert study.trials[0].value > -0.02
    assert len({tuple(trial.params.items()) for trial in study.trials}) == 8
    [learned] = study.sampler.learned_from
    assert (learned.name, learned.trials) == (earlier.study_name, 20)
    assert learned.trust > 0.4
    copy = pickle.loads(pickle.dumps(study))
    assert copy.ask().suggest_float("x", 0, 1) == study.ask().suggest_float("x", 0, 1)


def test_the_sampler_refuses_what_it_cannot_learn_from():
    two, earlier = {"directions": ["minimize"] * 2}, optuna_study(["hill"], 1)
    refused = {
        "no finished trial": optuna.create_study(),
        "several objectives": optuna.create_study(**two),
        "Optuna's studies": "march",
    }
    for message, study in refused.items():
        with pytest.raises(InputError, match=message):
            SwarmSampler(learn_from=[study])
    for message, options in {"no parameter in common": {}, "one objective": two}.items():
        study = optuna.create_study(sampler=SwarmSampler(learn_from=[earlier]), **options)
        with pytest.raises(InputError, match=message):
            study.optimize(lambda trial: trial.suggest_float("other", 0, 1), n_trials=2)
