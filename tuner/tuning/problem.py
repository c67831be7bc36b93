"""A table and a job's settings, as the search and the verdict need them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tuner.engine.arrays import Array, Indices, Split
from tuner.models.families.family import Family, Task
from tuner.models.metrics import Predictions
from tuner.models.recipe import Recipe
from tuner.models.sampling import at_most
from tuner.tables.checks.times import Times
from tuner.tables.conform import Layout
from tuner.tables.options import Kind
from tuner.tables.table import Table
from tuner.tuning.scores import DOUBTS, Method
from tuner.tuning.sizes import most_scored_rows
from tuner.tuning.splits import OtherSplit, Partition, second_largest, splits_to_the_unknown
from tuner.tuning.target import Target, read_target, weighted

RIVAL = "rival"

_ROWS_OF_THE_SECOND_CLASS = 2000
"""Divided by the classes, so many are scored for a verdict if the held-out rows have them."""
_ROWS_FOR_A_CORRELATION = 500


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
    scored_folds: int | None = None
    """If not all, the last so many."""
    most_scored_rows: int | None = None
    """In those folds together."""
    weight: str | None = None
    threshold: float | None = None
    """The user's."""
    label_spellings: dict[str, str] = {}
    """How the table wrote each label that reading tidied, such as one with a line break."""
    group: str | None = None
    time_column: str | None = None

    @property
    def verdict_method(self) -> Method:
        return "nested" if self.is_nested else "held_out"


@dataclass(frozen=True)
class Timeline:
    """Where each row lies in time."""

    columns: list[str]
    """One column, or a date's parts from its year down."""
    ranks: Array
    """Each row's moment, counted from 0, or NaN if it has none."""
    steps: Indices
    """For each moment, how many usual steps it is after the first. Dates may skip some."""

    @classmethod
    def of(cls, times: Times, columns: list[str]) -> "Timeline":
        columns = times.including(columns[0])
        codes, moments = pd.factorize(times.order(columns), sort=True)
        gaps = np.ones(len(moments) - 1)
        if moments.dtype.kind == "M" and len(gaps):
            lengths = np.diff(moments.to_numpy()).astype(float)
            gaps = np.maximum(1, (lengths / np.median(lengths)).round())
        steps = np.r_[0, gaps.cumsum()].astype(np.intp)
        return cls(columns, np.where(codes < 0, np.nan, codes), steps)


@dataclass(frozen=True)
class Entities:
    """Which customer, patient or the like each row belongs to."""

    column: str
    codes: Indices


@dataclass(frozen=True)
class Rival:
    """An earlier job's model, by what it predicts for the rows on which the two are compared."""

    job: int | None
    splits: list[Split] = field(default_factory=list)
    """This job's model is fitted on each one's first side. The earlier never saw the second."""
    predictions: Predictions | None = None
    """None if there are too few such rows, or the model is gone."""
    is_in_time: bool = False
    """Whether each split scores a later period than it learns from."""
    unseen: int = 0
    """How many of the table's rows are new to the earlier model."""
    is_gone: bool = False

    @property
    def rows(self) -> Indices:
        return np.concatenate([np.empty(0, np.intp), *(test for _, test in self.splits)])


