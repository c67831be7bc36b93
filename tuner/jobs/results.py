"""Putting a job to use: predictions from its model, and its trials as a file."""

import io
from dataclasses import dataclass, replace

import joblib
import pandas as pd
from pydantic import BaseModel, Field

from tuner.engine.trial_table import trial_table
from tuner.errors import ConflictError, InputError, describe
from tuner.jobs.create import stored_file
from tuner.jobs.views import job_view, model_file
from tuner.models.delivered import TableClassifier, TableRegressor, check_threshold
from tuner.store.database import Database
from tuner.store.jobs import get_job, job_id_of
from tuner.store.trials import list_trials
from tuner.tables.export import to_csv
from tuner.tables.frames import grid_of
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.table import read_grid
from tuner.tuning.finished import FinishedJob
from tuner.tuning.mistakes import Errors
from tuner.tuning.problem import Setup
from tuner.tuning.report import Label, Summary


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


def finished_job(db: Database, job: int | str) -> FinishedJob:
    """By its id or its name."""
    job_id = job_id_of(db, job)
    model, stored = load_model(db, job_id), get_job(db, job_id)
    assert stored.dataset_id is not None
    setup = Setup.model_validate(stored.settings)
    return FinishedJob(
        job_id,
        stored_file(db, stored.dataset_id, setup.kinds, setup.is_legacy),
        stored.settings,
        Summary.model_validate(stored.summary),
        model,
        [each.trial for each in list_trials(db, job_id, finished_only=True)],
    )


def job_errors(db: Database, job_id: int) -> Errors:
    if not (stored := (get_job(db, job_id).summary or {}).get("errors")):
        raise ConflictError(
            f"Job {job_id} has no verdict that shows how its model errs. Tune it with one."
        )
    return Errors.model_validate(stored)


def predict(
    db: Database,
    job_id: int,
    rows: Source | pd.DataFrame,
    threshold: float | None = None,
    interval: float | None = None,
) -> Predicted:
    model = load_model(db, job_id)
    reach = _checked_reach(model, threshold, interval)
    if isinstance(rows, Source):
        source = replace(rows, is_legacy=model.layout.is_legacy)
        grid, reading = read_grid(source, model.layout.categories), rows.options
    else:
        grid, reading = grid_of(rows), ReadingOptions()
    table, job = model.layout.conform(grid, reading), job_view(db, job_id)
    try:
        if isinstance(model, TableClassifier):
            values, chances = model.labelled(table.frame, threshold)
        else:
            values = model.predict_typed(table.frame)
    except InputError:
        raise
    except ValueError as error:  # such as a number too large for the model
        raise InputError(f"The model cannot take these rows. {describe(error)}") from None
    view = Predictions(predictions=values.tolist(), notes=table.notes + job.model_notes)
    if isinstance(model, TableClassifier):
        view.classes, view.probabilities = model.classes_.tolist(), chances.tolist()
        view.threshold = job.threshold if threshold is None else threshold
        view.positive_class = job.positive_class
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


def trials_csv(db: Database, job_id: int) -> str:
    trials = [stored.trial for stored in list_trials(db, job_id)]
    header, rows = trial_table(sorted(trials, key=lambda trial: trial.number))
    return to_csv(header, ([_cell(row, column) for column in header] for row in rows))


def _cell(row: dict[str, object], column: str) -> object:
    """A parameter may be None, and an empty cell would say that it was inactive."""
    return "None" if row.get(column, "") is None else row.get(column)
