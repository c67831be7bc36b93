"""What `should_prune` says of a learning curve, and what the guide makes of a pruned one."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import Float, Study

SPACE = {"x": Float(0, 1)}
STEPS = range(1, 51)


def rising(top, rate):
    return {step: top * (1 - math.exp(-rate * step)) for step in STEPS}


def pruned_at(study, curve, sign=1):
    """Runs a trial with this curve, and gives the step at which it was pruned, if it was."""
    trial = study.ask()
    for step, score in curve.items():
        study.report(trial, sign * score, step)
        if study.should_prune(trial):
            study.tell(trial, pruned=True)
            return step
    study.tell(trial, sign * score)
    return None


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
@pytest.mark.parametrize("max_steps", [50, None])
def test_a_loser_stops_early_and_a_slow_starter_wins(direction, sign, max_steps):
    study = Study(SPACE, direction=direction, max_steps=max_steps, seed=0)
    assert pruned_at(study, rising(0.8, 1), sign) is None
    assert pruned_at(study, rising(0.5, 1), sign) <= 5
    assert pruned_at(study, rising(0.95, 0.05), sign) is None
    assert study.best.number == 2


def test_a_trial_gets_time_to_warm_up():
    study = Study(SPACE, max_steps=50)
    pruned_at(study, rising(0.8, 1))
    late = {step: max(0, 0.9 * (1 - math.exp(-0.2 * (step - 4)))) for step in STEPS}
    assert pruned_at(study, dict.fromkeys(STEPS, 0.0)) == 5
    assert pruned_at(study, late) is None


def test_a_curve_that_is_still_speeding_up_goes_on():
    def s_shaped(rate):
        return {step: (1 - 0.3 * rate) / (1 + math.exp(5 - 4 * rate * step)) for step in STEPS}

    study = Study(SPACE, max_steps=50)
    assert [pruned_at(study, s_shaped(rate)) for rate in (0.5, 0.13, 0.06)] == [None] * 3
    assert study.best.number == 2


@given(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=30), st.floats(1e-3, 10))
def test_a_trial_that_leads_at_every_step_is_never_pruned(scores, lead):
    study, curve = Study(SPACE, max_steps=len(scores)), dict(enumerate(scores, 1))
    assert pruned_at(study, curve) is None
    assert pruned_at(study, {step: score + lead for step, score in curve.items()}) is None


@given(st.lists(st.dictionaries(st.integers(0, 10**6), st.floats(), min_size=1), max_size=6))
def test_any_curves_leave_the_study_working(curves):
    study = Study(SPACE, seed=0)
    for curve in curves:
        pruned_at(study, dict(sorted(curve.items())))
    assert 0 <= study.ask().params["x"] <= 1


def test_steps_may_be_uneven_and_differ_between_trials():
    def at(steps, curve):
        return {step * 1000: curve[step] for step in steps}

    study = Study(SPACE, max_steps=50_000)
    assert pruned_at(study, at([1, 2, 4, 8, 16, 32, 50], rising(0.8, 0.5))) is None
    assert pruned_at(study, at([3, 4, 9, 10, 25, 50], rising(0.4, 0.5))) <= 10_000
    assert pruned_at(study, at([5, 7, 20, 21, 40, 50], rising(0.95, 0.05))) is None


def test_nan_in_mid_curve_is_passed_over_but_a_diverged_trial_stops():
    study = Study(SPACE, max_steps=50)
    assert pruned_at(study, rising(0.8, 0.5) | {7: math.nan}) is None
    assert pruned_at(study, rising(0.9, 0.5) | {4: math.nan, 5: math.inf}) is None
    diverged = rising(0.99, 0.5) | dict.fromkeys(STEPS[9:], math.nan)
    assert pruned_at(study, diverged) == 14
    assert math.isnan(study.best.curve[5])


def test_noise_does_not_prune_an_equal():
    rng, stops = np.random.default_rng(0), []
    for _ in range(50):
        study = Study(SPACE, max_steps=50)
        for top in (0.8, 0.82):
            stop = pruned_at(
                study, {k: y + rng.normal(0, 0.02) for k, y in rising(top, 0.3).items()}
            )
        stops.append(stop)
    assert stops.count(None) >= 42


def test_open_trials_prune_each_other_before_any_is_complete():
    study = Study(SPACE, max_steps=50, seed=0)
    running, steps = [study.ask() for _ in range(20)], 0
    highest = max(running, key=lambda trial: trial.params["x"])
    for step in STEPS:
        for trial in running:
            study.report(trial, rising(trial.params["x"], 0.5)[step])
        steps += len(running)
        for trial in [trial for trial in running if study.should_prune(trial)]:
            running.remove(trial)
            study.tell(trial, pruned=True)
    assert highest in running
    assert steps < 20 * 50 / 3


def test_a_best_from_elsewhere_does_not_switch_pruning_off():
    study = Study(SPACE, max_steps=50)
    study.add({"x": 0.123}, 0.99)
    assert pruned_at(study, rising(0.8, 1)) is None
    assert pruned_at(study, rising(0.3, 1)) <= 5


def test_with_several_objectives_a_trial_must_lose_in_all():
    study = Study(SPACE, direction={"gain": "maximize", "size": "minimize"}, max_steps=50)

    def status(top, size):
        def train(x):
            yield from ({"gain": score, "size": size} for score in rising(top, 1).values())

        study.optimize(train, n_trials=1, progress=False)
        return study.trials[-1].status

    found = [status(0.8, 10), status(0.5, 5), status(0.4, 20), status(0.9, 30), status(0.1, 6)]
    assert found == ["complete", "complete", "pruned", "complete", "pruned"]


def test_the_guide_learns_from_trials_that_were_all_pruned():
    gaps = []
    for seed in range(5):
        study = Study({"x": Float(0, 1), "y": Float(0, 1)}, max_steps=50, n_trials=30, seed=seed)
        while trial := study.ask():
            gaps.append(math.dist(trial.params.values(), (0.2, 0.7)))
            for step in (1, 2, 3, 4):
                study.report(trial, rising(2 - gaps[-1], 1)[step])
            study.tell(trial, pruned=True)
    # The nearest of 30 random points would be 0.09 away.
    assert np.reshape(gaps, (5, 30)).min(axis=1).mean() < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_the_search_ends_at_a_low_rate_where_that_is_best(seed):
    def train(rate, x):
        return iter(rising(1 - (x - 0.8) ** 2 - 0.1 * math.log1p(4 * rate), rate).values())

    study = Study({"rate": Float(0.01, 3, log=True), **SPACE}, max_steps=50, n_trials=30, seed=seed)
    study.optimize(train, progress=False)
    assert study.best.params["rate"] < 0.2
    assert study.best.score > 0.95  # of 0.960, and a rate of 0.5 reaches 0.89
    assert sum(len(trial.curve) for trial in study.trials) < 30 * 50 * 0.7
