"""Predictions from a job's model, as the command line and REST give them."""

from dataclasses import dataclass, replace

import pandas as pd
from pydantic import BaseModel, Field

from tuner.errors import InputError, describe
from tuner.models.delivered import TableClassifier, TableRegressor, check_threshold
from tuner.tables.export import to_csv
from tuner.tables.frames import grid_of
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.table import read_grid
from tuner.tuning.report import Label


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


@dataclass
class Predicted:
    grid: Grid
    view: Predictions

    def to_csv(self) -> str:
        """The file's own columns, then the prediction and any probabilities or interval."""
        added = ["prediction", *(f"probability_{label}" for label in self.view.classes or [])]
        ends = [each for each in (self.view.low, self.view.high) if each]
        added += ["prediction_low", "prediction_high"][: len(ends)]
        header = [f"input_{name}" if name in added else name for name in self.grid.header]
        columns = [column.to_pylist() for column in self.grid.columns]
        chances = zip(*self.view.probabilities or [], strict=True)
        return to_csv(
            [*header, *added], zip(*columns, self.view.predictions, *chances, *ends, strict=True)
        )


def predict(
    loaded: LoadedModel,
    rows: Source | pd.DataFrame,
    threshold: float | None = None,
    interval: float | None = None,
) -> Predicted:
    model = loaded.model
    reach = _checked_reach(model, threshold, interval)
    if isinstance(rows, Source):
        source = replace(rows, is_legacy=model.layout.is_legacy)
        grid, reading = read_grid(source, model.layout.categories), rows.options
    else:
        grid, reading = grid_of(rows), ReadingOptions()
    table = model.layout.conform(grid, reading)
    try:
        if isinstance(model, TableClassifier):
            values, chances = model.labelled(table.frame, threshold)
        else:
            values = model.predict_typed(table.frame)
    except InputError:
        raise
    except ValueError as error:  # such as a number too large for the model
        raise InputError(f"The model cannot take these rows. {describe(error)}") from None
    view = Predictions(predictions=values.tolist(), notes=table.notes + loaded.notes)
    if isinstance(model, TableClassifier):
        view.classes, view.probabilities = model.classes_.tolist(), chances.tolist()
        view.threshold = loaded.threshold if threshold is None else threshold
        view.positive_class = loaded.positive_class
    elif reach is not None:
        view.low, view.high = (values - reach).tolist(), (values + reach).tolist()
    return Predicted(grid, view)


def _checked_reach(
    model: TableClassifier | TableRegressor, threshold: float | None, interval: float | None
) -> float | None:
    if isinstance(model, TableClassifier):
        if interval is not None:
            raise InputError("An interval is for a regression. Classes have their probabilities.")
        return None
    if threshold is not None:
        check_threshold(threshold, classes=0)
    return None if interval is None else model.reach(interval)
