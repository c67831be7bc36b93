"""The jobs of a service, which the command reaches with the key in TUNER_TOKEN."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from tuner.cli.backend import Backend, Prediction
from tuner.client import Client, path_of_model, script_files
from tuner.engine.trial import Trial
from tuner.errors import ServiceError
from tuner.export.files import ScriptFiles, save_mlflow_folder
from tuner.jobs.keys import KeyView, NewKeyView
from tuner.jobs.published import ModelView
from tuner.jobs.views import JobView, Page
from tuner.store.records import JobFilter
from tuner.study.planning import as_request
from tuner.swarm.diagnosis import Finding
from tuner.tables.options import ReadingOptions
from tuner.tuning.report import TrialView
from tuner.utils.access import Role
from tuner.utils.job_names import meant_job

if TYPE_CHECKING:
    from tuner.jobs.predicting import Predictions

_FIRST_PATIENCE, _PATIENCE = 2, 60
"""Seconds of retries: few until the service has answered, since the address may be mistyped."""


@dataclass
class _RemotePrediction:
    ask: Callable[[str], httpx.Response]
    notes: list[str] = field(default_factory=list)

    def csv_parts(self) -> Iterator[str]:
        with self._reply("csv") as reply:
            self.notes = json.loads(reply.headers["Tuner-Notes"])
            yield from reply.iter_text()

    def view(self) -> "Predictions":
        from tuner.jobs.predicting import Predictions

        with self._reply("json") as reply:
            view = Predictions.model_validate_json(reply.read())
        self.notes = view.notes
        return view

    @contextmanager
    def _reply(self, format: str) -> Iterator[httpx.Response]:
        try:
            with closing(self.ask(format)) as reply:
                yield reply
        except httpx.RequestError as error:
            raise ServiceError(f"The service broke off its reply: {error}") from None


class Remote(Backend):
    def __init__(self, typed: str | None) -> None:
        super().__init__("--server", typed)
        self.files = []
        self.client = Client(typed, retry_seconds=_FIRST_PATIENCE)

    def be_patient(self) -> None:
        """For a command that runs long, and should outlast a restart of the service."""
        self.client.request("GET", "/me")
        self.client.retry_seconds = _PATIENCE

    def job_id(self, job: str | int) -> int:
        def ids_named(name: str) -> list[int]:
            return [each["id"] for each in self.client.jobs(name=name) if each["name"] == name]

        return meant_job(job, ids_named)

    def jobs(self, wanted: JobFilter) -> Page[JobView]:
        return Page(items=list(map(JobView.model_validate, self.client.jobs(**vars(wanted)))))

    def job(self, job: int) -> JobView:
        return JobView.model_validate(self.client.job(job))

    def trials(self, job: int) -> Page[TrialView]:
        return Page(items=list(map(TrialView.model_validate, self.client.trials(job))))

    def trial(self, job: int, number: int) -> TrialView:
        return TrialView.model_validate_json(self._get(job, f"trials/{number}"))

    def front(self, job: int) -> list[Trial]:
        return [TrialView.model_validate(each).as_trial() for each in self.client.front(job)]

    def findings(self, job: int) -> list[Finding]:
        return [Finding(**each) for each in self.client.diagnosis(job)["findings"]]

    def cancel(self, job: int) -> None:
        self.client.cancel(job)

    def delete(self, job: int) -> None:
        self.client.delete(job)

    def trials_csv(self, job: int) -> bytes:
        return self._get(job, "trials.csv")

    def report(self, job: int) -> bytes:
        return self._get(job, "report")

    def model(self, job: int) -> bytes:
        return self._get(job, "model")

    def save_for_mlflow(self, job: int, folder: Path) -> None:
        def unpack(scratch: Path) -> Path:
            zipfile.ZipFile(io.BytesIO(self._get(job, "model?format=mlflow"))).extractall(
                scratch / "model"
            )
            return scratch / "model"

        save_mlflow_folder(folder, unpack)

    def script(self, job: int) -> ScriptFiles:
        return script_files(self.client, job)

    def predict(
        self,
        model: int | str,
        file: Path,
        reading: ReadingOptions,
        threshold: float | None,
        interval: float | None,
        keeps_view: bool,
    ) -> Prediction:
        query = as_request({"threshold": threshold, "interval": interval})
        piped = None if file.is_file() else file.read_bytes()  # a retry could not read it again

        def ask(format: str) -> httpx.Response:
            with file.open("rb") if piped is None else io.BytesIO(piped) as content:
                return self.client.request(
                    "POST",
                    f"{path_of_model(model)}/predict",
                    params=query | {"format": format},
                    files={"file": (file.name, content)},
                    data=reading.model_dump(exclude_defaults=True),
                    stream=True,
                )

        return _RemotePrediction(ask)

    def publish(self, job: int, name: str, expected_release: int | None) -> ModelView:
        model = self.client.publish(job, name, expected_release=expected_release)
        return ModelView.model_validate(model)

    def models(self) -> list[ModelView]:
        return list(map(ModelView.model_validate, self.client.models()))

    def roll_back(
        self, name: str, expected_release: int | None, to_release: int | None
    ) -> ModelView:
        model = self.client.rollback(name, expected_release=expected_release, to_release=to_release)
        return ModelView.model_validate(model)

    def unpublish(self, name: str, expected_release: int | None) -> None:
        self.client.unpublish(name, expected_release=expected_release)

    def add_key(self, name: str, role: Role) -> NewKeyView:
        return NewKeyView.model_validate(self.client.add_key(name, role))

    def keys(self) -> list[KeyView]:
        return list(map(KeyView.model_validate, self.client.keys()))

    def revoke_key(self, name: str) -> None:
        self.client.revoke_key(name)

    def _get(self, job: int, path: str) -> bytes:
        return self.client.request("GET", f"/jobs/{job}/{path}").content
