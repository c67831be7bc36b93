"""Parsing dates as people write them, with the day, the month or the year first."""

import numpy as np
import pandas as pd

from tuner.engine.arrays import Mask, Values
from tuner.tables.columns.patterns import TextMatcher
from tuner.tables.options import DateOrder

_CLOCK, _ZONE = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?", r" ?(?:z|utc|[-+]\d\d:?\d\d)"
_TIME = rf"(?:[ t,]+{_CLOCK}(?:{_ZONE})?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_NAMED = rf"{_WEEKDAY}(?:{_DAY}[- ]{_MONTH},?[- ](?:\d\d)?\d\d|{_MONTH} {_DAY},? \d{{4}})"
_DOTTED = r"\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d\d\.\d\d\.\d\d"
_EITHER_WAY = r"\d{1,2}[-/]\d{1,2}[-/](?:\d\d)?\d\d"


def looks_like_date(texts: "pd.Series[str]") -> Mask:
    return TextMatcher.of(texts).fullmatch(
        f"(?:{_YEAR_FIRST}|{_NAMED}|{_DOTTED}|{_EITHER_WAY}){_TIME}"
    )


def has_zone(texts: "pd.Series[str]") -> Mask:
    return TextMatcher.of(texts).contains(f"{_CLOCK}{_ZONE}$")


def is_dotted(texts: "pd.Series[str]") -> Mask:
    """Return a mask of the dates that are written with dots, such as 31.01.2024."""
    return TextMatcher.of(texts).contains(f"^(?:{_DOTTED})")


def has_short_year(texts: "pd.Series[str]") -> Mask:
    return TextMatcher.of(texts).contains(r"^\d{1,2}[-/.]\w+[-/.]\d\d\b")


def parse_dates(texts: "pd.Series[str]", order: DateOrder) -> "pd.Series[pd.Timestamp]":
    """Parse folded texts as dates in this order, with NaT where that fails. Zones become UTC."""
    written, is_candidate = TextMatcher.of(texts), looks_like_date(texts)
    if order == "year-first":  # with a short year, only dashes are written this way
        is_candidate &= written.contains(r"^\d\d-\d\d-\d\d\b")
        written = written.replace(r"^(\d\d)-(\d\d)-(\d\d)", r"\3-\2-\1")
    # The parser would swap day and month in silence where the other order fits, so put every
    # numeric date year first.
    month_and_day = r"\1-\2" if order == "month-first" else r"\2-\1"
    for year, century in ((r"(\d{4})", ""), (r"([0-6]\d)", "20"), (r"([7-9]\d)", "19")):
        numeric = rf"^(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?{year}\b"
        written = written.replace(numeric, rf"{century}\3-{month_and_day}")
    written = written.replace(r"^(\d{4})[/.](\d{1,2})[/.]", r"\1-\2-")
    is_candidate &= ~written.contains(r"^\d{4}-(?:1[3-9]|[2-9]\d)")  # no such month
    dates = np.full(len(texts), "NaT", dtype="datetime64[us]")
    for form in ("ISO8601", "mixed"):
        if (rest := is_candidate & np.isnat(dates)).any():
            dates[rest] = _moments(written.filter(rest), form)
    return pd.Series(dates, texts.index, copy=False)


def _moments(texts: TextMatcher, form: str) -> Values:
    moments = pd.to_datetime(texts.upper(), format=form, errors="coerce", utc=True)
    return np.asarray(moments, dtype="datetime64[us]")
