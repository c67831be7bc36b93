"""Having a service run a job, and following it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from tuner.cli.connection import Connection
from tuner.cli.output import INTERRUPTED, stderr
from tuner.cli.summary import print_warnings
from tuner.client import Client
from tuner.errors import ConflictError, InputError, NotFoundError, in_the_test_file
from tuner.study.progress import ProgressBar
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings

_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class RemoteRunner:
    """Submits jobs to a server and, if it `waits`, shows their progress until they end."""

    connection: Connection
    client: Client
    waits: bool

    def tune(
        self, file: Path, settings: TuneSettings, reading: ReadingOptions, test: Path | None
    ) -> int:
        """Upload the files, submit a job on them, and return the job's id."""
        connection, client = self.connection, self.client
        connection.outlast_restarts()
        given = settings.model_dump(exclude_unset=True)
        if settings.from_job is not None:
            earlier = connection.job(connection.service.job_id(settings.from_job))
            if earlier.dataset is not None:
                before = ReadingOptions(**client.dataset(earlier.dataset)["reading"])
                reading = before.for_a_later_file(reading)
        options = reading.model_dump(exclude_defaults=True)
        table = client.upload(file, **options, unused=settings.unused, temporary=True)
        tables = {"dataset": table["id"]}
        try:
            if test:
                # What the file alone leaves open, such as its dates' order, the table will settle.
                names = [column["name"] for column in table["columns"]]
                options = reading.for_a_test_file().model_dump(exclude_defaults=True)
                with in_the_test_file():
                    uploaded = client.upload(test, **options, unused=names, temporary=True)
                tables["test_dataset"] = uploaded["id"]
            job = client.submit(given | tables)
        except (InputError, NotFoundError, ConflictError, OSError):
            for dataset in set(tables.values()):
                with suppress(ConflictError):  # an earlier job has the same file
                    client.delete_dataset(dataset)
            raise
        return self._follow(job["id"])

    def resume(self, name: str, budget: Budget | None) -> int:
        """Resume a job with this budget or, without one, finish it where it stands."""
        connection, job_id = self.connection, self.client.job_id(name)
        connection.outlast_restarts()
        if budget is None:
            self.client.finish(job_id)
        elif (
            budget != Budget()
            or (job := connection.job(job_id)).status != "succeeded"
            or job.can_resume
        ):
            job_id = self.client.resume(job_id, **budget.model_dump())["id"]
        return self._follow(job_id)

    def _follow(self, job_id: int) -> int:
        job = self.connection.job(job_id)
        stderr(f"Job {job.id}. {job.setup}")
        print_warnings(job)
        try:
            with ProgressBar(job.metric or "score") as bar:
                while self.waits and job.kind == "table" and job.status in ("queued", "running"):
                    wait = job.error or (job.place and f"in place {job.place} of the queue")
                    best = job.best.score if job.best else None
                    done = job.trials_done, job.n_trials, job.seconds, job.time_budget
                    bar.show(*done, best, remark=wait or None)
                    time.sleep(_POLL_SECONDS)
                    job = self.connection.job(job_id)
        except KeyboardInterrupt:
            stop = self.connection.command(f"cancel {job_id}")
            stderr(f"Job {job_id} goes on in the service. To stop it: {stop}")
            raise typer.Exit(INTERRUPTED) from None
        return job_id
