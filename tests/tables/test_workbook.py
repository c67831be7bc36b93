"""Workbooks with merged cells, formulas and escapes are read as a spreadsheet shows them."""

import io
import zipfile

import openpyxl
import pytest

from tests.support.tables import source
from tuner import InputError
from tuner.tables.conform import Layout
from tuner.tables.table import TableFile, read_grid, read_table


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
    rows = [["Parses"], ["site", "low", "high"], ["north", 1, 2], [None, 3], ["south", 5, 6]]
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


def rewritten(content, replacements, parts=None):
    """The workbook with some of its XML replaced, and with further parts."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for name, xml in (
            {n: old.read(n).decode() for n in old.namelist()} | (parts or {})
        ).items():
            for before, after in replacements.items():
                xml = xml.replace(before, after)
            new.writestr(name, xml)
    return file.getvalue()


@pytest.mark.parametrize(
    "replacements",
    [
        {'fullCalcOnLoad="1"': 'fullCalcOnLoad="true"'},
        {'fullCalcOnLoad="1"': "fullCalcOnLoad = '1'"},
        {"<v>0</v>": "<v>0.0</v>"},
        {'<c r="B2">': "<c>", '<c r="B3">': "<c>"},
    ],
)
def test_placeholders_are_refused_however_the_xml_is_spelled(replacements):
    content = workbook(FORMULAS, formulas_give=0)
    assert rewritten(content, replacements) != rewritten(content, {})
    with pytest.raises(InputError, match="never saved: 'twice' from line 2"):
        read_table(source(rewritten(content, replacements)))


ESCAPED = {
    "a_x000D_\nb": "a\r\nb",
    "tab_x0009_bed": "tab\tbed",
    "_x005F_x000D_": "_x000D_",
    "_xD83D__xDE00_": "\N{GRINNING FACE}",
    "size_x12_": "size_x12_",
}


def with_shared_texts(texts):
    """A column of these, each as Excel stores it: once, in runs, and beside its pronunciation."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    runs = (f"<r><t>{t[:1]}</t></r><r><t>{t[1:]}</t></r><rPh><t>no</t></rPh>" for t in texts)
    shared = f'<sst xmlns="{main}">{"".join(f"<si>{each}</si>" for each in runs)}</sst>'
    listed = f'<Override PartName="/texts.xml" ContentType="{kind}"/></Types>'
    content = workbook([[place] for place in range(len(texts))])
    return rewritten(content, {'t="n"': 't="s"', "</Types>": listed}, {"texts.xml": shared})


@pytest.mark.parametrize("save", [with_shared_texts, lambda texts: workbook(zip(texts))])
def test_escaped_characters_are_decoded(save):
    grid = read_grid(source(save(["first_x000D_\nname", *ESCAPED])))
    assert (grid.header, grid.columns[0].to_pylist()) == (["first name"], list(ESCAPED.values()))


def test_a_job_and_a_model_that_began_with_escapes_and_placeholders_go_on():
    rows = [["first_x000D_\nname", "twice"], ["a_x000D_", "=1+1"], ["b", "=1+1"]]
    begun = read_table(source('"first_x000D_\nname",twice\na_x000D_,0\nb,0\n', header_line=1))
    content = workbook(rows, formulas_give=0)
    reopened = read_table(source(content), begun.kinds).frame
    assert reopened.to_dict("list") == {"first_x000D_ name": ["a", "b"], "twice": [0, 0]}
    conformed = Layout.of(begun, ["first_x000D_ name"]).conform(read_grid(source(content)))
    assert conformed.frame.iloc[:, 0].tolist() == ["a_x000D_", "b"]


def test_strict_open_xml_is_read():
    rows = [["site", "day", "y"], ["north", "DAY", 1.5], [None, None, 2]]
    usual, strict = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    replacements = {
        f"{usual}spreadsheetml/2006/": f"{strict}spreadsheetml/",
        f"{usual}officeDocument/2006/": f"{strict}officeDocument/",
        "<workbook ": '<workbook conformance="strict" ',
        't="inlineStr"><is><t>DAY</t></is>': 't="d"><v>2024-01-31</v>',
    }
    frame = read_table(source(rewritten(workbook(rows, ["A2:A3"]), replacements))).frame
    assert frame[["site", "y"]].to_dict("list") == {"site": ["north"] * 2, "y": [1.5, 2]}
    assert frame["day"][0].isoformat() == "2024-01-31T00:00:00"
