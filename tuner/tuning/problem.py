"""A table and a job's settings, as the search and the verdict need them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tuner.engine.arrays import Indices
from tuner.models.families.family import Task
from tuner.models.recipe import Recipe
from tuner.tables.checks.times import Times
from tuner.tables.conform import Layout
from tuner.tables.options import Kind
from tuner.tables.table import Table
from tuner.tuning.splits import OtherSplit, Partition
from tuner.tuning.target import Target, read_target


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
        recipe = Recipe(setup.model, setup.task, setup.metric, kinds, seed, setup.is_legacy)
        other_splits = []
        if time := setup.doubts.get("time_order"):
            other_splits.append(OtherSplit.in_time(time[0], Times(frame, table.kinds).order(time)))
        if entity := setup.doubts.get("repeated_entities"):
            other_splits.append(OtherSplit.by_entity(entity[0], groups_of(frame[entity[0]]), seed))
        layout = Layout.of(table, setup.features, setup.is_legacy)
        return cls(setup, frame[setup.features], target, recipe, partition, layout, other_splits)


def labelled_rows(table: Table, target: str) -> pd.DataFrame:
    has_target = table.frame[target].notna()
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def groups_of(values: pd.Series) -> Indices:
    """A row without a group is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
