"""A table and a job's settings, checked and turned into what the workers need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tuner.errors import InputError, blaming
from tuner.evaluation.folds import Rows
from tuner.jobs.settings import TuneSettings
from tuner.models import metrics
from tuner.models.catalogue import check_model_name, most_searched_rows
from tuner.models.recipe import Recipe
from tuner.models.splits import (
    FEWEST_ROWS_TO_HOLD_OUT,
    UNSEARCHED,
    OtherSplit,
    Partition,
    partition,
    second_largest,
    why_no_verdict,
)
from tuner.models.target import Target, TaskChoice, choose_task, read_target
from tuner.tables.checks import Concern, Inspection
from tuner.tables.conform import Layout
from tuner.tables.copies import copy_groups
from tuner.tables.options import Kind
from tuner.tables.spelling import find_column
from tuner.tables.table import Table
from tuner.tables.times import Times


@dataclass
class Problem:
    X: pd.DataFrame
    target: Target
    recipe: Recipe
    partition: Partition
    layout: Layout
    is_nested: bool
    """Whether the verdict comes from nested cross-validation, for want of rows to set aside."""
    other_splits: list[OtherSplit]

    @classmethod
    def restore(
        cls, table: Table, decided: dict[str, Any], partition: Partition, seed: int
    ) -> "Problem":
        """As it was framed when its job was stored. No check runs again, so none can change it."""
        frame, name = _labelled(table, decided["target"]), decided["target"]
        target = read_target(frame[name], table.kinds[name], decided["task"])
        features, is_legacy = decided["features"], decided["is_legacy"]
        kinds = {column: table.kinds[column] for column in features}
        recipe = Recipe(decided["model"], target.task, decided["metric"], kinds, seed, is_legacy)
        other_splits = []
        if time := decided["doubts"].get("time_order"):
            other_splits.append(OtherSplit.in_time(time[0], Times(frame, table.kinds).order(time)))
        if entity := decided["doubts"].get("repeated_entities"):
            other_splits.append(OtherSplit.by_entity(entity[0], _groups(frame[entity[0]]), seed))
        layout = Layout.of(table, features, is_legacy)
        return cls(
            frame[features], target, recipe, partition, layout, decided["is_nested"], other_splits
        )


@dataclass
class Framing:
    problem: Problem
    decided: dict[str, Any]
    """The settings that were left open, and how the job is validated in words."""
    concerns: list[Concern]


def frame_problem(table: Table, settings: TuneSettings, seed: int) -> Framing:
    def column(field: str, given: str) -> str:
        with blaming(field):
            return find_column(given, table.kinds, "target" if field == "target" else "column")

    with blaming("model"):
        check_model_name(settings.model)
    name = column("target", settings.target)
    group = settings.group and column("group", settings.group)
    time = settings.time_column and column("time_column", settings.time_column)
    if name in (group, time):
        raise InputError(f"The target {name!r} cannot also be the group or the time column.")
    drop = {column("drop", given) for given in settings.drop}
    keep = {column("keep", given) for given in settings.keep}
    concerns = [Concern("reading", note, []) for note in table.notes]

    frame = _labelled(table, name)
    if unlabelled := len(table.frame) - len(frame):
        message = f"{unlabelled} of {len(table.frame)} rows have no {name!r} and were left out."
        concerns.append(Concern("missing_target", message, [name]))
    choice = _task(frame[name], table.kinds[name], settings)
    with blaming("target"):
        target = read_target(frame[name], table.kinds[name], choice.task)
        folds = _folds(target, settings.folds)
    with blaming("metric"):
        metric = settings.metric or metrics.default_metric(target.task, target.y)
        metrics.check_metric(metric, target.task, target.y)
    concerns += filter(None, [choice.doubt, target.rare_classes()])

    others = {other: kind for other, kind in table.kinds.items() if other != name}
    inspection = Inspection(frame, others, target.y, target.labels is not None)
    # The model will meet groups that it has never seen, so their names can teach it nothing.
    wanted = ({*inspection.usable} - {group} | keep) - drop
    features = [other for other in others if other in wanted]
    left_out = list(inspection.left_out(named={*keep, *drop, group or name}))
    if not features:
        reasons = "".join(f" {concern.message}" for concern in left_out)
        raise InputError(f"No column is left to predict {name!r} from.{reasons}")
    doubts = [] if time else list(inspection.ordered_in_time())
    doubts += [] if group else inspection.repeated_entities()
    concerns += [*left_out, *inspection.suspicious(features), *doubts]

    groups = _groups(frame[group]) if group else None
    if not (group or time) and (groups := copy_groups(frame[features])) is not None:
        copies = int((np.bincount(groups)[groups] > 1).sum())
        message = f"{copies} rows are copies of others. No split comes between copies."
        concerns.append(Concern("copies", message, []))
    unjudged = why_no_verdict(len(frame), target.classes, groups, folds)
    if unjudged := unjudged if settings.verdict else "it was switched off":
        concerns.append(no_verdict(unjudged))
    is_nested = not unjudged and len(frame) < FEWEST_ROWS_TO_HOLD_OUT
    time_parts = inspection.times.including(time) if time else []
    with blaming("time_column" if time else "group" if group else "target"):
        times = _complete(inspection.times.order(time_parts), time) if time else None
        most = most_searched_rows(settings.model, len(features), settings.time_budget)
        holds_out = not (unjudged or is_nested)
        parts = partition(len(frame), target.classes, groups, times, folds, holds_out, most, seed)
        metrics.check_splits(metric, target.y, parts.splits())
    if (parts.roles == UNSEARCHED).any():
        searched = f"{(parts.roles >= 0).sum():,} of the {len(frame):,} rows"
        concerns.append(Concern("subsample", f"The search uses {searched}, to save time.", []))

    decided = {
        "target": name,
        "task": target.task,
        "task_reason": choice.reason,
        "model": settings.model,
        "metric": metric,
        "folds": folds,
        "kinds": table.kinds,
        "features": features,
        "validation": _validation(folds, target, group, time_parts),
        "is_nested": is_nested,
        "is_legacy": False,
        "doubts": {doubt.code: doubt.columns for doubt in reversed(doubts)},  # the first of each
    }
    return Framing(Problem.restore(table, decided, parts, seed), decided, concerns)


def _labelled(table: Table, target: str) -> pd.DataFrame:
    has_target = table.frame[target].notna()
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def _task(values: "pd.Series[Any]", kind: Kind, settings: TuneSettings) -> TaskChoice:
    if settings.task:
        return TaskChoice(settings.task, "that was asked for")
    if settings.metric and kind == "number":  # numbers could be either
        with blaming("metric"):
            return TaskChoice(metrics.task_of(settings.metric), "the metric is for that")
    return choose_task(values, kind, settings.folds)


def _folds(target: Target, asked: int) -> int:
    """Every fold needs rows of two classes."""
    if target.labels is not None:
        return min(asked, second_largest(target.y))
    if len(target.y) < 2 * asked:
        raise InputError(f"{len(target.y)} rows with a target are too few for {asked} folds.")
    return asked


def _groups(values: "pd.Series[Any]") -> Rows:
    """A row without a group is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _complete(times: "pd.Series[Any]", name: str) -> Any:
    if missing := times.isna().sum():
        raise InputError(f"{missing} rows have no {name!r}, so they have no place in time.")
    return times.to_numpy()


def no_verdict(reason: str) -> Concern:
    message = f"There is no verdict: {reason}. The search's own score is optimistic."
    return Concern("no_verdict", message, [])


def _validation(folds: int, target: Target, group: str | None, time: list[str]) -> str:
    if time:
        text = f"{folds} folds in the order of {', '.join(map(repr, time))}"
    else:
        text = f"{folds} {'shuffled' if target.labels is None else 'stratified'} folds"
    return f"{text} that keep each {group!r} on one side" if group else text
