"""A data frame's columns mean the same in training and at prediction."""

from decimal import Decimal

import pandas as pd
import pytest

from tests.support.tables import saved, source
from tuner.tables.conform import Layout
from tuner.tables.frames import grid_of, parquet_of
from tuner.tables.table import read_table

REGIONS = pd.DataFrame({"n": [1, 2, 3, 4], "x": ["EU", "NA", "APAC", None]})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal(3750), Decimal(12)], [3750, 12]),
        ([Decimal("0.1"), Decimal("1.250")], [0.1, 1.25]),
        ([Decimal(10**20 + 1), Decimal(10**20)], [str(10**20 + 1), str(10**20)]),
        (pd.arrays.SparseArray([0, 7]), [0, 7]),
        (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01", "2020-02"]),
        (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
    ],
)
def test_a_column_keeps_its_meaning_in_training_and_at_prediction(values, expected):
    frame = pd.DataFrame({"n": [1, 2], "x": values})
    table = read_table(source(parquet_of(frame)))
    again = Layout.of(table, ["x"]).conform(grid_of(frame))
    assert (table.frame["x"].tolist(), again.frame["x"].tolist()) == (expected, expected)


def test_na_among_codes_is_one_where_gaps_are_nulls_and_gets_a_note_elsewhere():
    table = read_table(source(saved(REGIONS, "parquet")))
    assert (table.frame["x"][1], table.frame["x"].isna().sum(), table.notes) == ("NA", 1, [])
    assert Layout.of(table, ["x"]).conform(grid_of(REGIONS[1:2])).frame["x"][0] == "NA"
    text = read_table(source(REGIONS))
    assert (text.frame["x"].isna().sum(), "NA is read as no value" in text.notes[0]) == (2, True)
