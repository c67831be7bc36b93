"""Parsing times that were typed as words or numbers, such as `Jan 2019`, `2005Q1` or `31012024`."""

import pandas as pd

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
