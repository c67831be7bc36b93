"""Putting a job to use: predictions from its model, and its trials as a file."""

import io
from dataclasses import dataclass, replace

import joblib
import pandas as pd
from pydantic import BaseModel, Field

from tuner.engine.trial_table import trial_table
from tuner.errors import ConflictError, InputError, describe
from tuner.jobs.views import job_view, model_file
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.store.database import Database
from tuner.store.trials import list_trials
from tuner.tables.export import to_csv
from tuner.tables.frames import grid_of
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.table import read_grid
from tuner.tuning.report import Label


class Predictions(BaseModel):
    """In the order of the rows."""

    predictions: list[Label]
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = Field(default=None, description="One for each class.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Label | None = None
    notes: list[str] = Field(
        description="What was passed over or guessed, and columns that are empty or unseen."
    )


@dataclass
class Predicted:
    grid: Grid
    view: Predictions

    def to_csv(self) -> str:
        """The file's own columns, then the prediction and any probabilities."""
        added = ["prediction", *(f"probability_{label}" for label in self.view.classes or [])]
        header = [f"input_{name}" if name in added else name for name in self.grid.header]
        columns = [column.to_pylist() for column in self.grid.columns]
        chances = zip(*self.view.probabilities or [], strict=True)
        return to_csv(
            [*header, *added], zip(*columns, self.view.predictions, *chances, strict=True)
        )


def load_model(db: Database, job_id: int) -> TableClassifier | TableRegressor:
    content = model_file(db, job_id)
    try:
        # A pickle, but only our own workers write these.
        model: TableClassifier | TableRegressor = joblib.load(io.BytesIO(content))
    except Exception as error:
        reason = f"Its model does not load with the libraries installed here ({describe(error)})."
        raise ConflictError(
            f"{reason} Resume job {job_id} with one more trial to fit it again."
        ) from None
    return model


def predict(
    db: Database,
    job_id: int,
    rows: Source | pd.DataFrame,
) -> Predicted:
    model = load_model(db, job_id)
    if isinstance(rows, Source):
        source = replace(rows, is_legacy=model.layout.is_legacy)
        grid, reading = read_grid(source, model.layout.categories), rows.options
    else:
        grid, reading = grid_of(rows), ReadingOptions()
    table, job = model.layout.conform(grid, reading), job_view(db, job_id)
    X, notes = table.frame, table.notes + job.model_notes
    try:
        view = Predictions(predictions=model.predict_typed(X).tolist(), notes=notes)
    except ValueError as error:  # such as a number too large for the model
        raise InputError(f"The model cannot take these rows. {describe(error)}") from None
    if isinstance(model, TableClassifier):
        view.classes = model.classes_.tolist()
        view.probabilities = model.pipeline_.predict_proba(X).tolist()
        view.threshold, view.positive_class = job.threshold, job.positive_class
    return Predicted(grid, view)


def trials_csv(db: Database, job_id: int) -> str:
    trials = [stored.trial for stored in list_trials(db, job_id)]
    header, rows = trial_table(sorted(trials, key=lambda trial: trial.number))
    return to_csv(header, ([_cell(row, column) for column in header] for row in rows))


def _cell(row: dict[str, object], column: str) -> object:
    """A parameter may be None, and an empty cell would say that it was inactive."""
    return "None" if row.get(column, "") is None else row.get(column)
