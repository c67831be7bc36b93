import json
import re

import pytest

from tuner.study.command.output import OUTPUT_KEPT, ArgumentMask, OutputTail


@pytest.mark.parametrize("secret", ["SECRET.123", "hunter2", "Zq8/xx+Tr4bW9kLmNo=="])
@pytest.mark.parametrize(
    "argument",
    [
        "%s",
        "--api-key=%s",
        "-p%s",
        "API_KEY=%s",
        "postgres://me:%s@db/runs",
        "Authorization: Bearer %s",
        '{"key": "%s", "n": 1}',
        "train --key %s; echo loss=1",
        "import api\napi.login('%s')",
    ],
)
def test_a_secret_is_hidden_wherever_it_stands_in_an_argument(argument, secret):
    hide = ArgumentMask([argument % secret], ["loss"]).hide
    assert re.findall(r"\w+", hide(f"Namespace(key='{secret}')")) == ["Namespace", "key"]
    assert secret not in hide(f"unrecognized arguments: {argument % secret}")


def test_option_names_scores_and_a_scripts_messages_stay():
    arguments = [
        "--epochs",
        "10",
        "--verbose",
        "print('loss=1.2k')",
        "echo out of memory; echo loss=1.234,5",
    ]
    output = "--epochs --verbose: epoch 10 loss=1.2k loss=1.234,5 out of memory"
    assert ArgumentMask(arguments, ["loss"]).hide(output) == output


def test_no_part_of_a_secret_is_left_where_the_output_is_cut_or_interleaved():
    secret = "QWERTYUIOP123456"
    for room in range(-2, 30):
        tail = OutputTail(ArgumentMask([secret], ["loss"]).hide)
        tail.add(f"{secret}\n{'.' * (OUTPUT_KEPT - 40 - room)}\n{secret[:5]}", is_error=False)
        tail.add("warning\n", is_error=True)
        tail.add(f"{secret[5:]}\n", is_error=False)
        tail.add("." * 20, is_error=False)
        assert not set(secret) & set(tail.text)


def test_the_kept_output_fits_in_a_trials_notes():
    tail = OutputTail(str)
    tail.add("\U0001f600" * 20_000 + "end", is_error=False)
    assert (len(json.dumps(tail.text)) < 2**16, tail.text[-3:]) == (True, "end")
