"""A job that is ready to run: what `prepare` returns, and what a stored job is restored to."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tuner.engine.arrays import Array, Indices, Mask, Split, Values
from tuner.engine.objectives import Direction
from tuner.engine.plan import Plan
from tuner.models.families import AUTO, family_or_own
from tuner.models.families.family import Family, TaskName
from tuner.models.losses import SQUARED
from tuner.models.metrics import Metric
from tuner.models.predictions import Predictions
from tuner.models.recipe import Recipe
from tuner.models.rows import Rows
from tuner.models.sampling import at_most
from tuner.models.scorers import Scorer
from tuner.models.tasks import Rating, Task
from tuner.tables.checks.times import Times
from tuner.tables.conform import Layout
from tuner.tables.options import Kind
from tuner.tables.table import Table
from tuner.tables.warnings import JobWarning
from tuner.tuning.preparation.scoring import metric_for
from tuner.tuning.preparation.sizes import most_scored_rows
from tuner.tuning.preparation.splits import (
    OtherSplit,
    Partition,
    groups_of,
    independent_batches,
    scored_rows,
    second_largest,
    splits_to_the_unknown,
)
from tuner.tuning.preparation.target import is_labelled, labelled_rows, read_target
from tuner.tuning.scores import DOUBTS, Method
from tuner.tuning.settings import TuneSettings

PREVIOUS = "previous"
"""The name of the previous model's splits among a job's `further_splits`."""

_ROWS_OF_THE_SECOND_CLASS = 2000
"""Divided by the classes, so many are scored for a verdict if the held-out rows have them."""
_ROWS_FOR_A_CORRELATION = 500


class Setup(BaseModel):
    """All that was decided when a job began. It is stored, so that no later rule changes it."""

    target: str
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time_column: str | None = None
    fold_column: str | None = None
    task: TaskName
    task_reason: str | None = None
    model: str
    metric: str
    direction: Direction = "maximize"
    costs: dict[str, dict[str, float]] | None = None
    increasing: list[str] = []
    decreasing: list[str] = []
    predict_seconds: float | None = None
    members_seconds: float | None = None
    """What `predict_seconds` leaves for the members of the blend."""
    kinds: dict[str, Kind]
    """The kind of each of the table's columns, also of those that are no features."""
    features: list[str]
    folds: int
    validation: str
    """How the folds are made, in words."""
    racing: bool
    trial_timeout: float | None
    is_nested: bool
    """Whether the verdict comes from nested cross-validation, for want of rows to set aside."""
    has_test: bool = False
    """Whether the verdict's rows are those of the user's test file."""
    doubts: dict[str, list[str]]
    """The columns of each warning that the split flatters the model, by the warning's code."""
    is_legacy: bool = False
    """Whether version 0.1 began the job, whose stored table must keep the rows that it had then."""
    blends: bool = False
    scored_folds: int | None = None
    """If not all folds are scored, then this many of the last are."""
    most_scored_rows: int | None = None
    """The most rows that are scored in those folds together."""
    threshold: float | None = None
    """The threshold that the user gave."""
    label_spellings: dict[str, str] = {}
    """How the table wrote each label that reading tidied, such as one with a line break."""

    def rows_of(self, table: Table) -> pd.DataFrame:
        """Return the rows of a table that the job can learn from or be scored on."""
        return labelled_rows(table, self.target, self.weight, self.exposure)

    def positions_in(self, table: Table) -> Indices:
        """Return where those rows are in the table's file."""
        return table.positions[is_labelled(table, self.target, self.weight, self.exposure)]

    @property
    def verdict_method(self) -> Method:
        return "test" if self.has_test else "nested" if self.is_nested else "held_out"

    @property
    def entity_column(self) -> str | None:
        """The group column, or else the column of entities that a warning names."""
        return self.group or next(iter(self.doubts.get("repeated_entities", [])), None)


@dataclass(frozen=True)
class PreviousModel:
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
    is_one_period: bool = False
    """Whether the new rows are later, but have too few different times to split by."""
    is_gone: bool = False


@dataclass(frozen=True)
class TestSet:
    """The rows of the user's test file, which only the verdict gets to see."""

    joined: Rows
    """The job's own rows, followed by the test rows."""
    is_copy: Mask
    """For each test row, whether it is a copy of a training row."""


