"""The first step of a job: checking a table and its settings, and deciding what they leave open."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.engine.plan import Plan
from tuner.engine.values import Json
from tuner.errors import InputError, blaming
from tuner.models.delivered import check_threshold
from tuner.models.families import AUTO, family_or_own
from tuner.models.families.family import Family
from tuner.models.metrics import metric_named
from tuner.models.rows import Rows
from tuner.models.tasks import Task
from tuner.study.planning import chosen_seed
from tuner.tables.checks.inspection import Inspection
from tuner.tables.checks.leaks import copy_groups
from tuner.tables.spelling import find_column
from tuner.tables.table import Table
from tuner.tables.warnings import JobWarning
from tuner.tuning.evaluation.verdict import no_verdict
from tuner.tuning.finished import FinishedJob
from tuner.tuning.preparation.doubts import doubts_about_the_split
from tuner.tuning.preparation.scorability import check_metric, check_splits
from tuner.tuning.preparation.search_plan import families_to_search, has_niches, plan_for
from tuner.tuning.preparation.sizes import Sizes, shape_of
from tuner.tuning.preparation.splits import (
    FEWEST_ROWS_TO_HOLD_OUT,
    UNSEARCHED,
    Partition,
    groups_of,
    partition,
    second_largest,
    why_no_verdict,
)
from tuner.tuning.preparation.target import (
    check_weights,
    choose_task,
    labelled_rows,
    read_target,
    very_rare_classes,
)
from tuner.tuning.prepared import Prepared, Setup, restore
from tuner.tuning.renewal import check_columns, previous_model, rows_to_hold_out
from tuner.tuning.settings import COLUMN_OPTIONS, DEFAULT_FOLDS, TuneSettings


def prepare(
    table: Table,
    settings: TuneSettings,
    own: Family | None = None,
    earlier: FinishedJob | None = None,
) -> Prepared:
    """Make a job ready to run. Bad input raises here, before anything is stored or fitted.

    The settings' `model` may be the name of the user's `own` family. The job starts from the
    `earlier` one's best trials, and is compared with its model.
    """
    with blaming("model"):
        if settings.model != AUTO:
            family_or_own(settings.model, own)
    if earlier:
        with blaming("from_job"):
            settings = check_columns(earlier, table, settings)
    settings = _with_the_tables_names(settings, table)
    name, seed, kinds = str(settings.target), chosen_seed(settings.seed), table.kinds
    frame, warnings = _usable_rows(table, name, settings.weight)

    # The task, the metric and the families.
    task_name, reason, doubt = choose_task(frame[name], kinds[name], settings)
    with blaming("target"):
        rows, task = read_target(frame, name, kinds[name], task_name, settings.weight)
        folds = _folds(rows, task, settings.folds or DEFAULT_FOLDS)
    with blaming("metric"):
        metric = metric_named(settings.metric or task.usual_metrics(rows)[0])
        check_metric(metric, task, rows)
    with blaming("threshold"):
        if settings.threshold is not None:
            check_threshold(settings.threshold, task.n_classes)
    families, left_out = families_to_search(settings, task.name, own)
    warnings += filter(None, [doubt, very_rare_classes(name, rows, task), *left_out])

    # The columns.
    apart = {name, settings.weight} - {*settings.keep} | {name}
    others = {column: kind for column, kind in kinds.items() if column not in apart}
    inspection = Inspection(frame, others, rows.y, task.n_classes > 0)
    features = _features(inspection, settings, table, warnings)

    # The splits, and how much of them a fit can take on.
    shape = shape_of(rows, task, [kinds[column] for column in features], metric, len(rows))
    is_auto = settings.model == AUTO
    usual = family_or_own("boosting" if is_auto else settings.model, own)
    sizes = Sizes(usual, is_auto, shape, settings.time_budget, has_niches(settings))
    time = inspection.times.including(settings.time_column) if settings.time_column else []
    split_by = "time_column" if time else "group" if settings.group else "target"
    with blaming(split_by):
        times = _complete(inspection.times.order(time), time[0]) if time else None
        groups, strata = _groups(frame, features, settings, warnings), task.strata(rows)
        has_verdict = _has_verdict(settings, len(rows), strata, groups, folds, warnings)
        holds_out, held_out = has_verdict and len(rows) >= FEWEST_ROWS_TO_HOLD_OUT, None
        if earlier and holds_out and not time:
            held_out = rows_to_hold_out(earlier, table, frame, strata, groups, seed)
        most = sizes.most_searched()
        parts = partition(len(rows), strata, groups, times, folds, holds_out, most, seed, held_out)
    is_nested, splits = has_verdict and not holds_out, parts.splits()
    sizes = sizes.on(splits if settings.folds or is_nested else sizes.scored_folds(strata, splits))
    plan = plan_for(settings, families, sizes, seed, earlier.best_settings if earlier else [])
    warnings += _subsample_warnings(parts, plan, sizes)
    named_groups = groups if settings.group else None
    doubts = doubts_about_the_split(
        inspection, frame, rows, task, metric, named_groups, times, folds, seed
    )

    columns: Json = {option: getattr(settings, option) or None for option in COLUMN_OPTIONS}
    setup = Setup(
        **columns,
        task=task.name,
        task_reason="the earlier job had that task" if earlier else reason,
        model=settings.model,
        metric=metric.name,
        kinds=kinds,
        features=features,
        folds=folds,
        validation=_validation(folds, sizes.folds, task, settings.group, time),
        racing=settings.racing,
        trial_timeout=settings.trial_timeout,
        is_nested=is_nested,
        doubts={doubt.code: doubt.columns for doubt in reversed(doubts)},  # the first of each
        blends=settings.blend and is_auto,
        scored_folds=None if sizes.folds == folds else sizes.folds,
        most_scored_rows=sizes.most_scored(strata),
        threshold=settings.threshold,
        label_spellings=table.spellings.get(name, {}) if task.n_classes else {},
    )
    prepared = restore(table, setup, parts, plan, own)
    with blaming(split_by):
        check_splits(metric, task, rows, prepared.folds)
    return replace(
        prepared,
        warnings=[*warnings, *doubts, *swarm_warnings(plan)],
        previous=previous_model(earlier, table, prepared) if earlier else None,
    )


def swarm_warnings(plan: Plan) -> list[JobWarning]:
    """Warn if the swarm's settings would make its particles fly apart."""
    message = plan.swarm.instability()
    return [JobWarning(code="unstable_swarm", message=message)] if message else []


