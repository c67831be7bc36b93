"""What a finished job has: its table and its model, and how that errs."""

from tuner.errors import ConflictError
from tuner.jobs.create import stored_file
from tuner.jobs.loading import load_model
from tuner.store.database import Database
from tuner.store.files import read_split
from tuner.store.jobs import get_job, job_id_of
from tuner.store.trials import list_trials
from tuner.tuning.finished import FinishedJob
from tuner.tuning.mistakes import Errors
from tuner.tuning.preparation.splits import Partition
from tuner.tuning.prepared import Setup
from tuner.tuning.report import Summary


def finished_job(db: Database, job: int | str) -> FinishedJob:
    """Load the job with this id or name, with its table, its model and its trials."""
    job_id = job_id_of(db, job)
    model, stored = load_model(db, job_id), get_job(db, job_id)
    assert stored.dataset_id is not None
    setup = Setup.model_validate(stored.settings)
    return FinishedJob(
        job_id,
        stored_file(db, stored.dataset_id, setup),
        stored.settings,
        Summary.model_validate(stored.summary),
        model,
        [each.trial for each in list_trials(db, job_id, finished_only=True)],
        Partition.from_bytes(read_split(db, job_id)).held_out,
    )


def stored_errors(db: Database, job_id: int) -> Errors | None:
    stored = (get_job(db, job_id).summary or {}).get("errors")
    return Errors.model_validate(stored) if stored else None


def job_errors(db: Database, job_id: int) -> Errors:
    """Return how a job's model errs, or raise `ConflictError` if it has no verdict."""
    if not (errors := stored_errors(db, job_id)):
        raise ConflictError(
            f"Job {job_id} has no verdict that shows how its model errs. Tune it with one."
        )
    return errors
