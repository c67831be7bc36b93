import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import drive
from tuner import Categorical, Float, Int, Study, SwarmSettings

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}

both_swarms = pytest.mark.parametrize("swarm", [SwarmSettings(), SwarmSettings(guide=False)])


@both_swarms
def test_scores_that_are_not_finite_fail_and_spoil_nothing(swarm):
    scores = iter([math.nan, 1.0, math.inf, 1e308, -math.inf, -1e308] * 10)
    study = drive(Study(SQUARE, n_trials=60, seed=0, swarm=swarm), lambda **_: next(scores))
    assert [trial.status for trial in study.trials] == ["failed", "complete"] * 30
    assert study.best.score == 1e308
    assert np.isfinite([trial.position + trial.velocity for trial in study.trials]).all()


@both_swarms
def test_a_study_without_any_score_says_so(swarm):
    study = drive(Study(SQUARE, n_trials=30, seed=0, swarm=swarm), lambda **_: math.nan)
    assert (study.best, study.stop_reason, study.trials_done) == (None, "all_failed", 30)


@both_swarms
def test_the_swarm_leaves_the_half_that_fails(swarm):
    def objective(x, y):
        return math.nan if x < 0.5 else -((x - 0.75) ** 2) - (y - 0.3) ** 2

    studies = [drive(Study(SQUARE, n_trials=120, seed=s, swarm=swarm), objective) for s in range(3)]
    assert np.mean([t.status == "failed" for study in studies for t in study.trials[60:]]) < 0.2


@both_swarms
def test_a_finite_space_is_tried_once_and_then_exhausted(swarm):
    space = {"a": Int(1, 5), "b": Categorical(["p", "q", "r"]), "c": Float(0, 0.3, step=0.1)}
    study = drive(Study(space, n_trials=100, seed=0, swarm=swarm), lambda a, b, c: a + c)
    assert len(study.trials) == len({tuple(trial.params.values()) for trial in study.trials}) == 60
    assert study.stop_reason == "exhausted"


@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 9), st.integers(0, 99))
def test_any_order_of_tells_visits_each_point_once(width, depth, at_once, seed):
    space = {"a": Int(1, width), "b": Int(1, depth, log=True, when={"a": [1]})}
    study, rng = Study(space, seed=seed, swarm={"size": 3}), random.Random(seed)
    while batch := [trial for _ in range(at_once) if (trial := study.ask())]:
        for trial in rng.sample(batch, len(batch)):
            study.tell(trial, rng.random())
    assert len(study.trials) == len({str(t.params) for t in study.trials}) == width - 1 + depth


@both_swarms
def test_every_trial_is_one_step_of_one_particle(swarm):
    study = drive(Study(SQUARE, n_trials=50, seed=1, swarm=swarm), lambda x, y: x * y)
    last = {}
    for trial in study.trials:
        if trial.particle in last:
            assert np.add(last[trial.particle], trial.velocity) == pytest.approx(trial.position)
        last[trial.particle] = trial.position
    assert len(last) == study.plan.swarm.size < 50


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_guide_finds_a_mixed_optimum_in_few_trials(direction, sign):
    space = {
        "kind": Categorical(["a", "b", "c"]),
        "rate": Float(1e-6, 1, log=True),
        "depth": Int(1, 30, when={"kind": ["b"]}),
    }

    def loss(kind, rate, depth=0):
        return sign * ((math.log10(rate) + 2) ** 2 + abs(depth - 12) / 10)

    best = drive(Study(space, direction=direction, n_trials=50, seed=0), loss).best
    assert best.params == {"kind": "b", "rate": pytest.approx(0.01, rel=0.5), "depth": 12}


@pytest.mark.parametrize("optimum", [(0.5, 0.4), (0.95, 0.07), (0, 1)])
def test_the_guide_closes_in_on_an_optimum_wherever_it_lies(optimum):
    def distance(x, y):
        return (x - optimum[0]) ** 2 + (y - optimum[1]) ** 2

    best = drive(Study(SQUARE, direction="minimize", n_trials=100, seed=0), distance).best
    assert best.score < 1e-6


def test_the_global_random_state_plays_no_part():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [drive(Study(SQUARE, n_trials=25, seed=s), lambda x, y: x - y).trials for s in (3, 3, 4)]
    assert runs[0] == runs[1] != runs[2]
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
