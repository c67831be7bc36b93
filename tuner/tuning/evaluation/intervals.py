"""Which misses a regression's intervals are learned from, for each kind of new row.

A row like those in the table gets the widths of the verdict's rows and the folds. Where a warning
says that those flatter the model, a later row or a new entity gets the widths of such rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Indices, Mask, Split
from tuner.models.delivered import floor_of
from tuner.models.intervals import Intervals, Later, Unknown, Widths, numbers_of
from tuner.tuning.evaluation.conformal import Misses, learn_widths, symmetric_widths
from tuner.tuning.preparation.splits import scored_rows
from tuner.tuning.prepared import Prepared
from tuner.tuning.scores import Doubt

_MOST_ROWS, _MOST_COLUMNS = 20_000, 100
_ENOUGH_ROWS = 5000
"""A verdict of so many needs no help from the folds, whose models had fewer rows to learn from."""
_FEWEST_KNOWN_ROWS = 30


@dataclass(frozen=True)
class Scored:
    """Predictions for the scored rows of some splits, in the order of the splits."""

    splits: list[Split]
    predictions: Array

    @property
    def rows(self) -> Indices:
        return scored_rows(self.splits)


def learn_intervals(
    prepared: Prepared, verdict: Scored, folds: Scored | None, others: Mapping[Doubt, Scored]
) -> Intervals:
    """Learn the widths for each kind of row. `others` has the splits that the warnings ask for."""
    y, setup, is_ordered = prepared.rows.y, prepared.setup, prepared.partition.is_ordered
    floor, parts = floor_of(y), [verdict]
    if folds and (is_ordered or len(verdict.rows) < _ENOUGH_ROWS):
        parts.append(folds)
    misses, is_verdicts = _misses(prepared, parts, of_new_entities=bool(setup.group))
    usual = shuffled = learn_widths(misses, floor, is_verdicts if is_ordered else None)
    unusual: list[tuple[Later | Unknown, Widths]] = []
    for code, scored in others.items():
        columns, is_time = setup.doubts[code], code == "time_order"
        misses, _ = _misses(prepared, [scored], of_new_entities=bool(setup.group) or not is_time)
        widths = symmetric_widths(misses, shuffled) if is_time else learn_widths(misses, floor)
        if {*columns} <= {*setup.features}:
            is_later = is_time and _rises_with_time(prepared)
            unusual.append((Later(columns[0]) if is_later else Unknown(columns), widths))
        else:  # the model is not given the column, so any row may be such a one
            usual, unusual = widths, []
    sizes = prepared.rows.exposure
    exposure = None if sizes is None else (str(setup.exposure), float(sizes.max()))
    intervals = Intervals(usual, unusual, floor, not (y % 1).any(), exposure=exposure)
    return intervals.knowing(prepared.rows.X)


def _misses(prepared: Prepared, parts: list[Scored], of_new_entities: bool) -> tuple[Misses, Mask]:
    """Gather the misses on known entities, or on new ones, and mark those of the first part."""
    rows = np.concatenate([part.rows for part in parts])
    predictions = np.concatenate([part.predictions for part in parts])
    chosen, entities, kinds = np.arange(len(rows)), prepared.rows.entities, prepared.recipe.kinds
    if entities is not None and not of_new_entities:
        splits = [split for part in parts for split in part.splits]
        is_known = np.concatenate([np.isin(entities[b], entities[a]) for a, b in splits])
        if is_known[: len(parts[0].rows)].sum() >= _FEWEST_KNOWN_ROWS:
            chosen = chosen[is_known]
    chosen = chosen[:: 1 + len(chosen) // _MOST_ROWS]
    some, rows_alike = prepared.rows.take(rows[chosen]), 1.0
    names = list(kinds) if len(kinds) <= _MOST_COLUMNS else prepared.columns_by_promise
    if some.entities is not None and of_new_entities:
        names = [name for name in names if name != prepared.setup.entity_column]
        rows_alike = len(some) / len(np.unique(some.entities))
    X = some.X[[name for name in names if kinds[name] != "text"][:_MOST_COLUMNS]]
    predictions = predictions[chosen].clip(floor_of(prepared.rows.y))
    misses = Misses(X, predictions, some.y, some.weights_or_ones, rows_alike)
    return misses, chosen < len(parts[0].rows)


def _rises_with_time(prepared: Prepared) -> bool:
    """Tell whether the time is one column that is larger when it is later, as 31012024 is not."""
    (name, *others), rows = prepared.time_columns, prepared.rows
    if others or rows.times is None or prepared.recipe.kinds[name] not in ("number", "date"):
        return False
    return not (np.diff(numbers_of(rows.X[name])[np.argsort(rows.times)]) < 0).any()
