"""Starting from an earlier job: taking over its settings, and choosing rows to compare on."""

import math
import warnings
from typing import TypeVar

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Mask, Split
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.metrics import COST
from tuner.models.predictions import Predictions
from tuner.models.tasks import Classification, Task
from tuner.tables.options import Kind
from tuner.tables.overlap import is_in
from tuner.tables.spelling import match_column
from tuner.tables.table import Table
from tuner.tuning.finished import FinishedJob
from tuner.tuning.preparation.splits import in_order, random_fifths, scored_rows
from tuner.tuning.prepared import Prepared, PreviousModel
from tuner.tuning.settings import COLUMN_OPTIONS, DEFAULT_FOLDS, Budget, TuneSettings

Settings = TypeVar("Settings", bound=TuneSettings)

FEWEST_UNSEEN_ROWS = 10
_NO_FEATURES = "weight", "exposure", "fold_column"
_ROWS_TO_COMPARE_ON = 300
"""Once the comparison has so many, further fits are not worth their time."""
_MOST_ROWS_FOR_FIVE_FITS = 20_000
_PERIODS, _SHORTER_PERIODS = 3, 10
_HELD_OUT_SHARES = 0.1, 0.3
_MOSTLY_REPEATS = 0.5
_LEAST_CHANCE = 1e-6
"""The probability of a class that the earlier model does not know."""


def inherited_settings(earlier: FinishedJob, given: Settings) -> Settings:
    """Fill in the settings that are not `given` from the earlier job."""
    own: Json = given.model_dump(exclude_unset=True)
    own = {name: value for name, value in own.items() if (name, value) != ("target", None)}
    passed_over = {"name", "warm_start", "from_job", "priority"}
    if own.keys() & Budget.model_fields:
        passed_over |= {*Budget.model_fields}
    if own.get("model", earlier.setup.model) != earlier.setup.model:
        passed_over.add("space")
    if own.keys() & {"metric", "costs"}:  # either replaces the other
        passed_over |= {"metric", "costs", "threshold"} - (
            {"costs"} if own.get("metric") == COST else set()
        )
    if own.get("task", earlier.setup.task) != earlier.setup.task:
        raise InputError(f"The earlier job was a {earlier.setup.task}, so this must be one too.")
    if earlier.setup.folds == DEFAULT_FOLDS:  # so that a time budget may still score fewer
        passed_over.add("folds")
    if earlier.setup.fold_column or own.get("fold_column"):
        passed_over.add("folds")
    names = (TuneSettings.model_fields.keys() & earlier.settings.keys()) - passed_over
    values = {name: earlier.settings[name] for name in names}
    roles = {option: getattr(earlier.setup, option) for option in _NO_FEATURES}
    # A column that no longer has such a role does not become a feature.
    unused = [name for option, name in roles.items() if name and own.get(option, name) != name]
    drop, keep = own.get("drop", []), own.get("keep", [])
    own["drop"] = [*(n for n in [*values.get("drop", []), *unused] if n not in keep), *drop]
    own["keep"] = [*(name for name in values.get("keep", []) if name not in drop), *keep]
    return type(given).model_validate(values | own | {"from_job": earlier.id})


def check_columns(earlier: FinishedJob, table: Table, settings: TuneSettings) -> TuneSettings:
    """Refuse a table unlike the earlier one. Return the settings without drops that it lacks."""
    setup = earlier.setup
    if match_column(settings.target or "", [setup.target]) is None:
        raise InputError(f"The earlier job predicts {setup.target!r}, not {settings.target!r}.")
    now = {name: match_column(name, table.kinds) for name in setup.kinds}
    needed = [*setup.features, setup.target]
    if gone := [name for name in needed if now[name] is None]:
        raise InputError(f"The table lacks the earlier job's columns {', '.join(map(repr, gone))}.")
    named = {match_column(name, table.kinds) for name in [*settings.drop, *settings.keep]}
    named |= {match_column(getattr(settings, each) or "", table.kinds) for each in _NO_FEATURES}
    named |= {*now.values()}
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
    for option in COLUMN_OPTIONS:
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


