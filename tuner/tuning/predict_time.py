"""Timing predictions, for a job whose model may take only `predict_seconds` for 10,000 rows."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tuner.errors import InputError
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.families import AUTO
from tuner.models.spaces import FAMILY
from tuner.tables.frames import grid_of
from tuner.tuning.prepared import Prepared

LIMIT_ROWS = 10_000
TIMED_ROWS = 2500
"""A trial is timed on so many rows. On fewer, the fixed cost of a call would count too much."""
_MARGIN = 0.8
"""Only this share of the limit is planned for, since timings vary."""


def cpu_seconds(call: Callable[[], object]) -> float:
    """Time a call on one core, whatever else the machine is doing."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.thread_time()
        call()
        return time.thread_time() - start


def seconds_for_members(prepared: Prepared, limit: float) -> float:
    """Return what the limit leaves once the rows are read, or raise if nothing can meet it."""
    rows, recipe = _raw_rows(prepared), prepared.recipe
    reading = min(cpu_seconds(lambda: prepared.layout.conform(grid_of(rows))) for _ in range(2))
    some, encoding = prepared.rows.take(np.arange(min(len(prepared.rows), TIMED_ROWS))), 0.0
    for block in recipe.blocks({FAMILY: "tree"} if recipe.model == AUTO else {}).values():
        block.fit(some.X, some.y)
        encoding += cpu_seconds(lambda: block.transform(rows[:TIMED_ROWS]))  # noqa: B023
    if (least := reading + encoding * LIMIT_ROWS / TIMED_ROWS) > _MARGIN * limit:
        raise InputError(
            f"No model can meet a predict_seconds of {limit:g}: reading and encoding "
            f"{LIMIT_ROWS:,} rows of these columns takes {least:.2g} s. Allow more, or drop some."
        )
    return _MARGIN * limit - reading


def model_seconds(model: TableClassifier | TableRegressor, prepared: Prepared) -> float:
    """Return how long the delivered model takes for the limit's rows."""
    rows = _raw_rows(prepared)
    return min(cpu_seconds(lambda: model.predict(rows)) for _ in range(2))


def _raw_rows(prepared: Prepared) -> pd.DataFrame:
    """Return the limit's rows as a user would have them, with words in place of categories."""
    rows = prepared.rows.take(np.arange(LIMIT_ROWS) % len(prepared.rows))
    words = dict.fromkeys(prepared.layout.categories, "str")
    return rows.as_input(prepared.setup.exposure).astype(words)
