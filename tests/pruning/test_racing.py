import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial
from tuner.pruning import racing
from tuner.pruning.racing import Racing


def race_of(*leaders):
    race = Racing(len(leaders[0]))
    for scores in leaders:
        race.learn(list(scores))
    return race


def test_the_fold_that_tells_the_leaders_apart_runs_first():
    assert race_of([0.9, 0.5, 0.7]).step_order == [0, 1, 2]
    assert race_of([0.9, 0.5, 0.7], [0.9, 0.49, 0.6]).step_order == [2, 1, 0]


def test_a_score_is_compared_with_the_best_on_the_same_fold():
    race = race_of([0.9, 0.5, 0.7], [0.89, 0.5, 0.68])
    assert race.stops_after([1, 0, 2], [0.55]) is None
    assert race.stops_after([0, 1, 2], [0.55]) == 1
    assert race.stops_after([1, 0, 2], [0.55, 0.55]) == 2


def test_a_lone_leader_stops_a_disaster_but_not_a_close_rival():
    race = race_of([0.9, 0.8, 0.85])
    assert race.stops_after([0, 1, 2], [0.88, 0.8]) is None
    assert race.stops_after([0, 1, 2], [0.5]) == 1


def test_twins_of_the_best_do_not_make_the_folds_look_free_of_noise():
    race = race_of([0.9, 0.8, 0.85], [0.8, 0.85, 0.85], *[[0.9, 0.8, 0.85]] * 9)
    assert race.stops_after([0, 1, 2], [0.88]) is None


def test_two_ties_show_a_twin_unless_the_scores_are_counts():
    fine = race_of([0.9, 0.8, 0.85], [0.8, 0.85, 0.8499])
    assert fine.stops_after([0, 1, 2], [0.9]) is None
    assert fine.stops_after([0, 1, 2], [0.9, 0.8001]) is None
    assert fine.stops_after([0, 1, 2], [0.9, 0.8]) == 2
    counts = race_of([0.9, 0.8, 0.85], [0.8, 0.85, 0.85])
    assert counts.stops_after([0, 1, 2], [0.9, 0.8]) is None


@pytest.mark.parametrize("folds", [5, 10, 50, 300])
def test_more_folds_make_it_no_likelier_to_stop_a_winner(folds):
    rng, error = np.random.default_rng(0), np.sqrt(2 / folds)

    def is_stopped(errors_ahead):
        table = rng.normal(size=(7, folds))
        table -= table.mean(axis=1, keepdims=True)
        race = race_of(*(table[:6] - np.linspace(0, error, 6)[:, None]).tolist())
        scores = table[6, race.step_order] + errors_ahead * error
        return race.stops_after(race.step_order, scores.tolist()) is not None

    assert np.mean([is_stopped(1) for _ in range(200)]) < 0.25
    assert np.mean([is_stopped(-2) for _ in range(50)]) > 0.9


@given(st.integers(1, 12), st.integers(1, 9), st.integers(0, 999))
def test_a_trial_that_leads_until_its_last_fold_is_complete(folds, trials, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(trials, folds))
    race, order = race_of(*table.tolist()), rng.permutation(folds).tolist()
    scores = table[table.mean(axis=1).argmax(), order] + 1e-6
    scores[-1] -= 100
    assert race.stops_after(order, scores.tolist()) is None
    assert sorted(race.step_order) == list(range(folds))


@pytest.mark.parametrize(("scores", "expected"), [([0.4, 0.7], 0.65), ([0.6, 0.7], 0.7)])
def test_a_pruned_trial_is_judged_by_the_folds_that_it_ran(scores, expected):
    best = Trial(0, 0, {}, [], [], score=0.7, folds=[0, 1, 2], fold_scores=[0.9, 0.5, 0.7])
    pruned = Trial(1, 1, {}, [], [], folds=[1, 2], fold_scores=scores)
    estimate = racing.estimate(pruned, best, Objectives("maximize"))
    assert (estimate.score, estimate.uncertainty) == pytest.approx((expected, 0.25))
