"""Deciding the kind of each column, and the notation of a file's numbers and dates."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import cast, get_args

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from tuner.engine.arrays import Array, Mask, Values
from tuner.errors import InputError
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.codes import are_codes_with_letters, why_codes
from tuner.tables.columns.dates import (
    Clock,
    are_durations,
    has_short_year,
    has_zone,
    is_dotted,
    looks_like_date,
    parse_dates,
    parse_durations,
)
from tuner.tables.columns.numbers import ExtremeValues, finite, parse_numbers
from tuner.tables.names import is_named_as_date
from tuner.tables.options import DateOrder, DecimalMark, Kind, ReadingOptions
from tuner.tables.spelling import FLAGS, UNCALCULATED

Notation = dict[str, str | None]
"""A file's decimal mark ("number"), date order ("date") and "separator", each None if unknown."""

_MOST_UNPARSED_SHARE = 0.05
"""If more of a column's rows fail to parse, it holds words and not numbers or dates with typos."""
_MOST_UNPARSED_NAMED = 20
ROWS_FOR_THREADS = 10_000
"""With fewer rows most of the time is spent in Python, where threads only wait for each other."""
PLAIN = "plain"
"""The notation in which programs write numbers and dates, such as 1234.5 and 2024-01-31."""


class UnreadableCellsError(InputError):
    """Some cells cannot be typed. It names all their columns, so that one correction is enough."""

    def __init__(self, message: str, columns: list[str]) -> None:
        super().__init__(message)
        self.columns = columns


@dataclass
class Column:
    """One typed column, with the notes on what was guessed in reading it."""

    name: str
    kind: Kind
    values: Values | ExtensionArray
    notes: list[str] = field(default_factory=list)
    clock: Clock | None = None
    """What the column means by 12:30 if it holds durations or times of day, and otherwise None."""
    zoned_surplus: int = 0
    """The number of times that name a time zone, less the number of those that do not."""
    written_as: str = PLAIN
    """How the file writes it: `PLAIN`, "durations", "flags", a decimal mark or a date order."""
    extremes: ExtremeValues | None = None

    @property
    def all_notes(self) -> list[str]:
        """The `notes`, after those on any extreme values."""
        if self.extremes is None:
            return self.notes
        return self.extremes.notes(self.name, int(pd.notna(self.values).sum())) + self.notes


@dataclass
class Parses:
    """A column of numbers or dates, parsed in each of the notations that fit it best."""

    cells: Cells
    kind: Kind
    by_notation: dict[str, pd.Series]
    notes: list[str] = field(default_factory=list)

    def first_ambiguous(self) -> int | None:
        """Return the index of the first distinct text whose value depends on the notation."""
        one, *others = self.by_notation.values()
        for other in others:
            if (is_differing := differ(one, other)).any():
                return int(one.index[is_differing][0])
        return None


def differ(one: pd.Series, other: pd.Series) -> Mask:
    """Return a mask of where the first series has a value, and the second has not the same."""
    return np.asarray((one.to_numpy() != other.to_numpy()) & pd.notna(one.to_numpy()))


