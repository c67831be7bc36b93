"""Durations and times of day, as seconds."""

import pandas as pd

_DAYS = r"(?P<days>-?\d+) days?"
_CLOCK = r"\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_DURATION = rf"^(?:{_DAYS},? ?)?(?:{_CLOCK}(?: ?(?P<half>[ap])m)?)?$"


def parse_durations(texts: "pd.Series[str]") -> "pd.Series[float] | None":
    """Folded texts such as `2 days 08:30:00` or `5:15 pm` as seconds, if all of them are such."""
    if not len(texts) or not all(some.str.match(_DURATION).all() for some in (texts[:20], texts)):
        return None
    written = texts.str.extract(_DURATION)
    parts = written.drop(columns="half").astype(float).fillna(0)
    hours = parts["hours"].where(
        written["half"].isna(), parts["hours"] % 12 + 12 * (written["half"] == "p")
    )
    return ((parts["days"] * 24 + hours) * 60 + parts["minutes"]) * 60 + parts["seconds"]
