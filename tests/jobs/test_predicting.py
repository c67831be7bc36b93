import csv
import io
import json
import pickle
from functools import cache
from unittest import mock

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.tables import as_classes, saved, shop, tune
from tuner import InputError
from tuner.jobs import predicting
from tuner.jobs.limits import Limits
from tuner.tables.options import ReadingOptions
from tuner.tables.reading import delimited, parquet
from tuner.tables.reading.grid import Source
from tuner.utils import saving

TRAINING = as_classes(shop(80)).drop(columns=["weak", "noise"])
TRAINING["day"] = pd.date_range("2024-01-01", periods=7).astype(str)[TRAINING.index % 7]
NUMBERS = [["1", "2.5", "inf", "1e35"], ["1.250", "3"], ["1,250", "2,5"], ["yes", "0"], ["1:30"]]
DAYS = [["2024-01-31"], ["01/02/2024", "31/01/2024"], ["01.02.24"], ["2024-01-31 10:00Z"]]
WORDS = ["a", "B", "new", "=1+1", " c", "two\nlines", "Total", ""]


@cache
def loaded():
    model = tune(TRAINING, model="tree", n_trials=1, folds=2).model
    return predicting.LoadedModel(model, [], 0)


def whole(file):
    source = Source(file.read_bytes(), ReadingOptions())
    predicted = predicting.Prediction(loaded(), source, limits=Limits())
    assert json.loads(b"".join(predicted.json_parts())) == predicted.view().model_dump()
    return "".join(predicted.csv_parts()), predicted.view()


def in_batches(file):
    with (
        mock.patch.multiple(predicting, _MOST_BATCH_ROWS=3),
        mock.patch.multiple(parquet, _BATCH_CELLS=0, _FEWEST_BATCH_ROWS=2),
        mock.patch.multiple(
            delimited, _BLOCK_CHARACTERS=20, _CHARACTERS_PER_COLUMN=0, _BATCH_ROWS=2
        ),
    ):
        source = Source.on_disk(file, ReadingOptions())
        streamed, kept = (predicting.Prediction(loaded(), source) for _ in range(2))
        return "".join(streamed.csv_parts()), kept.view()


@st.composite
def files(draw):
    def cells(pools):
        chosen = draw(st.lists(st.sampled_from(pools), min_size=1, max_size=2))
        return st.sampled_from([cell for pool in chosen for cell in pool] + [""])

    header = ["kind", "strong", "day"]
    row = st.tuples(st.sampled_from(WORDS), cells(NUMBERS), cells(DAYS))
    rows = draw(st.lists(row, min_size=4, max_size=9))
    if draw(st.integers(0, 3)) == 3:
        return saved(pd.DataFrame(rows, columns=header), "parquet", row_group_size=5)
    padding = st.lists(st.sampled_from([(), ("", "", ""), ("Total", "9", "")]), max_size=2)
    file = io.StringIO()
    writer = csv.writer(file, delimiter=draw(st.sampled_from(",;")))
    writer.writerows([header, *draw(padding), *rows, *draw(padding)])
    return file.getvalue().encode()


@settings(max_examples=20)
@given(files())
@example(b"kind;strong;day\n" + b"a;1.250;01/02/2024\n" * 7 + b"b;2,5;31/01/2024\n")
@example(b"kind,strong,day\n" + b"a,1,\n" * 4 + b"a,1.250,\n" * 4 + b'b,"2,5",\n')
@example(b"kind,strong,day,\n-,-,-,\n" + b"a,1,,\n" * 7 + b"b,2,,x\nTotal,9,,\n,,,\n")
def test_batches_give_what_the_whole_file_gives(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "batches"
    file.write_bytes(content)
    try:
        expected = whole(file)
    except InputError:
        with pytest.raises(InputError, match=r"Line \d|[Cc]olumn|no rows"):
            in_batches(file)
    else:
        assert in_batches(file) == expected


@pytest.mark.parametrize("last", ["a,soon,", "a,1", 'a,"1,', "a,1:30,"])
def test_a_fault_in_a_late_batch_names_its_line(tmp_path, last):
    file = tmp_path / "rows.csv"
    file.write_text("kind,strong,day\n" + "a,1.5,2024-01-02\n" * 9 + f"{last}\n")
    with pytest.raises(InputError, match="Line 11") as expected:
        whole(file)
    with pytest.raises(InputError, match="Line 11") as raised:
        in_batches(file)
    assert str(raised.value) == str(expected.value)


def test_a_file_stays_as_it_was_if_a_late_part_fails(tmp_path):
    def parts():
        yield b"a,prediction\n"
        raise InputError("Too large.")

    (file := tmp_path / "out.csv").write_text("prediction\n1\n")
    with pytest.raises(InputError, match="Too large"):
        saving.PREDICTIONS.save(file, parts())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["prediction\n1\n"]


@settings(max_examples=15)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "strong": st.none() | st.floats() | st.integers(-(2**70), 2**70),
                "kind": st.sampled_from(WORDS),
                "day": st.sampled_from(["2024-01-03", "31.01.2024", None]),
            }
        ),
        min_size=1,
        max_size=3,
    )
)
def test_json_rows_and_their_frame_are_read_as_their_parquet_file_is(rows):
    model, frame = loaded().model, pd.DataFrame(rows).astype({"strong": float})
    file = Source(saved(frame, "parquet"), ReadingOptions(decimal="point"))
    expected = predicting.Prediction(loaded(), file).view()
    assert predicting.Prediction(loaded(), rows).view().probabilities == expected.probabilities
    with mock.patch("warnings.warn") as warn:
        assert model.predict(frame).tolist() == expected.predictions
    notes = [note for note in expected.notes if not note.startswith("Rows with no values")]
    assert [call.args[0] for call in warn.call_args_list] == notes


def test_json_rows_in_several_batches_are_read_alike_and_keep_their_own_columns():
    rows = [{"id": n, "strong": "1.250", "kind": "a", "day": "01/02/2024"} for n in range(50_001)]
    rows[-1] |= {"strong": "2,5", "day": "31/01/2024"}  # which settles how the others are meant
    many, two = (predicting.Prediction(loaded(), each) for each in (rows, [rows[0], rows[-1]]))
    lines = "".join(many.csv_parts()).splitlines()
    assert len(lines) == 1 + len(rows)
    assert [*lines[:2], lines[-1]] == "".join(two.csv_parts()).splitlines()


def test_the_size_of_the_reply_is_limited_too():
    rows = [{"strong": 1, "kind": "a", "day": None}] * 50_000
    with pytest.raises(InputError, match="TUNER_MAX_UNPACKED_MB"):
        predicting.Prediction(loaded(), rows, limits=Limits(unpacked_mb=1))


def test_a_model_that_has_predicted_is_saved_with_plain_values_only():
    model = loaded().model
    model.predict(TRAINING)
    assert b"Lookup" not in pickle.dumps(model)