def type_columns(
    all_cells: list[Cells],
    known: Mapping[str, Kind],
    options: ReadingOptions,
    separator: str | None,
    usual: Notation | None = None,
    clocks: Mapping[str, Clock] | None = None,
    stored: Array | None = None,
) -> tuple[list[Column], Notation]:
    """Type each column, as its `known` kind if it has one, and return them with their notation.

    Where a column fits several notations, the options decide, or else the other columns, or else
    the `usual` notation, which is that of a model's training table. `clocks` does the same for
    durations. `stored` holds the table's other columns, if they are numbers already.
    """

    def draft_all(is_plain: bool) -> list[Column | Parses]:
        def draft(cells: Cells) -> Column | Parses:
            return _draft(cells, known.get(cells.name), is_plain, (clocks or {}).get(cells.name))

        if not all_cells or len(all_cells[0]) < ROWS_FOR_THREADS:
            return list(map(draft, all_cells))
        with ThreadPoolExecutor(os.cpu_count()) as threads:  # Arrow works without the GIL
            return list(threads.map(draft, all_cells))

    usual = usual or {}
    usual_decimal = _usual_decimal(separator, usual)
    is_plain = takes_points_plainly(options, separator, usual)
    drafts = draft_all(is_plain)
    shown = _shown_notation(drafts, "number")
    is_mixed = is_plain and not options.decimal and shown == "comma"
    if is_mixed:
        drafts = draft_all(is_plain=False)
        # Among commas, one column such as "1,2" may be a list, and proves nothing of the others.
        shown = None if separator == "," else _shown_notation(drafts, "number")
    elif not (shown or usual_decimal):
        numbers = [d.values for d in drafts if isinstance(d, Column) and d.kind == "number"]
        shown = "point" if any(map(has_fractions, [*numbers, stored])) else None
    certain: Notation = {
        "number": options.decimal or shown,
        "date": options.dates or _shown_notation(drafts, "date"),
    }
    is_point_likely = is_plain and not is_mixed and separator in (",", None)
    notation: Notation = {
        "number": certain["number"] or usual_decimal or ("point" if is_point_likely else None),
        "date": certain["date"] or usual.get("date"),
        "separator": separator,
    }
    columns, faults = [], {}
    for draft in drafts:
        if isinstance(draft, Column):
            columns.append(draft)
        elif isinstance(read := _settle(draft, notation[draft.kind], certain[draft.kind]), Column):
            columns.append(read)
        else:
            faults[draft.cells.name] = read
    if faults:
        findings = [finding for finding, _ in faults.values()]
        advice = dict.fromkeys(advice for _, advice in faults.values())
        raise UnreadableCellsError(" ".join([*findings, *advice]), list(faults))
    return columns, notation


def _usual_decimal(separator: str | None, usual: Notation) -> str | None:
    return usual.get("number") if separator in (None, usual.get("separator")) else None


def takes_points_plainly(options: ReadingOptions, separator: str | None, usual: Notation) -> bool:
    """Return whether 1.234 is a fraction. Semicolons or decimal commas put that in doubt."""
    decimal = options.decimal or _usual_decimal(separator, usual)
    return decimal == "point" if decimal else separator != ";"


def read_as(cells: Cells, like: Column) -> Column:
    """Type further cells of a column in the kind and the notation of `like`."""
    if like.written_as in notations(like.kind):
        return _column(cells, like.kind, parse(cells, like.kind, like.written_as), like.written_as)
    column = _draft(cells, like.kind, True, like.clock)
    assert isinstance(column, Column)
    return column


def check_formulas(all_cells: list[Cells]) -> None:
    """Refuse the columns that hold a workbook's formulas without saved values."""
    lines = {cells.name: line for cells in all_cells if (line := cells.line_with(UNCALCULATED))}
    if lines:
        places = ", ".join(f"{name!r} from line {line}" for name, line in lines.items())
        raise UnreadableCellsError(
            f"The workbook holds formulas whose values were never saved: {places}. Open it in a "
            "spreadsheet program, let it calculate and save it again.",
            list(lines),
        )


def has_fractions(numbers: Values | ExtensionArray | None) -> bool:
    values = np.asarray([] if numbers is None else numbers).ravel()
    return any((part > np.floor(part)).any() for part in (values[:100], values))


def _draft(
    cells: Cells, known: Kind | None, is_plain: bool, clock: Clock | None
) -> Column | Parses:
    """Type a column as far as its own cells allow. It stays `Parses` if it needs a notation."""
    if known in ("category", "text"):
        return read_words(cells, known)
    draft = _draft_values(cells, known, is_plain, clock)
    if known or draft.kind != "number" or (isinstance(draft, Column) and draft.clock):
        return draft
    read = draft.values if isinstance(draft, Column) else next(iter(draft.by_notation.values()))
    values = np.asarray(read)
    may_be_digits = not (isinstance(draft, Column) and has_fractions(values[:100]))
    if may_be_digits and (reason := why_codes(cells, np.fmax.reduce(values, initial=-np.inf))):
        column = read_words(cells)
        column.notes.append(
            f"Column {cells.name!r} {reason}, so it is read as codes. If it is a quantity, name "
            "it with --number."
        )
        return column
    if _looks_like_day_numbers(cells.name, values):
        draft.notes.append(
            f"Column {cells.name!r} looks like a spreadsheet's day numbers and is read as "
            "numbers. Format it as dates to have it read as dates."
        )
    return draft


