import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import TunerError
from tuner.study.command.scores import ScoreReader


def result(output, piece=4096, units=None):
    reader, output = ScoreReader(["loss"], units=units), output + "\n"
    for start in range(0, len(output), piece):
        list(reader.steps_in(output[start : start + piece]))
    return reader.result("")["loss"]


@pytest.mark.parametrize(
    ("line", "score"),
    [
        ("loss=0.5", 0.5),
        ("epoch 3: val_loss=9 train/loss=8, loss = -1.5E-3, lr=2", -0.0015),
        ("[loss=.5]", 0.5),
        ("loss=tensor(0.25, grad_fn=<Mean>)", 0.25),
        ("loss=np.float64(0.5)", 0.5),
        ("loss=41s", 41),
        ("loss=12 ms", 12),
        ("loss=0.5,step=7", 0.5),
        ("loss=0.5 k=3", 0.5),
        ("loss=0.5 100/500", 0.5),
        ("It ended with loss=0.5.", 0.5),
        ("Training...loss=0.5", 0.5),
        ("\x1b(B\x1b[mloss=\t\x1b[1m0.5\x1b[0m\r", 0.5),
        ("loss=0.7\rloss=0.5\r        \r", 0.5),
        ("loss=Infinity", math.inf),
        ("val_loss=9 val.loss=9 --loss=9", None),
        ("loss=information", None),
    ],
)
def test_reading_a_line(line, score):
    assert ScoreReader(["loss"]).step_in(line) == (score and {"loss": score})


@given(st.floats(allow_nan=False), st.integers(1, 30))
def test_any_printed_number_comes_back_however_it_is_split(number, piece):
    assert result(f"loss=1\nloss={number}", piece) == number


@pytest.mark.parametrize(
    "value",
    [
        *"1.2k 1.234,5 1.5\u00d710^-3 1.#INF 0,93 1_000.5 3/4 1.5D-03 1'000 93% 900ms".split(),
        *"0x1F 1:30 1m30s 1.2.3 1e 1e-3.5 2^10 2**3 1+2j 1.23(4) 0.1,0.2 1\u066b5".split(),
        *["1 234", "1\u202f234,5", "1.5 x 10^-3", "1.2 million", "1.2 k", "3 / 4", "1 min 30 s"],
    ],
)
def test_a_number_is_not_cut_short(value):
    with pytest.raises(TunerError, match="cannot be read") as caught:
        result(f"loss={value}\nloss=0.5")
    assert str(caught.value).endswith(f"loss={value}")


@pytest.mark.parametrize(
    "value", ["None", "NA", "[0.1]", "", " acc=0.5", "exp(3)", "Fraction(1, 3)", "array(1, 2)"]
)
def test_an_unreadable_last_value_lets_no_earlier_one_stand(value):
    for separator in "\n\r ":
        with pytest.raises(TunerError, match="cannot be read"):
            result(f"loss=0.9{separator}loss={value}")
    assert result(f"loss={value}\nloss=0.9") == 0.9


@given(st.integers(0, 40), st.sampled_from([0, 64_536, 65_536, 68_632, 69_632, 200_000]))
def test_a_value_is_found_anywhere_in_a_long_line(shift, place):
    before, after = "." * max(0, place - shift), " val_loss=7" * 15_000
    assert result(f"loss=0.9\n{before} loss=0.12345{after}") == 0.12345


def test_trials_must_print_one_unit():
    units = {}
    assert [result(f"loss={value}", units=units) for value in ("900 ms", "800 ms")] == [900, 800]
    for value in ("1.2 s", "1.2s"):
        with pytest.raises(TunerError, match="in ms before, and now in s"):
            result(f"loss={value}", units=units)


def test_a_step_needs_every_objective():
    reader = ScoreReader(["a", "b"])
    lines = ["a=1", "a=2", "b=3", "b=4 a=5", "a=6", "a=None", "b=7", "a=8", "a=9"]
    steps = list(filter(None, map(reader.step_in, lines)))
    assert steps == [{"a": 2, "b": 3}, {"a": 5, "b": 4}, {"a": 8, "b": 7}]
    assert reader.result("") == {"a": 9, "b": 7}
