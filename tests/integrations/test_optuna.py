import math
import pickle

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers

from tests.support import drive
from tuner import Float, Int, Study
from tuner.integrations.optuna import InferredSpace, SwarmSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestOptunasOwnSuite(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return SwarmSampler


def optimized(objective, n_trials, seed=0, n_jobs=1, **options):
    study = optuna.create_study(sampler=SwarmSampler(seed), **options)
    study.optimize(objective, n_trials=n_trials, n_jobs=n_jobs)
    return study


def bowl(x, n):
    return (math.log10(x) + 1) ** 2 + (n - 7) ** 2 / 100


def asks_for_the_bowl(trial):
    return bowl(trial.suggest_float("x", 1e-4, 1, log=True), trial.suggest_int("n", 0, 50))


def test_it_takes_the_steps_of_a_study():
    space = {"x": Float(1e-4, 1, log=True), "n": Int(0, 50)}
    ours = drive(Study(space, direction="minimize", n_trials=15, seed=3), bowl)
    theirs = optimized(asks_for_the_bowl, 15, seed=3)
    assert [t.value for t in theirs.trials] == pytest.approx([t.score for t in ours.trials], 1e-4)


def branching(trial):
    if trial.suggest_categorical("model", ["line", "net", None]) != "net":
        return 1 + trial.suggest_float("penalty", 0, 1, step=0.1)
    layers = trial.suggest_int("layers", 1, 3)
    units = [trial.suggest_float(f"units {layer}", 0, 1) for layer in range(layers)]
    return abs(layers - 2) / 4 + sum((each - 0.3) ** 2 for each in units)


def test_conditions_are_found_from_the_trials():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, n_trials=40)
    conditions = {n: d.get("when") for n, d in InferredSpace(study.trials).space.to_json().items()}
    assert conditions == {
        "model": None,
        "penalty": {"model": [0, 2]},
        "layers": {"model": [1]},
        "units 0": {"model": [1]},
        "units 1": {"layers": [2, 3]},
        "units 2": {"layers": [3]},
    }
    assert np.median([optimized(branching, 50, seed).best_value for seed in range(5)]) < 0.01


def test_a_new_sampler_goes_on_from_a_storage(sqlite):
    stored = {"storage": f"sqlite:///{sqlite}", "study_name": "s", "load_if_exists": True}
    optimized(asks_for_the_bowl, 12, **stored)
    study = pickle.loads(pickle.dumps(optimized(asks_for_the_bowl, 4, **stored)))
    study.optimize(asks_for_the_bowl, n_trials=14, n_jobs=2)
    assert study.best_value < 0.02
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 30


def test_one_sampler_may_serve_one_study_after_another():
    first = optimized(asks_for_the_bowl, 8)
    second = optuna.create_study(sampler=first.sampler)
    second.optimize(asks_for_the_bowl, n_trials=8)
    assert [t.params for t in second.trials] == [t.params for t in first.trials]


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_pruners(pruner):
    def train(trial):
        final = asks_for_the_bowl(trial)
        for step in range(12):
            trial.report(final + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return final

    study = optimized(train, 30, pruner=pruner(), study_name="pruned")
    assert any(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    assert study.best_value < 0.05


def test_failures_enqueued_trials_and_a_range_that_moves():
    def objective(trial, high):
        if (x := trial.suggest_float("x", 0, high)) < 0.1:
            raise ArithmeticError
        return (x - 0.6) ** 2 + trial.suggest_float("y", 0, x)

    study = optuna.create_study(sampler=SwarmSampler(0))
    study.enqueue_trial({"x": 500})
    with pytest.warns(match="out of range"):
        study.optimize(lambda trial: objective(trial, 100), n_trials=8, catch=ArithmeticError)
    study.optimize(lambda trial: objective(trial, 1), n_trials=35, catch=ArithmeticError)
    assert study.best_value < 0.02


def test_constraints_and_two_objectives():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("room", x - 0.5)
        return x, x + (y - 0.2) ** 2

    study = optimized(objective, 40, directions=["maximize", "minimize"])
    assert sum(trial.params["x"] > 0.5 for trial in study.trials[15:]) < 10
    assert np.median([abs(trial.params["y"] - 0.2) for trial in study.best_trials]) < 0.1


def test_a_space_that_is_used_up_gives_repeats():
    study = optimized(lambda trial: trial.suggest_int("n", 1, 4), 7)
    assert sorted(trial.value for trial in study.trials[:4]) == [1, 2, 3, 4]
    assert len(study.trials) == 7