def _draft_values(
    cells: Cells, known: Kind | None, is_plain: bool, clock: Clock | None
) -> Column | Parses:
    """Try a column as plain values, durations, flags, dates and numbers, and last as words."""
    if plain := read_plainly(cells, known, is_plain):
        return plain
    # The first texts show quickly that a column of a million words needs no parsing.
    first = cells.first_values
    may_be_durations = known != "date" and are_durations(first)
    if may_be_durations and (durations := parse_durations(cells.values, clock)) is not None:
        seconds, clock = durations
        return replace(_numbers(cells, cells.to_rows(seconds), "durations"), clock=clock)
    if known == "number" and are_flags(cells):  # it was 1 and 0 in training
        return _numbers(cells, cells.to_rows(cells.values.map(FLAGS).astype(float)), "flags")
    if known:
        return _parses(cells, known)[0]
    is_likely: dict[Kind, np.bool_] = {
        "date": looks_like_date(first).any(),
        "number": first.str.fullmatch(r"[^a-z]*[0-9][^a-z]*(?:e[-+]?[0-9]+)?").any(),
    }
    for kind in filter(is_likely.__getitem__, is_likely):
        parses, unparsed = _parses(cells, kind)
        filled, unparsed_rows = cells.rows_with(cells.values), cells.rows_with(unparsed)
        if unparsed_rows >= filled / 2:
            continue
        if kind == "number" and unparsed_rows and are_codes_with_letters(cells, unparsed):
            break
        if unparsed_rows <= max(1, _MOST_UNPARSED_SHARE * filled):
            return parses
        column = read_words(cells)
        note = f"{cells.where(unparsed.index[0])}, so the column is not read as {kind}s."
        if len(unparsed) <= _MOST_UNPARSED_NAMED:
            note += " If that means no value, name it with --missing."
        column.notes.append(note)
        return column
    return read_words(cells)


def read_plainly(cells: Cells, known: Kind | None, is_plain: bool) -> Column | None:
    """Type a column that holds numbers or dates as programs write them, or else return None."""
    numbers = cells.plain_numbers if known != "date" and (is_plain or cells.is_typed) else None
    if numbers is not None:
        return _numbers(cells, numbers, PLAIN)
    for zoned in (False, True) if known != "number" else ():
        if (dates := cells.plain_dates(zoned)) is not None:
            filled = len(dates) - int(np.isnat(dates).sum())
            return Column(cells.name, "date", dates, zoned_surplus=filled if zoned else -filled)
    return None


def are_flags(cells: Cells) -> bool:
    """Return whether every cell is a way to write yes or no."""
    return all(text in FLAGS for text in cells.values)


def notations(kind: Kind) -> tuple[str, ...]:
    """Return the decimal marks for numbers, or the date orders for dates."""
    return get_args(DecimalMark if kind == "number" else DateOrder)


def parse(cells: Cells, kind: Kind, notation: str) -> pd.Series:
    """Parse a column's distinct texts as numbers or dates in one notation."""
    if kind == "number":
        return parse_numbers(cells.values, cast(DecimalMark, notation))
    return parse_dates(cells.values, cast(DateOrder, notation))


def _parses(cells: Cells, kind: Kind) -> tuple[Parses, "pd.Series[str]"]:
    """Return a column's best parses as numbers or dates, and the texts that fit no notation."""
    parsed = {notation: parse(cells, kind, notation) for notation in notations(kind)}
    rows = {notation: cells.rows_with(values) for notation, values in parsed.items()}
    best = {notation: parsed[notation] for notation in rows if rows[notation] == max(rows.values())}
    fits_none = np.all([pd.isna(values.to_numpy()) for values in parsed.values()], axis=0)
    return Parses(cells, kind, best), cells.values.iloc[np.flatnonzero(fits_none)]


