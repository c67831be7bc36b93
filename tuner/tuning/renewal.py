"""Starting from an earlier job: taking over its settings, and making a rival of its model."""

import warnings
from typing import TypeVar

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Mask
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.models.delivered import TableClassifier
from tuner.models.metrics import Predictions
from tuner.tables.options import Kind
from tuner.tables.overlap import is_in
from tuner.tables.spelling import match_column
from tuner.tables.table import Table
from tuner.tuning.finished import FinishedJob
from tuner.tuning.problem import Problem, Rival, labelled_rows
from tuner.tuning.settings import DEFAULT_FOLDS, Budget, TuneSettings

Settings = TypeVar("Settings", bound=TuneSettings)

_MOSTLY_REPEATS = 0.5
_LEAST_CHANCE = 1e-6
"""For a class that the earlier model does not know."""


def inherited_settings(earlier: FinishedJob, given: Settings) -> Settings:
    """What is not given is as it was."""
    own: Json = given.model_dump(exclude_unset=True)
    own = {name: value for name, value in own.items() if (name, value) != ("target", None)}
    passed_over = {"name", "warm_start", "from_job", "priority"}
    if own.keys() & Budget.model_fields:
        passed_over |= {*Budget.model_fields}
    if own.get("model", earlier.setup.model) != earlier.setup.model:
        passed_over.add("space")
    if own.get("task", earlier.setup.task) != earlier.setup.task:
        raise InputError(f"The earlier job was a {earlier.setup.task}, so this must be one too.")
    if earlier.setup.folds == DEFAULT_FOLDS:  # so that a time budget may still score fewer
        passed_over.add("folds")
    names = (TuneSettings.model_fields.keys() & earlier.settings.keys()) - passed_over
    values = {name: earlier.settings[name] for name in names}
    weight = earlier.setup.weight
    unused = [weight] if weight and own.get("weight", weight) != weight else []  # not a new feature
    drop, keep = own.get("drop", []), own.get("keep", [])
    own["drop"] = [*(n for n in [*values.get("drop", []), *unused] if n not in keep), *drop]
    own["keep"] = [*(name for name in values.get("keep", []) if name not in drop), *keep]
    return type(given).model_validate(values | own | {"from_job": earlier.id})


def check_columns(earlier: FinishedJob, table: Table, settings: TuneSettings) -> TuneSettings:
    """Gives the settings without those columns to drop that only the earlier table had."""
    setup = earlier.setup
    if match_column(settings.target or "", [setup.target]) is None:
        raise InputError(f"The earlier job predicts {setup.target!r}, not {settings.target!r}.")
    now = {name: match_column(name, table.kinds) for name in setup.kinds}
    needed = [*setup.features, setup.target]
    if gone := [name for name in needed if now[name] is None]:
        raise InputError(f"The table lacks the earlier job's columns {', '.join(map(repr, gone))}.")
    named = {match_column(name, table.kinds) for name in [*settings.drop, *settings.keep]}
    named |= {match_column(settings.weight or "", table.kinds), *now.values()}
    if new := [name for name in table.kinds if name not in named]:
        raise InputError(
            f"The table has columns that the earlier job's lacked: {', '.join(map(repr, new))}. "
            "Name each with --keep or --drop."
        )
    for name in needed:
        was, kind = setup.kinds[name], table.kinds[now[name] or name]
        if _form(was) != _form(kind):
            raise InputError(
                f"Column {name!r} was read as {was} for the earlier job, and is {kind} here."
            )
    for option in ("weight", "group", "time_column"):
        column = getattr(settings, option)
        if (
            column
            and column == earlier.settings.get(option)
            and not match_column(column, table.kinds)
        ):
            raise InputError(
                f"The table lacks {column!r}, the earlier job's {option}. To do without, give "
                f"--{option.replace('_', '-')} as empty text."
            )
    is_gone = {
        n: match_column(n, setup.kinds) and not match_column(n, table.kinds) for n in settings.drop
    }
    return settings.model_copy(update={"drop": [name for name in is_gone if not is_gone[name]]})


def rival(earlier: FinishedJob, table: Table, problem: Problem, group: str | None) -> Rival:
    model, rows = earlier.model, problem.verdict_rows
    if not len(rows):
        return Rival(earlier.id, rows, None)
    frame = labelled_rows(table, problem.setup.target, problem.setup.weight).iloc[rows]
    with warnings.catch_warnings(action="ignore"):  # of new categories and the like
        typed = model.typed(frame)
    is_unseen = ~_is_seen(earlier, table, frame, typed, group)
    if not is_unseen.any():
        return Rival(earlier.id, rows[:0], None)
    if isinstance(model, TableClassifier):
        return Rival(earlier.id, rows[is_unseen], _classified(model, typed[is_unseen], problem))
    return Rival(earlier.id, rows[is_unseen], Predictions(model.predict_typed(typed[is_unseen])))


def _form(kind: Kind) -> Kind:
    """Words are taken as categories or as text by how often they repeat, which may change."""
    return "category" if kind == "text" else kind


def _is_seen(
    earlier: FinishedJob, table: Table, rows: pd.DataFrame, typed: pd.DataFrame, group: str | None
) -> Mask:
    """By its values, or by its group."""
    old, kinds = earlier.frame, earlier.setup.kinds
    now = {name: match_column(name, table.kinds) for name in kinds}
    shared = {n: m for n, m in now.items() if m and _form(kinds[n]) == _form(table.kinds[m])}
    new = pd.DataFrame({name: rows[match].array for name, match in shared.items()})
    new[list(typed.columns)] = typed.reset_index(drop=True)
    # Other columns, such as row numbers, may change. They count only if nothing else is left.
    names = list(typed.columns)
    if old[names].duplicated().mean() > _MOSTLY_REPEATS:
        names = list(shared)
    is_seen = is_in(new[names], old[names])
    if group and (name := match_column(group, shared)):
        is_seen |= is_in(new[[name]], old[[name]])
    return is_seen


def _classified(model: TableClassifier, typed: pd.DataFrame, problem: Problem) -> Predictions:
    """In the new table's classes, which may be more or fewer."""
    labels, chances = model.labelled(typed)
    assert problem.target.labels is not None
    known: Indices = model.codes_of(problem.target.labels)
    chances = np.where(known >= 0, chances[:, known], 0).clip(_LEAST_CHANCE)
    chances /= chances.sum(axis=1, keepdims=True)
    is_chosen = model.codes_of(labels)[:, None] == known
    chosen = np.where(is_chosen.any(axis=1), is_chosen.argmax(axis=1), chances.argmax(axis=1))
    return Predictions(chosen, chances)
