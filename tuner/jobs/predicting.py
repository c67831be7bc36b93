"""Predictions from a job's model, as the command line and REST give them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import to_json

from tuner.engine.arrays import Values
from tuner.errors import InputError, describe
from tuner.jobs.capped_reading import read_capped
from tuner.jobs.limits import Limits
from tuner.jobs.views import Predictions
from tuner.models.delivered import TableClassifier, TableRegressor, check_threshold
from tuner.models.reasons import NO_BACKGROUND, share_columns
from tuner.tables import reading
from tuner.tables.columns.texts import TEXT
from tuner.tables.conform import Conformer, Layout
from tuner.tables.export import csv_lines, to_csv
from tuner.tables.frames import JsonRows, grid_of_rows, keys_of
from tuner.tables.options import ReadingOptions
from tuner.tables.outline import Outline
from tuner.tables.reading.grid import Grid, Source, as_arrow, in_batches_of
from tuner.tables.spelling import match_columns
from tuner.tables.table import read_grid

_BATCH_CELLS, _FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 1_000_000, 2000, 50_000
_NUMBERS_AT_ONCE = 100_000

Outputs = dict[str, Values]
"""The fields of `Predictions` that have an entry for each row."""


class LoadedModel(NamedTuple):
    """A model in memory, with its job's notes on it and about how many bytes it takes."""

    model: TableClassifier | TableRegressor
    notes: list[str]
    size: int


