"""The jobs of a database that the command opens itself.

The slow imports are inside the methods that need them.
"""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.cli.backend import Backend, Prediction, database_target
from tuner.engine.trial import Trial
from tuner.export.files import ScriptFiles
from tuner.jobs import views
from tuner.store import jobs, releases
from tuner.store.database import Database, existing_database, sqlite_file
from tuner.store.records import JobFilter
from tuner.tuning.report import TrialView
from tuner.utils.access import ANYONE, Role

if TYPE_CHECKING:
    from tuner.jobs.keys import KeyView, NewKeyView
    from tuner.jobs.published import ModelView
    from tuner.swarm.diagnosis import Finding
    from tuner.tables.options import ReadingOptions


class Local(Backend):
    def __init__(self, typed: str | None) -> None:
        super().__init__("--db", typed)
        self.target = database_target(typed)
        self.files = [file] if (file := sqlite_file(self.target)) else []

    @cached_property
    def db(self) -> Database:
        return existing_database(self.target)

    def created(self) -> Database:
        """For a command that may be the database's first."""
        self.db = Database(self.target)
        return self.db

    def job_id(self, job: str | int) -> int:
        return jobs.job_id_of(self.db, job)

    def jobs(self, wanted: JobFilter) -> views.Page[views.JobView]:
        return views.job_page(self.db, wanted)

    def job(self, job: int) -> views.JobView:
        return views.job_view(self.db, job)

    def trials(self, job: int) -> views.Page[TrialView]:
        return views.trial_page(self.db, job)

    def trial(self, job: int, number: int) -> TrialView:
        return views.trial_view(self.db, job, number)

    def front(self, job: int) -> list[Trial]:
        return views.front(self.db, job)

    def findings(self, job: int) -> "list[Finding]":
        from tuner.jobs.diagnosis import job_diagnosis

        return job_diagnosis(self.db, job).findings

    def cancel(self, job: int) -> None:
        jobs.cancel_job(self.db, job)

    def delete(self, job: int) -> None:
        jobs.delete_job(self.db, job)

    def trials_csv(self, job: int) -> bytes:
        from tuner.jobs.trials_file import trials_csv

        return trials_csv(self.db, job).encode()

    def report(self, job: int) -> bytes:
        from tuner.plots.pages import report

        return report(self.db, job).encode()

    def model(self, job: int) -> bytes:
        return views.model_file(self.db, job)

    def save_for_mlflow(self, job: int, folder: Path) -> None:
        from tuner.export.mlflow_model import save_for_mlflow
        from tuner.jobs.loading import load_model

        save_for_mlflow(load_model(self.db, job), folder)

    def script(self, job: int) -> ScriptFiles:
        from tuner.export.script import Script
        from tuner.jobs.results import finished_job

        return Script.of(finished_job(self.db, job)).files()

    def predict(
        self,
        model: int | str,
        file: Path,
        reading: "ReadingOptions",
        threshold: float | None,
        interval: float | None,
        keeps_view: bool,
    ) -> Prediction:
        from tuner.jobs.loading import LoadedModels
        from tuner.jobs.predicting import BatchPrediction
        from tuner.tables.reading.grid import Source

        source, models = Source.on_disk(file, reading), LoadedModels(self.db, most_bytes=0)
        loaded = models.published_as(model) if isinstance(model, str) else models.of_job(model)
        return BatchPrediction(loaded, source, threshold, interval, keeps_view)

    def publish(self, job: int, name: str, expected_release: int | None) -> "ModelView":
        from tuner.jobs.published import model_view

        releases.publish(self.db, name, job, ANYONE, expected_release)
        return model_view(self.db, name)

    def models(self) -> "list[ModelView]":
        from tuner.jobs.published import model_views

        return model_views(self.db)

    def roll_back(
        self, name: str, expected_release: int | None, to_release: int | None
    ) -> "ModelView":
        from tuner.jobs.published import model_view

        releases.roll_back(self.db, name, ANYONE, expected_release, to_release)
        return model_view(self.db, name)

    def unpublish(self, name: str, expected_release: int | None) -> None:
        releases.unpublish(self.db, name, ANYONE, expected_release)

    def add_key(self, name: str, role: Role) -> "NewKeyView":
        from tuner.jobs.keys import add_key

        return add_key(self.created(), name, role)

    def keys(self) -> "list[KeyView]":
        from tuner.jobs.keys import key_views

        return key_views(self.db)

    def revoke_key(self, name: str) -> None:
        from tuner.store.keys import revoke_key

        revoke_key(self.db, name)