@dataclass(frozen=True)
class Prepared:
    """A job's rows, task, metric and splits, with the plan of its search."""

    setup: Setup
    plan: Plan
    rows: Rows
    task: Task
    metric: Metric
    recipe: Recipe
    partition: Partition
    layout: Layout
    time_columns: list[str]
    """The columns that give the rows' `times`: one, or a date's parts from its year down."""
    file_positions: Indices
    """Where each of `all_rows` is in its file, which may have further rows without a target."""
    test: TestSet | None = None
    previous: PreviousModel | None = None
    warnings: list[JobWarning] = field(default_factory=list)

    @property
    def all_rows(self) -> Rows:
        """The `rows` to learn from, followed by any test rows. Splits give places among these."""
        return self.test.joined if self.test else self.rows

    @property
    def strata(self) -> Indices | None:
        return self.task.strata(self.all_rows)

    def as_split(self, places: Indices) -> Rows:
        """Return some rows with `entities` and `times` only if the job's splits go by those."""
        rows, groups = self.all_rows.take(places), self.partition.groups
        if self.test:
            entities = rows.entities if self.setup.group else None
        else:
            entities = groups[places] if len(groups) else None
        return replace(
            rows, entities=entities, times=rows.times if self.setup.time_column else None
        )

    def batches_of(self, places: Indices) -> Values:
        """Return the jackknife's batch for each of these `verdict_rows`."""
        if not self.test:
            return self.partition.batches_of(places)
        rows = self.as_split(self.verdict_rows)
        batches = independent_batches(len(rows), rows.entities, rows.times, self.plan.seed)
        return batches[places - len(self.rows)]

    @cached_property
    def folds(self) -> list[Split]:
        """The splits on which a trial is scored."""
        splits = self.partition.splits()[-(self.setup.scored_folds or 0) :]
        if self.setup.most_scored_rows is None:
            return splits
        most = self.setup.most_scored_rows // len(splits)
        return [(train, at_most(test, self.strata, most, self.plan.seed)) for train, test in splits]

    @cached_property
    def scored_rows(self) -> Indices:
        return scored_rows(self.folds)

    @cached_property
    def nested(self) -> list["Prepared"]:
        """For a nested verdict, this job with each of its folds held out in turn."""
        if not self.setup.is_nested:
            return []
        partitions = self.partition.nested(self.strata, self.plan.seed)
        return [replace(self, partition=each) for each in partitions]

    @cached_property
    def verdict_split(self) -> Split | None:
        if self.test:
            return np.arange(len(self.rows)), np.arange(len(self.rows), len(self.all_rows))
        split = self.partition.verdict_split()
        return split and self.to_judge_by(split)

    @property
    def verdict_splits(self) -> list[Split]:
        """One, or one for each fold of a nested verdict, or none if there is to be no verdict."""
        return list(filter(None, (each.verdict_split for each in self.nested or [self])))

    @cached_property
    def verdict_rows(self) -> Indices:
        return scored_rows(self.verdict_splits)

    @cached_property
    def other_splits(self) -> list[OtherSplit]:
        """The splits that the warnings ask for: later rows, and then new entities as well."""
        rows, setup, found = self.rows, self.setup, []
        for code in filter(setup.doubts.__contains__, DOUBTS):
            entities = rows.entities if setup.group or code == "repeated_entities" else None
            if splits := splits_to_the_unknown(len(rows), rows.times, entities, self.plan.seed):
                found.append(
                    OtherSplit(code, setup.doubts[code][0], [*map(self.to_judge_by, splits)])
                )
        return found

    @property
    def further_splits(self) -> dict[str, list[Split]]:
        """The splits to fit on besides the verdict's: for warnings, and for a previous model."""
        splits: dict[str, list[Split]] = {other.code: other.splits for other in self.other_splits}
        if self.previous and self.previous.splits and not self.test:
            splits[PREVIOUS] = self.previous.splits
        return splits

    def to_judge_by(self, split: Split) -> Split:
        """Return a split with a fair sample of its scored rows, if a score needs fewer."""
        (train, test), classes = split, self.task.n_classes
        size = most_scored_rows(classes) // 2
        if classes and len(test) > size:
            second_share = second_largest(self.rows.y) / len(self.rows)
            size = max(size, int(_ROWS_OF_THE_SECOND_CLASS / classes / second_share))
        return train, at_most(test, None, size, self.plan.seed)

    @cached_property
    def columns_by_promise(self) -> list[str]:
        """The features, with the numbers last and ordered by how far they go with the target."""
        rows = self.rows.take(
            at_most(self.scored_rows, None, _ROWS_FOR_A_CORRELATION, self.plan.seed)
        )
        names = [name for name, kind in self.recipe.kinds.items() if kind == "number"]
        ranks = rows.X[names].rank(pct=True).fillna(0.5).to_numpy() - 0.5
        targets = rows.y[:, None] == np.unique(rows.y) if self.task.n_classes else rows.y[:, None]
        links = np.abs(ranks.T @ (targets - targets.mean(axis=0))).sum(axis=1)
        others = [name for name, kind in self.recipe.kinds.items() if kind != "number"]
        return [*others, *(names[index] for index in np.argsort(-links, kind="stable"))]


