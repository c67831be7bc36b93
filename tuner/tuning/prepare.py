"""The first step of a job: checking a table and its settings, and deciding what they leave open."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices
from tuner.engine.plan import Plan
from tuner.engine.values import Json
from tuner.errors import InputError, blaming, in_the_test_file
from tuner.models.delivered import check_threshold
from tuner.models.families import AUTO, family_or_own
from tuner.models.families.family import Family
from tuner.models.metrics import COST
from tuner.models.rows import Rows
from tuner.models.scorers import Scorer
from tuner.models.tasks import Task
from tuner.study.planning import chosen_seed
from tuner.tables.checks.inspection import Inspection
from tuner.tables.checks.leaks import copy_groups
from tuner.tables.reading.grid import Source
from tuner.tables.spelling import find_column, match_columns
from tuner.tables.table import Table
from tuner.tables.warnings import JobWarning
from tuner.tuning.evaluation.verdict import no_verdict
from tuner.tuning.finished import FinishedJob
from tuner.tuning.predict_time import seconds_for_members
from tuner.tuning.preparation.doubts import doubts_about_the_split
from tuner.tuning.preparation.scoring import check_metric, check_splits, metric_for
from tuner.tuning.preparation.search_plan import (
    budget_for,
    families_to_search,
    has_niches,
    plan_for,
)
from tuner.tuning.preparation.sizes import Sizes, shape_of
from tuner.tuning.preparation.splits import (
    FEWEST_ROWS_TO_HOLD_OUT,
    UNSEARCHED,
    Partition,
    complete_times,
    folds_to_search,
    groups_of,
    partition,
    second_largest,
    why_no_verdict,
)
from tuner.tuning.preparation.target import (
    choose_task,
    read_target,
    usable_rows,
    very_rare_classes,
)
from tuner.tuning.prepared import Prepared, Setup, recipe_for, restore
from tuner.tuning.renewal import check_columns, previous_model, rows_to_hold_out
from tuner.tuning.settings import (
    COLUMN_LISTS,
    COLUMN_OPTIONS,
    DEFAULT_FOLDS,
    MOST_FOLDS,
    TuneSettings,
)
from tuner.tuning.testset import read_test, with_test_rows


def prepare(
    table: Table,
    settings: TuneSettings,
    own: Family | None = None,
    earlier: FinishedJob | None = None,
    scorer: Scorer | None = None,
    test: Source | None = None,
) -> Prepared:
    """Make a job ready to run. Bad input raises here, before anything is stored or fitted.

    The settings' `model` may be the name of the user's `own` family, and their `metric` that of the
    `scorer`. The job starts from the `earlier` one's best trials, and is compared with its model.
    The rows of a `test` file are the verdict's.
    """
    with blaming("model"):
        named = None if settings.model == AUTO else family_or_own(settings.model, own)
    if earlier:
        with blaming("from_job"):
            settings = check_columns(earlier, table, settings)
    settings = _with_the_tables_names(settings, table)
    name, seed, kinds = str(settings.target), chosen_seed(settings.seed), table.kinds
    frame, warnings = usable_rows(table, name, settings.weight, settings.exposure)

    # The task and the metric.
    task_name, reason, doubt = choose_task(frame[name], kinds[name], settings, named)
    if earlier and task_name != earlier.setup.task:
        raise InputError(f"The earlier job was a {earlier.setup.task}, so this must be one too.")
    if named and len(frame) > named.row_limit:
        raise InputError(
            f"{settings.model} takes at most {named.row_limit:,} rows, since its memory grows with "
            f"their square. The table has {len(frame):,}."
        )
    with blaming("target"):
        rows, task = read_target(
            frame, name, kinds[name], task_name, settings.weight, exposure=settings.exposure
        )
        folds = _folds(rows, task, settings.folds or DEFAULT_FOLDS)
    with blaming("fold_column"):
        given = _given_folds(frame, settings) if settings.fold_column else None
        folds = folds if given is None else int(given.max()) + 1
    with blaming("metric"):
        default = task.usual_metrics(rows)[0] if settings.costs is None else COST
        metric = metric_for(settings.metric or default, settings.costs, task, rows, scorer)
        check_metric(metric, task, rows)
    with blaming("threshold"):
        if settings.threshold is not None:
            check_threshold(settings.threshold, task.n_classes)
    warnings += filter(None, [doubt, very_rare_classes(name, rows, task)])

    # The columns and the families.
    never = {name, settings.exposure}
    apart = {settings.weight, settings.fold_column} - {*settings.keep} | never
    others = {column: kind for column, kind in kinds.items() if column not in apart}
    inspection = Inspection(frame, others, rows.y, task.n_classes > 0)
    features = _features(inspection, settings, table, warnings)
    _check_directions(settings, table, task, features)
    recipe = recipe_for(settings, {each: kinds[each] for each in features}, task, metric, seed, own)
    families, left_out = families_to_search(settings, recipe)
    warnings += left_out

    # The splits, and how much of them a fit can take on.
    shape, is_auto = shape_of(rows, recipe, metric), named is None
    usual = named or family_or_own("boosting", own)
    sizes = Sizes(usual, is_auto, shape, budget_for(settings, usual, shape), has_niches(settings))
    time = inspection.times.including(settings.time_column) if settings.time_column else []
    split_by = next(filter(vars(settings).get, ["fold_column", "time_column", "group", "target"]))
    with blaming(split_by):
        times = complete_times(inspection.times.order(time), time[0]) if time else None
        groups, strata = _groups(frame, features, settings, warnings), task.strata(rows)
        sets_aside = not test and _has_verdict(settings, len(rows), strata, groups, folds, warnings)
        holds_out, held_out = sets_aside and len(rows) >= FEWEST_ROWS_TO_HOLD_OUT, None
        if holds_out and given is not None:
            folds = folds_to_search(given)
            held_out = given >= folds
        elif earlier and holds_out and not time:
            held_out = rows_to_hold_out(earlier, table, frame, strata, groups, seed)
        most = sizes.most_searched()
        parts = partition(
            len(rows), strata, groups, times, folds, holds_out, most, seed, held_out, given
        )
    is_nested, splits = sets_aside and not holds_out, parts.splits()
    scores_all = settings.folds or settings.fold_column or is_nested
    sizes = sizes.on(splits if scores_all else sizes.scored_folds(strata, splits))
    inherited = earlier.best_settings if earlier else []
    plan = plan_for(settings, families, sizes, seed, metric.direction, inherited)
    warnings += _subsample_warnings(parts, plan, sizes)
    named_groups = groups if settings.group else None
    doubts = []
    if given is None:  # the user's own folds may well allow for times and entities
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
        direction=metric.direction,
        **settings.model_dump(include={"costs", "increasing", "decreasing", "predict_seconds"}),
        kinds=kinds,
        features=features,
        folds=folds,
        validation=_validation(folds, sizes.folds, task, settings, time),
        racing=settings.racing,
        trial_timeout=settings.trial_timeout,
        is_nested=is_nested,
        has_test=test is not None,
        doubts={doubt.code: doubt.columns for doubt in reversed(doubts)},  # the first of each
        blends=settings.blend and is_auto,
        scored_folds=None if sizes.folds == folds else sizes.folds,
        most_scored_rows=sizes.most_scored(strata),
        threshold=settings.threshold,
        label_spellings=table.spellings.get(name, {}) if task.n_classes else {},
    )
    prepared = restore(table, setup, parts, plan, own, scorer)
    with blaming(split_by):
        held_folds = filter(None, [parts.verdict_split()]) if settings.fold_column else []
        check_splits(metric, task, rows, [*prepared.folds, *held_folds])
    if settings.predict_seconds:
        with blaming("predict_seconds"):
            setup.members_seconds = seconds_for_members(prepared, settings.predict_seconds)
    prepared = replace(prepared, warnings=[*warnings, *doubts, *swarm_warnings(plan)])
    return judged_by(prepared, table, test, earlier)


def judged_by(
    prepared: Prepared, table: Table, test: Source | None, earlier: FinishedJob | None
) -> Prepared:
    """Add to a job the rows of any `test` file, and any `earlier` model's predictions."""
    if test:
        setup = prepared.setup
        needed = [setup.target, setup.weight, setup.group]
        needed += prepared.time_columns if setup.time_column else []
        needed += match_columns(earlier.model.layout.kinds if earlier else [], table.kinds).values()
        with in_the_test_file():
            test_table = read_test(test, table, prepared.layout, list(filter(None, needed)))
            prepared, table = with_test_rows(prepared, table, test_table), test_table
    previous = previous_model(earlier, table, prepared) if earlier else None
    return replace(prepared, previous=previous)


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
    lists = {
        each: [column(each, name) for name in getattr(settings, each)] for each in COLUMN_LISTS
    }
    return settings.model_copy(update=names | lists | {"target": target})


