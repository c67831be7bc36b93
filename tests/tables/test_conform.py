import io

import pandas as pd
import pytest

from tuner.tables.conform import Layout, grid_of
from tuner.tables.options import ReadingOptions
from tuner.tables.table import read_grid, read_table

TRAINING = "size;day;pain\n1,5;31/01/2022;None\n-999;01/06/2022;Mild\n"


@pytest.fixture
def layout():
    reading = ReadingOptions(missing=["-999"])
    return Layout.of(read_table(TRAINING.encode(), reading), ["size", "day", "pain"], reading)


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
    frame = layout.conform(read_grid(text.encode(), ReadingOptions()))
    assert frame.iloc[0].tolist() == [size, pd.Timestamp("2022-06-01"), "None"]


def test_a_data_frame_reads_as_its_file_did_and_marks_add_up(layout):
    frame = pd.read_csv(io.StringIO(TRAINING + "soon;01/06/2022;Mild\n"), sep=";")
    typed = layout.conform(grid_of(frame), ReadingOptions(missing=["soon"]))
    assert (list(typed["pain"]), list(typed["size"].isna())) == (
        ["None", "Mild", "Mild"],
        [False, True, True],
    )
