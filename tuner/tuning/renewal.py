"""Starting from an earlier job: taking over its settings, and making a rival of its model."""

import warnings
from typing import TypeVar

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.models.delivered import TableClassifier
from tuner.models.metrics import Predictions
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.spelling import match_column
from tuner.tables.table import Table
from tuner.tuning.finished import FinishedJob
from tuner.tuning.problem import Problem, Rival, labelled_rows
from tuner.tuning.settings import DEFAULT_FOLDS, Budget, TuneSettings

Settings = TypeVar("Settings", bound=TuneSettings)

_LEAST_CHANCE = 1e-6
"""For a class that the earlier model does not know."""


def inherited_settings(earlier: FinishedJob, given: Settings) -> Settings:
    """What is not given is as it was."""
    own: Json = given.model_dump(exclude_unset=True)
    passed_over = {"name", "warm_start", "from_job"}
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
    for name in {"drop", "keep"} & own.keys():
        other = own.get("keep" if name == "drop" else "drop", [])
        own[name] = [*(each for each in values.get(name, []) if each not in other), *own[name]]
    if "keep" in own and "drop" not in own:
        values["drop"] = [name for name in values.get("drop", []) if name not in own["keep"]]
    return type(given).model_validate(values | own | {"from_job": earlier.id})


def inherited_reading(earlier: FinishedJob, given: ReadingOptions) -> ReadingOptions:
    """How its cells are written. Its encoding and its layout belong to the old file."""
    before = earlier.file.source.options.model_dump(exclude={"encoding", "sheet", "header_line"})
    return ReadingOptions(**before | given.model_dump(exclude_defaults=True))


def check_columns(earlier: FinishedJob, table: Table, settings: TuneSettings) -> None:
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


def rival(earlier: FinishedJob, table: Table, problem: Problem, group: str | None) -> Rival:
    """A row is unseen if none of the earlier table had its values, or its group."""
    model, rows = earlier.model, problem.verdict_rows
    if not len(rows):
        return Rival(earlier.id, rows, None)
    frame = labelled_rows(table, problem.setup.target, problem.setup.weight).iloc[rows]
    old, names = earlier.frame, list(model.layout.kinds)
    with warnings.catch_warnings(action="ignore"):  # of new categories and the like
        typed = model.typed(frame)
    is_unseen = ~np.isin(_hashes(typed), _hashes(old[names]))
    if group and (old_group := match_column(group, old.columns)):
        is_unseen &= ~np.isin(_hashes(frame[[group]]), _hashes(old[[old_group]]))
    if not is_unseen.any():
        return Rival(earlier.id, rows[:0], None)
    if isinstance(model, TableClassifier):
        return Rival(earlier.id, rows[is_unseen], _classified(model, typed[is_unseen], problem))
    return Rival(earlier.id, rows[is_unseen], Predictions(model.predict_typed(typed[is_unseen])))


def _form(kind: Kind) -> Kind:
    """Words are taken as categories or as text by how often they repeat, which may change."""
    return "category" if kind == "text" else kind


def _hashes(frame: pd.DataFrame) -> Values:
    """Of each row. Numbers count to 32 bits, since a file that is saved again may round them."""
    with np.errstate(over="ignore"):
        columns = {
            name: column.astype("float32") + 0 if column.dtype.kind == "f" else column
            for name, column in frame.items()
        }
    alike = {
        name: column.astype("datetime64[us]") if column.dtype.kind == "M" else column
        for name, column in columns.items()
    }
    return pd.util.hash_pandas_object(pd.DataFrame(alike), index=False).to_numpy()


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
