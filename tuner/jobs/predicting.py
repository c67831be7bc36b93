"""Predictions from a job's model, as the command line and REST give them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, Field
from pydantic_core import to_json

from tuner.engine.arrays import Values
from tuner.errors import InputError, describe
from tuner.jobs.capped_reading import read_capped
from tuner.jobs.limits import Limits
from tuner.models.delivered import TableClassifier, TableRegressor, check_threshold
from tuner.tables import reading
from tuner.tables.columns.texts import TEXT
from tuner.tables.conform import Conformer
from tuner.tables.export import csv_lines, to_csv
from tuner.tables.frames import JsonRows, grid_of_rows, keys_of
from tuner.tables.options import ReadingOptions
from tuner.tables.outline import Outline
from tuner.tables.reading.grid import Grid, Source, as_arrow, in_batches_of
from tuner.tables.spelling import match_columns
from tuner.tables.table import read_grid
from tuner.tuning.scores import Label

_BATCH_CELLS, _FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 1_000_000, 2000, 50_000
_NUMBERS_AT_ONCE = 100_000
_NO_OPTIONS = ReadingOptions()

Outputs = dict[str, Values]
"""The fields of `Predictions` that have an entry for each row."""


@dataclass(frozen=True)
class LoadedModel:
    """A model, with what its job says of it."""

    model: TableClassifier | TableRegressor
    notes: list[str]
    threshold: float | None
    positive_class: Label | None


class Predictions(BaseModel):
    """In the order of the rows."""

    predictions: list[Label]
    low: list[float] | None = Field(default=None, description="With `interval`, its lower ends.")
    high: list[float] | None = None
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = Field(default=None, description="One for each class.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Label | None = None
    notes: list[str] = Field(
        description="What was passed over or guessed, and columns that are empty, new or moved."
    )


class _Predictor:
    """A model, and what is asked of it."""

    def __init__(
        self, loaded: LoadedModel, threshold: float | None, interval: float | None
    ) -> None:
        self.loaded, self.layout, self._threshold = loaded, loaded.model.layout, threshold
        self._level = interval
        _check_options(loaded.model, threshold, interval)
        self.added = ["prediction"]
        """The names of the columns that CSV gains."""
        self.about: dict[str, object] = {}
        """The fields of `Predictions` that do not depend on the rows."""
        if isinstance(loaded.model, TableClassifier):
            classes = loaded.model.classes_.tolist()
            self.added += [f"probability_{label}" for label in classes]
            used = loaded.threshold if threshold is None else threshold
            self.about = {"classes": classes, "threshold": used}
            self.about["positive_class"] = loaded.positive_class
        elif interval is not None:
            self.added += ["prediction_low", "prediction_high"]

    def batch_rows(self, columns: int) -> int:
        """The same in memory and on disk, since a model's last digits can depend on it."""
        rows = _BATCH_CELLS // (columns + len(self.added))
        return min(_MOST_BATCH_ROWS, max(_FEWEST_BATCH_ROWS, rows))

    def outputs(self, typed: pd.DataFrame) -> Outputs:
        model = self.loaded.model
        try:
            if isinstance(model, TableClassifier):
                labels, chances = model.labelled(typed, self._threshold)
                return {"predictions": labels, "probabilities": chances}
            values = model.predict_typed(typed)
        except InputError:
            raise
        except ValueError as error:  # such as a number too large for the model
            raise InputError(f"The model cannot take these rows. {describe(error)}") from None
        if self._level is None:
            return {"predictions": values}
        low, high = model.intervals_for(self._level).around(values, typed, self._level).T
        return {"predictions": values, "low": low, "high": high}

    def view(self, batches: list[Outputs], notes: list[str]) -> Predictions:
        lists = {
            name: [entry for batch in batches for entry in batch[name].tolist()]
            for name in batches[0]
        }
        return Predictions.model_validate({**lists, **self.about, "notes": notes})

    def csv_parts(self, batches: Iterable[tuple[Grid, Outputs]]) -> Iterator[str]:
        """The file's own columns, then the prediction and any probabilities or interval."""
        for number, (grid, outputs) in enumerate(batches):
            if number == 0:
                own = [f"input_{name}" if name in self.added else name for name in grid.header]
                yield to_csv([*own, *self.added], [])
            added = [part for each in outputs.values() for part in each.reshape(len(each), -1).T]
            yield from csv_lines([*map(as_arrow, grid.columns), *map(_as_column, added)])


def _as_column(values: Values) -> pa.ChunkedArray:
    if values.dtype.kind in "OU":
        return pa.chunked_array([list(map(str, values.tolist()))], TEXT)
    return pa.chunked_array([pa.array(values)])


