import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from moocore import hypervolume

from tests.support import drive
from tuner import Float, InputError, Study, SwarmSettings
from tuner.swarm.guide.hypervolume import unbeaten_boxes

LOWER = {"f": "minimize", "g": "minimize"}
SPACE = {name: Float(0, 1) for name in "xyz"}


def zdt1(x, y, z):
    distance = 1 + 9 * ((y - 0.3) ** 2 + (z - 0.8) ** 2)
    return {"f": x, "g": distance * (1 - math.sqrt(x / distance))}


def volume(study):
    return hypervolume([list(trial.scores.values()) for trial in study.front], ref=[1, 1])


def points(objectives):
    return st.lists(st.tuples(*[st.integers(0, 5)] * objectives), min_size=1, max_size=12)


@given(st.integers(2, 4).flatmap(points))
def test_the_front_is_what_no_trial_beats(rows):
    direction = dict(zip("abcd", ["maximize", "minimize"] * 2, strict=False))
    direction = dict(list(direction.items())[: len(rows[0])])
    study = Study({"x": Float(0, 100)}, direction=direction)
    for x, row in enumerate(rows):
        study.add({"x": x}, dict(zip(direction, row, strict=True)))
    merits = np.array(rows) * [1, -1, 1, -1][: len(direction)]
    is_beaten = [((merits >= row).all(1) & (merits > row).any(1)).any() for row in merits]
    assert sorted(t.number for t in study.front) == np.flatnonzero(~np.array(is_beaten)).tolist()
    firsts = [trial.scores["a"] for trial in study.front]
    assert firsts == sorted(firsts, reverse=True)


@given(st.integers(2, 4).flatmap(points))
def test_the_boxes_and_the_hypervolume_fill_the_whole(rows):
    front, size = np.array(rows, float), len(rows[0])
    lows, highs = unbeaten_boxes(front, np.full(size, 0.5))
    beaten = hypervolume(front, ref=[0.5] * size, maximise=True)
    assert (np.minimum(highs, 6) - lows).prod(axis=1).sum() + beaten == pytest.approx(5.5**size)


def test_forty_trials_cover_most_of_a_known_front():
    studies = [drive(Study(SPACE, direction=LOWER, n_trials=40, seed=s), zdt1) for s in range(3)]
    assert min(map(volume, studies)) > 0.9 * 2 / 3


def test_the_classic_swarm_gets_there_too():
    swarm = SwarmSettings(guide=False)
    study = drive(Study(SPACE, direction=LOWER, n_trials=600, seed=0, swarm=swarm), zdt1)
    assert volume(study) > 0.9 * 2 / 3


def test_failures_and_disasters_do_not_blind_it():
    def rough(x, y, z):
        return zdt1(x, y, z) | ({"g": math.nan} if y > 0.8 else {"g": 1e300} if z < 0.2 else {})

    studies = [drive(Study(SPACE, direction=LOWER, n_trials=50, seed=s), rough) for s in range(3)]
    assert np.mean(list(map(volume, studies))) > 0.8 * 2 / 3
    assert "The g was nan." in {trial.error for study in studies for trial in study.trials}


def test_only_feasible_trials_are_on_the_front():
    study = Study(SPACE, direction=LOWER, n_trials=25, seed=0, penalty=lambda p: 0.6 - p["x"])
    assert min(trial.params["x"] for trial in drive(study, zdt1).front) >= 0.6
    assert study.trials[0].state == "infeasible"
    hopeless = drive(Study(SPACE, direction=LOWER, n_trials=8, penalty=lambda p: 1), zdt1)
    assert (hopeless.front, hopeless.stop_reason) == ([], "infeasible")


def test_four_objectives_with_many_trials_open():
    corners = {"a": (0, 0, 0), "b": (1, 1, 0), "c": (1, 0, 1), "d": (0, 1, 1)}
    study = Study(SPACE, direction=dict.fromkeys(corners, "minimize"), n_trials=40, seed=0)
    while batch := [trial for _ in range(8) if (trial := study.ask())]:
        for trial in batch:
            study.tell(trial, {n: math.dist(trial.params.values(), c) for n, c in corners.items()})
    assert len(study.front) > 25
    assert all(min(trial.scores[name] for trial in study.front) < 0.4 for name in corners)


def test_a_resumed_study_has_the_same_trials(db):
    whole = drive(Study(SPACE, direction=LOWER, n_trials=24, seed=1), zdt1)
    drive(Study(SPACE, direction=LOWER, n_trials=13, seed=1, db=db, name="both"), zdt1)
    resumed = Study.load(db, "both")
    resumed.extend(11)
    assert drive(resumed, zdt1).trials == whole.trials
    assert (resumed.front, resumed.stop_reason) == (whole.front, "n_trials")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": {}}, "1 to 4 objectives"),
        ({"direction": dict.fromkeys("abcde", "maximize")}, "1 to 4 objectives"),
        ({"direction": ["maximize", "minimize"]}, "Give each objective a name"),
        ({"direction": {"a": "max"}}, "Unknown direction 'max'"),
        ({"direction": {1: "maximize"}}, "name must be"),
        ({"direction": LOWER, "swarm": {"target_score": 1}}, "one objective"),
    ],
)
def test_bad_objectives_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Study(SPACE, **options)
