import argparse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import Categorical, Float, InputError, Int
from tuner.engine.space import Space
from tuner.study.command.arguments import Template

SPACE = Space(
    {"lr": Float(0, 1), "kind": Categorical(["a", True]), "n.b": Int(1, 9, when={"kind": ["a"]})}
)


@pytest.mark.parametrize(
    ("arguments", "filled"),
    [
        (["{lr}", "--k={kind}", "{lr:.1f}"], ["0.25", "--k=true", "0.2"]),
        (
            ['{"a":{"lr":{lr}}}', "{print $1}", "${HOME}", "a{3}"],
            ['{"a":{"lr":0.25}}', "{print $1}", "${HOME}", "a{3}"],
        ),
        (["{{lr}}", "{{print}}"], ["{lr}", "{print}"]),
        (["--n", "{n.b}", "--n={n.b}", "model.n={n.b}", "--go", "echo {n.b};"], ["--go", "echo ;"]),
    ],
)
def test_parameters_are_filled_into_the_arguments(arguments, filled):
    assert Template(arguments, SPACE).filled({"lr": 0.25, "kind": True}) == filled


@given(st.text())
def test_a_value_stays_one_argument_and_is_not_read_again(value):
    assert Template(["x", "{kind}"], SPACE).filled({"kind": value + "{lr}"}) == [
        "x",
        value + "{lr}",
    ]


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match=r"'lrr'. Did you mean 'lr'.*write \{\{lrr\}\}"):
        Template(["--lr={lrr}"], SPACE)


def fill(text, choices, value):
    return Template(text.split(), Space({"p": Categorical(choices)})).filled({"p": value})


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("--sizes {p} --go", ["--sizes", "8", "-0.00003", "a b", "--go"]),
        ("run {p:list}", ["run", "8", "-0.00003", "a b"]),
        ("--sizes {p:json}", ["--sizes", '[8, -3e-05, "a b"]']),
        ("run {p}", ["run", '[8, -3e-05, "a b"]']),
        ("--sizes={p}", ['--sizes=[8, -3e-05, "a b"]']),
    ],
)
def test_a_list_fills_several_arguments_after_an_option(text, filled):
    sizes = [8, -3e-05, "a b"]
    assert fill(text, [sizes, [1]], sizes) == filled


@pytest.mark.parametrize(
    ("choices", "on"),
    [(["--amp", ""], ["--amp"]), (["-O2", None], ["-O2"]), ([["--clip", 1], []], ["--clip", "1"])],
)
def test_a_flag_is_on_or_off(choices, on):
    assert fill("--verbose {p} x", choices, choices[0]) == ["--verbose", *on, "x"]
    assert fill("--verbose {p} x", choices, choices[1]) == ["--verbose", "x"]
    inactive = Template(["--verbose", "{p}"], Space({"p": Categorical(choices)})).filled({})
    assert inactive == ["--verbose"]


def test_an_empty_value_that_is_no_flag_stays_an_argument():
    assert fill("--suffix {p}", ["_v2", ""], "") == ["--suffix", ""]
    assert fill("--cflags {p:s}", ["-O2", ""], "") == ["--cflags", ""]


@given(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e-4, 0))
def test_argparse_reads_any_number_exactly(number):
    parser = argparse.ArgumentParser()
    parser.add_argument("--shift", type=float)
    for field in ("{lr}", "{lr:.17e}"):
        arguments = Template(["--shift", field], SPACE).filled({"lr": number})
        assert parser.parse_args(arguments).shift == number


def test_a_list_cannot_be_spread_inside_an_argument():
    with pytest.raises(InputError, match="an argument of its own"):
        Template(["--lr={lr:list}"], SPACE)
