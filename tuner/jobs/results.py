"""Loading what a finished job has stored, with a cache of models for the server."""

import io
import threading
import zlib
from collections.abc import Callable, Hashable
from functools import partial

import joblib
from cachetools import LRUCache, cached

from tuner.errors import ConflictError, describe
from tuner.jobs.datasets import stored_file, stored_test
from tuner.jobs.predicting import LoadedModel
from tuner.jobs.views import job_view, model_file
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.store.database import Database
from tuner.store.files import read_held_out, read_release, read_split
from tuner.store.jobs import get_job, job_id_of, model_state
from tuner.store.releases import current_release
from tuner.store.trials import list_trials
from tuner.tuning.finished import FinishedJob
from tuner.tuning.held_out import HeldOut
from tuner.tuning.mistakes import Errors
from tuner.tuning.preparation.splits import Partition
from tuner.tuning.prepared import Setup
from tuner.tuning.report import Summary
from tuner.tuning.scores import Slice, Verdict
from tuner.tuning.slices import slices

Model = TableClassifier | TableRegressor

_BYTES_FOR_A_PICKLED_BYTE = 3
"""LightGBM keeps its trees both as text and as objects."""


def finished_job(db: Database, job: int | str) -> FinishedJob:
    """Load the job with this id or name, with its table, its model and its trials."""
    job_id = job_id_of(db, job)
    model, stored = load_model(db, job_id), get_job(db, job_id)
    assert stored.dataset_id is not None
    setup = Setup.model_validate(stored.settings)
    return FinishedJob(
        model,
        Summary.model_validate(stored.summary),
        Verdict.model_validate(stored.verdict) if stored.verdict else None,
        id=job_id,
        file=stored_file(db, stored.dataset_id, setup),
        settings=stored.settings,
        trials=[each.trial for each in list_trials(db, job_id, finished_only=True)],
        held_out=Partition.from_bytes(read_split(db, job_id)).held_out,
    )


def stored_held_out(db: Database, job_id: int) -> HeldOut:
    """Return the rows of a job's verdict, or raise a `ConflictError` that says why it has none."""
    if not get_job(db, job_id).verdict:
        raise ConflictError(f"Job {job_id} has no verdict, and so no held-out rows.")
    if not (content := read_held_out(db, job_id)):
        raise ConflictError(
            f"Job {job_id} is from an earlier release, which did not keep the verdict's rows. "
            "Resume it with one more trial to get them."
        )
    return HeldOut.from_bytes(content)


def stored_slices(db: Database, job_id: int, column: str) -> list[Slice]:
    held_out, job = stored_held_out(db, job_id), get_job(db, job_id)
    assert job.dataset_id is not None
    setup = Setup.model_validate(job.settings)
    table = stored_file(db, job.dataset_id, setup).table
    return slices(held_out, column, setup, table, stored_test(db, job))


def stored_errors(db: Database, job_id: int) -> Errors | None:
    stored = (get_job(db, job_id).summary or {}).get("errors")
    return Errors.model_validate(stored) if stored else None


def load_model(db: Database, job_id: int) -> Model:
    """Load a job's model, or raise `ConflictError` if it has none that loads."""
    return _of_job(db, job_id).model


class LoadedModels:
    """A cache of the models that were used last, which takes about `most_bytes` at most.

    Each call asks the database which model is meant, so that none is ever stale.
    """

    def __init__(self, db: Database, most_bytes: int) -> None:
        self._db = db
        kept = LRUCache[Hashable, LoadedModel](most_bytes, getsizeof=lambda loaded: loaded.size)
        # With a condition, callers that want the same model wait for one load.
        keeping = cached(kept, key=lambda key, _: key, condition=threading.Condition())
        self._kept: Callable[[Hashable, Callable[[], LoadedModel]], LoadedModel]
        self._kept = keeping(lambda key, load: load())

    def of_job(self, job_id: int) -> LoadedModel:
        key = job_id, model_state(self._db, job_id)
        return self._kept(key, partial(_of_job, self._db, job_id))

    def published_as(self, name: str) -> LoadedModel:
        release_id = current_release(self._db, name)

        def load() -> LoadedModel:
            if not (content := read_release(self._db, release_id)):  # rolled back this moment
                return self.published_as(name)
            return _loaded(content, [], f"Publish a new job as {name!r}.")

        return self._kept(release_id, load)


def _of_job(db: Database, job_id: int) -> LoadedModel:
    advice = f"Resume job {job_id} with one more trial to fit it again."
    return _loaded(model_file(db, job_id), job_view(db, job_id).model_notes, advice)


def _loaded(content: bytes, notes: list[str], advice: str) -> LoadedModel:
    try:
        pickled = zlib.decompress(content)
        model: Model = joblib.load(io.BytesIO(pickled))  # only our own workers write these
    except Exception as error:
        reason = f"Its model does not load with the libraries installed here ({describe(error)})."
        raise ConflictError(f"{reason} {advice}") from None
    return LoadedModel(model, notes, _BYTES_FOR_A_PICKLED_BYTE * len(pickled))
