import io
import zipfile

import openpyxl
import pytest

from tests.support.tables import source
from tuner import InputError
from tuner.tables.file import TableFile
from tuner.tables.table import read_table


def workbook(rows, merged=(), formulas_give=None, is_calculated=False):
    book, file = openpyxl.Workbook(), io.BytesIO()
    if is_calculated:
        book.calculation = None
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file)
    if formulas_give is None:
        return file.getvalue()
    calculated = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(calculated, "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"<v />", b"<v></v>")
            new.writestr(name, xml.replace(b"<v></v>", b"<v>%d</v>" % formulas_give))
    return calculated.getvalue()


def test_a_merged_cell_fills_its_range_but_a_title_stays_a_title():
    rows = [["Readings"], ["site", "low", "high"], ["north", 1, 2], [None, 3], ["south", 5, 6]]
    content = workbook([*rows, [None, 7, 8]], ["A1:C1", "A3:A4", "B4:C4", "A5:A1000"])
    assert read_table(source(content)).frame.to_dict("list") == {
        "site": ["north", "north", "south", "south"],
        "low": [1, 3, 5, 7],
        "high": [2, 3, 6, 8],
    }


FORMULAS = [["a", "twice", "y"], [1, "=A2*2", 5], [2, "=A3*2", 6]]


@pytest.mark.parametrize("formulas_give", [None, 0])
def test_formulas_without_values_are_named_unless_they_are_not_needed(formulas_give):
    content = workbook(FORMULAS, formulas_give=formulas_give)
    with pytest.raises(InputError, match="never saved: 'twice' from line 2"):
        read_table(source(content))
    assert TableFile.read("t", source(content), unused=["Twice"]).table.kinds["a"]


def test_saved_values_are_read_and_a_total_needs_none():
    for value, is_calculated in [(4, False), (0, True)]:
        content = workbook(FORMULAS, formulas_give=value, is_calculated=is_calculated)
        assert read_table(source(content)).frame["twice"][1] == value
    totalled = workbook([["shop", "y"], ["a", 5], ["b", 6], ["Total", "=SUM(B2:B3)"]])
    assert read_table(source(totalled)).frame["y"].tolist() == [5, 6]
