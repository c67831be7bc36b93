"""Parsing dates, durations and times of day as people write them."""

from typing import Literal

import numpy as np
import pandas as pd

from tuner.engine.arrays import Mask, Values
from tuner.tables.columns.texts import TextMatcher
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

Clock = Literal["h:mm", "m:ss"]
"""Whether a column means hours and minutes by 12:30, or minutes and seconds."""

_DAYS = r"(?P<days>-?\d+) days?"
_HOURS = r"\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_DURATION = rf"^(?:{_DAYS},? ?)?(?:{_HOURS}(?: ?(?P<half>[ap])m)?)?$"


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


def are_durations(texts: "pd.Series[str]") -> bool:
    return bool(len(texts) and TextMatcher.of(texts).contains(_DURATION).all())


def parse_durations(
    texts: "pd.Series[str]", clock: Clock | None
) -> "tuple[pd.Series[float], Clock] | None":
    """Parse folded texts such as `2 days 08:30:00` or `5:15 pm`, or return None if any is not one.

    The result is the seconds and the `Clock`, which is guessed unless it is given.
    """
    if not are_durations(texts):
        return None
    written = texts.str.extract(_DURATION)
    parts = written.drop(columns="half").astype(float).fillna(0)
    hours = parts["hours"].where(
        written["half"].isna(), parts["hours"] % 12 + 12 * (written["half"] == "p")
    )
    seconds = ((parts["days"] * 24 + hours) * 60 + parts["minutes"]) * 60 + parts["seconds"]
    is_short = written[["days", "seconds", "half"]].isna().all(axis=1)
    clock = clock or _likelier_clock(seconds[is_short], seconds[~is_short])
    return seconds.mask(is_short, seconds / 60) if clock == "m:ss" else seconds, clock


def _likelier_clock(short: "pd.Series[float]", full: "pd.Series[float]") -> Clock:
    """Choose the reading of 59:21 that puts it nearer to the full durations, such as 1:07:51."""
    if not (len(short) and len(full)) or short.max() >= 60 * 3600:
        return "h:mm"
    return "m:ss" if short.median() > np.sqrt(60) * full.median() else "h:mm"
