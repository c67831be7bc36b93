"""`Service`: what can be done with the jobs, tables, published models and keys of a database.

The command line, the routes and the dashboard all call it. Slow libraries are imported inside the
methods that need them, so that a command such as `tuner jobs` starts quickly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from tuner.engine.objectives import Front
from tuner.engine.trial import TrialStatus, trial_table
from tuner.engine.values import Json
from tuner.errors import ConflictError, NotFoundError, blaming
from tuner.jobs import views
from tuner.jobs.resume import job_to_resume, requeue
from tuner.jobs.views import JobView, KeyView, ModelView, NewKeyView, ParticleView
from tuner.store import credentials, files, jobs, releases
from tuner.store.database import Database
from tuner.store.records import JobFilter, JobStatus
from tuner.store.trials import get_trials, list_trials
from tuner.tables.options import ReadingOptions
from tuner.tuning.report import TrialView
from tuner.tuning.scores import Slice
from tuner.tuning.settings import Budget
from tuner.utils.access import ANYONE, Person, Role

if TYPE_CHECKING:
    from tuner.export.files import ScriptFiles
    from tuner.jobs.datasets import DatasetView
    from tuner.jobs.limits import Limits
    from tuner.jobs.predicting import Prediction
    from tuner.jobs.results import LoadedModels
    from tuner.jobs.submit import StudySettings, TuneRequest
    from tuner.swarm.diagnosis import Diagnosis
    from tuner.tables.frames import JsonRows
    from tuner.tuning.mistakes import Errors

NamedFile = tuple[str, bytes]

_BYTES_OF_A_JSON_CELL = 100


@dataclass(frozen=True)
class Service:
    """The operations on one database, as one caller asks for them.

    `Client` has each of these methods, with the same arguments, and documents them for users. Where
    a method here returns a view, that of `Client` returns the view's JSON. A list starts after the
    cursor `after` and has at most `limit` items.

    A server makes a copy for each request, with that request's `caller` and `retry_key`.
    """

    db: Database
    limits: "Limits | None" = None
    """The server's limits. Without them, a file to predict may have any size."""
    loaded_models: "LoadedModels | None" = None
    """The server's cache. Without it, each prediction loads its model."""
    caller: Person = ANYONE
    retry_key: str | None = None
    """A change that is asked for again with the same key is made only once."""

    # Tables

    def upload(
        self,
        file: NamedFile,
        *,
        unused: Sequence[str] = (),
        temporary: bool = False,
        **reading: object,
    ) -> "DatasetView":
        from tuner.jobs.datasets import read_upload
        from tuner.tables.reading.grid import Source

        name, source = file[0], Source(file[1], ReadingOptions.model_validate(reading))
        new = read_upload(name, source, list(unused), self._limits_or_default, self.caller.name)
        dataset = files.upload_dataset(self.db, new, self.retry_key, is_temporary=temporary)
        return self.dataset(dataset)

    def datasets(
        self,
        *,
        uploaded_by: str | None = None,
        name: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> "list[DatasetView]":
        from tuner.jobs.datasets import DatasetView

        found = files.list_datasets(self.db, uploaded_by, name, limit, after)
        return list(map(DatasetView.of_stored, found))

    def dataset(self, dataset: int) -> "DatasetView":
        from tuner.jobs.datasets import DatasetView

        return DatasetView.of_stored(files.get_dataset(self.db, dataset))

    def delete_dataset(self, dataset: int) -> None:
        files.delete_dataset(self.db, dataset)

    # Jobs

    def submit(self, request: "TuneRequest | StudySettings") -> JobView:
        from tuner.jobs.submit import submit

        limits = self._limits_or_default
        return self.job(submit(self.db, request, limits, self.caller, self.retry_key))

    def jobs(
        self,
        *,
        status: JobStatus | None = None,
        started_by: str | None = None,
        dataset: int | None = None,
        name: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> list[JobView]:
        wanted = JobFilter(status, started_by, dataset, name)
        return views.job_views(self.db, jobs.list_jobs(self.db, wanted, limit, after))

    def job_id(self, job: int | str) -> int:
        return jobs.job_id_of(self.db, job)

    def job(self, job: int) -> JobView:
        return views.job_view(self.db, job)

    def cancel(self, job: int) -> JobView:
        jobs.cancel_job(self.db, job, self.retry_key)
        return self.job(job)

    def resume(
        self, job: int, *, n_trials: int | None = None, time_budget: float | None = None
    ) -> JobView:
        budget = Budget(n_trials=n_trials, time_budget=time_budget)
        limits, retry_key = self._limits_or_default, self.retry_key
        resumed = job_to_resume(self.db, job, budget, limits, self.caller, retry_key)
        if resumed == job:
            requeue(self.db, job, budget, limits, retry_key)
        return self.job(resumed)

    def finish(self, job: int) -> JobView:
        requeue(self.db, job, None, self._limits_or_default, self.retry_key)
        return self.job(job)

    def delete(self, job: int) -> None:
        jobs.delete_job(self.db, job)

    # A job's history

    def trials(
        self,
        job: int,
        *,
        particle: int | None = None,
        status: TrialStatus | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> list[TrialView]:
        """List trials in the order of their last change, so that a follower misses no result."""
        found = list_trials(self.db, job, after or 0, limit=limit, particle=particle, status=status)
        return [TrialView.of(stored.trial, stored.revision) for stored in found]

    def trial(self, job: int, number: int) -> TrialView:
        for stored in get_trials(self.db, [(job, number)]).values():
            return TrialView.of(stored.trial, stored.revision)
        raise NotFoundError(f"Job {job} has no trial {number}.")

    def front(self, job: int) -> list[TrialView]:
        trials = (stored.trial for stored in list_trials(self.db, job, finished_only=True))
        front = Front(self.job(job).objectives, trials)
        return list(map(TrialView.of, front.ranked()))

    def particles(
        self, job: int, *, after: int | None = None, limit: int | None = None
    ) -> list[ParticleView]:
        return views.particle_views(self.db, job, after, limit)

    def diagnosis(self, job: int) -> "Diagnosis":
        return views.job_diagnosis(self.db, job)

    def trials_csv(self, job: int) -> str:
        from tuner.tables.export import to_csv

        trials = [stored.trial for stored in list_trials(self.db, job)]
        header, rows = trial_table(sorted(trials, key=lambda trial: trial.number))
        # A parameter may be None, and an empty cell would say that it was inactive.
        spelt = ({name: "None" if v is None else v for name, v in row.items()} for row in rows)
        return to_csv(header, ([row.get(column) for column in header] for row in spelt))

    def report(self, job: int) -> str:
        from tuner.jobs.pages import report

        return report(self.db, job)

    # A job's model

    def errors(self, job: int) -> "Errors":
        from tuner.jobs.results import stored_errors

        if errors := stored_errors(self.db, job):
            return errors
        raise ConflictError(
            f"Job {job} has no verdict that shows how its model errs. Tune it with one."
        )

    def held_out(self, job: int) -> list[Json]:
        from tuner.jobs.results import stored_held_out

        frame = stored_held_out(self.db, job).frame()
        if self.limits:
            self.limits.check_unpacked(frame.size * _BYTES_OF_A_JSON_CELL)
        return cast(list[Json], frame.to_dict("records"))

    def held_out_csv(self, job: int) -> str:
        from tuner.jobs.results import stored_held_out

        return stored_held_out(self.db, job).to_csv()

    def slices(self, job: int, by: str) -> list[Slice]:
        from tuner.jobs.results import stored_slices

        return stored_slices(self.db, job, by)

    def model_file(self, job: int, format: Literal["joblib", "mlflow"] = "joblib") -> bytes:
        if format == "joblib":
            return views.model_file(self.db, job)
        from tuner.export.mlflow_model import zipped_for_mlflow
        from tuner.jobs.results import load_model

        return zipped_for_mlflow(load_model(self.db, job))

    def script(self, job: int) -> "ScriptFiles":
        from tuner.export.script import script_of
        from tuner.jobs.results import finished_job

        return script_of(finished_job(self.db, job))

    def training_table(self, job: int) -> NamedFile:
        from tuner.export.script import copy_name, copy_of_table
        from tuner.jobs.results import finished_job

        finished = finished_job(self.db, job)
        return copy_name(finished), copy_of_table(finished)

    def prediction(
        self,
        job: int | str,
        rows: "Path | NamedFile | JsonRows",
        *,
        threshold: float | None = None,
        interval: float | None = None,
        explain: bool = False,
        label: str | None = None,
        **reading: object,
    ) -> "Prediction":
        from tuner.jobs.predicting import Prediction
        from tuner.jobs.results import LoadedModels
        from tuner.tables.reading.grid import Source

        options = ReadingOptions.model_validate(reading)
        table: Source | JsonRows
        if isinstance(rows, Path):
            table = Source.on_disk(rows, options)
        else:
            table = Source(rows[1], options) if isinstance(rows, tuple) else rows
        models = self.loaded_models or LoadedModels(self.db, most_bytes=0)
        loaded = models.published_as(job) if isinstance(job, str) else models.of_job(job)
        return Prediction(loaded, table, threshold, interval, self.limits, explain, label)

    # Published models

    def publish(self, job: int, name: str, *, expected_release: int | None = None) -> ModelView:
        releases.publish(self.db, name, job, self.caller, expected_release, self.retry_key)
        return self.model(name)

    def models(self) -> list[ModelView]:
        return list(map(ModelView.of, releases.histories(self.db).values()))

    def model(self, name: str) -> ModelView:
        [history] = releases.histories(self.db, name).values()
        return ModelView.of(history)

    def rollback(
        self, name: str, *, expected_release: int | None = None, to_release: int | None = None
    ) -> ModelView:
        releases.roll_back(self.db, name, self.caller, expected_release, to_release, self.retry_key)
        return self.model(name)

    def unpublish(self, name: str, *, expected_release: int | None = None) -> None:
        releases.unpublish(self.db, name, self.caller, expected_release, self.retry_key)

    # Keys

    def me(self) -> Person:
        return self.caller

    def add_key(self, name: str, role: Role = "member") -> NewKeyView:
        with blaming("name"):
            key, token = credentials.add_key(self.db, name, role, self.retry_key)
        return NewKeyView(**key, token=token)

    def keys(self) -> list[KeyView]:
        return list(map(KeyView.model_validate, credentials.list_keys(self.db)))

    def revoke_key(self, name: str) -> None:
        credentials.revoke_key(self.db, name, self.retry_key)

    @property
    def _limits_or_default(self) -> "Limits":
        from tuner.jobs.limits import Limits

        return self.limits or Limits()
