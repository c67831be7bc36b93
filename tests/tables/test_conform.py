"""New rows are typed as the model's training table was, with a note on whatever differs."""

import io

import pandas as pd
import pytest

from tests.support.tables import saved, source
from tuner import InputError
from tuner.tables.conform import Layout
from tuner.tables.frames import grid_of
from tuner.tables.options import ReadingOptions
from tuner.tables.table import read_grid, read_table

TRAINING = "size;day;pain\n1,5;31/01/2022;None\n-999;01/06/2022;Mild\n"


@pytest.fixture
def layout():
    return Layout.of(read_table(source(TRAINING, missing=["-999"])), ["size", "day", "pain"])


@pytest.mark.parametrize(
    ("row", "size"),
    [
        ("1,250;01/06/2022;None", 1.25),
        ("1.250;01/06/2022;None", 1250),
        ("1.250,01/06/2022,None", 1.25),
    ],
)
def test_doubt_is_settled_as_in_training_unless_the_file_has_another_form(layout, row, size):
    separator = ";" if ";" in row else ","
    text = separator.join(["size", "day", "pain"]) + f"\n{row}\n"
    frame = layout.conform(read_grid(source(text.encode()))).frame
    assert frame.iloc[0].tolist() == [size, pd.Timestamp("2022-06-01"), "None"]


def test_a_data_frame_reads_as_its_file_did_and_marks_add_up(layout):
    frame = pd.read_csv(io.StringIO(TRAINING + "soon;01/06/2022;Mild\n"), sep=";")
    typed = layout.conform(grid_of(frame), ReadingOptions(missing=["soon"])).frame
    assert (list(typed["pain"]), list(typed["size"].isna())) == (
        ["None", "Mild", "Mild"],
        [False, True, True],
    )


def conformed(training, new):
    table = read_table(source(training.encode()))
    content = new.encode() if isinstance(new, str) else new
    layout = Layout.of(table, list(table.kinds))
    return layout.conform(read_grid(source(content), layout.categories))


FLAGS = [("True", "False"), ("1", "0"), ("yes", "no"), ("Y", "N"), ("1.0", "0.0")]


@pytest.mark.parametrize("trained", FLAGS)
@pytest.mark.parametrize("given", FLAGS)
def test_yes_and_no_match_however_they_are_written(trained, given):
    training, new = (f"member,a\n{yes},1\n{no},2\n" for yes, no in (trained, given))
    found = conformed(training, new)
    assert list(found.frame["member"]) == list(conformed(training, training).frame["member"])
    assert found.notes == []


def test_columns_that_the_model_can_make_nothing_of_are_named_and_counted():
    training = "size,town,age,id\n1,Oslo,,1\n2,Bern,3,2\n"
    assert conformed(training, "size,town,age,id\n,Rome,,1\n4,Riga,,2\n5,oslo,,3\n").notes == [
        "Column 'size' is empty in 1 of 3 rows, and never was in training.",
        "Column 'town' has a category that the model never saw in 2 of 3 rows, such as 'Rome'.",
        "Column 'age' is empty in 3 of 3 rows.",
    ]


@pytest.mark.parametrize("form", ["csv", "excel", "parquet"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_an_empty_row_inside_a_table_keeps_its_place(form, columns):
    table = pd.DataFrame({"a": [1, None, 3, None, None, 6], "b": [1, None, 1, None, None, 1]})
    training = saved(table[columns]).decode()
    found = conformed(training, saved(table[columns], form))
    pd.testing.assert_frame_equal(found.frame, table[columns])
    assert "predicted all the same: 3, from line 3" in found.notes[0]


def test_what_is_no_row_or_is_guessed_is_noted():
    found = conformed("a,b\n1,2\n3,4\n", 'a,b\n"9,376",1\n\n5,6\nTotal,7\n,\n')
    assert found.frame["a"].tolist() == [9376, 5]
    assert [note.split()[0] for note in found.notes] == ["Empty", "Line", "Blank", "Line"]
    assert "--decimal comma" in found.notes[-1]


def test_a_duration_and_a_plain_number_are_not_mixed_up_in_silence():
    with pytest.raises(InputError, match="'wait' holds durations"):
        conformed("wait,b\n5,2\n3,4\n", "wait,b\n0:05:00,2\n")
    assert "read as seconds" in conformed("wait,b\n0:05:00,2\n", "wait,b\n5,2\n").notes[0]


def test_a_short_duration_means_what_it_did_in_training():
    assert conformed("n,lap\n1,59:21\n2,1:07:51\n", "n,lap\n1,50:00\n").frame["lap"][0] == 3000


def test_a_last_row_that_says_total_stays_if_the_model_knows_that_category():
    rows = "cover,x\nPart,1\nTotal,2\n"
    assert len(conformed(rows + "Total,3\n", rows).frame) == 2
    assert len(conformed("cover,x\nPart,1\nNone,2\n", rows).frame) == 1


def test_a_column_that_has_all_but_emptied_gets_a_note():
    training, rows = "a,b\n1,1\n2,2\n3,\n", "a,b\n1,1\n" + "2,\n" * 99
    assert conformed(training, rows).notes == ["Column 'b' is empty in 99 of 100 rows."]
    assert conformed(rows, rows).notes == []


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_times_with_a_zone_and_times_without_are_not_taken_for_each_other_in_silence(form):
    plain = pd.DataFrame({"at": pd.date_range("2024-01-31 09:00", periods=3, freq="h")})
    tokyo = plain.assign(at=plain["at"].dt.tz_localize("Asia/Tokyo"))
    of_plain, of_tokyo = (
        Layout.of(read_table(source(saved(each, form))), ["at"]) for each in (plain, tokyo)
    )
    in_utc = tokyo.assign(at=tokyo["at"].dt.tz_convert("UTC"))
    for layout, rows, first_hour in [(of_tokyo, in_utc, 0), (of_plain, plain, 9)]:
        table = layout.conform(grid_of(rows))
        assert (table.frame["at"][0].hour, table.notes) == (first_hour, [])
    assert "'at' have no zone, unlike" in of_tokyo.conform(grid_of(plain)).notes[0]
    written = pd.DataFrame({"at": ["31 Jan 2024 09:00 +09:00"]})
    for rows in (tokyo, written):
        assert "'at' have a zone, unlike" in of_plain.conform(grid_of(rows)).notes[0]