def _with_the_tables_names(settings: TuneSettings, table: Table) -> TuneSettings:
    """Users may write a column's name in any case or spacing."""

    def column(option: str, given: str) -> str:
        with blaming(option):
            return find_column(given, table.kinds, "target" if option == "target" else "column")

    if settings.target is None:
        with blaming("target"):
            raise InputError("Name the target, which is the column to predict.")
    target = column("target", settings.target)
    given = {option: getattr(settings, option) for option in COLUMN_OPTIONS if option != "target"}
    names = {option: name and column(option, name) for option, name in given.items()}
    for option in (option for option in names if names[option] == target):
        raise InputError(f"The target {target!r} cannot also be the {option.replace('_', ' ')}.")
    drop, keep = (
        [column(each, name) for name in getattr(settings, each)] for each in ("drop", "keep")
    )
    return settings.model_copy(update=names | {"target": target, "drop": drop, "keep": keep})


def _usable_rows(
    table: Table, target: str, weight: str | None
) -> tuple[pd.DataFrame, list[JobWarning]]:
    """Return the rows that have a target and some weight, and the warnings of reading them."""
    frame = labelled_rows(table, target)
    warnings = [JobWarning(code="reading", message=note) for note in table.notes]
    if unlabelled := len(table.frame) - len(frame):
        message = f"{unlabelled} of {len(table.frame)} rows have no {target!r} and were left out."
        warnings.append(JobWarning(code="missing_target", message=message, columns=[target]))
    if not weight:
        return frame, warnings
    with blaming("weight"):
        check_weights(frame[weight], table.kinds[weight])
    if weightless := (frame[weight] == 0).sum():
        message = f"{weightless} rows have a {weight!r} of 0 and were left out."
        warnings.append(JobWarning(code="zero_weight", message=message, columns=[weight]))
    return labelled_rows(table, target, weight), warnings


