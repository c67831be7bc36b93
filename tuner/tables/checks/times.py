"""Finding the columns that place a row in time: dates, numbers like 20240131, or date parts."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from tuner.errors import InputError
from tuner.tables.names import is_named_as_date, words_of
from tuner.tables.options import Kind

_UNITS = {
    "year": "year yr yyyy jahr anno ano année annee",
    "quarter": "quarter qtr",
    "month": "month mo mon mnth monat mes mois",
    "week": "week wk weekofyear woche",
    "day": "day dayofmonth dayofyear doy tag dia jour",
    "hour": "hour hr",
    "minute": "minute",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_FILLERS = {"of", "no", "nr", "num", "number"}
_CYCLES = {"quarter": 4, "month": 12, "day": 31, "hour": 24, "minute": 60}
"""A column of a unit with no larger values than these is cyclic, and needs a year to be a time."""
_INITIALS = {"y": "year", "yy": "year", "m": "month", "mm": "month", "d": "day", "dd": "day"}
"""These count as units only as a column's whole name, and only beside a column of years."""
_CLOCK_WORDS = {"t", "time", "period", "step", "elapsed", "uptime", "tick", "cycle"}
_COMPACT_DATE = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:(?:0[1-9]|[12]\d|3[01])(?:[0-2]\d(?:[0-5]\d){0,2})?)?"
)
_UNIX_SECONDS = (3e8, 4.2e9)  # from 1979 to 2103

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH_NUMBERS = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
_MONTH_NAME = rf"\b({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t?ember|t|ober)?\b\.?"
_YEAR = r"(?P<year>(?:1[7-9]|2[01])\d\d)"
_PART = r"(?P<part>[0-5]?\d)"
_PERIODS = [
    rf"^(?:fy ?)?{_YEAR}(?:[-/ ]?(?:[qwmh]|wk|kw)|[-/. ]){_PART}$",
    rf"^(?:[qwh]|wk ?|kw ?)?{_PART}[-/., ]+(?:fy ?)?{_YEAR}$",
    rf"^fy ?{_YEAR}(?P<part>)$",
]
_PACKED_DATES = {8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"], 6: ["%y%m%d", "%d%m%y", "%m%d%y"]}
YEARS = (1700, 2200)
PARTS_IN_A_UNIT = 1000
"""This exceeds the days of a year, so `year * PARTS_IN_A_UNIT + part` sorts as the time does."""


class Times:
    """Finds a table's times. A *time* is a list of one column, or of a date's parts, year first."""

    def __init__(self, frame: pd.DataFrame, kinds: Mapping[str, Kind]) -> None:
        self._frame, self._kinds = frame, kinds
        self._split_dates = self._find_split_dates()

    def likely(self) -> list[list[str]]:
        """Return every time that the table seems to have."""
        parts = {name for date in self._split_dates for name in date}
        single = [name for name in self._kinds if name not in parts and self._is_time(name)]
        return [[name] for name in single] + self._split_dates

    def including(self, name: str) -> list[str]:
        """Return the time that a user means by naming one of its columns."""
        return next((date for date in self._split_dates if name in date), [name])

    def order(self, time: list[str]) -> pd.Series:
        """Return a value for each row that sorts as this time does."""
        if self._kinds[time[0]] == "date":
            return self._frame[time[0]]
        first, *finer = map(self._numbers, time)
        if first is None:
            raise InputError(f"The time column {time[0]!r} must hold dates or numbers.")
        if not finer and (dates := packed_dates(first)) is not None:
            return dates
        for part in finer:
            first = first * PARTS_IN_A_UNIT + (0 if part is None else part.fillna(0))
        return first

    def _numbers(self, name: str) -> "pd.Series[float] | None":
        """Return a column as numbers, also if it has words such as 01 or Jan 2019, or else None."""
        values = self._frame[name]
        if self._kinds[name] in ("number", "date"):
            return values if self._kinds[name] == "number" else None
        # A few texts show quickly that a column of a million words is none of these.
        if _numbers_of(_lower(values.dropna()[:20])) is None:
            return None
        codes, words = pd.factorize(values)
        numbers = _numbers_of(_lower(words))
        return None if numbers is None else pd.Series(np.append(numbers, np.nan)[codes])

    def _find_split_dates(self) -> list[list[str]]:
        """Return the dates that are spread over several columns, such as a year and a month."""
        by_stem: dict[tuple[str, ...], dict[str, str]] = {}
        for name in self._kinds:
            words = [word for word in words_of(name) if word not in _FILLERS]
            words = [_INITIALS.get(words[0], words[0])] if len(words) == 1 else words
            units = [_UNIT_OF[word] for word in words if word in _UNIT_OF]
            if units and units != ["day", "week"] and self._numbers(name) is not None:
                stem = tuple(word for word in words if word not in _UNIT_OF)
                by_stem.setdefault(stem, {}).setdefault(units[0], name)
        dates = []
        for stem, parts in by_stem.items():
            # Years that count from 0 are a date's only if nothing in the name says otherwise.
            if "year" not in parts:
                continue
            if (stem or parts["year"].lower() in _INITIALS) and not self._holds_years(
                parts["year"]
            ):
                continue
            middle = [unit for unit in ("month", "week", "quarter") if unit in parts][:1]
            finer = ["day", "hour", "minute"] if "day" in parts else []
            if date := [parts[unit] for unit in [*middle, *finer] if unit in parts]:
                dates.append([parts["year"], *date])
        return dates

    def _holds_years(self, name: str) -> bool:
        values = self._numbers(name)
        if values is None:
            return False
        numbers = values.to_numpy(float)
        return not ((numbers < YEARS[0]) | (numbers > YEARS[1])).any()

    def _is_time(self, name: str) -> bool:
        if self._kinds[name] == "date":
            return True
        if self._kinds[name] != "number":
            if (numbers := self._numbers(name)) is None:
                return False
            is_period = period_numbers(_lower(self._frame[name].dropna()[:1])) is not None
            return is_period or (is_named_as_date(name) and packed_dates(numbers) is not None)
        values, words = self._frame[name].dropna(), words_of(name)
        if not len(values):
            return False
        if is_named_as_date(name) and values.min() >= YEARS[0]:
            return True
        units = [_UNIT_OF[word] for word in words if word in _UNIT_OF]
        if units == ["year"] and len(words) == 1 and self._holds_years(name):
            return True
        if self._holds_years(name) and (values % 1).any() and _runs_like_a_clock(values):
            return True  # as 2019.25
        is_named = _CLOCK_WORDS.intersection(words) or is_named_as_date(name)
        if is_named or (units and values.max() > _CYCLES.get(units[0], 0)):
            return _runs_like_a_clock(values) or _is_written_as_a_moment(values)
        return _is_written_as_a_moment(values)


def _lower(words: "pd.Series | pd.Index") -> "pd.Series[str]":
    return pd.Series(words).astype("str").str.lower()


def _numbers_of(texts: "pd.Series[str]") -> "pd.Series[float] | None":
    numbers = pd.to_numeric(month_numbers(texts), errors="coerce")
    return period_numbers(texts) if numbers.isna().any() else numbers


def _is_written_as_a_moment(values: "pd.Series[float]") -> bool:
    """Return whether the numbers are like 20240131, or are Unix times in seconds or finer."""
    low, high = values.min(), values.max()
    if any(
        _UNIX_SECONDS[0] < low / unit < high / unit < _UNIX_SECONDS[1]
        for unit in 1e3 ** np.arange(4)
    ):
        return True
    some = [low, high, *values[:: 1 + len(values) // 200]]
    return all(_COMPACT_DATE.fullmatch(f"{value:.15g}") for value in some)


def _runs_like_a_clock(values: "pd.Series[float]") -> bool:
    """Return whether the numbers rise down the file, or take even steps equally often.

    A duration or an age does neither.
    """
    steps = values.diff()
    if (steps > 0).sum() >= 9 * max(1, (steps < 0).sum()):
        return True
    counts = values.value_counts().sort_index()
    gaps = np.diff(counts.index)
    is_even = len(gaps) > 0 and np.isclose(gaps, np.median(gaps)).mean() >= 0.9
    return bool(is_even and (counts == counts.median()).mean() >= 0.9)


def month_numbers(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Replace each month's name in these lower-case texts with its number."""
    return texts.str.replace(_MONTH_NAME, lambda found: _MONTH_NUMBERS[found[1]], regex=True)


def period_numbers(texts: "pd.Series[str]") -> "pd.Series[float] | None":
    """Return numbers that sort as these months, quarters or weeks do, or None for other texts."""
    # A spreadsheet shows January 2019 as Jan-19.
    texts = texts.str.replace(r"^([a-z]{3})-([0-6]\d)$", r"\1-20\2", regex=True)
    texts = texts.str.replace(r"^([a-z]{3})-([7-9]\d)$", r"\1-19\2", regex=True)
    texts = month_numbers(texts)
    for form in _PERIODS:
        if texts.str.match(form).all():
            found = texts.str.extract(form).apply(pd.to_numeric).fillna(0)
            return pd.Series(found["year"] * PARTS_IN_A_UNIT + found["part"], dtype=float)
    return None


def packed_dates(numbers: "pd.Series[float]") -> "pd.Series[pd.Timestamp] | None":
    """Parse dates that are written as digits alone, or return None if any number is not one.

    If several orders of day, month and year fit, the one that spans the least time is taken.
    """
    distinct = numbers.dropna().drop_duplicates()
    if not len(distinct) or (distinct % 1).any() or not 1e4 < distinct.min() < distinct.max() < 1e8:
        return None
    width = 8 if distinct.max() >= 1e6 else 6
    digits = distinct.astype(int).astype("str").str.zfill(width)
    readings = [pd.to_datetime(digits, format=f, errors="coerce") for f in _PACKED_DATES[width]]
    whole = [dates for dates in readings if dates.dt.year.between(*YEARS).all()]
    if not whole:
        return None
    closest = min(whole, key=lambda dates: dates.max() - dates.min())
    return numbers.map(closest.set_axis(distinct))