@dataclass
class Problem:
    setup: Setup
    X: pd.DataFrame
    target: Target
    recipe: Recipe
    partition: Partition
    layout: Layout
    other_splits: list[OtherSplit]
    timeline: Timeline | None = None
    """The time column's, or else that of the time which a warning names."""
    entities: Entities | None = None
    """The group column's, or else those that a warning names."""
    rival: Rival | None = None

    @classmethod
    def of(
        cls, table: Table, setup: Setup, partition: Partition, seed: int, own: Family | None = None
    ) -> "Problem":
        frame = labelled_rows(table, setup.target, setup.weight)
        values = frame[setup.target]
        if spellings := setup.label_spellings:
            values = values.map(lambda label: spellings.get(label, label))
        target = read_target(values, table.kinds[setup.target], setup.task)
        target = weighted(target, frame[setup.weight] if setup.weight else None)
        kinds = {column: table.kinds[column] for column in setup.features}
        classes = 0 if target.labels is None else len(target.labels)
        recipe = Recipe(setup.model, setup.task, setup.metric, kinds, classes, seed, own)
        time, timeline, entities = setup.doubts.get("time_order"), None, None
        if time or setup.time_column:
            others = {name: kind for name, kind in table.kinds.items() if name != setup.target}
            timeline = Timeline.of(Times(frame, others), time or [str(setup.time_column)])
        if entity := setup.group or setup.doubts.get("repeated_entities", [""])[0]:
            entities = Entities(entity, groups_of(frame[entity]))
        other_splits = []
        for code in filter(setup.doubts.__contains__, DOUBTS):
            # Each is the job's own split made harder: later rows, and then new entities as well.
            is_apart = entities and (setup.group or code == "repeated_entities")
            codes = entities.codes if entities and is_apart else None
            ranks = timeline.ranks if timeline else None
            splits = splits_to_the_unknown(len(frame), ranks, codes, seed)
            splits = [to_judge_by(split, target, seed) for split in splits]
            other_splits += [OtherSplit(code, setup.doubts[code][0], splits)] if splits else []
        X = frame[setup.features].copy()  # which joins the columns, so that rows are quick to take
        layout = Layout.of(table, setup.features)
        return cls(setup, X, target, recipe, partition, layout, other_splits, timeline, entities)

    @property
    def further_splits(self) -> dict[str, list[Split]]:
        """Those that the model is fitted on besides the verdict's: for warnings and for a rival."""
        splits: dict[str, list[Split]] = {other.code: other.splits for other in self.other_splits}
        return splits | ({RIVAL: self.rival.splits} if self.rival and self.rival.splits else {})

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
        return split and to_judge_by(split, self.target, self.recipe.seed)

    @property
    def verdict_splits(self) -> list[Split]:
        """One, or one for each fold of a nested verdict, or none if there is to be no verdict."""
        return list(filter(None, (each.verdict_split for each in self.nested or [self])))

    @cached_property
    def verdict_rows(self) -> Indices:
        return np.concatenate([np.empty(0, np.intp), *(test for _, test in self.verdict_splits)])

    @cached_property
    def columns_by_promise(self) -> list[str]:
        """Numbers by how far they go with the target in the searched rows, after all the others."""
        rows = at_most(self.scored_rows, None, _ROWS_FOR_A_CORRELATION, self.recipe.seed)
        names = [name for name, kind in self.recipe.kinds.items() if kind == "number"]
        ranks = self.X.iloc[rows][names].rank(pct=True).fillna(0.5).to_numpy() - 0.5
        y = self.target.y[rows]
        targets = y[:, None] if self.target.labels is None else y[:, None] == np.unique(y)
        links = np.abs(ranks.T @ (targets - targets.mean(axis=0))).sum(axis=1)
        others = [name for name, kind in self.recipe.kinds.items() if kind != "number"]
        return [*others, *(names[index] for index in np.argsort(-links, kind="stable"))]

    @cached_property
    def nested(self) -> list["Problem"]:
        """For a nested verdict, one with each fold held out."""
        if not self.setup.is_nested:
            return []
        partitions = self.partition.nested(self.target.classes, self.recipe.seed)
        return [replace(self, partition=each) for each in partitions]


def to_judge_by(split: Split, target: Target, seed: int) -> Split:
    """With a fair sample of the scored rows, if they are more than a score needs."""
    train, test = split
    size = most_scored_rows(0 if target.labels is None else len(target.labels)) // 2
    if target.labels is not None and len(test) > size:
        second_share = second_largest(target.y) / len(target.y)
        size = max(size, int(_ROWS_OF_THE_SECOND_CLASS / len(target.labels) / second_share))
    return train, at_most(test, None, size, seed)


def labelled_rows(table: Table, target: str, weight: str | None = None) -> pd.DataFrame:
    """A row of no weight is left out too, as if it were not there."""
    has_target = table.frame[target].notna()
    has_target &= table.frame[weight] > 0 if weight else True
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def groups_of(values: pd.Series) -> Indices:
    """A row without a group is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
