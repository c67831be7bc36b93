"""Putting a job to use: its model, and its trials as a file."""

import io

import joblib

from tuner.engine.trial_table import trial_table
from tuner.errors import ConflictError, describe
from tuner.jobs.create import stored_file
from tuner.jobs.predicting import LoadedModel
from tuner.jobs.views import job_view, model_file
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.store.database import Database
from tuner.store.jobs import get_job, job_id_of
from tuner.store.trials import list_trials
from tuner.tables.export import to_csv
from tuner.tuning.finished import FinishedJob
from tuner.tuning.mistakes import Errors
from tuner.tuning.problem import Setup
from tuner.tuning.report import Summary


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


def loaded_model(db: Database, job_id: int) -> LoadedModel:
    model, job = load_model(db, job_id), job_view(db, job_id)
    return LoadedModel(model, job.model_notes, job.threshold, job.positive_class)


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


def trials_csv(db: Database, job_id: int) -> str:
    trials = [stored.trial for stored in list_trials(db, job_id)]
    header, rows = trial_table(sorted(trials, key=lambda trial: trial.number))
    return to_csv(header, ([_cell(row, column) for column in header] for row in rows))


def _cell(row: dict[str, object], column: str) -> object:
    """A parameter may be None, and an empty cell would say that it was inactive."""
    return "None" if row.get(column, "") is None else row.get(column)
