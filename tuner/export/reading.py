"""Finding out how pandas alone gets a job's table from its file, by trying and comparing."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner.engine.arrays import Mask
from tuner.export import plain_reading as plain
from tuner.tables.options import Kind
from tuner.tables.reading import delimited, parquet, workbook
from tuner.tables.table import TableFile, read_grid

_READERS: dict[Kind, list[plain.Reader]] = {
    "number": [plain.numbers, plain.numbers_with_signs, plain.numbers_with_commas, plain.durations],
    "date": [plain.dates, plain.day_first_dates],
    "category": [plain.words],
    "text": [plain.words],
}
_MOST_SPECIAL_CELLS = 50
"""A reader that gets more than this many distinct cells of a column wrong does not suit it."""


@dataclass(frozen=True)
class PandasReading:
    """How a script reads a table: a pandas function, its options and a reader for each column."""

    function: Callable[..., pd.DataFrame]
    options: dict[str, object]
    columns: dict[str, plain.Reader]
    special: dict[str, dict[str, object]]
    """For each column, the cells that its reader gets wrong and the values that they stand for."""


def reading_of(file: TableFile, names: list[str]) -> PandasReading | None:
    """Return a reading that gives these columns as the job had them, or None if none does."""
    for function, options in _candidate_calls(file):
        with suppress(ValueError, LookupError, TypeError), warnings.catch_warnings(action="ignore"):
            raw = plain.tidied(function(io.BytesIO(file.source.content), **options))
            raw = raw[(raw.notna() & (raw != "")).any(axis=1)].reset_index(drop=True)
            if len(raw) == len(file.table.frame):
                found = {name: _reader_for(raw[name], file, name) for name in names}
                columns = {name: reader for name, (reader, _) in found.items()}
                special = {name: cells for name, (_, cells) in found.items() if cells}
                return PandasReading(function, options, columns, special)
    return None


def reading_of_a_copy(file: TableFile, names: list[str]) -> PandasReading:
    """Return the reading for a Parquet copy of the job's typed table."""
    columns = {name: _READERS[file.table.kinds[name]][0] for name in names}
    return PandasReading(plain.read_any, {}, columns, {})


def _candidate_calls(
    file: TableFile,
) -> Iterator[tuple[Callable[..., pd.DataFrame], dict[str, object]]]:
    """Yield the pandas functions and options that may split the file as the job's reader did."""
    content, given = file.source.content, file.source.options
    if parquet.recognises(content):
        yield pd.read_parquet, {}
        return
    grid = read_grid(file.source)
    for skipped in dict.fromkeys([0, max(0, int(grid.lines[0]) - 2)]):
        options: dict[str, object] = {"dtype": "str", "keep_default_na": False}
        options |= {"skiprows": skipped} if skipped else {}
        if workbook.recognises(content):
            yield pd.read_excel, {"sheet_name": given.sheet or 0, **options}
        else:
            encoding = delimited.encoding_of(file.source)
            encoding = "utf-8" if encoding == "ascii" else encoding
            layout = {"sep": grid.separator, "skipinitialspace": True, "encoding": encoding}
            yield pd.read_csv, layout | options


def _reader_for(
    cells: pd.Series, file: TableFile, name: str
) -> tuple[plain.Reader, dict[str, object]]:
    """Return the reader that gets most of a column right, and the values of its other cells.

    It raises a `ValueError` if no reader comes near enough.
    """
    wanted, tried = file.table.frame[name], []
    for reader in _READERS[file.table.kinds[name]]:
        if not (is_wrong := _differ(reader(cells), wanted)).any():
            return reader, {}
        tried.append((reader, is_wrong))
    reader, is_wrong = min(tried, key=lambda pair: int(pair[1].sum()))
    pairs = zip(plain.words(cells)[is_wrong], wanted[is_wrong], strict=True)
    special = {text: _literal(value) for text, value in pairs}
    read = plain.typed(cells.to_frame(name), {name: reader}, {name: special})[name]
    if len(special) > _MOST_SPECIAL_CELLS or _differ(read, wanted).any():
        raise ValueError(f"pandas reads {name!r} otherwise.")
    return reader, special


def _literal(value: object) -> object:
    if pd.isna(value):
        return None
    return value if isinstance(value, float) else str(value)


def _differ(read: pd.Series, wanted: pd.Series) -> Mask:
    if wanted.dtype.kind == "f":  # parsers may differ in the last bit
        return np.asarray(~np.isclose(read, wanted, rtol=1e-13, atol=0, equal_nan=True))
    wanted = wanted.astype(read.dtype)
    return np.asarray((read != wanted) & (read.notna() | wanted.notna()))
