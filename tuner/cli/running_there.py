"""Having a service run a job, and following it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from tuner.cli.output import INTERRUPTED, stderr
from tuner.cli.remote import Remote
from tuner.cli.summary import print_warnings
from tuner.errors import ConflictError, InputError, NotFoundError
from tuner.study.progress import ProgressBar, Standing
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings

_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class RunningThere:
    backend: Remote
    waits: bool

    def tune(
        self, file: Path, settings: TuneSettings, reading: ReadingOptions, began: float
    ) -> int:
        backend, client = self.backend, self.backend.client
        backend.be_patient()
        given = settings.model_dump(exclude_unset=True)
        if settings.from_job is not None:
            earlier = backend.job(backend.job_id(settings.from_job))
            if earlier.dataset is not None:
                before = ReadingOptions(**client.dataset(earlier.dataset)["reading"])
                reading = before.for_a_later_file(reading)
        options = reading.model_dump(exclude_defaults=True)
        dataset = client.upload(file, **options, unused=settings.unused, temporary=True)["id"]
        try:
            job = client.request("POST", "/jobs", json=given | {"dataset": dataset}).json()
        except (InputError, NotFoundError, ConflictError):
            with suppress(ConflictError):  # an earlier job has the same file
                client.delete_dataset(dataset)
            raise
        return self._follow(job["id"])

    def go_on(self, job_id: int, budget: Budget | None) -> int:
        """Without a budget, the job is finished where it stands."""
        backend = self.backend
        backend.be_patient()
        if budget is None:
            backend.client.finish(job_id)
        elif (
            budget != Budget()
            or (job := backend.job(job_id)).status != "succeeded"
            or job.can_resume
        ):
            backend.client.resume(job_id, **budget.model_dump())
        return self._follow(job_id)

    def _follow(self, job_id: int) -> int:
        job = self.backend.job(job_id)
        stderr(f"Job {job.id}. {job.setup}")
        print_warnings(job)
        try:
            with ProgressBar(job.metric or "score") as bar:
                while self.waits and job.kind == "table" and job.status in ("queued", "running"):
                    wait = job.error or (job.place and f"in place {job.place} of the queue")
                    best = job.best.score if job.best else None
                    done = job.trials_done, job.n_trials, job.seconds, job.time_budget
                    bar.show(Standing(*done, best, remark=wait or None))
                    time.sleep(_POLL_SECONDS)
                    job = self.backend.job(job_id)
        except KeyboardInterrupt:
            stop = self.backend.command(f"cancel {job_id}")
            stderr(f"Job {job_id} goes on in the service. To stop it: {stop}")
            raise typer.Exit(INTERRUPTED) from None
        return job_id
