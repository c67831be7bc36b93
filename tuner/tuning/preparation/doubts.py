"""Warnings that a job's split flatters its model, because of a time or of repeated entities."""

import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.errors import InputError
from tuner.models.metrics import Metric
from tuner.models.rows import Rows
from tuner.models.tasks import Task
from tuner.tables.checks.inspection import Inspection
from tuner.tables.warnings import JobWarning
from tuner.tuning.preparation.scoring import check_splits
from tuner.tuning.preparation.splits import (
    FEWEST_ROWS_TO_HOLD_OUT,
    groups_of,
    partition,
    why_no_verdict,
)

_TRIED_ROWS = 20_000
"""Folds of so many rows show whether a split that a warning advises can be made."""


def doubts_about_the_split(
    inspection: Inspection,
    frame: pd.DataFrame,
    rows: Rows,
    task: Task,
    metric: Metric,
    groups: Indices | None,
    times: Values | None,
    folds: int,
    seed: int,
) -> list[JobWarning]:
    """Warn of each time and entity that the user's `times` and `groups` do not cover.

    A warning advises an option only if the job could be split that way.
    """

    def can_split(groups: Indices | None, times: Values | None) -> bool:
        if times is not None and pd.isna(times).any():
            return False
        count, strata = len(rows), task.strata(rows)
        holds_out = count >= FEWEST_ROWS_TO_HOLD_OUT and not why_no_verdict(
            count, strata, groups, folds
        )
        try:
            parts = partition(count, strata, groups, times, folds, holds_out, _TRIED_ROWS, seed)
            check_splits(metric, task, rows, parts.splits())
        except InputError:
            return False
        return True

    entities, doubts = inspection.repeated_entities() if groups is None else [], []
    for time in inspection.persistent_times(*entities[:1]) if times is None else []:
        message = (
            f"Rows close in {', '.join(map(repr, time))} have similar targets, so shuffled "
            "folds overstate how well the model will do on later dates."
        )
        if can_split(groups, order := inspection.times.order(time).to_numpy()):
            message += f" To tune it for those, name {time[0]!r} with --time-column."
            times = order if times is None else times  # advice is followed all together
        doubts.append(JobWarning(code="time_order", message=message, columns=time))
    for name in entities:
        message = (
            f"Rows with the same {name!r} have similar targets, so the score overstates how "
            f"well the model will do on a {name!r} that it has not seen."
        )
        if can_split(groups_of(frame[name]), times):
            message += (
                " If you will predict for new ones, name the column with --group. If you will "
                "predict for those in this table, change nothing."
            )
        doubts.append(JobWarning(code="repeated_entities", message=message, columns=[name]))
    return doubts
