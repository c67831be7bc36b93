"""The user's own test file: reading it as the training table was, and adding its rows to a job."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Mask, Values
from tuner.errors import InputError, in_the_test_file
from tuner.models.delivered import label_codes
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.tasks import Classification
from tuner.tables.checks.times import Times
from tuner.tables.conform import Layout
from tuner.tables.overlap import is_in
from tuner.tables.reading.grid import Source
from tuner.tables.spelling import find_column, match_columns
from tuner.tables.table import Table, read_filled_rows, read_table
from tuner.tables.warnings import JobWarning
from tuner.tuning.preparation.scoring import check_metric
from tuner.tuning.preparation.splits import complete_times, groups_of
from tuner.tuning.preparation.target import amounts_of, usable_rows, weights_of
from tuner.tuning.prepared import Prepared, TestSet, steps_in_time
from tuner.utils.rounding import rows_have

_FEWEST_ROWS = 10
_MOST_CLASSES_NAMED = 5


def read_test(source: Source, training: Table, layout: Layout, others: Collection[str]) -> Table:
    """Type the columns of a model's `layout`, and those `others`, as in the `training` table.

    The notes tell of gaps and new categories only in the model's own columns.
    """
    whole = Layout.of(training, list(dict.fromkeys([*layout.kinds, *others])))
    grid, positions = read_filled_rows(source, whole.categories)
    found = match_columns(whole.kinds, grid.header)
    if lacking := [name for name in whole.kinds if name not in found]:
        columns = f"column{'s' * (len(lacking) > 1)} {', '.join(map(repr, lacking))}"
        raise InputError(f"It lacks the training table's {columns}.")
    both = replace(layout, kinds=whole.kinds, categories=whole.categories)
    test = both.conform(grid, source.options)
    unused = whole.kinds.keys() - layout.kinds
    of_no_concern = tuple(f"Column {name!r} has a category that" for name in unused)
    notes = [note for note in test.notes if not note.startswith(of_no_concern)]
    return replace(test, notes=notes, positions=positions)


def read_test_column(source: Source, training: Table, features: list[str], column: str) -> Table:
    """Read a test file's `features` and one more column, which the training table may lack."""
    header = read_filled_rows(source, {})[0].header
    name = find_column(column, header)
    with in_the_test_file():
        known = match_columns([name], training.kinds).values()
        test = read_test(source, training, Layout.of(training, features), known)
        if known:
            return test
        others = [each for each in header if each != name]
        options = source.options.model_copy(update={"category": others})
        own = read_table(replace(source, options=options))
        return replace(test, frame=test.frame.join(own.frame[name]))


def with_test_rows(prepared: Prepared, training: Table, test: Table) -> Prepared:
    """Return the job with the usable rows of a test table as those of its verdict.

    Its own `rows`, task, layout and splits stay as they are, so its model cannot depend on them.
    """
    setup, own = prepared.setup, prepared.rows
    frame, warnings = usable_rows(test, setup.target, setup.weight, setup.exposure)
    if len(frame) < _FEWEST_ROWS:
        raise InputError(
            f"A verdict takes {_FEWEST_ROWS} rows that have a {setup.target!r}, and it has "
            f"{len(frame)}. To predict rows without one, use the model."
        )
    rows = Rows(frame, _targets(prepared, frame[setup.target]))
    if setup.weight:
        rows = replace(rows, weights=weights_of(frame[setup.weight]))
    if setup.exposure:
        rows = replace(rows, exposure=frame[setup.exposure].to_numpy(float))
    _check_scorable(prepared, rows)

    old = setup.rows_of(training)[list(frame)]
    # The test's categories are the training table's, followed by any new ones.
    categories = {
        name: frame[name].dtype for name, kind in test.kinds.items() if kind == "category"
    }
    both = pd.concat([old.astype(categories), frame], ignore_index=True)
    arrays = {
        name: np.concatenate([vars(own)[name], values])
        for name, values in vars(rows).items()
        if type(values) is np.ndarray
    }
    joined = Rows(both[setup.features], **arrays)
    if setup.entity_column in both:
        joined = replace(joined, entities=groups_of(both[setup.entity_column]))
    if setup.time_column:
        order = Times(both, test.kinds).order(prepared.time_columns)
        complete_times(order, setup.time_column)
        joined = replace(joined, times=steps_in_time(order))

    compared = [*setup.features, setup.target]
    is_copy, copies = _copies(frame[compared], old[compared])
    warnings = [
        each.model_copy(update={"message": f"In the test file: {each.message}"})
        for each in warnings
    ]
    return replace(
        prepared,
        test=TestSet(joined, is_copy),
        file_positions=np.r_[prepared.file_positions, setup.positions_in(test)],
        warnings=[*prepared.warnings, *warnings, *copies, *_other_overlaps(prepared, joined)],
    )


def _targets(prepared: Prepared, cells: pd.Series) -> Values:
    """Return the amounts, or the index of each row's class among the training table's."""
    if not isinstance(prepared.task, Classification):
        return amounts_of(cells)
    codes = label_codes(cells, prepared.task.labels)
    if len(unknown := cells[codes < 0]):
        shown = unknown.unique()[:_MOST_CLASSES_NAMED]
        named = (f"{each:g}" if isinstance(each, float) else repr(each[:60]) for each in shown)
        raise InputError(
            f"{rows_have(len(unknown))} a {cells.name!r} that no training row has, so no model can "
            f"predict it: {', '.join(named)}. Correct or remove them, or train on some such rows."
        )
    return codes


def _check_scorable(prepared: Prepared, rows: Rows) -> None:
    metric, task = prepared.metric, prepared.task
    check_metric(metric, task, rows)
    if not np.isfinite(metric.merit(rows, Predictions.guess(rows.y, task.n_classes, len(rows)))):
        raise InputError(
            f"The metric {metric.name!r} is undefined on its rows, which may all have one target."
        )


def _copies(test: pd.DataFrame, training: pd.DataFrame) -> tuple[Mask, list[JobWarning]]:
    """Count the test rows that are training rows too, and mark them unless that may be chance."""
    if not (is_copy := is_in(test, training, allows_a_change=False)).any():
        return is_copy, []
    message = f"{is_copy.sum():,} of the {len(test):,} test rows are also in the training table"
    if is_copy.mean() > 2 * training.duplicated(keep=False).mean():
        message += ", so the verdict flatters the model. Remove them from one of the two."
    else:
        message += ". That may be chance, since its own rows repeat about as often."
        is_copy[:] = False
    return is_copy, [JobWarning(code="test_overlap", message=message)]


def _other_overlaps(prepared: Prepared, joined: Rows) -> Iterator[JobWarning]:
    """Warn of test rows that are not as new as the user's group or time column asks."""
    setup, first = prepared.setup, len(prepared.rows)
    found = []
    if setup.group and (groups := joined.entities) is not None:
        known = np.isin(groups[first:], groups[:first])
        found.append((known, setup.group, "have a {!r} that the training table has too"))
    if setup.time_column and (times := joined.times) is not None:
        early = times[first:] <= times[:first].max()
        found.append((early, setup.time_column, "are no later by {!r} than the last training row"))
    for is_such, name, words in found:
        if count := is_such.sum():
            message = (
                f"{count:,} of the {len(is_such):,} test rows {words.format(name)}, so the verdict "
                "may flatter the model."
            )
            yield JobWarning(code="test_overlap", message=message, columns=[name])
