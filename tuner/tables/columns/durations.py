"""Parsing durations and times of day as seconds."""

from typing import Literal

import numpy as np
import pandas as pd

from tuner.tables.columns.patterns import TextMatcher

Clock = Literal["h:mm", "m:ss"]
"""Whether a column means hours and minutes by 12:30, or minutes and seconds."""

_DAYS = r"(?P<days>-?\d+) days?"
_CLOCK = r"\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_DURATION = rf"^(?:{_DAYS},? ?)?(?:{_CLOCK}(?: ?(?P<half>[ap])m)?)?$"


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