def rows_to_hold_out(
    earlier: FinishedJob,
    table: Table,
    frame: pd.DataFrame,
    classes: Indices | None,
    groups: Indices | None,
    seed: int,
) -> Mask | None:
    """Choose rows for the verdict on which the inherited settings were not chosen.

    They are the earlier verdict's and a fifth of the new ones. None if that is not about a fifth.
    """
    typed, searched = _typed(earlier, frame), earlier.frame.drop(earlier.held_out)
    is_seen, is_searched = (
        _is_among(old, earlier, table, frame, typed, None) for old in (earlier.frame, searched)
    )
    if groups is not None:
        is_seen, is_searched = (np.isin(groups, groups[each]) for each in (is_seen, is_searched))
    if not is_seen.any():
        return None
    is_held, new = is_seen & ~is_searched, np.flatnonzero(~is_seen)
    if len(new) >= FEWEST_UNSEEN_ROWS:
        is_held[new] = random_fifths(new, classes, groups, seed) == 0
    return is_held if _HELD_OUT_SHARES[0] <= is_held.mean() <= _HELD_OUT_SHARES[1] else None


def previous_model(earlier: FinishedJob, table: Table, prepared: Prepared) -> PreviousModel:
    """Choose the rows to compare the two models on, and let the earlier one predict them.

    They come from the `table`, which for a job with a test file is that.
    """
    model, setup = earlier.model, prepared.setup
    if not len(prepared.verdict_rows):
        return PreviousModel(earlier.id)
    frame = setup.rows_of(table)
    typed = _typed(earlier, frame)
    # In time order, what is new is the later rows, also those of a group that it knows.
    group = None if setup.time_column else setup.group
    is_new = ~_is_among(earlier.frame, earlier, table, frame, typed, group)
    if prepared.test:
        is_new &= ~prepared.test.is_copy
    if is_new.sum() < FEWEST_UNSEEN_ROWS:
        return PreviousModel(earlier.id, unseen=int(is_new.sum()))
    if prepared.test:
        new = (np.arange(len(prepared.rows)), prepared.verdict_rows[is_new])
        predictions = predictions_of(model, typed[is_new], prepared.task)
        return PreviousModel(earlier.id, [new], predictions, unseen=int(is_new.sum()))
    later = _later_rows(prepared, is_new)
    in_time = _splits_in_time(
        prepared, later, has_old_rows=(~is_new).sum() >= len(earlier.frame) / 2
    )
    splits = [
        prepared.to_judge_by(split) for split in in_time or _shuffled_splits(prepared, is_new)
    ]
    predictions = predictions_of(model, typed.iloc[scored_rows(splits)], prepared.task)
    return PreviousModel(
        earlier.id,
        splits,
        predictions,
        bool(in_time),
        int(is_new.sum()),
        is_one_period=len(later) > 0 and not in_time,
    )


def _later_rows(prepared: Prepared, is_new: Mask) -> Indices:
    """Return the new rows that are later than all the old ones, unless most are not."""
    if (times := prepared.rows.times) is None:
        return np.empty(0, np.intp)
    later = np.flatnonzero(is_new & (times > np.nanmax(times[~is_new], initial=-1)))
    return later if 2 * len(later) >= is_new.sum() else later[:0]


def _splits_in_time(prepared: Prepared, later: Indices, has_old_rows: bool) -> list[Split]:
    """Cut the later rows into periods, and score each of the last two with a fit on all before it.

    So the new model has what the old one had, and something of the new rows, as the delivered model
    does. A table without the old rows gets shorter periods, so that the fits have most of its rows.
    """
    if (times := prepared.rows.times) is None:
        return []
    periods = in_order(times[later], _PERIODS if has_old_rows else _SHORTER_PERIODS)
    tests = [later[periods == period] for period in np.unique(periods)[1:][-2:]]
    if sum(map(len, tests)) < FEWEST_UNSEEN_ROWS:
        return []
    return [(np.flatnonzero(times < times[test].min()), test) for test in tests]


