"""The routes that take a file, and so a larger body than the others."""

import itertools
import json
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import Field, ValidationError

from tuner.engine.values import Json
from tuner.jobs.datasets import DatasetView
from tuner.jobs.limits import Limits
from tuner.jobs.service import NamedFile, Service
from tuner.jobs.views import Predictions
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Request as JsonRequest

from .parameters import CallersService, RetrySafeService, State
from .problems import worded_for
from .rendering import download

router = APIRouter()

_LONGEST_HEADER = 3000  # nginx allows 4 kB for all of them
_LARGEST_WHOLE_REPLY = 100_000
"""A JSON reply with more numbers than this is sent in parts."""
_BYTES_PER_VALUE = 45  # of JSON, once it is parsed


class Upload(ReadingOptions):
    file: UploadFile

    def named_file(self) -> NamedFile:
        return (self.file.filename or "table")[:200], self.file.file.read()

    def options(self) -> Json:
        return self.model_dump(exclude={"file"})


class DatasetUpload(Upload):
    unused: list[str] = Field(
        default=[], description="Columns in which a cell that cannot be read does no harm."
    )
    temporary: bool = Field(
        default=False, description="Delete it with its last job, if that job is your own."
    )


UploadForm = Annotated[DatasetUpload, Form(media_type="multipart/form-data")]


@router.post("/datasets", status_code=201, tags=["datasets"])
def upload_dataset(service: RetrySafeService, form: UploadForm) -> DatasetView:
    """Store a table. The reply shows how its columns were read."""
    return service.upload(form.named_file(), **form.options())


class Rows(JsonRequest):
    rows: list[dict[str, str | float | int | bool | None]] = Field(min_length=1, fail_fast=True)


_EITHER_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": Upload.model_json_schema()},
        "application/json": {"schema": Rows.model_json_schema()},
    },
}


def _parsed_rows(body: bytes, limits: Limits) -> Rows:
    # An object takes as much as three values do.
    limits.check_unpacked(_BYTES_PER_VALUE * (body.count(b",") + 3 * body.count(b"{")))
    return Rows.model_validate_json(body)


async def _rows_to_predict(state: State, request: Request) -> Upload | Rows:
    """Parse the body as JSON rows or as a file, since FastAPI allows a route only one kind."""
    try:
        if request.headers.get("content-type", "").startswith("application/json"):
            return await run_in_threadpool(_parsed_rows, await request.body(), state.limits)
        form = await request.form()
        lists = {name: form.getlist(name) for name in ("missing", "category", "number")}
        return Upload.model_validate(dict(form) | lists)
    except ValidationError as error:
        raise RequestValidationError(
            [e | {"loc": ("body", *e["loc"])} for e in error.errors()]
        ) from None


@dataclass
class PredictionRequest:
    """The body and the query parameters that both routes for predicting take."""

    request: Request
    body: Annotated[Upload | Rows, Depends(_rows_to_predict)]
    format: Literal["json", "csv"] = "json"
    threshold: float | None = None
    interval: float | None = None
    explain: bool = False
    label: str | None = None


_prediction_route = partial(
    router.post,
    response_model=Predictions,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra={"requestBody": _EITHER_BODY},
)


@_prediction_route("/jobs/{job}/predict", tags=["jobs"])
def predict(
    service: CallersService, job: int, asked: Annotated[PredictionRequest, Depends()]
) -> Predictions | Response:
    """Predict the rows of a file, or rows given as JSON objects.

    For two classes, `threshold` replaces the model's. For a regression, `interval` adds ends that
    hold that share of the true values. `explain` adds each column's share of the prediction, or of
    the probability of the class `label`. With CSV, the notes are a JSON list in the header
    `Tuner-Notes`.
    """
    return _predict(service, job, asked, f"predictions-{job}.csv")


@_prediction_route("/models/{name}/predict", tags=["published models"])
def predict_published(
    service: CallersService, name: str, asked: Annotated[PredictionRequest, Depends()]
) -> Predictions | Response:
    """Predict as a job's `predict` does, with the model that the name stands for."""
    return _predict(service, name, asked, "predictions.csv")


def _predict(
    service: Service, model: int | str, asked: PredictionRequest, file_name: str
) -> Predictions | Response:
    body = asked.body
    prediction = service.prediction(
        model,
        body.rows if isinstance(body, Rows) else body.named_file(),
        threshold=asked.threshold,
        interval=asked.interval,
        explain=asked.explain,
        label=asked.label,
        **({} if isinstance(body, Rows) else body.options()),
    )
    # All rows are predicted first, because a reply that has begun can no longer be a refusal.
    numbers = sum(values.size for batch in prediction.outputs() for values in batch.values())
    if asked.format == "csv":
        reply = download(prediction.csv_parts(), file_name, "text/csv")
        notes = [worded_for(asked.request, note) for note in prediction.notes]
        reply.headers["Tuner-Notes"] = _as_header(notes)
        return reply
    if numbers > _LARGEST_WHOLE_REPLY:
        return StreamingResponse(prediction.json_parts(), media_type="application/json")
    return prediction.view()


def _as_header(notes: list[str]) -> str:
    """Return as many notes as fit in a header, as ASCII JSON that users' text cannot break."""
    lengths = itertools.accumulate(len(json.dumps(note)) + 2 for note in notes)
    shown = notes[: sum(length <= _LONGEST_HEADER for length in lengths)]
    more = [f"Further notes, which the JSON format lists: {len(notes) - len(shown)}."]
    return json.dumps(shown + more * (len(shown) < len(notes))).replace("\x7f", "\\u007f")
