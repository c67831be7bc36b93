import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import Categorical, Float, InputError, Int, TunerError
from tuner.engine.space import Space
from tuner.evaluation.command_text import ScoreReader, Template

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
def test_filling_in(arguments, filled):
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


@pytest.mark.parametrize(
    ("line", "score"),
    [
        ("loss=0.5", 0.5),
        ("epoch 3: val_loss=9 train/loss=8, loss = -1.5E-3, lr=2", -0.0015),
        ("[loss=.5]", 0.5),
        ("loss=tensor(0.25, grad_fn=<Mean>)", 0.25),
        ("loss=np.float64(0.5)", 0.5),
        ("loss=41s", 41),
        ("loss=0.5,7", 0.5),
        ("loss=Infinity", math.inf),
        ("val_loss=9", None),
        ("loss=information", None),
    ],
)
def test_reading_a_line(line, score):
    assert ScoreReader(["loss"]).step_in(line) == (score and {"loss": score})


@given(st.floats(allow_nan=False))
def test_any_printed_number_comes_back(number):
    assert ScoreReader(["loss"]).step_in(f"loss={number}") == {"loss": number}


@pytest.mark.parametrize("number", ["0,93", "1_000.5", "3/4", "1.5D-03"])
def test_a_number_is_not_cut_short(number):
    with pytest.raises(TunerError, match="decimal point"):
        ScoreReader(["loss"]).step_in(f"loss={number}")


def test_a_step_needs_every_objective():
    reader = ScoreReader(["a", "b"])
    steps = [reader.step_in(line) for line in ["a=1", "a=2", "b=3", "b=4 a=5", "a=6"]]
    assert steps == [None, None, {"a": 2, "b": 3}, {"a": 5, "b": 4}, None]
    assert reader.result("") == {"a": 6, "b": 4}
