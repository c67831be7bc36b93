"""Where a command finds the jobs: in a database, or behind a service."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tuner.errors import InputError
from tuner.utils.saving import FileKind

if TYPE_CHECKING:
    from tuner.engine.trial import Trial
    from tuner.export.files import ScriptFiles
    from tuner.jobs.keys import KeyView, NewKeyView
    from tuner.jobs.predicting import Predictions
    from tuner.jobs.published import ModelView
    from tuner.jobs.views import JobView, Page
    from tuner.store.records import JobFilter
    from tuner.swarm.diagnosis import Finding
    from tuner.tables.options import ReadingOptions
    from tuner.tuning.report import TrialView
    from tuner.utils.access import Role

DEFAULT_DB = "tuner.db"


def database_target(db: str | None) -> str:
    return db if db is not None else os.environ.get("TUNER_DB") or DEFAULT_DB


def open_backend(db: str | None, server: str | None) -> "Backend":
    """What was typed goes before the environment, and there TUNER_URL before TUNER_DB."""
    if db is not None and server is not None:
        raise InputError("Give either --db or --server.")
    if server is not None or (db is None and os.environ.get("TUNER_URL")):
        from tuner.cli.remote import Remote

        return Remote(server)
    from tuner.cli.local import Local

    return Local(db)


class Prediction(Protocol):
    def csv_parts(self) -> Iterator[str]: ...

    def view(self) -> "Predictions": ...

    @property
    def notes(self) -> list[str]:
        """Complete once either form has been taken."""


class Backend(ABC):
    """Both kinds give the same views, so that a command prints the same for either."""

    files: list[Path]
    """Its own, which no output may replace."""

    def __init__(self, option: str, typed: str | None) -> None:
        self._option, self._typed = option, typed

    def command(self, words: str) -> str:
        """For the user to copy. It never repeats an address that may hold a password."""
        if (typed := self._typed) is None:
            return f"tuner {words}"
        shown = "YOUR_URL" if "@" in typed or "?" in typed else shlex.quote(typed)
        return f"tuner {words} {self._option} {shown}"

    def check_output(self, output: Path | None, kind: FileKind, *inputs: Path) -> None:
        """Refuse now, and not after the run, a file that cannot be written or must not be."""
        if output is None:
            return
        for precious in [*self.files, *inputs]:
            if output.resolve() == precious.resolve():
                raise InputError(f"--output would overwrite {precious}.")
        kind.check(output)

    @abstractmethod
    def job_id(self, job: str | int) -> int:
        """From its id or its name."""

    @abstractmethod
    def jobs(self, wanted: "JobFilter") -> "Page[JobView]": ...

    @abstractmethod
    def job(self, job: int) -> "JobView": ...

    @abstractmethod
    def trials(self, job: int) -> "Page[TrialView]": ...

    @abstractmethod
    def trial(self, job: int, number: int) -> "TrialView": ...

    @abstractmethod
    def front(self, job: int) -> "list[Trial]": ...

    @abstractmethod
    def findings(self, job: int) -> "list[Finding]": ...

    @abstractmethod
    def cancel(self, job: int) -> None: ...

    @abstractmethod
    def delete(self, job: int) -> None: ...

    @abstractmethod
    def trials_csv(self, job: int) -> bytes: ...

    @abstractmethod
    def report(self, job: int) -> bytes: ...

    @abstractmethod
    def model(self, job: int) -> bytes: ...

    @abstractmethod
    def save_for_mlflow(self, job: int, folder: Path) -> None: ...

    @abstractmethod
    def script(self, job: int) -> "ScriptFiles": ...

    @abstractmethod
    def predict(
        self,
        model: int | str,
        file: Path,
        reading: "ReadingOptions",
        threshold: float | None,
        interval: float | None,
        keeps_view: bool,
    ) -> Prediction:
        """With a job's model, or that of a published name."""

    @abstractmethod
    def publish(self, job: int, name: str, expected_release: int | None) -> "ModelView": ...

    @abstractmethod
    def models(self) -> "list[ModelView]": ...

    @abstractmethod
    def roll_back(
        self, name: str, expected_release: int | None, to_release: int | None
    ) -> "ModelView": ...

    @abstractmethod
    def unpublish(self, name: str, expected_release: int | None) -> None: ...

    @abstractmethod
    def add_key(self, name: str, role: "Role") -> "NewKeyView": ...

    @abstractmethod
    def keys(self) -> "list[KeyView]": ...

    @abstractmethod
    def revoke_key(self, name: str) -> None: ...
