"""A table and a job's settings, as the search and the verdict need them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tuner.engine.arrays import Indices, Split
from tuner.models.families.family import Task
from tuner.models.recipe import Recipe
from tuner.models.sampling import at_most
from tuner.tables.checks.times import Times
from tuner.tables.conform import Layout
from tuner.tables.options import Kind
from tuner.tables.table import Table
from tuner.tuning.sizes import most_scored_rows
from tuner.tuning.splits import OtherSplit, Partition, second_largest
from tuner.tuning.target import Target, read_target

_ROWS_OF_THE_SECOND_CLASS = 2000
"""Divided by the classes, so many are scored for a verdict if the held-out rows have them."""


class Setup(BaseModel):
    """All that was decided when a job began. It is stored, so that no later rule changes it."""

    target: str
    task: Task
    task_reason: str | None = None
    model: str
    metric: str
    kinds: dict[str, Kind]
    """Of all the table's columns."""
    features: list[str]
    folds: int
    validation: str
    """How the folds are made, in words."""
    racing: bool
    trial_timeout: float | None
    is_nested: bool
    """Whether the verdict comes from nested cross-validation, for want of rows to set aside."""
    doubts: dict[str, list[str]]
    """For each warning that shuffled rows flatter the model, its columns."""
    is_legacy: bool = False
    blends: bool = False
    plain_families: list[str] = []
    scored_folds: int | None = None
    """If not all, the last so many."""
    most_scored_rows: int | None = None
    """In those folds together."""


@dataclass
class Problem:
    setup: Setup
    X: pd.DataFrame
    target: Target
    recipe: Recipe
    partition: Partition
    layout: Layout
    other_splits: list[OtherSplit]

    @classmethod
    def of(cls, table: Table, setup: Setup, partition: Partition, seed: int) -> "Problem":
        frame = labelled_rows(table, setup.target)
        target = read_target(frame[setup.target], table.kinds[setup.target], setup.task)
        kinds = {column: table.kinds[column] for column in setup.features}
        classes = 0 if target.labels is None else len(target.labels)
        recipe = Recipe(
            setup.model,
            setup.task,
            setup.metric,
            kinds,
            classes,
            seed,
            setup.plain_families,
            setup.is_legacy,
        )
        other_splits = []
        if time := setup.doubts.get("time_order"):
            other_splits.append(OtherSplit.in_time(time[0], Times(frame, table.kinds).order(time)))
        if entity := setup.doubts.get("repeated_entities"):
            other_splits.append(OtherSplit.by_entity(entity[0], groups_of(frame[entity[0]]), seed))
        layout = Layout.of(table, setup.features, setup.is_legacy)
        other_splits = [
            replace(other, splits=[_to_judge_by(split, target, seed) for split in other.splits])
            for other in other_splits
        ]
        X = frame[setup.features].copy()  # which joins the columns, so that rows are quick to take
        return cls(setup, X, target, recipe, partition, layout, other_splits)

    @cached_property
    def folds(self) -> list[Split]:
        """Those on which a trial is scored."""
        splits = self.partition.splits()[-(self.setup.scored_folds or 0) :]
        if self.setup.most_scored_rows is None:
            return splits
        most, classes = self.setup.most_scored_rows // len(splits), self.target.classes
        return [(train, at_most(test, classes, most, self.recipe.seed)) for train, test in splits]

    @cached_property
    def scored_rows(self) -> Indices:
        return np.concatenate([test for _, test in self.folds])

    @cached_property
    def verdict_split(self) -> Split | None:
        split = self.partition.verdict_split()
        return split and _to_judge_by(split, self.target, self.recipe.seed)

    @cached_property
    def nested(self) -> list["Problem"]:
        """For a nested verdict, one with each fold held out."""
        if not self.setup.is_nested:
            return []
        partitions = self.partition.nested(self.target.classes, self.recipe.seed)
        return [replace(self, partition=each) for each in partitions]


def _to_judge_by(split: Split, target: Target, seed: int) -> Split:
    """With a fair sample of the scored rows, if they are more than a score needs."""
    train, test = split
    size = most_scored_rows(0 if target.labels is None else len(target.labels)) // 2
    if target.labels is not None and len(test) > size:
        second_share = second_largest(target.y) / len(target.y)
        size = max(size, int(_ROWS_OF_THE_SECOND_CLASS / len(target.labels) / second_share))
    return train, at_most(test, None, size, seed)


def labelled_rows(table: Table, target: str) -> pd.DataFrame:
    has_target = table.frame[target].notna()
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def groups_of(values: pd.Series) -> Indices:
    """A row without a group is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
