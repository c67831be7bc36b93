"""The cells of an Excel workbook."""

import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from tuner.errors import InputError, TunerError, unknown_name
from tuner.tables.columns.texts import TEXT, is_text, lengths
from tuner.tables.reading.grid import SAMPLE_ROWS, UNCALCULATED, Grid, Source, find_header
from tuner.tables.reading.workbook_parts import Archive

_BYTES_PER_CELL = 40
"""About what a written cell unpacks to. The cells that a sheet only implies count the same."""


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
        room = 2 * (last_line - header_line + 1) * width + 10_000
        for left, top, right, bottom in self.merged:
            value = next(iter(self.rows.get(top, [])[left - 1 : left]), None)
            is_remark = left == 1 and right >= width  # across the whole table
            if value is None or is_remark or left > width:
                continue
            lines = range(max(top, header_line), min(bottom, last_line) + 1)
            values = [value] * (min(right, width) - left + 1)
            if (room := room - len(lines) * max(1, len(values))) < 0:
                raise InputError("The workbook is damaged: its merged cells overlap.")
            for line in lines:
                cells = self.rows.setdefault(line, [])
                cells += [None] * (left - 1 - len(cells))
                cells[left - 1 : left - 1 + len(values)] = values


def recognises(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def split(source: Source) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            sheet = _read_sheet(source)
    except TunerError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the library
        if isinstance(error.__context__, TunerError):  # a limit, in the library's own words
            raise error.__context__ from None
        raise InputError(
            "The file is not a table, or is a damaged workbook. Save it as xlsx or CSV."
        ) from None
    first_lines = sorted(sheet.rows)[:SAMPLE_ROWS]
    top = [(line, list(map(_text, sheet.rows[line]))) for line in first_lines]
    index, notes = find_header(list(top), source.options.header_line)
    header_line = top[index][0]
    width = max(len(cells) for line, cells in sheet.rows.items() if line >= header_line)
    sheet.fill_merged(header_line, width)
    filled = sorted(line for line in sheet.rows if line > header_line)
    body = [sheet.rows[line] for line in filled]
    lines = np.arange(header_line + 1, max(sheet.rows) + 1)
    places = pa.array(np.searchsorted(filled, lines), mask=~np.isin(lines, filled))
    columns, size = [], 0
    for i in range(width):
        column = _column([cells[i] if i < len(cells) else None for cells in body]).take(places)
        source.check_unpacked(size := size + (int(lengths(column).sum()) if is_text(column) else 0))
        columns.append(column)
    header = list(map(_text, sheet.rows[header_line]))
    # Numbers among text are written out with a decimal point, as in a comma-separated file.
    header += [""] * (width - len(header))
    return Grid(header, columns, lines, ",", notes, has_formulas=True)


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _column(values: list[object]) -> pa.ChunkedArray:
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.chunked_array([pa.array(np.array(values, dtype=float), from_pandas=True)])
    places: dict[str, int] = {}
    codes = pa.array([places.setdefault(_text(value), len(places)) for value in values], pa.int32())
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, pa.array(list(places), TEXT))])


def _read_sheet(source: Source) -> _Sheet:
    from openpyxl.reader.excel import ExcelReader

    name = source.options.sheet
    reader = ExcelReader(
        io.BytesIO(source.content), read_only=True, data_only=True, keep_links=False
    )
    reader.archive = archive = Archive(source)
    reader.read()
    sheets = {sheet.title: sheet for sheet in reader.wb.worksheets}

    def rows_of(title: str) -> Iterable[Sequence[object]]:
        # What a file says of its own size is often wrong.
        part = archive.parts[sheets[title]._worksheet_path]
        source.check_size(part.lines - SAMPLE_ROWS, part.columns)
        source.check_unpacked(_BYTES_PER_CELL * part.lines * part.columns)
        rows = sheets[title].iter_rows(1, part.lines, 1, part.columns, values_only=True)
        return rows if part.lines else []

    if name is None:
        filled = [
            title
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible" and any(map(any, rows_of(title)))
        ]
        if len(filled) > 1:
            raise InputError(
                f"The workbook has several sheets: {', '.join(filled)}. Choose one with --sheet."
            )
        name = filled[0] if filled else next(iter(sheets))
    elif name not in sheets:
        raise unknown_name("sheet", name, sheets)
    found = _Sheet({})
    size = 0
    for line, values in enumerate(rows_of(name), start=1):
        if values.count(None) == len(values):
            continue
        cells = list(values)
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if cells:
            found.rows[line] = cells
            if len(found.rows) <= SAMPLE_ROWS:  # the search for the header copies these texts
                source.check_unpacked(size := size + sum(len(_text(cell)) for cell in cells))
    path = sheets[name]._worksheet_path
    if not source.is_legacy and archive.parts[path].has_merges_or_formulas:
        # From the XML, because openpyxl takes this to be set wherever a file does not say.
        books = [part for part in archive.namelist() if part.endswith("/workbook.xml")]
        wants_calculating = any(b'fullCalcOnLoad="1"' in archive.read(part) for part in books)
        with archive.open(path) as xml:
            _add_merges_and_formulas(found, xml, wants_calculating)
    return found


def _add_merges_and_formulas(sheet: _Sheet, xml: IO[bytes], wants_calculating: bool) -> None:
    """openpyxl shows these only if it loads every cell as an object, at many times the cost."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    formulas: dict[str, str | None] = {}
    for _, element in ElementTree.iterparse(xml):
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