def restore(
    table: Table,
    setup: Setup,
    partition: Partition,
    plan: Plan,
    own: Family | None = None,
    scorer: Scorer | None = None,
) -> Prepared:
    """Make a job ready to run from its table and the decisions that are stored with it."""
    rows, task = rows_and_task(table, setup)
    frame, name = rows.features, setup.target
    # The copy joins the columns, so that rows are quick to take.
    rows, time_columns = replace(rows, features=frame[setup.features].copy()), []
    if time := setup.time_column or next(iter(setup.doubts.get("time_order", [])), None):
        times = Times(
            frame, {column: kind for column, kind in table.kinds.items() if column != name}
        )
        time_columns = times.including(time)
        rows = replace(rows, times=steps_in_time(times.order(time_columns)))
    if setup.entity_column:
        rows = replace(rows, entities=groups_of(frame[setup.entity_column]))
    kinds = {column: table.kinds[column] for column in setup.features}
    metric = metric_for(setup.metric, setup.costs, task, rows, scorer)
    if metric.is_ordinal:
        task = Rating(**vars(task))
    recipe = recipe_for(setup, kinds, task, metric, plan.seed, own)
    layout = Layout.of(table, [*setup.features, *filter(None, [setup.exposure])])
    # The model is made for later rows and for any exposure, so those have not "moved".
    free = [setup.exposure, *(time_columns if setup.time_column else [])]
    layout = replace(layout, ranges=tuple(each for each in layout.ranges if each[0] not in free))
    positions = setup.positions_in(table)
    return Prepared(
        setup, plan, rows, task, metric, recipe, partition, layout, time_columns, positions
    )


def rows_and_task(table: Table, setup: Setup) -> tuple[Rows, Task]:
    """Read a job's target as it did when it began. The rows have all the columns as features."""
    frame, name = setup.rows_of(table), setup.target
    if spellings := setup.label_spellings:
        frame = frame.copy(deep=False)
        frame[name] = frame[name].map(lambda label: spellings.get(label, label))
    return read_target(
        frame, name, table.kinds[name], setup.task, setup.weight, setup.threshold, setup.exposure
    )


def recipe_for(
    settings: Setup | TuneSettings,
    kinds: dict[str, Kind],
    task: Task,
    metric: Metric,
    seed: int,
    own: Family | None,
) -> Recipe:
    """Decide what the job's estimators learn: classes or amounts, by which loss and rules."""
    model, name, classes = settings.model, task.name, task.n_classes
    if metric.is_ordinal and (model == AUTO or family_or_own(model, own).can_do("regression")):
        name, classes = "regression", 0
    signs = dict.fromkeys(settings.increasing, 1) | dict.fromkeys(settings.decreasing, -1)
    signs = {column: sign for column, sign in signs.items() if column in kinds}
    # LightGBM cannot keep a quantile monotonic, so there a line is laid through the mean.
    loss = SQUARED if signs and metric.loss.is_for_a_quantile else metric.loss
    return Recipe(model, name, kinds, classes, seed, own, loss, signs)


def steps_in_time(times: pd.Series) -> Array:
    """Count the usual steps from the first time to each row's. Dates may skip some steps."""
    codes, moments = pd.factorize(times, sort=True)
    gaps = np.ones(len(moments) - 1)
    if moments.dtype.kind == "M" and len(gaps):
        lengths = np.diff(moments.to_numpy()).astype(float)
        gaps = np.maximum(1, (lengths / np.median(lengths)).round())
    return np.asarray(np.r_[0, gaps.cumsum(), np.nan][codes])