def _no_features(settings: TuneSettings) -> set[str | None]:
    """Return the columns that are dropped, or have another role and are not kept as well."""
    roles = {settings.weight, settings.fold_column, settings.group} - {*settings.keep}
    return {*roles, *settings.drop, settings.target, settings.exposure}


def _check_directions(
    settings: TuneSettings, table: Table, task: Task, features: list[str]
) -> None:
    """Refuse a rule that the prediction must rise or fall, where that has no meaning."""
    for option in ("increasing", "decreasing"):
        for name in getattr(settings, option):
            with blaming(option):
                if task.n_classes > 2:
                    raise InputError(
                        f"--{option} is for amounts or two classes, and there are "
                        f"{task.n_classes}. If they are ratings, tune them as a regression."
                    )
                if name in settings.increasing and name in settings.decreasing:
                    raise InputError(f"{name!r} cannot be both increasing and decreasing.")
                if name in _no_features(settings):
                    raise InputError(f"{name!r} is no feature, so it cannot be {option}.")
                if (kind := table.kinds[name]) != "number":
                    raise InputError(
                        f"Only a column of numbers can be {option}, and {name!r} is of the kind "
                        f"{kind}. Write it as numbers in the order that you mean."
                    )
                if name not in features:
                    raise InputError(
                        f"The checks leave {name!r} out, so it cannot be {option}. "
                        "--keep restores a column."
                    )