def _folds(rows: Rows, task: Task, asked: int) -> int:
    """Every fold needs two rows, and for classes rows of two classes."""
    if task.n_classes:
        return min(asked, second_largest(rows.y))
    if len(rows) < 2 * asked:
        raise InputError(f"{len(rows)} rows with a target are too few for {asked} folds.")
    return asked


def _features(
    inspection: Inspection, settings: TuneSettings, table: Table, warnings: list[JobWarning]
) -> list[str]:
    """Choose the columns to predict from, and add what the checks found to the `warnings`."""
    keep, drop, group = settings.keep, settings.drop, settings.group
    # The model will meet groups that it has never seen, so their names can teach it nothing.
    wanted = ({*inspection.usable} - {group} | {*keep}) - {*drop, settings.target}
    features = [name for name in table.kinds if name in wanted]
    left_out = list(inspection.left_out(named={*keep, *drop, *filter(None, [group])}))
    if not features:
        reasons = "".join(f" {warning.message}" for warning in left_out)
        raise InputError(f"No column is left to predict {settings.target!r} from.{reasons}")
    warnings += [*left_out, *inspection.suspicious(features)]
    return features


def _complete(times: pd.Series, name: str) -> Values:
    if missing := times.isna().sum():
        raise InputError(f"{missing} rows have no {name!r}, so they have no place in time.")
    return times.to_numpy()


def _groups(
    frame: pd.DataFrame, features: list[str], settings: TuneSettings, warnings: list[JobWarning]
) -> Indices | None:
    """Number the sets of rows that no split may come between: the user's groups, or else copies."""
    if settings.group:
        return groups_of(frame[settings.group])
    groups = None if settings.time_column else copy_groups(frame[features])
    if groups is not None:
        copies = int((np.bincount(groups)[groups] > 1).sum())
        message = f"{copies} rows are copies of others. A row and its copies stay in the same fold."
        warnings.append(JobWarning(code="copies", message=message))
    return groups


def _has_verdict(
    settings: TuneSettings,
    rows: int,
    strata: Indices | None,
    groups: Indices | None,
    folds: int,
    warnings: list[JobWarning],
) -> bool:
    """Tell whether the job can have a verdict, and if not, add the reason to the `warnings`."""
    reason = (
        why_no_verdict(rows, strata, groups, folds) if settings.verdict else "it was switched off"
    )
    if reason:
        warnings.append(JobWarning(code="no_verdict", message=no_verdict(reason)))
    return not reason


def _subsample_warnings(parts: Partition, plan: Plan, sizes: Sizes) -> list[JobWarning]:
    of_all = f"of the {len(parts.roles):,} rows"
    if plan.fidelity:
        first = f"{sizes.first_rows():,} {of_all}"
        message = f"The search begins on {first}, and takes more as the time allows."
    elif (parts.roles == UNSEARCHED).any():
        message = f"The search uses {(parts.roles >= 0).sum():,} {of_all}, to save time."
    else:
        return []
    return [JobWarning(code="subsample", message=message)]


def _validation(folds: int, scored: int, task: Task, group: str | None, time: list[str]) -> str:
    """Say in words how the folds are made."""
    if time:
        text = f"{folds} folds in the order of {', '.join(map(repr, time))}"
    else:
        text = f"{folds} {'stratified' if task.n_classes else 'shuffled'} folds"
    text = f"{text} that keep each {group!r} on one side" if group else text
    return text if scored == folds else f"{scored} of {text}"
