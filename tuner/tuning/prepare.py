"""Checking a table and a job's settings, and deciding all that they leave open."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.engine.plan import Plan
from tuner.errors import InputError, blaming
from tuner.models import metrics
from tuner.models.delivered import check_threshold
from tuner.models.families import AUTO, family_or_own
from tuner.models.families.family import Family
from tuner.study.planning import chosen_seed
from tuner.tables.checks.copies import copy_groups
from tuner.tables.checks.inspection import Inspection
from tuner.tables.options import Kind
from tuner.tables.spelling import find_column
from tuner.tables.table import Table
from tuner.tables.warnings import JobWarning
from tuner.tuning.finished import FinishedJob
from tuner.tuning.planning import Lineup, has_niches, plan_for
from tuner.tuning.problem import Problem, Setup, groups_of, labelled_rows
from tuner.tuning.renewal import check_columns, rival, rows_to_hold_out
from tuner.tuning.settings import DEFAULT_FOLDS, TuneSettings
from tuner.tuning.sizes import Sizes, shape_of
from tuner.tuning.splits import (
    FEWEST_ROWS_TO_HOLD_OUT,
    UNSEARCHED,
    Partition,
    partition,
    second_largest,
    why_no_verdict,
)
from tuner.tuning.target import (
    Target,
    TaskChoice,
    check_weights,
    choose_task,
    read_target,
    weighted,
)
from tuner.tuning.verdict import no_verdict

_TRIED_ROWS = 20_000
"""Folds of so many rows show whether a split that a warning advises can be made."""


@dataclass(frozen=True)
class Prepared:
    """A job that is ready to run."""

    problem: Problem
    plan: Plan
    warnings: list[JobWarning]


def prepare(
    table: Table,
    settings: TuneSettings,
    own: Family | None = None,
    predecessor: FinishedJob | None = None,
) -> Prepared:
    """Bad input raises here, before anything is stored or fitted.

    The settings' `model` may be the name of the user's `own` family.
    """
    with blaming("model"):
        if settings.model != AUTO:
            family_or_own(settings.model, own)
    if predecessor:
        with blaming("from_job"):
            settings = check_columns(predecessor, table, settings)
    named = _with_the_tables_names(settings, table)
    return _Preparation(table, named, own, predecessor).prepared()


def swarm_warnings(plan: Plan) -> list[JobWarning]:
    message = plan.swarm.instability()
    return [JobWarning(code="unstable_swarm", message=message)] if message else []


def _with_the_tables_names(settings: TuneSettings, table: Table) -> TuneSettings:
    """Users may write a column's name in any case or spacing."""

    def column(field: str, given: str) -> str:
        with blaming(field):
            return find_column(given, table.kinds, "target" if field == "target" else "column")

    if settings.target is None:
        with blaming("target"):
            raise InputError("Name the target, which is the column to predict.")
    names = {
        "target": column("target", settings.target),
        "group": settings.group and column("group", settings.group),
        "time_column": settings.time_column and column("time_column", settings.time_column),
        "weight": settings.weight and column("weight", settings.weight),
        "drop": [column("drop", given) for given in settings.drop],
        "keep": [column("keep", given) for given in settings.keep],
    }
    if (target := names["target"]) in (names["group"], names["time_column"]):
        raise InputError(f"The target {target!r} cannot also be the group or the time column.")
    if target == names["weight"]:
        raise InputError(f"The target {target!r} cannot also be the weight.")
    return settings.model_copy(update=names)


