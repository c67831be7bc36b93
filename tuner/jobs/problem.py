"""A table and a job's settings, checked and turned into what cross-validation needs."""

from dataclasses import dataclass

import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

from tuner.errors import InputError
from tuner.evaluation.folds import Split
from tuner.jobs.settings import TuneSettings
from tuner.jobs.views import JobWarning
from tuner.models import metrics
from tuner.models.catalogue import check_model_name
from tuner.models.recipe import Recipe
from tuner.models.target import Target, read_target
from tuner.tables.spelling import find_column
from tuner.tables.table import Table


@dataclass
class Problem:
    X: pd.DataFrame
    target: Target
    recipe: Recipe
    splits: list[Split]
    validation: str
    warnings: list[JobWarning]


def frame_problem(table: Table, settings: TuneSettings, seed: int) -> Problem:
    check_model_name(settings.model)
    name = find_column(settings.target, table.kinds, "target")
    left_out = {name} | {find_column(column, table.kinds) for column in settings.drop}
    warnings = [JobWarning(code="reading", message=note) for note in table.notes]

    has_target = table.frame[name].notna()
    frame = table.frame[has_target].reset_index(drop=True)
    if unlabelled := len(table.frame) - len(frame):
        message = f"{unlabelled} of {len(table.frame)} rows have no {name!r} and were left out."
        warnings.append(JobWarning(code="missing_target", message=message, columns=[name]))

    task = settings.task or (metrics.task_of(settings.metric) if settings.metric else None)
    if task == "regression" and table.kinds[name] != "number":
        task = settings.task  # so that the error is about the metric, if that was the slip
    target = read_target(frame[name], table.kinds[name], task, settings.folds)
    metric = settings.metric or metrics.default_metric(target.task, target.y)
    metrics.check_metric(metric, target.task, target.y)

    kinds = {column: kind for column, kind in table.kinds.items() if column not in left_out}
    if empty := [column for column in kinds if frame[column].isna().all()]:
        message = f"Left out, as they have no values: {', '.join(empty)}."
        warnings.append(JobWarning(code="constant", message=message, columns=empty))
        kinds = {column: kind for column, kind in kinds.items() if column not in empty}
    if not kinds:
        raise InputError(f"No column is left to predict {name!r} from.")

    is_stratified = target.task == "classification"
    splitter = (StratifiedKFold if is_stratified else KFold)(
        settings.folds, shuffle=True, random_state=seed
    )
    validation = f"{settings.folds} {'stratified' if is_stratified else 'shuffled'} folds"
    recipe = Recipe(settings.model, target.task, metric, kinds, seed)
    splits = list(splitter.split(frame, target.y))
    return Problem(frame[list(kinds)], target, recipe, splits, validation, warnings)