def _looks_like_day_numbers(name: str, values: Array) -> bool:
    """Return whether the numbers may be a spreadsheet's dates, which count days from 1900.

    They must lie between 1954 and 2064 if the name suggests a date, or else between 2000 and 2034.
    """
    if (values[:100] <= 20_000).any():
        return False
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    if is_named_as_date(name) or re.search(r"(?i)date|day|time", name):
        return bool(20_000 < low <= high < 60_000)
    return bool(36_500 < low <= high < 49_000 and pd.Series(values).nunique() >= 10)


def _shown_notation(drafts: list[Column | Parses], kind: Kind) -> str | None:
    """Return the notation of the columns that fit only one, if they all agree on it."""
    shown = {
        next(iter(draft.by_notation))
        for draft in drafts
        if isinstance(draft, Parses) and draft.kind == kind and len(draft.by_notation) == 1
    }
    return shown.pop() if len(shown) == 1 else None


def _settle(parses: Parses, notation: str | None, certain: str | None) -> Column | tuple[str, str]:
    """Return the column in the file's notation, or else a message of what is wrong and some advice.

    The `notation` is a guess, which gets a note, unless it is the `certain` one.
    """
    cells, by_notation, kind = parses.cells, parses.by_notation, parses.kind
    if kind == "date" and notation is None and is_dotted(cells.values).all():
        notation = "day-first"  # those who write dots put the day first
    written_as = notation if notation in by_notation else next(iter(by_notation))
    parsed = by_notation[written_as]
    if len(unparsed := parsed.index.to_numpy()[pd.isna(parsed.to_numpy())]):
        others = [repr(text[:60]) for text in cells.tidy[unparsed[1:_MOST_UNPARSED_NAMED]]]
        others += [f"{len(unparsed) - _MOST_UNPARSED_NAMED} more"] * (
            len(unparsed) > _MOST_UNPARSED_NAMED
        )
        also = f"; that column also has {', '.join(others)}" if others else ""
        return (
            f"{cells.where(unparsed[0])}, where a {kind} belongs{also}.",
            "Correct each, name it with --missing if it means no value, or name its column with "
            "--category.",
        )
    notes = list(parses.notes)
    if (doubt := parses.first_ambiguous()) is not None:
        option = "--decimal" if kind == "number" else "--dates"
        choices = " or ".join(f"{option} {name}" for name in by_notation if name != notation)
        if notation not in by_notation:
            return f"{cells.where(doubt)}, which can be read two ways.", f"Use {choices}."
        if notation != certain:
            guess = f"{parsed[doubt]:.15g}" if kind == "number" else f"{parsed[doubt]:%d %B %Y}"
            notes.append(f"{cells.where(doubt)}, which is read as {guess}. If not, use {choices}.")
    if kind == "date" and has_short_year(cells.values).any():
        notes.append(f"In column {cells.name!r}, years of two digits are read as 1970 to 2069.")
    return replace(_column(cells, kind, parsed, written_as), notes=notes)


def _column(cells: Cells, kind: Kind, parsed: pd.Series, written_as: str) -> Column:
    if kind == "number":
        return _numbers(cells, cells.to_rows(parsed), written_as)
    rows = cells.counts[parsed.index.to_numpy()]
    lead = int(2 * rows[has_zone(cells.values)].sum() - rows.sum())
    return Column(
        cells.name, "date", cells.to_rows(parsed), zoned_surplus=lead, written_as=written_as
    )


def _numbers(cells: Cells, values: Values | ExtensionArray, written_as: str) -> Column:
    numbers, extremes = finite(cells, np.asarray(values))
    clock: Clock | None = "h:mm" if cells.is_duration else None
    return Column(
        cells.name, "number", numbers, clock=clock, written_as=written_as, extremes=extremes
    )


def read_words(cells: Cells, kind: Kind | None = None) -> Column:
    """Type a column as free text, or as categories that each take their commonest spelling."""
    if kind == "text" or (not kind and _is_free_text(cells)):
        return Column(cells.name, "text", cells.words)
    chosen, notes = _usual_spellings(cells), []
    for distinct in chosen.index[chosen.array != cells.tidy.array][:3]:
        notes.append(f"{cells.where(distinct)}, which is read as {chosen[distinct]!r}.")
    if not cells.is_na_a_word and cells.has_na_among_codes:
        notes.append(
            f"In column {cells.name!r}, NA is read as no value. If it is a code like the others, "
            "spell it differently."
        )
    return Column(cells.name, "category", cells.to_rows(chosen.astype("category")), notes)