class _Preparation:
    """Each step adds what it has to warn of."""

    def __init__(
        self,
        table: Table,
        settings: TuneSettings,
        own: Family | None,
        predecessor: FinishedJob | None,
    ) -> None:
        self._own, self._predecessor = own, predecessor
        self._table, self._settings, self._seed = table, settings, chosen_seed(settings.seed)
        self._warnings = [JobWarning(code="reading", message=note) for note in table.notes]
        name = self._name = str(settings.target)
        self._frame = labelled_rows(table, name)
        if unlabelled := len(table.frame) - len(self._frame):
            message = f"{unlabelled} of {len(table.frame)} rows have no {name!r} and were left out."
            self._warnings.append(
                JobWarning(code="missing_target", message=message, columns=[name])
            )
        if weight := settings.weight:
            with blaming("weight"):
                check_weights(self._frame[weight], table.kinds[weight])
            if weightless := (self._frame[weight] == 0).sum():
                message = f"{weightless} rows have a {weight!r} of 0 and were left out."
                self._warnings.append(
                    JobWarning(code="zero_weight", message=message, columns=[weight])
                )
            self._frame = labelled_rows(table, name, weight)

    def prepared(self) -> Prepared:
        settings, kinds = self._settings, self._table.kinds
        task = _task(self._frame[self._name], kinds[self._name], settings)
        if self._predecessor:
            task = replace(task, reason="the earlier job was")
        with blaming("target"):
            target = read_target(self._frame[self._name], kinds[self._name], task.task)
            target = weighted(target, self._frame[settings.weight] if settings.weight else None)
            folds = _folds(target, settings.folds or DEFAULT_FOLDS)
        with blaming("metric"):
            metric = settings.metric or metrics.default_metric(target.task, target.y)
            metrics.check_metric(metric, target.task, target.y, target.weights)
        with blaming("threshold"):
            if settings.threshold is not None:
                check_threshold(
                    settings.threshold, 0 if target.labels is None else len(target.labels)
                )
        lineup = Lineup.of(settings, target.task, self._own)
        self._warnings += filter(None, [task.doubt, target.rare_classes(), *lineup.warnings])

        apart = {target.name, settings.weight} - {*settings.keep} | {target.name}
        others = {name: kind for name, kind in kinds.items() if name not in apart}
        inspection = Inspection(self._frame, others, target.y, target.labels is not None)
        features = self._features(inspection)

        time = inspection.times.including(settings.time_column) if settings.time_column else []
        shape = shape_of(target, [kinds[name] for name in features], metric, len(self._frame))
        is_auto = settings.model == AUTO
        usual = family_or_own("boosting" if is_auto else settings.model, self._own)
        sizes = Sizes(usual, is_auto, shape, settings.time_budget, has_niches(settings))
        split_by = "time_column" if time else "group" if settings.group else "target"
        with blaming(split_by):
            times = _complete(inspection.times.order(time), time[0]) if time else None
            parts, is_nested = self._partition(
                target, features, times, folds, sizes.most_searched()
            )
        doubts = self._doubts(inspection, target, metric, folds, times)
        splits, are_all_scored = parts.splits(), settings.folds or is_nested
        sizes = sizes.on(splits if are_all_scored else sizes.scored_folds(target, splits))
        setup = Setup(
            target=target.name,
            task=target.task,
            task_reason=task.reason,
            model=settings.model,
            metric=metric,
            kinds=kinds,
            features=features,
            folds=folds,
            validation=_validation(folds, sizes.folds, target, settings.group, time),
            racing=settings.racing,
            trial_timeout=settings.trial_timeout,
            is_nested=is_nested,
            doubts={doubt.code: doubt.columns for doubt in reversed(doubts)},  # the first of each
            blends=settings.blend and is_auto,
            scored_folds=None if sizes.folds == folds else sizes.folds,
            most_scored_rows=sizes.most_scored(target),
            weight=settings.weight or None,
            threshold=settings.threshold,
            label_spellings=self._table.spellings.get(target.name, {})
            if target.task == "classification"
            else {},
            group=settings.group or None,
            time_column=settings.time_column or None,
        )
        problem = Problem.of(self._table, setup, parts, self._seed, self._own)
        with blaming(split_by):
            metrics.check_splits(metric, target.y, problem.folds)
        inherited = self._predecessor.best_settings if self._predecessor else []
        plan = plan_for(settings, lineup, sizes, self._seed, inherited)
        if self._predecessor:
            problem.rival = rival(self._predecessor, self._table, problem)
        if plan.fidelity:
            self._note_growth(sizes.first_rows())
        return Prepared(problem, plan, self._warnings + swarm_warnings(plan))

    def _note_growth(self, first_rows: int) -> None:
        first = f"{first_rows:,} of the {len(self._frame):,} rows"
        message = f"The search begins on {first}, and takes more as the time allows."
        self._warnings = [each for each in self._warnings if each.code != "subsample"]
        self._warnings.append(JobWarning(code="subsample", message=message))

    def _features(self, inspection: Inspection) -> list[str]:
        keep, drop, group = self._settings.keep, self._settings.drop, self._settings.group
        # The model will meet groups that it has never seen, so their names can teach it nothing.
        wanted = ({*inspection.usable} - {group} | {*keep}) - {*drop, self._name}
        features = [name for name in self._table.kinds if name in wanted]
        left_out = list(inspection.left_out(named={*keep, *drop, *filter(None, [group])}))
        if not features:
            reasons = "".join(f" {warning.message}" for warning in left_out)
            raise InputError(f"No column is left to predict {self._name!r} from.{reasons}")
        self._warnings += [*left_out, *inspection.suspicious(features)]
        return features

    def _doubts(
        self, inspection: Inspection, target: Target, metric: str, folds: int, times: Values | None
    ) -> list[JobWarning]:
        """Warn where the split flatters the model, and advise an option only if it would work."""
        settings, rows = self._settings, len(self._frame)
        groups = groups_of(self._frame[settings.group]) if settings.group else None

        def can_split(groups: Indices | None, times: Values | None) -> bool:
            if times is not None and pd.isna(times).any():
                return False
            holds_out = rows >= FEWEST_ROWS_TO_HOLD_OUT
            holds_out &= not why_no_verdict(rows, target.classes, groups, folds)
            try:
                parts = partition(
                    rows, target.classes, groups, times, folds, holds_out, _TRIED_ROWS, self._seed
                )
                metrics.check_splits(metric, target.y, parts.splits())
            except InputError:
                return False
            return True

        entities = [] if settings.group else inspection.repeated_entities()
        doubts = []
        for time in [] if settings.time_column else inspection.persistent_times(*entities[:1]):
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
            if can_split(groups_of(self._frame[name]), times):
                message += " To tune it for those, name the column with --group."
            doubts.append(JobWarning(code="repeated_entities", message=message, columns=[name]))
        self._warnings += doubts
        return doubts

    def _groups(self, features: list[str]) -> Indices | None:
        """The rows that no split may come between."""
        if self._settings.group:
            return groups_of(self._frame[self._settings.group])
        groups = None if self._settings.time_column else copy_groups(self._frame[features])
        if groups is not None:
            copies = int((np.bincount(groups)[groups] > 1).sum())
            message = f"{copies} rows are copies of others. No split comes between copies."
            self._warnings.append(JobWarning(code="copies", message=message))
        return groups

    def _partition(
        self, target: Target, features: list[str], times: Values | None, folds: int, most: int
    ) -> tuple[Partition, bool]:
        """The splits, and whether the verdict must come from nested cross-validation."""
        settings, rows, groups = self._settings, len(self._frame), self._groups(features)
        unjudged = why_no_verdict(rows, target.classes, groups, folds)
        if unjudged := unjudged if settings.verdict else "it was switched off":
            self._warnings.append(JobWarning(code="no_verdict", message=no_verdict(unjudged)))
        is_nested = not unjudged and rows < FEWEST_ROWS_TO_HOLD_OUT
        holds_out = not (unjudged or is_nested)
        held_out = None
        if self._predecessor and holds_out and times is None:
            held_out = rows_to_hold_out(
                self._predecessor, self._table, self._frame, target.classes, groups, self._seed
            )
        parts = partition(
            rows, target.classes, groups, times, folds, holds_out, most, self._seed, held_out
        )
        if (parts.roles == UNSEARCHED).any():
            searched = f"{(parts.roles >= 0).sum():,} of the {rows:,} rows"
            self._warnings.append(
                JobWarning(code="subsample", message=f"The search uses {searched}, to save time.")
            )
        return parts, is_nested


