"""The cells of an Excel workbook."""

import io
import warnings
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa

from tuner.errors import InputError, TunerError, unknown_name
from tuner.tables.grid import SAMPLE_ROWS, Grid, SizeCheck, find_header
from tuner.tables.options import ReadingOptions

_MOST_UNPACKED_BYTES = 2**30


def split_workbook(content: bytes, options: ReadingOptions, check_size: SizeCheck) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            rows = _read_sheet(content, options.sheet, check_size)
    except TunerError:
        raise
    except Exception:  # a damaged file can fail anywhere in the library
        raise InputError(
            "The file is not a table, or is a damaged workbook. Save it as xlsx or CSV."
        ) from None
    top = [(line, list(map(_text, cells))) for line, cells in rows[:SAMPLE_ROWS]]
    index, notes = find_header(list(top), options.header_line)
    header, body = top[index][1], rows[index + 1 :]
    width = max(len(cells) for _, cells in rows[index:])
    columns = [
        _column([cells[i] if i < len(cells) else None for _, cells in body]) for i in range(width)
    ]
    lines = np.array([line for line, _ in body], dtype=np.int64)
    # Numbers among text are written out with a decimal point, as in a comma-separated file.
    return Grid([*header, *[""] * (width - len(header))], columns, lines, ",", notes)


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _column(values: list[Any]) -> pa.ChunkedArray:
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.chunked_array([pa.array(np.array(values, dtype=float), from_pandas=True)])
    return pa.chunked_array([list(map(_text, values))], pa.large_string())


def _read_sheet(
    content: bytes, name: str | None, check_size: SizeCheck
) -> list[tuple[int, list[Any]]]:
    import openpyxl

    file = io.BytesIO(content)
    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
        raise InputError("The workbook unpacks to more than 1 GB. Save it as CSV or Parquet.")
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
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
    rows: list[tuple[int, list[Any]]] = []
    for line, values in enumerate(sheets[name].values, start=1):
        cells = list(values)
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if cells:
            check_size(len(rows) - SAMPLE_ROWS, len(cells))
            rows.append((line, cells))
    return rows
