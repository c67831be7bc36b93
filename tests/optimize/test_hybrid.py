"""The default search of `minimize`, and its parts."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.functions import rastrigin, shifted, sphere
from tuner import minimize
from tuner.optimize.coordinate_search import parabola_vertices
from tuner.optimize.ma_es import MAES, from_unit_cube, to_unit_cube

# A `ResourceWarning` may come at any time, from the garbage of an earlier test.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

SEEDS = st.integers(0, 2**32 - 1)
SURFACES = {
    "dips": rastrigin,
    "flat": lambda x: np.zeros(len(x)),
    "steps": lambda x: np.floor(x).sum(axis=1),
    "vast": lambda x: 1e300 * np.tanh(x).sum(axis=1),
    "failing": lambda x: np.select([x[:, 0] > 1, x[:, -1] < -1], [math.nan, -math.inf], sphere(x)),
}
PENALTIES = {
    "none": None,
    "graded": lambda x: x - 0.5,
    "yes or no": lambda x: x.sum(axis=1) > 0,
    "undefined": lambda x: np.where(x[:, 0] > 0, math.nan, x[:, -1]),
}


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None)


def run(function, dimensions, max_evals, seed, **options):
    box = [(-5, 5)] * dimensions
    return minimize(function, box, max_evals=max_evals, seed=seed, vectorized=True, **options)


def turned_valley(dimensions, seed):
    """A bowl that is a million times steeper one way than another, along no axis."""
    rng = np.random.default_rng([seed, 1])
    turn = np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0]
    optimum = rng.uniform(-4, 4, dimensions)
    return lambda x: sphere((x - optimum) @ turn * np.logspace(0, 3, dimensions))


@examples(40)
@given(
    st.lists(st.tuples(st.integers(-5, 2), st.sampled_from([0, 0.1, 7])), min_size=1, max_size=5),
    st.integers(1, 900),
    st.sampled_from(list(SURFACES)),
    st.sampled_from(list(PENALTIES)),
    SEEDS,
)
def test_any_run_keeps_its_promises(ranges, max_evals, surface, constraint, seed):
    bounds = np.array([(low, low + width) for low, width in ranges], dtype=float)
    function, penalty, calls, rounds = SURFACES[surface], PENALTIES[constraint], [], []
    options = {"max_evals": max_evals, "seed": seed, "vectorized": True, "penalty": penalty}
    result = minimize(
        lambda x: calls.append(x) or function(x),
        bounds,
        callback=lambda now: rounds.append((now.nit, now.nfev)),
        history=True,
        **options,
    )
    points = np.concatenate(calls)
    assert len(points) == result.nfev == max_evals
    assert max(map(len, calls)) <= 40
    assert rounds == [(nit, 40 * nit) for nit in range(1, max_evals // 40 + 1)]
    assert ((bounds[:, 0] <= points) & (points <= bounds[:, 1])).all()
    assert np.array_equal(result.positions, points)

    can_win = np.isfinite(result["values"])
    if penalty:
        can_win &= (np.reshape(penalty(points), (max_evals, -1)) <= 0).all(axis=1)
    assert result.success == can_win.any()
    if result.success:
        best = result["values"][can_win].argmin()
        assert result.fun == result["values"][can_win][best]
        assert np.array_equal(result.x, points[can_win][best])
    assert np.array_equal(minimize(function, bounds, **options).x, result.x, equal_nan=True)


@examples(4)
@given(SEEDS)
def test_it_solves_a_narrow_valley_and_dips_along_the_axes(seed):
    assert run(turned_valley(8, seed), 8, 4000, seed).fun < 1e-6
    assert run(shifted("Rastrigin", 8, seed)[0], 8, 8000, seed).fun < 1e-6


@examples(4)
@given(SEEDS)
def test_it_ends_on_a_bound_and_on_a_curved_constraint(seed):
    assert run(lambda x: x[:, 0] - x[:, 1], 2, 300, seed).x.tolist() == [-5, 5]
    result = run(lambda x: x.sum(axis=1), 4, 1000, seed, penalty=lambda x: sphere(x) - 4)
    assert -4 <= result.fun < -4 + 1e-6


@examples(3)
@given(SEEDS)
def test_it_slides_along_a_constraint_that_says_only_yes_or_no(seed):
    result = run(lambda x: sphere(x - 1), 3, 2000, seed, penalty=lambda x: x[:, 0] > 0)
    assert 1 <= result.fun < 1.001


@examples(3)
@given(SEEDS)
def test_under_noise_it_takes_no_differences_and_gets_below_the_noise(seed):
    rng = np.random.default_rng([seed, 1])
    result = run(lambda x: sphere(x - 1) + rng.normal(0, 0.1, len(x)), 5, 3000, seed, history=True)
    assert sphere(result.x - 1) < 0.1
    steps = np.abs(np.diff(result.positions, axis=0)).max(axis=1)
    assert not ((steps > 0) & (steps < 1e-7)).any()


def test_hundreds_of_variables():
    assert run(lambda x: sphere(x - 1), 300, 6000, 0).fun < 1e-6


def test_stop_rules_keep_the_default_search_and_other_settings_choose_the_classic_swarm():
    def values(**swarm):
        return run(rastrigin, 3, 400, 0, swarm=swarm, history=True)["values"].tolist()

    assert values() == values(target_score=-1, patience=999, min_spread=1e-99)
    with pytest.warns(match="runs the classic swarm"):
        assert values() != values(guide=False) == values(size=40)


@pytest.mark.parametrize(("dimensions", "generations"), [(5, 250), (101, 600)])
def test_a_swarm_learns_its_shape(dimensions, generations):
    """With few variables whatever the axes, and with many along them."""
    scales = np.logspace(0, 1, dimensions)
    function = turned_valley(5, 0) if dimensions == 5 else lambda x: sphere((x - 1) * scales)
    swarm = MAES(np.full(dimensions, 0.5), 0.2, 20, np.random.default_rng(0))
    for _ in range(generations):
        values = function(10 * swarm.ask() - 5)
        swarm.tell(values.argsort())
    assert values.min() < 1e-4


@examples(50)
@given(arrays(float, 4, elements=st.floats(-9, 9)))
def test_folding_lands_in_the_cube_and_can_be_undone(x):
    inside = to_unit_cube(x)
    assert ((inside >= 0) & (inside <= 1)).all()
    assert to_unit_cube(from_unit_cube(inside)) == pytest.approx(inside, abs=1e-12)


@examples(20)
@given(st.floats(0.2, 0.8), st.floats(0.1, 100))
def test_a_parabolas_vertex_is_found_from_uneven_points(vertex, curvature):
    t = np.array([0, 0.1, 0.35, 0.5, 0.9, 1])
    assert parabola_vertices(t, curvature * (t - vertex) ** 2) == pytest.approx([vertex])