def _task(values: pd.Series, kind: Kind, settings: TuneSettings) -> TaskChoice:
    if settings.task:
        return TaskChoice(settings.task, "that was asked for")
    if settings.metric and kind == "number":  # numbers could be either
        with blaming("metric"):
            return TaskChoice(metrics.task_of(settings.metric), "the metric is for that")
    return choose_task(values, kind, settings.folds or DEFAULT_FOLDS)


def _folds(target: Target, asked: int) -> int:
    """Every fold needs rows of two classes."""
    if target.labels is not None:
        return min(asked, second_largest(target.y))
    if len(target.y) < 2 * asked:
        raise InputError(f"{len(target.y)} rows with a target are too few for {asked} folds.")
    return asked


def _complete(times: pd.Series, name: str) -> Values:
    if missing := times.isna().sum():
        raise InputError(f"{missing} rows have no {name!r}, so they have no place in time.")
    return times.to_numpy()


def _validation(folds: int, scored: int, target: Target, group: str | None, time: list[str]) -> str:
    if time:
        text = f"{folds} folds in the order of {', '.join(map(repr, time))}"
    else:
        text = f"{folds} {'shuffled' if target.labels is None else 'stratified'} folds"
    text = f"{text} that keep each {group!r} on one side" if group else text
    return text if scored == folds else f"{scored} of {text}"
