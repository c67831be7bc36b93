import copy
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import Categorical, Float, InputError, Int
from tuner.engine.space import Space

units = st.floats(0, 1)
magnitudes = st.floats(1e-12, 1e12)


@st.composite
def dimensions(draw):
    low, high = sorted([draw(magnitudes), draw(magnitudes)])
    first, last = sorted([draw(st.integers(1, 10**6)), draw(st.integers(1, 10**6))])
    return draw(
        st.sampled_from(
            [
                Float(-high, low),
                Float(low, high, log=True),
                Float(first / 10, last / 10, step=0.1),
                Int(-first, last, step=draw(st.integers(1, 50))),
                Int(first, last, log=True),
            ]
        )
    )


@given(dimensions(), units, units)
def test_values_stay_in_range_and_in_order(dimension, one, other):
    low, high = (dimension.value(unit) for unit in sorted([one, other]))
    assert dimension.low <= low <= dimension.high
    assert low <= high or math.isclose(low, high)


@given(dimensions(), units)
def test_a_value_leads_back_to_itself(dimension, unit):
    value = dimension.value(unit)
    assert dimension.value(dimension.unit(value)) == pytest.approx(
        value, rel=1e-12, abs=abs(dimension.low) * 1e-12
    )


@given(dimensions(), units)
def test_the_json_form_is_the_same_space(dimension, unit):
    space = Space({"x": dimension})
    assert Space(json.loads(json.dumps(space.to_json()))).params([unit]) == space.params([unit])


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        (Int(1, 5), [1, 2, 3, 4, 5]),
        (Int(0, 100, step=25), [0, 25, 50, 75, 100]),
        (Int(1, 6, log=True), [1, 2, 3, 4, 5, 6]),
        (Float(0, 0.3, step=0.1), [0, 0.1, 0.2, 0.3]),
        (Float(0.1, 0.1, log=True), [0.1]),
        (Int(7, 7), [7]),
    ],
)
def test_a_grid_has_both_ends_and_nothing_between(dimension, expected):
    space = Space({"x": dimension})
    assert sorted({space.params([unit])["x"] for unit in np.linspace(0, 1, 101)}) == expected
    assert [space.params(point)["x"] for point in space.all_points()] == expected


def test_a_child_of_an_inactive_parent_is_inactive():
    space = Space(
        {
            "grandchild": Int(1, 2, when={"child": [2]}),
            "child": Int(1, 2, when={"root": ["b"]}),
            "root": Categorical(["a", "b"]),
        }
    )
    assert space.params([1, 1, 0]) == {"root": "a"}
    assert space.params([1, 1, 1]) == {"root": "b", "child": 2, "grandchild": 2}
    assert len(list(space.all_points())) == 4


def test_a_condition_tells_true_from_one():
    space = Space({"flag": Categorical([True, 1]), "x": Int(3, 3, when={"flag": [1]})})
    assert "x" not in space.params([0, 0])
    assert "x" in space.params([1, 0])


def test_a_list_of_spaces_uses_one_at_a_time():
    space = Space([{"C": Int(1, 2)}, {"C": Int(8, 8), "k": Categorical(["x"])}])
    points = np.maximum(list(space.all_points()), 0)
    assert [space.params(point) for point in points] == [{"C": 1}, {"C": 2}, {"C": 8, "k": "x"}]


def test_a_copy_knows_its_own_choices():
    copied = copy.deepcopy(Categorical([object(), object()]))
    assert copied.unit(copied.choices[1]) == 0.75


def number(**fields):
    return {"type": "float", "low": 0, "high": 1} | fields


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "no parameters"),
        ({"x": number(low=2)}, r"'x': low \(2.0\) is above high"),
        ({"x": number(log=True)}, "above zero"),
        ({"x": number(low=0.1, log="no")}, "true or false"),
        ({"x": number(high=math.inf)}, "finite"),
        ({"x": number(high=10**400)}, "finite"),
        ({"x": number(step=0)}, "above 0"),
        ({"x": number(type="int", high=1.5)}, "whole number"),
        ({"x": number(type="flaot")}, "Did you mean 'float'"),
        ({"x": number(logs=True)}, "Did you mean 'log'"),
        ({"x": {"type": "int", "low": 1}}, "high is missing"),
        ({"x": [1, 2]}, "Expected Float, Int, Categorical"),
        ({"x": {"type": "categorical", "choices": []}}, "empty"),
        ({"x": {"type": "categorical", "choices": "abc"}}, "must be a list"),
        ({"x": {"type": "categorical", "choices": [1, 1]}}, "twice"),
        ({"kernel": Categorical(["a"]), "x": number(when={"kernal": ["a"]})}, "mean 'kernel'"),
        ({"kernel": Categorical(["a"]), "x": number(when={"kernel": ["b"]})}, "never occurs"),
        ({"y": number(), "x": number(when={"y": [1]})}, "continuous"),
        ({"x": Int(0, 1, when={"y": [1]}), "y": Int(0, 1, when={"x": [1]})}, "cycle"),
        ({"x": Int(0, 1, when={"x": [1]})}, "cycle"),
    ],
)
def test_a_bad_space_says_what_is_wrong(space, message):
    with pytest.raises(InputError, match=message):
        Space(space)
