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
from tuner.tuning.conformal import Misses, learn_widths, symmetric_widths
from tuner.tuning.problem import Problem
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
        return np.concatenate([test for _, test in self.splits])


def learn_intervals(
    problem: Problem, verdict: Scored, folds: Scored | None, others: Mapping[Doubt, Scored]
) -> Intervals:
    """`others` has the splits that the warnings ask for, with any in time first."""
    y, setup, is_ordered = problem.target.y, problem.setup, problem.partition.is_ordered
    floor, parts = floor_of(y), [verdict]
    if folds and (is_ordered or len(verdict.rows) < _ENOUGH_ROWS):
        parts.append(folds)
    misses, is_verdicts = _misses(problem, parts, of_new_entities=bool(setup.group))
    usual = shuffled = learn_widths(misses, floor, is_verdicts if is_ordered else None)
    unusual: list[tuple[Later | Unknown, Widths]] = []
    for code, scored in others.items():
        columns, is_time = setup.doubts[code], code == "time_order"
        misses, _ = _misses(problem, [scored], of_new_entities=bool(setup.group) or not is_time)
        widths = symmetric_widths(misses, shuffled) if is_time else learn_widths(misses, floor)
        if {*columns} <= {*problem.X}:
            is_later = is_time and _rises_with_time(problem)
            unusual.append((Later(columns[0]) if is_later else Unknown(columns), widths))
        else:  # the model is not given the column, so any row may be such a one
            usual, unusual = widths, []
    return Intervals(usual, unusual, floor, are_whole=not (y % 1).any()).knowing(problem.X)


def _misses(problem: Problem, parts: list[Scored], of_new_entities: bool) -> tuple[Misses, Mask]:
    """The misses on rows of known entities, or of new ones, and which are from the first part."""
    rows = np.concatenate([part.rows for part in parts])
    predictions = np.concatenate([part.predictions for part in parts])
    chosen, entities, kinds = np.arange(len(rows)), problem.entities, problem.recipe.kinds
    if entities and not of_new_entities:
        codes, splits = entities.codes, [split for part in parts for split in part.splits]
        is_known = np.concatenate([np.isin(codes[test], codes[train]) for train, test in splits])
        if is_known[: len(parts[0].rows)].sum() >= _FEWEST_KNOWN_ROWS:
            chosen = chosen[is_known]
    chosen = chosen[:: 1 + len(chosen) // _MOST_ROWS]
    rows, target, rows_alike = rows[chosen], problem.target, 1.0
    names = list(kinds) if len(kinds) <= _MOST_COLUMNS else problem.columns_by_promise
    if entities and of_new_entities:
        names = [name for name in names if name != entities.column]
        rows_alike = len(rows) / len(np.unique(entities.codes[rows]))
    X = problem.X.iloc[rows][[name for name in names if kinds[name] != "text"][:_MOST_COLUMNS]]
    weights = np.ones(len(rows)) if target.weights is None else target.weights[rows]
    predictions = predictions[chosen].clip(floor_of(target.y))
    return Misses(X, predictions, target.y[rows], weights, rows_alike), chosen < len(parts[0].rows)


def _rises_with_time(problem: Problem) -> bool:
    """Whether the time is one column that is larger when it is later, as 31012024 is not."""
    assert problem.timeline
    (name, *others), ranks = problem.timeline.columns, problem.timeline.ranks
    if others or problem.recipe.kinds[name] not in ("number", "date"):
        return False
    return not (np.diff(numbers_of(problem.X[name])[np.argsort(ranks)]) < 0).any()
