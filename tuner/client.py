"""`Client`: the REST API from Python."""

import json
import os
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_before_delay, wait_exponential

from tuner.engine.objectives import Directions
from tuner.engine.settings import SwarmLike
from tuner.engine.space import Space, SpaceLike
from tuner.engine.values import Json, plain
from tuner.errors import ConflictError, ForbiddenError, InputError, NotFoundError, ServiceError
from tuner.export.files import TABLE_NAME, ScriptFiles
from tuner.study.planning import as_request, hint_at_learning, listed_studies
from tuner.study.remote_state import RemoteState
from tuner.utils import saving
from tuner.utils.access import check_name
from tuner.utils.job_names import meant_job

if TYPE_CHECKING:
    from tuner.study.study import Study
    from tuner.tables.frames import Frame

File = str | os.PathLike[str]

_ERRORS = {
    400: InputError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: InputError,
    422: InputError,
}
_PASSING_TROUBLE = (502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_POLL_SECONDS = 0.5


class _PassingTroubleError(ServiceError):
    """The service, its proxy or its database may be back in a moment."""


class Client:
    """Calls a swarm-tuner service. Replies are the API's JSON, with a list's pages joined.

    A method that takes `limit` returns at most that many items. With `after`, it starts after the
    job or table of that id, the particle of that number, or the trial of that `cursor`.

    Parameters
    ----------
    url : str, default TUNER_URL
        Such as ``http://127.0.0.1:8000``.
    token : str, default TUNER_TOKEN
        Your key's token, if the service has keys.
    retry_seconds : float
        How long to keep trying while the service or its database is down. No retry makes a second
        dataset, job, trial or result, or acts on a job twice.

    Examples
    --------
    >>> from tuner import Client
    >>> client = Client("http://127.0.0.1:8000")
    >>> dataset = client.upload("examples/penguins.csv")
    >>> job = client.tune(dataset["id"], "species", model="tree", n_trials=2)
    >>> client.wait(job["id"])["status"]
    'succeeded'
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        url = url or os.environ.get("TUNER_URL", "")
        if not url.lower().startswith(("http://", "https://")):
            raise InputError("Give the service's address as http://HOST:PORT or https://HOST.")
        url = url.rstrip("/").removesuffix("/api/v1")
        token = (token or os.environ.get("TUNER_TOKEN", "")).strip()
        headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
        timeout = httpx.Timeout(600, connect=10)
        try:
            self._http = httpx.Client(base_url=url, headers=httpx.Headers(headers), timeout=timeout)  # type: ignore[arg-type]
        except httpx.InvalidURL as error:
            raise InputError(f"The service's address cannot be read: {error}.") from None
        self.retry_seconds = retry_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def upload(
        self,
        file: "File | Frame",
        *,
        unused: Sequence[str] = (),
        temporary: bool = False,
        **reading: object,
    ) -> Json:
        """Store a table from a file or a data frame. `reading` takes a file's reading options.

        A cell that cannot be read does no harm in the `unused` columns. A `temporary` table is
        deleted with its last job, if that job is your own.
        """
        fields = reading | {"unused": unused, "temporary": temporary}
        return self._json("POST", "/datasets", files={"file": _named_file(file)}, data=fields)

    def datasets(
        self,
        *,
        uploaded_by: str | None = None,
        name: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> list[Json]:
        """List the stored tables, newest first. `name` matches any part of theirs."""
        return self._items("/datasets", limit, after=after, uploaded_by=uploaded_by, name=name)

    def dataset(self, dataset: int) -> Json:
        """Get how a stored table was read."""
        return self._json("GET", f"/datasets/{dataset:d}")

    def delete_dataset(self, dataset: int) -> None:
        """Delete a table that no job uses."""
        self.request("DELETE", f"/datasets/{dataset:d}")

    def tune(self, dataset: int, target: str | None = None, **settings: object) -> Json:
        """Submit a job. `settings` are the other fields of ``POST /jobs``."""
        return self.submit(as_request({"dataset": dataset, "target": target, **settings}))

    def submit(self, request: Json) -> Json:
        """Submit a job or a study as the body of ``POST /jobs``."""
        return self._json("POST", "/jobs", json=plain(request))

    def study(
        self,
        space: SpaceLike | None = None,
        *,
        direction: Directions = "maximize",
        n_trials: int | None = None,
        time_budget: float | None = None,
        max_steps: int | None = None,
        seed: int | None = None,
        swarm: SwarmLike = None,
        name: str | None = None,
        warm_start: Sequence[Json] = (),
        learn_from: "Sequence[Study | str | int] | None" = None,
        lease_seconds: float | None = None,
        id: int | None = None,
    ) -> "Study":
        """Start a `Study` on the service, join the one of this `name`, or open one by its `id`.

        `learn_from` takes the service's own jobs, by name, by id or as its `Study` objects.
        """
        from tuner.study.study import study_of  # it loads SciPy, which other calls do not need

        if (space is None) == (id is None):
            raise InputError("Give either a space or the id of a study.")
        if space is None:
            job = self.job(id or 0)
        else:
            budgets = {
                "n_trials": n_trials,
                "time_budget": time_budget,
                "max_steps": max_steps,
                "lease_seconds": lease_seconds,
            }
            search = {"space": space, "direction": direction, "seed": seed, "swarm": swarm}
            naming = {"name": name, "join": bool(name)}
            earlier = [self._job_meant_by(each) for each in listed_studies(learn_from)]
            known = {"warm_start": warm_start, "learn_from": earlier or None}
            job = self.submit(as_request({**search, **budgets, **known, **naming}))
            hint_at_learning(job.get("could_learn_from", []), job["trials_done"] > 0)
        return study_of(RemoteState(self, job, Space(space or job["space"])))

    def _job_meant_by(self, earlier: object) -> object:
        """Return the id of a `Study` on this service, and leave anything else to the service."""
        if (state := getattr(earlier, "_state", None)) is None:
            return earlier
        holder = state.client if isinstance(state, RemoteState) else None
        if not (isinstance(holder, Client) and holder._http.base_url == self._http.base_url):
            raise InputError("A study on a service can only learn from jobs of the same service.")
        return state.job_id

    def jobs(
        self,
        *,
        status: str | None = None,
        started_by: str | None = None,
        dataset: int | None = None,
        name: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> list[Json]:
        """List the jobs and studies, newest first. `name` matches any part of theirs."""
        wanted = {"status": status, "started_by": started_by, "dataset": dataset, "name": name}
        return self._items("/jobs", limit, after=after, **wanted)

    def job_id(self, job: int | str) -> int:
        """Find a job's id from a name that no other job has, or from the id as text."""

        def ids_named(name: str) -> list[int]:
            return [each["id"] for each in self.jobs(name=name) if each["name"] == name]

        return meant_job(job, ids_named)

    def job(self, job: int) -> Json:
        """Get a job with its status, best trial, warnings and verdict."""
        return self._json("GET", f"/jobs/{job:d}")

    def wait(self, job: int, timeout: float | None = None) -> Json:
        """Wait until a job has succeeded, failed or been cancelled, and return it."""
        start = time.monotonic()
        while (found := self.job(job))["status"] in ("queued", "running"):
            if timeout is not None and time.monotonic() - start > timeout:
                raise TimeoutError(f"Job {job} is still {found['status']}.")
            time.sleep(_POLL_SECONDS)
        return found

    def trials(
        self,
        job: int,
        *,
        particle: int | None = None,
        status: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> list[Json]:
        """List a job's trials by number, or only those of one particle or status."""
        path = f"/jobs/{job:d}/trials"
        changes = self._items(path, limit, after=after, particle=particle, status=status)
        return [trial for _, trial in sorted({each["number"]: each for each in changes}.items())]

    def trial(self, job: int, number: int) -> Json:
        """Get one trial of a job."""
        return self._json("GET", f"/jobs/{job:d}/trials/{number:d}")

    def front(self, job: int) -> list[Json]:
        """List the trials that no other beats in one objective without losing in another."""
        return self._items(f"/jobs/{job:d}/front")

    def particles(
        self, job: int, *, after: int | None = None, limit: int | None = None
    ) -> list[Json]:
        """List where each particle is, and the best that it has found."""
        return self._items(f"/jobs/{job:d}/particles", limit, after=after)

    def diagnosis(self, job: int) -> Json:
        """Get how a run went, and what to change."""
        return self._json("GET", f"/jobs/{job:d}/diagnosis")

    def cancel(self, job: int) -> Json:
        """Stop a job, and keep its finished trials."""
        return self._json("POST", f"/jobs/{job:d}/cancel")

    def resume(
        self, job: int, *, n_trials: int | None = None, time_budget: float | None = None
    ) -> Json:
        """Go on with a job. A budget given here is its new total."""
        budget = {"n_trials": n_trials, "time_budget": time_budget}
        return self._json("POST", f"/jobs/{job:d}/resume", json=budget)

    def finish(self, job: int) -> Json:
        """Run no more trials, and have the model made from the best so far."""
        return self._json("POST", f"/jobs/{job:d}/finish")

    def delete(self, job: int) -> None:
        """Delete a job with its trials and its model."""
        self.request("DELETE", f"/jobs/{job:d}")

    def model_file(self, job: int, format: Literal["joblib", "mlflow"] = "joblib") -> bytes:
        """Get a job's model as a joblib file, or as a zip file of an MLflow folder."""
        return self.request("GET", f"/jobs/{job:d}/model", params={"format": format}).content

    def download_model(self, job: int, path: File) -> None:
        """Save the joblib file. Loading one runs its code, so take it from a service you trust."""
        saving.MODEL.save(Path(path), self.model_file(job))

    def download_mlflow(self, job: int, path: File) -> None:
        """Save the model as a zip file of an MLflow folder. The service needs MLflow."""
        saving.MLFLOW_ZIP.save(Path(path), self.model_file(job, "mlflow"))

    def script(self, job: int) -> ScriptFiles:
        """Get a training script's `text`, its `helpers`, and its `table` if it has one."""
        return ScriptFiles.unzipped(self.request("GET", f"/jobs/{job:d}/code?format=zip").content)

    def training_table(self, job: int) -> tuple[str, bytes]:
        """Get the name and content of a Parquet file of the rows that the model learnt from."""
        reply = self.request("GET", f"/jobs/{job:d}/code/table")
        # The name becomes a path on this machine, so no other form of it is taken.
        named = TABLE_NAME.search(reply.headers.get("Content-Disposition", ""))
        if not named:
            raise ServiceError("The service's reply does not name the training table.")
        return named[0], reply.content

    def download_code(self, job: int, path: File) -> None:
        """Save a script that trains the model again beside its helpers and any table."""
        saving.SCRIPT.check(Path(path))
        self.script(job).save(Path(path))

    def errors(self, job: int) -> Json:
        """Get how a job's model errs on the verdict's rows. `tuner.plots` draws it."""
        return self._json("GET", f"/jobs/{job:d}/errors")

    def held_out(self, job: int) -> list[Json]:
        """List the verdict's rows, each with `row`, `truth`, `prediction` and any probabilities."""
        return self._items(f"/jobs/{job:d}/held-out")

    def held_out_csv(self, job: int) -> str:
        """Get the verdict's rows as CSV."""
        return self.request("GET", f"/jobs/{job:d}/held-out.csv").text

    def slices(self, job: int, by: str) -> list[Json]:
        """List the verdict's score, with an interval, for each value or range of a column."""
        return self._items(f"/jobs/{job:d}/slices", by=by)

    def trials_csv(self, job: int) -> str:
        """Get a job's trials as CSV."""
        return self.request("GET", f"/jobs/{job:d}/trials.csv").text

    def download_trials(self, job: int, path: File) -> None:
        """Save a job's trials as a CSV file."""
        saving.TRIALS.save(Path(path), self.trials_csv(job).encode())

    def report(self, job: int) -> str:
        """Get a job's result and figures as one HTML page that opens offline."""
        return self.request("GET", f"/jobs/{job:d}/report").text

    def predict(
        self,
        job: int | str,
        rows: "File | Frame | list[Json]",
        *,
        threshold: float | None = None,
        interval: float | None = None,
        explain: bool = False,
        label: str | float | None = None,
        **reading: object,
    ) -> Json:
        """Predict a file, a frame or rows as dicts, with a job's model or a published name's.

        `explain` adds each column's share of the prediction, or of the probability of the class
        `label`. The reply's `notes` also come as warnings.
        """
        prediction = self.prediction(
            job,
            rows,
            threshold=threshold,
            interval=interval,
            explain=explain,
            label=label,
            **reading,
        )
        predicted = prediction.view()
        for note in prediction.notes:
            warnings.warn(note, stacklevel=2)
        return predicted

    def prediction(
        self,
        job: int | str,
        rows: "File | Frame | list[Json]",
        *,
        threshold: float | None = None,
        interval: float | None = None,
        explain: bool = False,
        label: str | float | None = None,
        **reading: object,
    ) -> "RemotePrediction":
        """Predict as `predict` does, in a form of your choice.

        The result's `csv_parts()` yields CSV as it arrives, and its `view()` returns the JSON.
        After either, its `notes` are filled in.
        """
        path = f"{_path_of_model(job)}/predict"
        query = as_request(
            {"threshold": threshold, "interval": interval, "explain": explain, "label": label}
        )

        def post(format: str, **body: object) -> httpx.Response:
            # JSON is read whole, so that a reply that breaks off is asked for again.
            params = query | {"format": format}
            return self.request("POST", path, params=params, stream=format == "csv", **body)

        if isinstance(rows, list):
            body = {"rows": plain([{name: _cell(v) for name, v in row.items()} for row in rows])}
            return RemotePrediction(partial(post, json=body))
        # A file on disk is streamed. A pipe is read now, since a retry could not read it again.
        on_disk = Path(rows) if isinstance(rows, str | os.PathLike) else None
        if not (on_disk and on_disk.is_file()):
            return RemotePrediction(partial(post, files={"file": _named_file(rows)}, data=reading))

        def post_file(format: str) -> httpx.Response:
            with on_disk.open("rb") as file:
                return post(format, files={"file": (on_disk.name, file)}, data=reading)

        return RemotePrediction(post_file)

    def publish(self, job: int, name: str, *, expected_release: int | None = None) -> Json:
        """Let a name stand for a job's model as it is now.

        With `expected_release`, it raises `ConflictError` unless the name still stands for that
        release. The value 0 expects a name that is not in use.
        """
        body = as_request({"job": job, "expected_release": expected_release})
        return self._json("PUT", _path_of_model(name), json=body)

    def models(self) -> list[Json]:
        """List the published names, each with its current `release`, its job and its history."""
        return self._items("/models")

    def model(self, name: str) -> Json:
        """Get one published name with its current `release`, its job and its history."""
        return self._json("GET", _path_of_model(name))

    def rollback(
        self, name: str, *, expected_release: int | None = None, to_release: int | None = None
    ) -> Json:
        """Let a name stand for the model that it stood for before.

        It raises `ConflictError` if the name no longer stands for `expected_release`, or would go
        back to another release than `to_release`.
        """
        body = as_request({"expected_release": expected_release, "to_release": to_release})
        return self._json("POST", f"{_path_of_model(name)}/rollback", json=body)

    def unpublish(self, name: str, *, expected_release: int | None = None) -> None:
        """Remove a name and its history, unless it no longer stands for `expected_release`."""
        query = as_request({"expected_release": expected_release})
        self.request("DELETE", _path_of_model(name), params=query)

    def me(self) -> Json:
        """Get the name and the role of your key."""
        return self._json("GET", "/me")

    def add_key(self, name: str, role: str = "member") -> Json:
        """Make a key, as an admin. Its `token` is in this reply alone."""
        return self._json("POST", "/keys", json={"name": name, "role": role})

    def keys(self) -> list[Json]:
        """List the keys, as an admin."""
        return self._items("/keys")

    def revoke_key(self, name: str) -> None:
        """End a key and its sessions, as an admin."""
        check_name(name)
        self.request("DELETE", f"/keys/{name}")

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Make any call under /api/v1, with retries, and raise a refusal as an error."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} | options.pop("headers", {})
        for attempt in Retrying(
            retry=retry_if_exception_type(_PassingTroubleError),
            wait=wait_exponential(_FIRST_PAUSE, max=_LONGEST_PAUSE),
            stop=stop_before_delay(self.retry_seconds),
            reraise=True,
        ):
            with attempt:
                reply = self._send(method, path, headers=headers, **options)
        # The reply to an earlier try may have been lost after it had done the work.
        is_retry = attempt.retry_state.attempt_number > 1
        is_deleted = is_retry and method == "DELETE" and reply.status_code == httpx.codes.NOT_FOUND
        if not (reply.is_success or is_deleted):
            raise _ERRORS.get(reply.status_code, ServiceError)(_detail(reply))
        return reply

    def _send(self, method: str, path: str, stream: bool = False, **options: Any) -> httpx.Response:
        try:
            request = self._http.build_request(method, f"/api/v1{path}", **options)
            reply = self._http.send(request, stream=stream)
            if not reply.is_success:
                reply.read()
        except httpx.TransportError as error:
            is_final = isinstance(error, httpx.UnsupportedProtocol)
            kind = ServiceError if is_final else _PassingTroubleError
            address = self._http.base_url.copy_with(userinfo=b"")
            reason = str(error) or type(error).__name__
            raise kind(f"The service at {address} cannot be reached: {reason}") from None
        if reply.status_code in _PASSING_TROUBLE:
            raise _PassingTroubleError(_detail(reply))
        return reply

    def _json(self, method: str, path: str, **options: Any) -> Json:
        return dict(self.request(method, path, **options).json())

    def _items(self, path: str, limit: int | None = None, **filters: object) -> list[Json]:
        """Join the pages of a list, until it ends or has `limit` items."""
        query = as_request(filters)
        page = self._json("GET", path, params=query)
        items: list[Json] = page["items"]
        while page["next"] is not None and (limit is None or len(items) < limit):
            page = self._json("GET", path, params=query | {"after": page["next"]})
            items += page["items"]
        return items[:limit]


@dataclass
class RemotePrediction:
    """Predictions on a service, which makes them when one of their two forms is asked for."""

    _post: Callable[[str], httpx.Response]
    notes: list[str] = field(default_factory=list)

    def csv_parts(self) -> Iterator[str]:
        """Yield the rows with their predictions as CSV, in parts of any length."""
        try:
            with closing(self._post("csv")) as reply:
                self.notes = self.notes or json.loads(reply.headers["Tuner-Notes"])
                yield from reply.iter_text()
        except httpx.RequestError as error:
            raise ServiceError(f"The service broke off its reply: {error}") from None

    def view(self) -> Json:
        """Return the JSON reply."""
        view: Json = self._post("json").json()
        self.notes = view["notes"]
        return view


def _path_of_model(model: int | str) -> str:
    """Return the address of a job, given its id, or of a published model, given its name."""
    if not isinstance(model, str):
        return f"/jobs/{model:d}"
    check_name(model)
    return f"/models/{model}"


def _cell(value: object) -> object:
    """Dates, durations and the like go as the text that a file would hold."""
    return value if isinstance(value, str | int | float | None) else str(value)


def _named_file(table: "File | Frame") -> tuple[str, bytes]:
    if isinstance(table, str | os.PathLike):
        return Path(table).name, Path(table).read_bytes()
    from tuner.tables.table import name_and_content  # it loads pandas, which a path does not need

    return name_and_content(table)


def _detail(reply: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(reply.json()["detail"])
    return f"The service answered {reply.status_code} {reply.reason_phrase}."