def _shuffled_splits(prepared: Prepared, is_new: Mask) -> list[Split]:
    """Score a fifth of the new rows at a time, with a model of all the table's other rows."""
    new, groups = np.flatnonzero(is_new), prepared.partition.groups
    held = np.intersect1d(new, prepared.verdict_rows)
    tests = [held]
    if prepared.setup.is_nested or len(held) < _ROWS_TO_COMPARE_ON:
        units = groups if len(groups) else None
        fifths = random_fifths(new, prepared.strata, units, prepared.plan.seed)
        most = 5 if len(is_new) <= _MOST_ROWS_FOR_FIVE_FITS else 2
        count = min(most, math.ceil(5 * _ROWS_TO_COMPARE_ON / len(new)), fifths.max() + 1)
        tests = [new[fifths == fifth] for fifth in range(count)]
    return [(np.setdiff1d(np.arange(len(is_new)), test), test) for test in tests]


def _typed(earlier: FinishedJob, frame: pd.DataFrame) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # of new categories and the like
        return earlier.model.typed(frame)


def _form(kind: Kind) -> Kind:
    """Words are taken as categories or as text by how often they repeat, which may change."""
    return "category" if kind == "text" else kind


def _is_among(
    old: pd.DataFrame,
    earlier: FinishedJob,
    table: Table,
    rows: pd.DataFrame,
    typed: pd.DataFrame,
    group: str | None,
) -> Mask:
    """Tell for each row whether it is among the `old` rows, by its values or its group."""
    kinds = earlier.setup.kinds
    now = {name: match_column(name, table.kinds) for name in kinds}
    shared = {n: m for n, m in now.items() if m and _form(kinds[n]) == _form(table.kinds[m])}
    new = pd.DataFrame({name: rows[match].array for name, match in shared.items()})
    new[list(typed.columns)] = typed.reset_index(drop=True)
    # Other columns, such as row numbers, may change. They count only if nothing else is left.
    names = list(typed.columns)
    if earlier.frame[names].duplicated().mean() <= _MOSTLY_REPEATS:
        is_seen = is_in(new[names], old[names])
    else:
        names = list(shared)
        still_repeat = earlier.frame[names].duplicated().mean() > _MOSTLY_REPEATS
        is_seen = (_is_among_repeats if still_repeat else is_in)(new[names], old[names])
    if group and (name := match_column(group, shared)):
        is_seen |= is_in(new[[name]], old[[name]])
    return is_seen


def _is_among_repeats(new: pd.DataFrame, old: pd.DataFrame) -> Mask:
    """Match rows of few different values by how often each occurs, since equal ones prove nothing.

    Unless the new table has every old row, none of its rows is taken for an old one.
    """
    both = pd.concat([new, old], ignore_index=True)
    kinds = both.groupby(list(both), dropna=False, observed=True).ngroup().to_numpy()
    ours, theirs = kinds[: len(new)], kinds[len(new) :]
    now, before = (np.bincount(each, minlength=kinds.max() + 1) for each in (ours, theirs))
    occurrence = pd.Series(ours).groupby(ours).cumcount().to_numpy()
    return np.asarray((occurrence < before[ours]) & (now >= before).all())


def predictions_of(
    model: TableClassifier | TableRegressor, typed: pd.DataFrame, task: Task
) -> Predictions:
    """Predict typed rows in a task's classes, which may be more or fewer than the model's."""
    if isinstance(model, TableRegressor):
        return Predictions(model.predict_typed(typed))
    labels, chances = model.labelled(typed)
    assert isinstance(task, Classification)
    known: Indices = model.codes_of(task.labels)
    chances = np.where(known >= 0, chances[:, known], 0)
    if sorted(known) != list(range(len(model.classes_))):
        chances = chances.clip(_LEAST_CHANCE)
        chances /= chances.sum(axis=1, keepdims=True)
    is_chosen = model.codes_of(labels)[:, None] == known
    chosen = np.where(is_chosen.any(axis=1), is_chosen.argmax(axis=1), chances.argmax(axis=1))
    return Predictions(chosen, chances)
