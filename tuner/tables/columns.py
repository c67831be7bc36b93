"""Deciding what each column holds."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
import pandas as pd

from tuner.errors import InputError
from tuner.tables.cells import Cells
from tuner.tables.dates import has_short_year, is_dotted, looks_like_date, parse_dates
from tuner.tables.numbers import parse_numbers
from tuner.tables.options import DateOrder, DecimalMark, Kind, ReadingOptions

Notation = dict[str, str | None]
"""How a file writes a "number" and a "date", as far as that is known, and its "separator"."""

_DATE_NAME = re.compile(r"(?i)date|day|datum|time")
_STRAY_SHARE = 0.05
"""With more words than this, a column is not one of numbers or dates with a few slips in it."""


@dataclass
class Column:
    name: str
    kind: Kind
    values: "pd.Series[Any]"
    notes: list[str] = field(default_factory=list)


@dataclass
class Readings:
    """A column of numbers or dates, as each notation that fits it best would read it."""

    cells: Cells
    kind: Kind
    by_notation: dict[str, "pd.Series[Any]"]

    def first_doubt(self) -> int | None:
        """A distinct text whose value depends on the notation."""
        one, *others = self.by_notation.values()
        for other in others:
            differing = one.index[(one != other) & one.notna()]
            if len(differing):
                return int(differing[0])
        return None


def type_columns(
    all_cells: list[Cells],
    known: Mapping[str, Kind],
    options: ReadingOptions,
    separator: str | None,
    usual: Notation | None = None,
) -> tuple[list[Column], Notation]:
    """Type each column, or read it as the kind that is `known`.

    A column's notation, where it leaves that in doubt, is settled by the options, or else by the
    other columns, or else by what is `usual` for such files.
    """

    def draft_all(is_plain: bool) -> list[Column | Readings]:
        with ThreadPoolExecutor() as threads:  # Arrow works without the GIL
            return list(threads.map(lambda c: _draft(c, known.get(c.name), is_plain), all_cells))

    usual = usual or {}
    usual_decimal = usual.get("number") if separator in (None, usual.get("separator")) else None
    # 1.234 is taken at face value unless semicolons or decimal commas hint at another notation.
    is_plain = (options.decimal or usual_decimal or (separator != ";" and "point")) == "point"
    drafts = draft_all(is_plain)
    shown = _shown_notation(drafts, "number")
    if is_plain and not options.decimal and shown == "comma":
        drafts = draft_all(is_plain=False)
        # Among commas, one column such as "1,2" may be a list, and proves nothing of the others.
        shown = None if separator == "," else _shown_notation(drafts, "number")
    elif not (shown or usual_decimal) and (
        separator in (",", None) or any(map(_has_fractions, drafts))
    ):
        shown = "point"
    notation: Notation = {
        "number": options.decimal or shown or usual_decimal,
        "date": options.dates or _shown_notation(drafts, "date") or usual.get("date"),
        "separator": separator,
    }
    settled = [_settle(d, notation[d.kind]) if isinstance(d, Readings) else d for d in drafts]
    return settled, notation


def _has_fractions(draft: Column | Readings) -> bool:
    if isinstance(draft, Readings) or draft.kind != "number":
        return False
    return bool((draft.values % 1 > 0).any())


def _draft(cells: Cells, known: Kind | None, is_plain: bool) -> Column | Readings:
    if known in ("category", "text"):
        return read_words(cells, known)
    numbers = cells.plain_numbers if known != "date" and (is_plain or cells.is_typed) else None
    if numbers is not None:
        if known is None and _holds_long_codes(cells, numbers):
            return read_words(cells)
        return _numbers(cells.name, pd.Series(numbers))
    if known != "number" and (dates := cells.plain_dates) is not None:
        return Column(cells.name, "date", dates)
    if known:
        return _readings(cells, known)[0]
    # The first texts show quickly that a column of a million words needs no parsing.
    first = cells.values[:1000]
    is_likely: dict[Kind, np.bool_] = {
        "date": looks_like_date(first).any(),
        "number": first.str.fullmatch(r"[^a-z]*[0-9][^a-z]*(?:e[-+]?[0-9]+)?").any(),
    }
    for kind in filter(is_likely.__getitem__, is_likely):
        readings, strays = _readings(cells, kind)
        filled, stray_rows = cells.rows_with(cells.values), cells.rows_with(strays)
        if stray_rows >= filled / 2:
            continue
        if stray_rows <= max(1, _STRAY_SHARE * filled):
            return readings
        column = read_words(cells)
        column.notes.append(
            f"{cells.where(strays.index[0])}, so the column is not read as {kind}s. If that means "
            "no value, name it with --missing."
        )
        return column
    return read_words(cells)


def _readings(cells: Cells, kind: Kind) -> tuple[Readings, "pd.Series[str]"]:
    """The best readings of a column as numbers or dates, and the texts that fit no notation."""
    parsed: dict[str, pd.Series[Any]]
    if kind == "number":
        parsed = {mark: parse_numbers(cells.values, mark) for mark in get_args(DecimalMark)}
    else:
        parsed = {order: parse_dates(cells.values, order) for order in get_args(DateOrder)}
    rows = {notation: cells.rows_with(values) for notation, values in parsed.items()}
    best = {notation: parsed[notation] for notation in rows if rows[notation] == max(rows.values())}
    fits_none = pd.DataFrame(parsed).isna().all(axis=1)
    return Readings(cells, kind, best), cells.values[fits_none]


def _holds_long_codes(cells: Cells, numbers: Any) -> bool:
    """Account numbers and the like, whose last digits a float would lose."""
    is_long = np.fmax.reduce(numbers, initial=0) > 2**53
    return bool(is_long and cells.values.str.fullmatch(r"\d+").all())


def _shown_notation(drafts: list[Column | Readings], kind: Kind) -> str | None:
    """The notation of the columns that can be read in one only, if they agree."""
    shown = {
        next(iter(draft.by_notation))
        for draft in drafts
        if isinstance(draft, Readings) and draft.kind == kind and len(draft.by_notation) == 1
    }
    return shown.pop() if len(shown) == 1 else None


def _settle(readings: Readings, notation: str | None) -> Column:
    cells, by_notation = readings.cells, readings.by_notation
    if readings.kind == "date" and notation is None and is_dotted(cells.values).all():
        notation = "day-first"  # those who write dots put the day first
    if notation not in by_notation and (doubt := readings.first_doubt()) is not None:
        option = "--decimal" if readings.kind == "number" else "--dates"
        choices = " or ".join(f"{option} {name}" for name in by_notation)
        raise InputError(f"{cells.where(doubt)}, which can be read two ways. Use {choices}.")
    parsed = by_notation.get(notation or "", next(iter(by_notation.values())))
    if parsed.isna().any():
        raise InputError(
            f"{cells.where(parsed.index[parsed.isna()][0])}, where a {readings.kind} belongs. "
            "Correct it, name it with --missing if it means no value, or name the column with "
            "--category."
        )
    if readings.kind == "number":
        return _numbers(cells.name, cells.spread(parsed))
    is_short = has_short_year(cells.values).any()
    notes = [f"In column {cells.name!r}, years of two digits are read as 1970 to 2069."]
    return Column(cells.name, "date", cells.spread(parsed), notes if is_short else [])


def _numbers(name: str, values: "pd.Series[float]") -> Column:
    notes, is_infinite = [], np.isinf(values)
    if is_infinite.any():
        notes.append(f"Column {name!r} has {is_infinite.sum()} infinite values, read as missing.")
        values = values.mask(is_infinite)
    if _DATE_NAME.search(name) and 20_000 < values.min() <= values.max() < 60_000:
        notes.append(
            f"Column {name!r} looks like a spreadsheet's day numbers and is read as numbers. "
            "Format it as dates to have it read as dates."
        )
    return Column(name, "number", values, notes)


def read_words(cells: Cells, kind: Kind | None = None) -> Column:
    """Categories, each in its commonest spelling, or free text."""
    counts = cells.counts[cells.tidy.index]
    if kind == "text" or (not kind and _is_free_text(cells.folded, int(counts.sum()))):
        return Column(cells.name, "text", cells.spread(cells.tidy))
    spellings = pd.DataFrame({"word": cells.folded.str.removesuffix("."), "text": cells.tidy})
    spellings["rows"] = counts.groupby(cells.tidy).transform("sum")
    by_word = spellings.sort_values(["rows", "text"], ascending=[False, True]).groupby("word")
    usual = by_word.transform("first").reindex(spellings.index)
    # Short codes in two cases that are both common are likely to differ on purpose, as Aa and aa.
    is_own_code = (cells.tidy.str.len() <= 2) & (spellings["rows"] >= usual["rows"] / 4)
    is_own_code &= ~cells.folded.isin(["no", "y", "n"])
    chosen = usual["text"].mask(is_own_code, cells.tidy)
    notes = [
        f"{cells.where(distinct)}, which is read as {chosen[distinct]!r}."
        for distinct in chosen.index[chosen != cells.tidy][:3]
    ]
    return Column(cells.name, "category", cells.spread(chosen.astype("category")), notes)


def _is_free_text(texts: "pd.Series[str]", rows: int) -> bool:
    distinct = texts.drop_duplicates()
    if len(distinct) > max(50, rows / 2):
        return True
    words = distinct[:1000].str.count(" ").mean() + 1
    return bool(words >= 4 and len(distinct) >= max(8, min(rows / 10, 200)))
