"""The classic swarm's rules, part by part."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.functions import rastrigin, sphere
from tests.support import drive
from tuner import Float, InputError, Study, SwarmSettings, minimize
from tuner.study.planning import make_plan
from tuner.swarm.bounds import BOUNDARIES
from tuner.swarm.inertia import SCHEDULES, SwarmState
from tuner.swarm.particles import Particles
from tuner.swarm.topology import TOPOLOGIES
from tuner.swarm.velocity import adaptive_limit, velocity

SQUARE = {"x": Float(-5, 5), "y": Float(-5, 5)}
EVERYONE = slice(None)
VARIANTS = [
    *({"inertia": name} for name in SCHEDULES),
    *({"topology": name, "neighbours": 2} for name in ("ring", "nearest", "random")),
    {"boundary": "reflect", "start": "uniform", "start_velocity": "uniform"},
    {"boundary": "random", "constriction": 4.2},
    {"update": "synchronous", "adaptive_speed": True, "speed_limit": 0.3},
    {"restart_after": 1, "start": [[0.9, 0.1]]},
]


def bowl(x, y):
    return -((x - 1) ** 2) - (y + 2) ** 2


def test_the_first_worked_step():
    rules = SwarmSettings().rules()
    x, v, own, best, r1, r2 = np.array(
        [(4.2, -3.8), (0.5, 0.4), (4, -3.1), (1.1, -2), (0.6, 0.3), (0.5, 0.8)]
    )
    step = velocity(x, v, own, best, rules.inertia, rules.cognitive, rules.social, r1, r2)
    assert step.round(3).tolist() == [-2.134, 2.761]
    assert (x + step).round(3).tolist() == [2.066, -1.039]
    assert (rastrigin(x).round(2), rastrigin(x + step).round(2)) == (45.90, 6.51)


def test_the_second_worked_example():
    class Given:
        def __init__(self, pairs):
            self.pairs = np.array(pairs)

        def random(self, shape):
            return np.broadcast_to(self.pairs.T[:, :, None], shape)

    swarm = SwarmSettings(size=3, inertia=0.7, cognitive=2, social=2, update="synchronous")
    flock = Particles(make_plan(SQUARE, swarm=swarm))
    x, v = np.array([(4.0, 3), (-2, 5), (1, -4)]), np.zeros((3, 2))
    flock.update(EVERYONE, x, v, -sphere(x), None, 0)
    for draws, expected in [
        ([(0.6, 0.3), (0.2, 0.8), (0.5, 0.5)], [[2.2, -1.2], [2.8, -9.4], [1, -4]]),
        ([(0.4, 0.7), (0.7, 0.2), (0.3, 0.6)], [[0.94, -4.14], [-0.8, 3.96], [2.44, -0.64]]),
    ]:
        v = flock.velocities(x, v, *flock.attractors(EVERYONE), Given(draws), 0)
        x = x + v
        assert x.round(2).tolist() == expected
        flock.update(EVERYONE, x, v, -sphere(x), None, 0)
    assert (flock.attractors(EVERYONE)[1].round(2).tolist(), round(-flock.best_merit, 2)) == (
        [2.2, -1.2],
        6.28,
    )


def test_constriction_gives_the_usual_coefficients():
    rules = SwarmSettings(constriction=4.1).rules()
    assert (round(rules.inertia, 4), round(rules.cognitive, 5), round(rules.social, 5)) == (
        0.7298,
        1.49618,
        1.49618,
    )


def test_the_schedules():
    wide, tight = np.random.default_rng(0).random((30, 2)), np.full((30, 2), 0.5)

    def inertia(name, progress=0, improvement=0, positions=wide):
        return round(SCHEDULES[name](SwarmState(progress, improvement, positions)), 3)

    assert [inertia("linear", p) for p in (0, 0.5, 1)] == [0.9, 0.65, 0.4]
    assert [inertia("three-phase", p) for p in (0, 0.3, 0.5, 0.7, 1)] == [0.9, 0.9, 0.65, 0.4, 0.4]
    assert [inertia("adaptive", improvement=rate) for rate in (0, 1)] == [0.4, 0.9]
    assert [inertia("fuzzy", 0, rate, at) for at in (wide, tight) for rate in (0, 1)] == [
        0.4,
        0.73,
        0.9,
        0.6,
    ]


def test_the_topologies_and_the_adaptive_limit():
    line, rng = np.array([[0.0], [0.1], [0.9], [0.3]]), np.random.default_rng(0)
    assert TOPOLOGIES["ring"](line, 1, rng).tolist() == [[3, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 0]]
    assert TOPOLOGIES["nearest"](line, 1, rng).tolist() == [[0, 1], [1, 0], [2, 3], [3, 1]]
    assert adaptive_limit(0.5, np.array([[0.1, 1, 0], [-0.1, -1, 0]])).tolist() == [
        0.25,
        0.5,
        0.5,
    ]


@pytest.mark.parametrize(("update", "heard"), [("asynchronous", 0.9), ("synchronous", 0.2)])
def test_news_spreads_at_once_or_after_the_round(update, heard):
    flock = Particles(make_plan({"x": Float(0, 1)}, swarm={"size": 2, "update": update}))
    for particles, x in [(EVERYONE, np.array([[0.1], [0.2]])), (slice(0, 1), np.array([[0.9]]))]:
        flock.update(particles, x, 0 * x, x[:, 0], None, 0)
    assert flock.attractors(slice(1, 2))[1].item() == heard


@given(st.sampled_from(list(BOUNDARIES)), st.floats(-1e6, 1e6))
def test_a_boundary_brings_a_particle_in_and_leaves_one_inside_alone(name, x):
    landed = BOUNDARIES[name](np.array([x]), np.random.default_rng(0)).item()
    assert landed == x if 0 <= x <= 1 else 0 <= landed <= 1


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_an_optimum_on_a_bound_is_reached(boundary):
    result = minimize(
        lambda x: x[:, 0] - x[:, 1],
        [(1, 2)] * 2,
        vectorized=True,
        seed=0,
        method="classic",
        swarm={"boundary": boundary},
    )
    assert result.x.tolist() == [1, 2]


@pytest.mark.parametrize("guide", [True, False])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_each_setting_changes_the_search_and_survives_a_resume(variant, guide, sqlite):
    def new(swarm, **options):
        return Study(
            SQUARE, n_trials=36, seed=0, swarm={"guide": guide, "size": 4} | swarm, **options
        )

    first = new(variant, db=sqlite, name="s")
    for _ in range(22):
        trial = first.ask()
        first.tell(trial, bowl(**trial.params))
    resumed = drive(new(variant, db=sqlite, name="s"), bowl).trials
    assert resumed == drive(new(variant), bowl).trials != drive(new({}), bowl).trials


def test_a_restart_scatters_a_stalled_swarm_and_keeps_its_best():
    def flat_top(x, y):
        return min(bowl(x, y), -0.01)

    def late_spread(**swarm):
        study = drive(
            Study(
                SQUARE,
                n_trials=600,
                seed=0,
                swarm={"guide": False, "size": 6, "inertia": 0.4} | swarm,
            ),
            flat_top,
        )
        assert study.best.score == -0.01
        return max(each.spread for each in study.diagnose().rounds[-20:])

    assert late_spread(restart_after=5) > 10 * late_spread()


@pytest.mark.parametrize(
    ("rule", "value"), [("target_score", -0.01), ("patience", 30), ("min_spread", 0.01)]
)
def test_a_stop_rule_ends_a_study_and_minimize(rule, value):
    study = drive(Study(SQUARE, n_trials=3000, seed=0, swarm={"guide": False, rule: value}), bowl)
    assert (study.stop_reason, study.trials_done < 3000) == (rule, True)
    if rule != "min_spread":
        assert study.trials_done - study.best.number - 1 == (value if rule == "patience" else 0)
    result = minimize(sphere, [(-5, 5)] * 2, seed=0, vectorized=True, swarm={rule: abs(value)})
    assert (result.stop_reason, result.nfev < 8000) == (rule, True)


@pytest.mark.parametrize("guide", [True, False])
def test_a_penalty_leads_to_the_feasible_optimum(guide):
    options = {"n_trials": 80 if guide else 1500, "seed": 0, "swarm": {"guide": guide}}
    study = drive(Study(SQUARE, penalty=lambda p: [p["x"], -9], **options), bowl)
    assert -1.2 < study.best.score <= -1
    assert study.best.params["x"] <= 0 < max(trial.violation for trial in study.trials)


def test_without_a_feasible_point_there_is_no_best(sqlite):
    study = drive(Study(SQUARE, n_trials=15, penalty=lambda _: math.nan, db=sqlite), bowl)
    assert (study.best, study.stop_reason) == (None, "infeasible")


def test_a_repair_makes_every_trial_legal_and_may_exhaust_the_space():
    study = drive(Study(SQUARE, n_trials=30, seed=0, repair=lambda p: p | {"y": -p["x"]}), bowl)
    assert all(trial.params["y"] == -trial.params["x"] for trial in study.trials)
    study = drive(Study(SQUARE, seed=0, repair=lambda p: {"x": p["x"] // 5, "y": 0}), bowl)
    assert (len({t.params["x"] for t in study.trials}), study.stop_reason) == (
        study.trials_done,
        "exhausted",
    )
    with pytest.raises(InputError, match="repair must return parameters inside"):
        Study(SQUARE, repair=lambda p: p | {"x": 9}).ask()


def test_warm_starts_come_first_and_exactly_and_a_finished_study_can_go_on():
    given = [{"x": 0.1, "y": 0.7}, {"y": 1 / 3}, {"x": 0.1, "y": 0.7}]
    study = drive(Study(SQUARE, n_trials=12, seed=0, warm_start=given), bowl)
    assert [trial.params for trial in study.trials[:2]] == [given[0], {"x": 0, "y": 1 / 3}]
    study.extend(8)
    assert (
        drive(study, bowl).trials
        == drive(Study(SQUARE, n_trials=20, seed=0, warm_start=given), bowl).trials
    )
    with pytest.raises(InputError, match="x = 7 is not in its range"):
        Study(SQUARE, warm_start=[{"x": 7}])


@pytest.mark.parametrize(
    ("swarm", "message"),
    [
        ({"topology": "rign"}, "'ring'. Choose from: global, ring, nearest, random"),
        ({"colour": 1}, "Choose from: guide, size"),
        ({"inertia": "linear"}, "needs a number of trials"),
        ({"constriction": 4}, "above 4"),
        ({"constriction": 4.1, "social": 1}, "give it alone"),
        ({"start": [[0.5]]}, "needs 2 coordinates"),
        ({"start": [[0.5, 2]]}, "between 0 and 1"),
        ({"speed_limit": 0}, "speed_limit"),
    ],
)
def test_an_impossible_setting_is_refused(swarm, message):
    with pytest.raises(InputError, match=message):
        Study(SQUARE, swarm=swarm)


@pytest.mark.parametrize(
    "swarm",
    [
        {"inertia": 1},
        {"inertia": 0.9},
        {"cognitive": 0, "social": 0},
        {"inertia": "fuzzy", "social": 2.6},
    ],
)
def test_unstable_coefficients_are_named_before_the_run(swarm):
    with pytest.warns(UserWarning, match="outside the stable region"):
        Study(SQUARE, swarm=swarm)
