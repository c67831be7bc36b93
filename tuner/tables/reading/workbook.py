"""Splitting a sheet of an Excel workbook into cells."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from tuner.errors import InputError, TunerError, unknown_name
from tuner.tables.columns.texts import TEXT
from tuner.tables.reading.grid import SAMPLE_ROWS, Grid, Source, find_header
from tuner.tables.spelling import UNCALCULATED, unescaped

_MOST_UNPACKED_BYTES = 2**30
_MOST_PACKING, _SMALL_BYTES = 100, 2**24
"""Spreadsheet programs pack a sheet to about a tenth. Reading takes time by the unpacked size."""
_MOST_COLUMNS = 16_384  # in the format
_BYTES_PER_WRITTEN_CELL = 40

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_ROW, _FORMULA, _VALUE, _MERGED, _SHARED_TEXT = (
    f"{{{_MAIN}}}{tag}" for tag in ("row", "f", "v", "mergeCell", "si")
)
_STRICT = b"http://purl.oclc.org/ooxml/"
_USUAL_NAMESPACES = {
    _STRICT + b"spreadsheetml/main": _MAIN.encode(),
    _STRICT + b"officeDocument/": b"http://schemas.openxmlformats.org/officeDocument/2006/",
}
"""Strict Open XML has the same elements as the usual form, in namespaces that openpyxl lacks."""


@dataclass
class _Sheet:
    """The values, merged ranges and formulas of one sheet."""

    rows: dict[int, list[object]] = field(default_factory=dict)
    """The cells of each row that has a value, by its line."""
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)
    """The first column, first line, last column and last line of each range, counted from 1."""
    formulas: dict[tuple[int, int], str | None] = field(default_factory=dict)
    """The saved value of each formula, by its line and column."""

    def put(self, line: int, column: int, value: object) -> None:
        cells = self.rows.setdefault(line, [])
        cells += [None] * (column - len(cells))
        cells[column - 1] = value

    def mark_uncalculated(self, wants_calculating: bool) -> None:
        """Put `UNCALCULATED` in each cell whose formula has no true saved value."""
        # Some programs save 0 for every formula, and leave the rest to whoever opens the file.
        are_placeholders = wants_calculating and set(self.formulas.values()) <= {"0", "0.0", None}
        for (line, column), value in self.formulas.items():
            if value is None or are_placeholders:
                self.put(line, column, UNCALCULATED)

    def fill_merged(self, header_line: int, width: int, source: Source) -> None:
        """Give each cell of a merged range the value that is stored in its first alone."""
        last_line, filled = max(self.rows), 0
        room = 2 * (last_line - header_line + 1) * width + 10_000
        for left, top, right, bottom in self.merged:
            value = next(iter(self.rows.get(top, [])[left - 1 : left]), None)
            is_remark = left == 1 and right >= width  # across the whole table
            if value is None or is_remark or left > width:
                continue
            lines = range(max(top, header_line), min(bottom, last_line) + 1)
            values = [value] * (min(right, width) - left + 1)
            if (filled := filled + len(lines) * max(1, len(values))) > room:
                raise InputError("The workbook is damaged: its merged cells overlap.")
            source.check_unpacked(_BYTES_PER_WRITTEN_CELL * filled)
            for line in lines:
                cells = self.rows.setdefault(line, [])
                cells += [None] * (left - 1 - len(cells))
                cells[left - 1 : left - 1 + len(values)] = values


def recognises(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def split(source: Source) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            sheet = _Workbook(source).chosen_sheet()
    except (TunerError, MemoryError):
        raise
    except Exception:  # a damaged file can fail anywhere in the library
        raise InputError(
            "The file is not a table, or is a damaged workbook. Save it as xlsx or CSV."
        ) from None
    first_lines = sorted(sheet.rows)[:SAMPLE_ROWS]
    top = [(line, [unescaped(_text(cell)) for cell in sheet.rows[line]]) for line in first_lines]
    index, notes = find_header(list(top), source.options.header_line)
    header_line = top[index][0]
    width = max(len(cells) for line, cells in sheet.rows.items() if line >= header_line)
    source.check_size(max(sheet.rows) - header_line, width)
    sheet.fill_merged(header_line, width, source)
    filled = sorted(line for line in sheet.rows if line > header_line)
    body = [sheet.rows[line] for line in filled]
    lines = np.arange(header_line + 1, max(sheet.rows) + 1)
    places = pa.array(np.searchsorted(filled, lines), mask=~np.isin(lines, filled))
    columns = [
        _column([cells[i] if i < len(cells) else None for cells in body]).take(places)
        for i in range(width)
    ]
    header = [unescaped(_text(cell)) for cell in sheet.rows[header_line]]
    header += [""] * (width - len(header))
    # Numbers among text are written out with a decimal point, as in a comma-separated file.
    grid = Grid(header, columns, lines, ",", notes, has_formulas=True)
    source.check_unpacked(grid.unpacked_size)
    return grid


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _column(values: list[object]) -> pa.ChunkedArray:
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.chunked_array([pa.array(np.array(values, dtype=float), from_pandas=True)])
    places: dict[str, int] = {}
    codes = pa.array([places.setdefault(_text(value), len(places)) for value in values], pa.int32())
    texts = pa.array(map(unescaped, places), TEXT)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, texts)])


class _Workbook:
    """The parts of a workbook that its cells depend on, read with openpyxl's own parsers.

    `load_workbook` shows formulas beside their values, and merged cells, only if it keeps every
    cell as an object, which costs many times as much.
    """

    def __init__(self, source: Source) -> None:
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.styles.stylesheet import apply_stylesheet
        from openpyxl.xml.constants import SHARED_STRINGS

        reader = ExcelReader(io.BytesIO(source.content), keep_links=False)
        _check_packing(reader.archive, source)
        self._archive = reader.archive = _in_usual_namespaces(reader.archive)
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(self._archive, reader.wb)
        self._source, self._book = source, reader.wb
        self._paths: dict[str, str] = {}
        self._visible: list[str] = []
        for sheet, link in reader.parser.find_sheets():
            if link.target in reader.valid_files and "chartsheet" not in link.Type:
                self._paths[sheet.name] = link.target
                self._visible += [sheet.name] * (sheet.state == "visible")
        part = reader.package.find(SHARED_STRINGS)
        self._texts = [] if part is None else list(self._shared_texts(part.PartName[1:]))
        # From the XML, because openpyxl takes this to be set wherever a file does not say.
        book = ElementTree.fromstring(self._archive.read(reader.parser.workbook_part_name))
        flags = {each.get("fullCalcOnLoad", "").strip() for each in book.iterfind("{*}calcPr")}
        self._wants_calculating = bool(flags & {"1", "true"})

    def _elements(self, path: str, *tags: str) -> Iterator[ElementTree.Element]:
        with self._archive.open(path) as xml:
            for _, element in ElementTree.iterparse(xml):
                if element.tag in tags:
                    yield element
                    element.clear()

    def _shared_texts(self, path: str) -> Iterator[str]:
        """openpyxl's reader drops a part of their escapes, after which they cannot be decoded."""
        for text in self._elements(path, _SHARED_TEXT):
            runs = [*text.iterfind("{*}t"), *text.iterfind("{*}r/{*}t")]
            yield "".join(run.text or "" for run in runs)

    def chosen_sheet(self) -> _Sheet:
        """Read the sheet that the options name, or else the only visible one that has values."""
        name = self._source.options.sheet
        if name is None:
            filled = [each for each in self._visible if self._has_values(each)]
            if len(filled) > 1:
                raise InputError(
                    f"The workbook has several sheets: {', '.join(filled)}. Choose one with "
                    "--sheet."
                )
            name = next(iter(filled or self._paths))
        elif name not in self._paths:
            raise unknown_name("sheet", name, self._paths)
        sheet = _Sheet()
        for line in self._read_into(sheet, name):
            self._source.check_size(line - SAMPLE_ROWS, len(sheet.rows[line]))
        if self._source.saved_cells_only:
            return _Sheet(sheet.rows)
        sheet.mark_uncalculated(self._wants_calculating and not self._source.was_accepted)
        return sheet

    def _has_values(self, name: str) -> bool:
        sheet = _Sheet()
        return any(any(sheet.rows.pop(line)) for line in self._read_into(sheet, name))

    def _read_into(self, sheet: _Sheet, name: str) -> Iterator[int]:
        """Fill the sheet a row at a time, and yield the line of each row that has a value."""
        from openpyxl.utils.cell import range_boundaries
        from openpyxl.worksheet._reader import WorkSheetParser

        book = self._book
        formats = book._date_formats, book._timedelta_formats
        parser = WorkSheetParser(None, self._texts, True, book.epoch, *formats)
        for element in self._elements(self._paths[name], _ROW, _MERGED):
            if element.tag == _MERGED:
                sheet.merged.append(range_boundaries(element.attrib["ref"]))
                continue
            if len(element) > _MOST_COLUMNS:
                raise ValueError("No row has so many cells.")
            line, cells = parser.parse_row(element)
            for written, cell in zip(element, cells, strict=True):
                if cell["value"] not in (None, ""):
                    sheet.put(line, cell["column"], cell["value"])
                if written.find(_FORMULA) is not None:
                    # The empty text is a result like any other.
                    value, is_text = written.findtext(_VALUE), written.get("t") == "str"
                    sheet.formulas[line, cell["column"]] = value if is_text else value or None
            if line in sheet.rows:
                yield line


def _check_packing(archive: zipfile.ZipFile, source: Source) -> None:
    """Refuse a workbook whose zip directory says that it unpacks to too much."""
    size = sum(member.file_size for member in archive.infolist())
    source.check_unpacked(size)
    if size > _MOST_UNPACKED_BYTES:
        raise InputError("The workbook unpacks to more than 1 GB. Save it as CSV or Parquet.")
    if source.limits and size > max(_SMALL_BYTES, _MOST_PACKING * len(source.content)):
        raise InputError(
            f"The workbook unpacks to more than {_MOST_PACKING} times its size. Save it as CSV or "
            "Parquet."
        )


def _in_usual_namespaces(archive: zipfile.ZipFile) -> zipfile.ZipFile:
    """Return the archive itself, or a translated copy if it is Strict Open XML."""
    if "_rels/.rels" not in archive.namelist() or _STRICT not in archive.read("_rels/.rels"):
        return archive
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as copy:
        for name in archive.namelist():
            xml = archive.read(name)
            for strict, usual in _USUAL_NAMESPACES.items():
                xml = xml.replace(strict, usual)
            copy.writestr(name, xml)
    return zipfile.ZipFile(file)
