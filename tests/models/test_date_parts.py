"""The parts of a date are those that pandas gives."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.models.preprocessing import date_parts


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.datetimes(), min_size=1), st.sampled_from(["s", "us"]))
def test_the_parts_of_a_date_are_those_of_the_calendar(moments, unit):
    dates = pd.Series(np.array(moments, dtype=f"M8[{unit}]"))
    known = dates.where(dates.dt.year < 9000)
    days = (known - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    season = known.dt.day_of_year * (2 * np.pi / 365.25)
    parts = [days, np.sin(season), np.cos(season), known.dt.day, known.dt.day_of_week, days % 1]
    np.testing.assert_array_equal(date_parts(dates), np.column_stack(parts))
