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
from tuner.models.splits import UNSEARCHED, Partition, partition, why_no_verdict
from tuner.models.target import Target, read_target
from tuner.tables.checks import Concern, Inspection
from tuner.tables.copies import copy_groups
from tuner.tables.spelling import find_column
from tuner.tables.table import Table


@dataclass
class Problem:
    X: pd.DataFrame
    target: Target
    recipe: Recipe
    partition: Partition

    @classmethod
    def restore(
        cls, table: Table, decided: dict[str, Any], partition: Partition, seed: int
    ) -> "Problem":
        """As it was framed when its job was stored. No check runs again, so none can change it."""
        frame, name = _labelled(table, decided["target"]), decided["target"]
        target = read_target(frame[name], table.kinds[name], decided["task"], decided["folds"])
        kinds = {column: table.kinds[column] for column in decided["features"]}
        recipe = Recipe(decided["model"], target.task, decided["metric"], kinds, seed)
        return cls(frame[list(kinds)], target, recipe, partition)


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
    target, metric = _target_and_metric(frame[name], table, settings)

    # The model will meet groups that it has never seen, so their names can teach it nothing.
    others = [other for other in table.kinds if other not in {name, group, *drop}]
    inspection = Inspection(frame, table.kinds, target.y, target.labels is not None)
    left_out = list(inspection.to_leave_out([other for other in others if other not in keep]))
    features = [c for c in others if not any(c in concern.columns for concern in left_out)]
    features += [group] if group and group in keep else []
    if not features:
        reasons = "".join(f" {concern.message}" for concern in left_out)
        raise InputError(f"No column is left to predict {name!r} from.{reasons}")
    concerns += [*left_out, *inspection.suspicious(features)]
    concerns += [] if time else inspection.ordered_in_time(others)
    concerns += [] if group else inspection.repeated_entities(others)

    groups = _groups(frame[group]) if group else None
    if not (group or time) and (groups := copy_groups(frame[features])) is not None:
        copies = int((np.bincount(groups)[groups] > 1).sum())
        message = f"{copies} rows are copies of others. No split comes between copies."
        concerns.append(Concern("copies", message, []))
    with blaming("time_column" if time else "group" if group else "target"):
        times = _times(frame[time], table) if time else None
        parts = _partition(target, groups, times, len(features), settings, seed, concerns)
        metrics.check_splits(metric, target.task, target.y, parts.splits())

    recipe = Recipe(
        settings.model, target.task, metric, {c: table.kinds[c] for c in features}, seed
    )
    decided = {
        "target": name,
        "task": target.task,
        "metric": metric,
        "features": features,
        "validation": _validation(settings.folds, target, group, time),
    }
    return Framing(Problem(frame[features], target, recipe, parts), decided, concerns)


def _labelled(table: Table, target: str) -> pd.DataFrame:
    has_target = table.frame[target].notna()
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def _target_and_metric(
    values: "pd.Series[Any]", table: Table, settings: TuneSettings
) -> tuple[Target, str]:
    kind, task = table.kinds[str(values.name)], settings.task
    with blaming("metric"):
        if task is None and settings.metric and kind == "number":  # numbers could be either
            task = metrics.task_of(settings.metric)
        with blaming("target"):
            target = read_target(values, kind, task, settings.folds)
        metric = settings.metric or metrics.default_metric(target.task, target.y)
        metrics.check_metric(metric, target.task, target.y)
    return target, metric


def _groups(values: "pd.Series[Any]") -> Rows:
    """A row without a group is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _times(values: "pd.Series[Any]", table: Table) -> Any:
    if table.kinds[str(values.name)] not in ("date", "number"):
        raise InputError(f"The time column {values.name!r} must hold dates or numbers.")
    if missing := values.isna().sum():
        raise InputError(f"{missing} rows have no {values.name!r}, so they have no place in time.")
    return values.to_numpy()


def _partition(
    target: Target,
    groups: Rows | None,
    times: Any,
    columns: int,
    settings: TuneSettings,
    seed: int,
    concerns: list[Concern],
) -> Partition:
    rows, classes = len(target.y), None if target.labels is None else target.y
    reason = (
        why_no_verdict(rows, classes, groups, settings.folds)
        if settings.verdict
        else "it was switched off"
    )
    if reason:
        concerns.append(no_verdict(reason))
    most = most_searched_rows(settings.model, columns, settings.time_budget)
    parts = partition(rows, classes, groups, times, settings.folds, not reason, most, seed)
    if (parts.roles == UNSEARCHED).any():
        message = (
            f"The search uses {(parts.roles >= 0).sum():,} of the {rows:,} rows, to save time."
        )
        concerns.append(Concern("subsample", message, []))
    return parts


def no_verdict(reason: str) -> Concern:
    message = f"There is no verdict: {reason}. The search's own score is optimistic."
    return Concern("no_verdict", message, [])


def _validation(folds: int, target: Target, group: str | None, time: str | None) -> str:
    if time:
        text = f"{folds} folds in the order of {time!r}"
    else:
        text = f"{folds} {'shuffled' if target.labels is None else 'stratified'} folds"
    return f"{text} that keep each {group!r} on one side" if group else text