class Prediction:
    """A model's predictions for some rows, made a batch at a time when they are first asked for.

    The rows are checked at once, so a fault in any line is raised before a prediction is given.
    Of a file on disk only one batch is in memory at a time. The `limits` hold for the rows, for
    the work of explaining them and for the size of the reply.
    """

    def __init__(
        self,
        loaded: LoadedModel,
        rows: Source | JsonRows,
        threshold: float | None = None,
        interval: float | None = None,
        limits: Limits | None = None,
        explain: bool = False,
        label: str | None = None,
    ) -> None:
        if label is not None and not explain:
            raise InputError("A label names the class to explain, so ask for `explain` too.")
        _check_options(loaded.model, threshold, interval)
        self._loaded, self._rows = loaded, rows
        self._threshold, self._level = threshold, interval
        self._explains, self._label = explain, label
        layout = loaded.model.layout
        self._added = _added_columns(loaded.model, interval)
        if explain:
            self._added += share_columns(layout)
        self._outputs: list[Outputs] | None = None
        if isinstance(rows, Source):
            table = _read_file(rows, layout, limits)
            count = len(table.lines) if isinstance(table, Grid) else table.rows
            columns, options = len(table.header), rows.options
        else:
            self._keys = keys_of(rows)
            count, columns, options = len(rows), len(self._keys), ReadingOptions()
            if limits:
                limits.check_size(count, columns)
            # Rows with differing keys imply far more cells than they hold, so make only the needed.
            needed = match_columns(layout.kinds, self._keys).values()
            table = grid_of_rows(rows, {name: self._keys[name] for name in needed})
        self._table = table
        if limits:
            limits.check("explained_cells", count * len(layout.kinds) if explain else None)
            longest_label = max(map(len, self._added))  # or a little more
            limits.check_unpacked(count * (8 * len(self._added) + longest_label))
        # A batch is as long in memory as on disk, since a model's last digits can depend on it.
        fitting = _BATCH_CELLS // (columns + len(self._added))
        self._batch_rows = min(
            _MOST_BATCH_ROWS, loaded.model.batch_rows_, max(_FEWEST_BATCH_ROWS, fitting)
        )
        self._conformer = Conformer(layout, options)
        if count > self._batch_rows:
            self._conformer.settle(list(self._batches()) if isinstance(table, Grid) else table)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the rows. It is complete once all are predicted."""
        lacks_background = self._explains and self._loaded.model.background_ is None
        return self._conformer.notes() + self._loaded.notes + [NO_BACKGROUND] * lacks_background

    def outputs(self) -> list[Outputs]:
        """Predict every batch, and keep the arrays for whichever forms are asked for later."""
        if self._outputs is None:
            self._outputs = list(map(self._predict, self._batches()))
        return self._outputs

    def view(self) -> Predictions:
        """Return all the predictions as the REST API does."""
        batches = self.outputs()
        return self._view(
            {name: [each for b in batches for each in b[name].tolist()] for name in batches[0]}
        )

    def json_parts(self) -> Iterator[bytes]:
        """Yield the JSON of `view` in parts, without ever holding all of it."""
        batches = self.outputs()
        yield b"{"
        for name in batches[0]:
            separator = b'"%b":[' % name.encode()
            for values in (batch[name] for batch in batches):
                for part in np.array_split(values, 1 + values.size // _NUMBERS_AT_ONCE):
                    yield separator + to_json(part.tolist(), inf_nan_mode="null")[1:-1]
                    separator = b","
            yield b"],"
        yield self._view({"predictions": []}).model_dump_json(exclude=set(batches[0])).encode()[1:]

    def csv_parts(self) -> Iterator[str]:
        """Yield CSV with the rows' own columns, the prediction and whatever else was asked for.

        Unless the outputs are kept already, it keeps none, and so must be the last form asked for.
        """
        for number, grid in enumerate(self._batches()):
            outputs = self._outputs[number] if self._outputs else self._predict(grid)
            if not isinstance(self._rows, Source):  # its grid has only the model's columns
                start = number * self._batch_rows
                grid = grid_of_rows(self._rows[start : start + self._batch_rows], self._keys)
            if number == 0:
                own = [f"input_{name}" if name in self._added else name for name in grid.header]
                yield to_csv([*own, *self._added], [])
            added = [part for each in outputs.values() for part in each.reshape(len(each), -1).T]
            yield from csv_lines([*map(as_arrow, grid.columns), *map(_as_column, added)])

    def _batches(self) -> Iterator[Grid]:
        table, size = self._table, self._batch_rows
        if isinstance(table, Grid):
            return (table.rows(start, start + size) for start in range(0, len(table.lines), size))
        return in_batches_of(size, table)

    def _predict(self, grid: Grid) -> Outputs:
        model, typed = self._loaded.model, self._conformer.typed(grid)
        try:
            outputs = self._predict_typed(typed)
            if self._explains:
                shares = model.explain_typed(typed, self._label, model.background_)
                outputs |= {"shares": shares[:, :-1], "base": shares[:, -1]}
        except InputError:
            raise
        except ValueError as error:  # such as a number too large for the model
            raise InputError(f"The model cannot take these rows. {describe(error)}") from None
        return outputs

    def _predict_typed(self, typed: pd.DataFrame) -> Outputs:
        model = self._loaded.model
        if isinstance(model, TableClassifier):
            labels, probabilities = model.labelled(typed, self._threshold)
            return {"predictions": labels, "probabilities": probabilities}
        values = model.predict_typed(typed)
        if self._level is None:
            return {"predictions": values}
        low, high = model.intervals_for(self._level).around(values, typed, self._level).T
        return {"predictions": values, "low": low, "high": high}

    def _view(self, by_row: dict[str, list[object]]) -> Predictions:
        model = self._loaded.model
        fields: dict[str, object] = {**by_row, "notes": self.notes}
        if self._explains:
            fields["columns"] = list(model.layout.kinds)
        if isinstance(model, TableClassifier):
            own = getattr(model, "threshold_", None)
            fields["threshold"] = own if self._threshold is None else self._threshold
            fields["classes"] = model.classes_.tolist()
            fields["positive_class"] = getattr(model, "positive_class_", None)
        return Predictions.model_validate(fields)


def _read_file(source: Source, layout: Layout, limits: Limits | None) -> Grid | Outline:
    """Read an upload whole within the limits, and any other file in batches."""
    source = layout.as_in_training(source)
    if limits:
        return read_capped(partial(read_grid, categories=layout.categories), source, limits)
    return Outline(reading.batches(source), source, layout.categories)


def _added_columns(model: TableClassifier | TableRegressor, interval: float | None) -> list[str]:
    """Return the names of the columns that follow the rows' own in CSV."""
    if isinstance(model, TableClassifier):
        return ["prediction", *(f"probability_{label}" for label in model.classes_.tolist())]
    return ["prediction", *([] if interval is None else ["prediction_low", "prediction_high"])]


def _as_column(values: Values) -> pa.ChunkedArray:
    if values.dtype.kind in "OU":
        return pa.chunked_array([list(map(str, values.tolist()))], TEXT)
    return pa.chunked_array([pa.array(values)])


def _check_options(
    model: TableClassifier | TableRegressor, threshold: float | None, interval: float | None
) -> None:
    if isinstance(model, TableClassifier):
        if interval is not None:
            raise InputError("An interval is for a regression. Classes have their probabilities.")
        return
    if threshold is not None:
        check_threshold(threshold, classes=0)
    if interval is not None:
        model.intervals_for(interval)