def _usual_spellings(cells: Cells) -> "pd.Series[str]":
    words = cells.folded.str.removesuffix(".")
    if words.is_unique:
        return cells.tidy
    counts = pd.Series(cells.counts[cells.tidy.index], cells.tidy.index)
    spellings = pd.DataFrame({"word": words, "text": cells.tidy})
    spellings["rows"] = counts.groupby(cells.tidy).transform("sum")
    by_word = spellings.sort_values(["rows", "text"], ascending=[False, True]).groupby("word")
    usual = by_word.transform("first").reindex(spellings.index)
    # Short codes in two cases that are both common are likely to differ on purpose, as Aa and aa.
    is_own_code = (cells.tidy.str.len() <= 2) & (spellings["rows"] >= usual["rows"] / 4)
    is_own_code &= ~cells.folded.isin(["no", "y", "n"])
    return usual["text"].mask(is_own_code, cells.tidy)


def _is_free_text(cells: Cells) -> bool:
    if cells.mostly_differs:
        return True
    distinct, rows = cells.folded.drop_duplicates(), cells.rows_with(cells.folded)
    if len(distinct) > max(50, rows / 2):
        return True
    words = distinct[:1000].str.count(" ").mean() + 1
    return bool(words >= 4 and len(distinct) >= max(8, min(rows / 10, 200)))


def survey(
    batches: Callable[[], Iterable[list[Cells]]],
    kinds: Mapping[str, Kind],
    is_plain: bool,
    type_together: Callable[[list[Cells]], list[Column]],
) -> list[Column]:
    """Return each column with the whole file's notation and notes, but only some of its values.

    It is for a file that is read in batches. One cell anywhere can decide the notation, such as
    31/01 among dates like 01/02. So for each column, the first batch that shows each combination of
    traits is kept, and those few are typed together.
    """
    # Parsing is slow, so a batch that is written plainly gets only a glance, until its column
    # proves to be written otherwise. The first batch mostly shows that.
    parsed: set[str] = set()
    most: int | None = 1
    while True:
        kept: dict[str, dict[Hashable, Cells]] = {}
        glanced: set[str] = set()
        for batch in islice(batches(), most):
            for cells in batch:
                kind = kinds[cells.name]
                plain = None if cells.name in parsed else read_plainly(cells, kind, is_plain)
                glanced |= {cells.name} if plain else set()
                traits = _plain_traits(plain) if plain else _traits(cells, kind)
                kept.setdefault(cells.name, {}).setdefault(traits, cells.without_caches())
        try:
            columns = type_together([Cells.joined(list(each.values())) for each in kept.values()])
        except UnreadableCellsError as error:
            unsure = glanced.intersection(error.columns)
            if not (unsure or most):
                raise
        else:
            unsure = glanced.intersection(each.name for each in columns if each.written_as != PLAIN)
            if not (unsure or most):
                return columns
        parsed, most = parsed | unsure, None


def _plain_traits(column: Column) -> Hashable:
    if column.kind == "number":
        return PLAIN, has_fractions(column.values)
    return PLAIN, column.zoned_surplus > 0, column.zoned_surplus < 0


def _traits(cells: Cells, kind: Kind) -> Hashable:
    """Return all the facts about a batch of cells on which the notation of their column depends."""
    plain, texts = read_plainly(cells, kind, True), cells.values
    parses = [parse(cells, kind, notation) for notation in notations(kind)]
    traits = [
        not len(texts),
        plain and _plain_traits(plain),
        *(each.notna().all() for each in parses),
        *(differ(one, other).any() for one, other in combinations(parses, 2)),
    ]
    if kind == "number":
        return *traits, are_durations(texts), are_flags(cells)
    return *traits, is_dotted(texts).all(), has_short_year(texts).any()
