"""A table that version 0.1 stored keeps the rows that its job's splits refer to."""

import io

import openpyxl
import pandas as pd

from tests.support.tables import saved, source
from tuner.tables import legacy
from tuner.tables.table import read_table


def gaps(file):
    return read_table(file).frame["y"].isna().tolist()


def test_na_among_the_codes_of_a_parquet_file_stays_a_gap():
    file = source(saved(pd.DataFrame({"x": [1, 2, 3], "y": ["EU", "NA", "APAC"]}), "parquet"))
    assert gaps(file) == [False, False, False]
    assert gaps(legacy.with_original_rows(file)) == [False, True, False]


def test_a_merged_range_stays_unfilled():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["x", "y"], [1, "a"], [2], [3, "b"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(content)
    file = source(content.getvalue())
    assert gaps(file) == [False, False, False]
    assert gaps(legacy.with_original_rows(file)) == [False, True, False]
