"""The cells of an Excel workbook."""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from tuner.errors import InputError, TunerError, unknown_name
from tuner.tables.reading.grid import SAMPLE_ROWS, UNCALCULATED, Grid, Source, find_header

_MOST_UNPACKED_BYTES = 2**30
_HAS_MERGES_OR_FORMULAS = re.compile(rb"[<:](?:mergeCell |f[ >])")


@dataclass
class _Sheet:
    rows: dict[int, list[object]]
    """By line, without the empty ones."""
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)
    """The first column, first line, last column and last line of each range, counted from 1."""

    def put(self, line: int, column: int, value: object) -> None:
        cells = self.rows.setdefault(line, [])
        cells += [None] * (column - len(cells))
        cells[column - 1] = value

    def fill_merged(self, header_line: int, width: int) -> None:
        """Give each cell of a merged range the value that is stored in its first alone."""
        last_line = max(self.rows)
        for left, top, right, bottom in self.merged:
            value = next(iter(self.rows.get(top, [])[left - 1 :]), None)
            is_remark = left == 1 and right >= width  # across the whole table
            if value is None or is_remark:
                continue
            for line in range(max(top, header_line), min(bottom, last_line) + 1):
                for column in range(left, min(right, width) + 1):
                    self.put(line, column, value)


def recognises(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def split(source: Source) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            sheet = _read_sheet(source)
    except TunerError:
        raise
    except Exception:  # a damaged file can fail anywhere in the library
        raise InputError(
            "The file is not a table, or is a damaged workbook. Save it as xlsx or CSV."
        ) from None
    top = [(line, list(map(_text, sheet.rows[line]))) for line in sorted(sheet.rows)[:SAMPLE_ROWS]]
    index, notes = find_header(list(top), source.options.header_line)
    header_line = top[index][0]
    width = max(len(cells) for line, cells in sheet.rows.items() if line >= header_line)
    sheet.fill_merged(header_line, width)
    filled = sorted(line for line in sheet.rows if line > header_line)
    body = [sheet.rows[line] for line in filled]
    lines = np.arange(header_line + 1, max(sheet.rows) + 1)
    places = pa.array(np.searchsorted(filled, lines), mask=~np.isin(lines, filled))
    columns = [
        _column([cells[i] if i < len(cells) else None for cells in body]).take(places)
        for i in range(width)
    ]
    header = list(map(_text, sheet.rows[header_line]))
    # Numbers among text are written out with a decimal point, as in a comma-separated file.
    return Grid([*header, *[""] * (width - len(header))], columns, lines, ",", notes)


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _column(values: list[object]) -> pa.ChunkedArray:
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.chunked_array([pa.array(np.array(values, dtype=float), from_pandas=True)])
    return pa.chunked_array([list(map(_text, values))], pa.large_string())


def _read_sheet(source: Source) -> _Sheet:
    import openpyxl

    content, name = source.content, source.options.sheet
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
        raise InputError("The workbook unpacks to more than 1 GB. Save it as CSV or Parquet.")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # what a file says of its own size is often wrong
    if name is None:
        filled = [
            title
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible" and any(map(any, sheet.values))
        ]
        if len(filled) > 1:
            raise InputError(
                f"The workbook has several sheets: {', '.join(filled)}. Choose one with --sheet."
            )
        name = filled[0] if filled else next(iter(sheets))
    elif name not in sheets:
        raise unknown_name("sheet", name, sheets)
    found = _Sheet({})
    for line, values in enumerate(sheets[name].values, start=1):
        cells = list(values)
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if cells:
            source.check_size(len(found.rows) - SAMPLE_ROWS, len(cells))
            found.rows[line] = cells
    if not source.is_legacy:
        xml = archive.read(sheets[name]._worksheet_path)
        # From the XML, because openpyxl takes this to be set wherever a file does not say.
        books = [part for part in archive.namelist() if part.endswith("/workbook.xml")]
        wants_calculating = any(b'fullCalcOnLoad="1"' in archive.read(part) for part in books)
        _add_merges_and_formulas(found, xml, wants_calculating)
    return found


def _add_merges_and_formulas(sheet: _Sheet, xml: bytes, wants_calculating: bool) -> None:
    """openpyxl shows these only if it loads every cell as an object, at many times the cost."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    if not _HAS_MERGES_OR_FORMULAS.search(xml):
        return
    formulas: dict[str, str | None] = {}
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            sheet.merged.append(range_boundaries(element.attrib["ref"]))
        elif tag == "c" and "r" in element.attrib and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            # The empty text is a result like any other.
            formulas[element.attrib["r"]] = value if element.get("t") == "str" else value or None
        elif tag == "row":
            element.clear()
    # Some programs save 0 for every formula, and leave the rest to whoever opens the file.
    are_placeholders = wants_calculating and set(formulas.values()) == {"0"}
    for place, value in formulas.items():
        if value is None or are_placeholders:
            line, column = coordinate_to_tuple(place)
            sheet.put(line, column, UNCALCULATED)