@dataclass
class Predicted:
    """It holds arrays, and gives each form of the reply in parts."""

    _predictor: _Predictor
    _batches: list[Outputs]
    _inputs: Callable[[], Iterable[Grid]]
    notes: list[str]

    @property
    def numbers(self) -> int:
        """How large the reply is."""
        return sum(values.size for batch in self._batches for values in batch.values())

    @cached_property
    def view(self) -> Predictions:
        return self._predictor.view(self._batches, self.notes)

    def json_parts(self) -> Iterator[bytes]:
        """The `view`, without ever holding it."""
        yield b"{"
        for name in self._batches[0]:
            separator = b'"%b":[' % name.encode()
            for values in (batch[name] for batch in self._batches):
                for part in np.array_split(values, 1 + values.size // _NUMBERS_AT_ONCE):
                    yield separator + to_json(part.tolist(), inf_nan_mode="null")[1:-1]
                    separator = b","
            yield b"],"
        rest = self._predictor.view([{"predictions": np.empty(0)}], self.notes)
        yield rest.model_dump_json(exclude=set(self._batches[0])).encode()[1:]

    def csv_parts(self) -> Iterator[str]:
        return self._predictor.csv_parts(zip(self._inputs(), self._batches, strict=True))


def predict(
    loaded: LoadedModel,
    rows: Source | JsonRows,
    threshold: float | None = None,
    interval: float | None = None,
    limits: Limits | None = None,
) -> Predicted:
    """All rows at once. The `limits` hold for the rows and for the reply."""
    predictor = _Predictor(loaded, threshold, interval)
    layout = predictor.layout

    def check_reply(count: int) -> None:
        if limits:
            longest_label = max(map(len, predictor.added))  # or a little more
            limits.check_unpacked(count * (8 * len(predictor.added) + longest_label))

    if isinstance(rows, Source):
        source, options = layout.as_in_training(rows), rows.options
        read = partial(read_grid, categories=layout.categories)
        grid = read_capped(read, source, limits) if limits else read(source)
        size = predictor.batch_rows(len(grid.header))
        check_reply(len(grid.lines))

        def inputs() -> Iterable[Grid]:
            return in_batches_of(size, [grid])

    else:
        keys, options = keys_of(rows), _NO_OPTIONS
        if limits:
            limits.check_size(len(rows), len(keys))
        size = predictor.batch_rows(len(keys))
        check_reply(len(rows))
        # Rows with differing keys imply far more cells than they hold, so make only those needed.
        needed = match_columns(layout.kinds, keys).values()
        grid = grid_of_rows(rows, {name: keys[name] for name in needed})

        def inputs() -> Iterable[Grid]:
            return (grid_of_rows(rows[at : at + size], keys) for at in range(0, len(rows), size))

    table = layout.conform(grid, options)
    frame, count = table.frame, len(grid.lines)
    parts = [frame] if count <= size else (frame[at : at + size] for at in range(0, count, size))
    batches = list(map(predictor.outputs, parts))
    return Predicted(predictor, batches, inputs, table.notes + loaded.notes)


class BatchPrediction:
    """Predicts a file on disk as `predict` would, and holds only a batch of it at a time.

    It goes through the file beforehand, so a fault in any line is raised before a row is given.
    """

    def __init__(
        self,
        loaded: LoadedModel,
        source: Source,
        threshold: float | None = None,
        interval: float | None = None,
        keeps_view: bool = False,
    ) -> None:
        self._predictor = _Predictor(loaded, threshold, interval)
        layout = self._predictor.layout
        source = layout.as_in_training(source)
        self._outline = Outline(reading.batches(source), source, layout.categories)
        self._conformer = Conformer(layout, source.options)
        self._size = self._predictor.batch_rows(len(self._outline.header))
        self._kept: list[Outputs] | None = [] if keeps_view else None
        self.rows = self._outline.rows
        if self.rows > self._size:
            self._conformer.settle(self._outline)

    def _batches(self) -> Iterator[tuple[Grid, Outputs]]:
        for grid in in_batches_of(self._size, self._outline):
            outputs = self._predictor.outputs(self._conformer.typed(grid))
            if self._kept is not None:
                self._kept.append(outputs)
            yield grid, outputs

    def csv_parts(self) -> Iterator[str]:
        """Once only."""
        return self._predictor.csv_parts(self._batches())

    @property
    def notes(self) -> list[str]:
        """Complete once the rows are predicted."""
        return self._conformer.notes() + self._predictor.loaded.notes

    def view(self) -> Predictions:
        """With `keeps_view`, it may follow `csv_parts`."""
        batches = self._kept or [outputs for _, outputs in self._batches()]
        return self._predictor.view(batches, self.notes)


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
