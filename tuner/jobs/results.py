"""Putting a job to use: predictions from its model, and its trials as a file."""

import io
from dataclasses import dataclass
from typing import Any

import joblib
import pandas as pd
from pydantic import BaseModel, Field

from tuner.errors import ConflictError, InputError, describe
from tuner.jobs.views import job_view, model_file, trial_page
from tuner.store.database import Database
from tuner.tables.export import to_csv
from tuner.tables.grid import Grid, SizeCheck, any_size
from tuner.tables.options import ReadingOptions
from tuner.tables.parquet import grid_of
from tuner.tables.table import read_grid


class Predictions(BaseModel):
    """In the order of the rows."""

    predictions: list[Any]
    classes: list[Any] | None = None
    probabilities: list[list[float]] | None = Field(default=None, description="One for each class.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Any = None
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


def predict(
    db: Database,
    job_id: int,
    rows: bytes | pd.DataFrame,
    reading: ReadingOptions,
    check_size: SizeCheck = any_size,
) -> Predicted:
    """`rows` is a file's content, or a data frame."""
    content = model_file(db, job_id)
    try:
        model = joblib.load(io.BytesIO(content))  # only our own workers write these
    except Exception as error:
        reason = f"Its model does not load with the libraries installed here ({describe(error)})."
        raise ConflictError(
            f"{reason} Resume job {job_id} with one more trial to fit it again."
        ) from None
    if isinstance(rows, bytes):
        grid = read_grid(rows, reading, check_size, model.layout.is_legacy)
    else:
        grid = grid_of(rows)
    table, job = model.layout.conform(grid, reading), job_view(db, job_id)
    X, notes = table.frame, table.notes + job.model_notes
    try:
        view = Predictions(predictions=model.predict_typed(X).tolist(), notes=notes)
    except ValueError as error:  # such as a number too large for the model
        raise InputError(f"The model cannot take these rows. {describe(error)}") from None
    if hasattr(model, "classes_"):
        view.classes, view.probabilities = (
            model.classes_.tolist(),
            model.pipeline_.predict_proba(X).tolist(),
        )
        view.threshold, view.positive_class = job.threshold, job.positive_class
    return Predicted(grid, view)


def trials_csv(db: Database, job_id: int) -> str:
    trials = sorted(trial_page(db, job_id).items, key=lambda trial: trial.number)
    names = list(dict.fromkeys(name for trial in trials for name in trial.params))
    folds = range(max((fold + 1 for trial in trials for fold in trial.folds), default=0))
    fixed = ["number", "particle", "state", "score", "seconds", "error", "violation"]
    if not any(trial.violation for trial in trials):
        fixed.remove("violation")
    rows = (
        [
            *(getattr(trial, name) for name in fixed),
            *(_cell(trial.params[name]) if name in trial.params else None for name in names),
            *map(dict(zip(trial.folds, trial.fold_scores, strict=True)).get, folds),
        ]
        for trial in trials
    )
    header = ["status" if name == "state" else name for name in fixed]
    return to_csv(
        [*header, *(f"param_{name}" for name in names), *(f"fold_{k}" for k in folds)], rows
    )


def _cell(value: Any) -> Any:
    return "None" if value is None else value  # an empty cell means "inactive"
