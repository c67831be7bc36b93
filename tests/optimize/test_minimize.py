import math
import os
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult

from benchmarks.functions import sphere
from tuner import InputError, SwarmSettings, minimize

BOX = [(-5, 5)] * 3


def bowl(x, centre=1):
    return sphere(x - centre)


def test_plain_vectorized_and_parallel_calls_give_one_result():
    options = {"max_evals": 330, "seed": 0, "args": (2,)}
    plain = minimize(bowl, BOX, **options)
    assert isinstance(plain, OptimizeResult)
    assert (plain.nfev, plain.nit, plain.success, plain.fun) == (330, 8, True, bowl(plain.x, 2))
    assert plain.x == pytest.approx([2, 2, 2], abs=0.1)
    assert minimize(bowl, Bounds([-5] * 3, [5] * 3), vectorized=True, **options).fun == plain.fun
    parent = os.getpid()
    assert (
        minimize(lambda x, c: bowl(x, c) + (os.getpid() == parent), BOX, workers=2, **options).fun
        == plain.fun
    )


def test_an_unset_setting_keeps_minimize_unguided_and_the_guide_can_be_asked_for():
    shapes = []
    minimize(
        lambda x: shapes.append(x.shape) or bowl(x),
        BOX,
        max_evals=20,
        vectorized=True,
        method="classic",
        swarm=SwarmSettings(size=8),
    )
    assert shapes == [(8, 3), (8, 3), (4, 3)]
    guided, unguided = (
        minimize(bowl, BOX, max_evals=50, seed=0, method=m).fun for m in ("guided", "classic")
    )
    assert guided < 0.05 < unguided
    options = {"method": "classic", "swarm": {"update": "asynchronous"}}
    assert minimize(bowl, BOX, max_evals=2000, seed=0, **options).fun < 1e-3


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # which earlier tests may cause
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "hybrid"),
        ({"swarm": {"patience": 99}}, "hybrid"),
        ({"method": "classic", "swarm": {"size": 5, "guide": False}}, "classic"),
        ({"method": "guided", "swarm": {"size": 5}}, "guided"),
        ({"swarm": {"guide": True}}, "guided"),
    ],
)
def test_the_result_names_its_method(options, method):
    assert minimize(bowl, BOX, max_evals=6, **options).method == method


@pytest.mark.parametrize("swarm", [{"size": 40}, {"guide": False}, {"boundary": "reflect"}])
def test_a_setting_selects_the_classic_swarm_only_with_a_warning(swarm):
    options = {"max_evals": 200, "seed": 0}
    with pytest.warns(match=f"no setting {next(iter(swarm))}, so .* classic swarm") as caught:
        result = minimize(bowl, BOX, swarm=swarm, **options)
    assert (result.method, caught[0].filename) == ("classic", __file__)
    assert result.fun == minimize(bowl, BOX, method="classic", **options).fun


def test_a_vectorized_function_may_squeeze_a_single_row():
    options = {"max_evals": 300, "seed": 0, "vectorized": True}
    squeezed = minimize(lambda x: bowl(x).squeeze(), BOX, repair=np.squeeze, **options)
    assert squeezed.fun == minimize(bowl, BOX, repair=lambda x: x, **options).fun


def test_a_callback_sees_each_round_and_can_stop():
    seen = []
    result = minimize(bowl, BOX, seed=0, callback=lambda now: seen.append(now.fun) or now.nit == 3)
    assert (len(seen), seen[-1], result.nfev, result.stop_reason) == (
        3,
        result.fun,
        120,
        "callback",
    )
    assert minimize(bowl, BOX, callback=lambda _: next(iter([]))).nit == 1


@pytest.mark.parametrize("guide", [False, True])
def test_constraints_starts_and_constants(guide):
    method = "guided" if guide else "classic"
    options = {"seed": 0, "method": method, "max_evals": 70 if guide else 4000}
    result = minimize(bowl, BOX, penalty=lambda x: x[0], **options)
    assert (result.x[0] <= 0, result.fun) == (True, pytest.approx(1, abs=0.3 if guide else 1e-3))
    assert minimize(bowl, BOX, repair=lambda x: np.minimum(x, 0), **options).x.tolist() == [0, 0, 0]
    options["max_evals"] = 12
    assert minimize(bowl, [(-5, 5), (1, 1)], x0=[1, 1], **options).fun == pytest.approx(
        0, abs=1e-20
    )
    for failing, reason in [
        ({"fun": bowl, "penalty": lambda x: 1}, "infeasible"),
        ({"fun": lambda x: math.nan}, "all_failed"),
    ]:
        result = minimize(bounds=BOX, **failing, **options)
        assert (result.success, result.stop_reason, np.isnan(result.x).all()) == (
            False,
            reason,
            True,
        )


def test_memory_does_not_grow_with_the_rounds():
    def peak(max_evals):
        tracemalloc.start()
        minimize(bowl, BOX, max_evals=max_evals, vectorized=True)
        traced = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return traced

    peak(40)
    assert peak(40_000) < peak(2000) + 200_000  # a history of this run would take 4 MB


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, r"x\[1\].*above high"),
        ({"bounds": [(0, math.inf)]}, "finite"),
        ({"bounds": [(None, 1)]}, "finite"),
        ({"bounds": [0, 1]}, "pair for each variable"),
        ({"fun": lambda x: x.sum(axis=0), "vectorized": True}, r"40 points \(rows\).*shape \(3,\)"),
        ({"fun": lambda x: None}, "returned None"),
        ({"fun": lambda x: "low"}, "one number for each point"),
        ({"penalty": lambda x: None}, "returned None"),
        ({"bounds": []}, "bounds is empty"),
        ({"workers": 0}, "workers must be"),
        ({"x0": [9, 9, 9]}, "not in its range"),
        ({"repair": lambda x: x + 99}, "within the bounds"),
        ({"max_evals": 0}, "max_evals"),
        ({"method": "BFGS"}, "hybrid, classic, guided"),
        ({"method": "hybrid", "swarm": {"size": 9, "patience": 9}}, r"has no setting size\."),
        ({"method": "classic", "swarm": {"guide": True}}, "contradicts"),
        ({"method": "guided", "swarm": {"guide": False}}, "contradicts"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"fun": bowl, "bounds": BOX} | options)


def test_a_time_budget_ends_a_slow_function_within_a_round(monkeypatch):
    calls = []
    monkeypatch.setattr("tuner.optimize.function.time", SimpleNamespace(monotonic=calls.__len__))
    result = minimize(lambda x: calls.append(x) or x @ x, [(-5, 5)] * 3, time_budget=5.5)
    assert (result.nfev, result.stop_reason) == (6, "time_budget")


@pytest.mark.parametrize("seed", range(3))
def test_an_equality_is_met_as_the_manual_advises(seed):
    def on_the_sphere(x):
        return [(h := x @ x - 1) - 1e-6, -h - 1e-6]

    def distance(x, centre):
        return ((x - centre) ** 2).sum()

    options = {"penalty": on_the_sphere, "args": 1, "max_evals": 2000, "seed": seed}
    assert minimize(distance, [(-5, 5)] * 4, **options).fun == pytest.approx(1, abs=1e-4)