def _folds(rows: Rows, task: Task, asked: int) -> int:
    """Every fold needs two rows, and for classes rows of two classes."""
    if task.n_classes:
        return min(asked, second_largest(rows.y))
    if len(rows) < 2 * asked:
        raise InputError(f"{len(rows)} rows with a target are too few for {asked} folds.")
    return asked


def _given_folds(frame: pd.DataFrame, settings: TuneSettings) -> Indices:
    """Number the user's own folds from 0, in the order of their names."""
    name = settings.fold_column
    for option in filter(vars(settings).get, ["folds", "time_column"]):
        raise InputError(
            f"The folds are those of {name!r}, so --{option.replace('_', '-')} cannot choose them. "
            "Give either that or --fold-column."
        )
    folds = frame[name]
    if folds.dtype.kind == "O":  # so that fold10 comes after fold9
        folds = folds.astype("str").str.replace(r"\d+", lambda m: m[0].zfill(20), regex=True)
    codes, names = pd.factorize(folds, sort=True)
    if gaps := (codes < 0).sum():
        raise InputError(f"Rows with no {name!r}: {gaps}. Give each row a fold.")
    if len(names) < 2:
        raise InputError(f"{name!r} has only one fold. It takes two to fit and to score a model.")
    if len(names) > MOST_FOLDS:
        raise InputError(
            f"{name!r} has {len(names):,} folds, and the most is {MOST_FOLDS}. To keep the rows of "
            "each value together, name it with --group instead."
        )
    if settings.group:
        folds_of_each = pd.Series(codes).groupby(groups_of(frame[settings.group])).nunique()
        if cut := (folds_of_each > 1).sum():
            raise InputError(
                f"{cut:,} values of {settings.group!r} are in several folds of {name!r}, so the "
                "groups cannot stay together. Correct the folds, or leave out --group."
            )
    return codes


def _features(
    inspection: Inspection, settings: TuneSettings, table: Table, warnings: list[JobWarning]
) -> list[str]:
    """Choose the columns to predict from, and add what the checks found to the `warnings`."""
    keep, drop, group = settings.keep, settings.drop, settings.group
    # The model will meet groups that it has never seen, so their names can teach it nothing.
    wanted = {*inspection.usable, *keep} - _no_features(settings)
    features = [name for name in table.kinds if name in wanted]
    left_out = list(inspection.left_out(named={*keep, *drop, *filter(None, [group])}))
    if not features:
        reasons = "".join(f" {warning.message}" for warning in left_out)
        raise InputError(f"No column is left to predict {settings.target!r} from.{reasons}")
    warnings += [*left_out, *inspection.suspicious(features)]
    return features


def _groups(
    frame: pd.DataFrame, features: list[str], settings: TuneSettings, warnings: list[JobWarning]
) -> Indices | None:
    """Number the sets of rows that no split may come between: the user's groups, or else copies."""
    if settings.group:
        return groups_of(frame[settings.group])
    groups = None if settings.time_column else copy_groups(frame[features])
    if groups is None:
        return None
    if settings.fold_column:
        folds_of_each = frame[settings.fold_column].groupby(groups).transform("nunique")
        if apart := (folds_of_each > 1).sum():
            message = (
                f"{apart} rows have a copy in another of your folds, which flatters the scores."
            )
            warnings.append(JobWarning(code="copies", message=message))
        return None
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
    if settings.fold_column and settings.verdict and folds < 3:
        reason = "two folds are too few to set one aside, so give a third or a file as --test"
    if reason:
        warnings.append(JobWarning(code="no_verdict", message=no_verdict(reason)))
    return not reason


def _subsample_warnings(parts: Partition, plan: Plan, sizes: Sizes) -> list[JobWarning]:
    of_all = f"of the {len(parts.roles):,} rows"
    if plan.fidelity:
        first = f"{sizes.first_rows():,} {of_all}"
        message = f"The search begins on {first}, and takes more as its budget allows."
    elif (parts.roles == UNSEARCHED).any():
        message = f"The search uses {(parts.roles >= 0).sum():,} {of_all}, to save time."
    else:
        return []
    return [JobWarning(code="subsample", message=message)]


def _validation(
    folds: int, scored: int, task: Task, settings: TuneSettings, time: list[str]
) -> str:
    """Say in words how the folds are made."""
    group = settings.group
    if settings.fold_column:
        text = f"{folds} of your own folds in {settings.fold_column!r}"
    elif time:
        text = f"{folds} folds in the order of {', '.join(map(repr, time))}"
    else:
        text = f"{folds} {'stratified' if task.n_classes else 'shuffled'} folds"
    text = f"{text} that keep each {group!r} on one side" if group else text
    return text if scored == folds else f"{scored} of {text}"
