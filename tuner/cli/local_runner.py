"""Running a job in the command's own process."""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tuner.cli.connection import Connection
from tuner.cli.output import INTERRUPTED, print_json, stderr
from tuner.cli.summary import print_warnings
from tuner.errors import StoreError
from tuner.store.leases import Lease
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings
from tuner.utils.rounding import counted
from tuner.workers.placement import prepare_place

if TYPE_CHECKING:
    from tuner.tuning.prepared import Prepared


@dataclass(frozen=True)
class LocalRunner:
    """Runs jobs in this process, on a database that the command has opened."""

    connection: Connection
    workers: int | None
    cluster: str | None
    as_json: bool

    def __post_init__(self) -> None:
        prepare_place(self.workers, self.cluster, "tuner.tuning.preload", is_fresh=True)

    def tune(
        self, file: Path, settings: TuneSettings, reading: ReadingOptions, test: Path | None
    ) -> int:
        """Store a new job, run it to its end, and return its id."""
        from tuner.jobs.results import finished_job
        from tuner.jobs.submit import start_here
        from tuner.tables.reading.grid import Source
        from tuner.tuning.request import UnreadFile, prepare_request

        from_job = settings.from_job
        earlier = None if from_job is None else finished_job(self.connection.db, from_job)
        unread = UnreadFile(file.name, Source(file.read_bytes(), reading))
        unread_test = UnreadFile(test.name, Source(test.read_bytes(), reading)) if test else None
        request = prepare_request(unread, settings, earlier, test=unread_test)
        self.connection.create_database()
        lease = start_here(self.connection.db, request)
        self._run(lease, request.prepared, self.connection.began)
        return lease.job.id

    def resume(self, job: str, budget: Budget | None) -> int:
        """Resume a job with this budget or, without one, finish it where it stands."""
        from tuner.jobs.resume import job_to_resume, take_over

        job_id = self.connection.service.job_id(job)
        if budget and (new := job_to_resume(self.connection.db, job_id, budget)) != job_id:
            job_id, budget = new, Budget()
        if lease := take_over(self.connection.db, job_id, budget):
            self._run(lease)
        return job_id

    def _run(
        self, lease: Lease, prepared: "Prepared | None" = None, began: float | None = None
    ) -> None:
        from tuner.jobs.run import run_job
        from tuner.study.progress import ProgressBar
        from tuner.tuning.resources import Listener, Resources

        connection, job_id = self.connection, lease.job.id
        go_on = connection.command(f"resume {job_id}")
        resources = Resources(self.workers, self.cluster)
        for ending in (signal.SIGINT, signal.SIGTERM):  # in the background, SIGINT starts ignored
            signal.signal(ending, signal.default_int_handler)
        try:
            job = connection.job(job_id)
            stderr(f"Job {job.id}. {job.setup}")
            print_warnings(job)
            with ProgressBar(job.metric or "score") as bar:
                run_job(lease, resources, Listener(bar.update, bar.say), prepared, began)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
            lease.release("cancelled")
            job = connection.job(job_id)
            if self.as_json:
                print_json(job)
            kept = counted(job.trials_done, "finished trial")
            stderr(f"Stopped, with {kept} kept. To go on: {go_on}")
            if job.can_finish:
                stderr(
                    f"For a model from the best so far: {connection.command(f'finish {job_id}')}"
                )
            raise typer.Exit(INTERRUPTED) from None
        except StoreError as error:
            raise StoreError(f"{error}. The finished trials are kept. To go on: {go_on}") from None
