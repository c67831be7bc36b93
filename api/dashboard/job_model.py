"""The part of a run's page that is about its model, and the questions that it can be asked."""

from importlib.util import find_spec

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from tuner.engine.values import Json
from tuner.errors import blaming
from tuner.jobs.pages import model_figures
from tuner.jobs.results import stored_errors
from tuner.jobs.service import Service
from tuner.jobs.views import JobView
from tuner.models.delivered import TableRegressor
from tuner.store.releases import outdated_names
from tuner.tuning.mistakes import Errors
from tuner.tuning.settings import Request

from ..parameters import CallersService
from ..rendering import macros

router = APIRouter(prefix="/jobs/{job}")

_LEVELS = 0.9, 0.8, 0.5
"""A row's interval holds the first of these shares that the model's misses allow."""
_MOST_REASONS = 10
_MOST_GAPS_NAMED = 3


class OneRow(Request):
    row: dict[str, str | float | None]
    threshold: float | None = None


def model_part(service: Service, job: JobView) -> Markup:
    if job.model_trial is None or job.dataset is None:
        return Markup()
    errors = stored_errors(service.db, job.id) if job.verdict else None
    columns = {column.name: column for column in service.dataset(job.dataset).columns}
    inputs = [*(job.features or []), *filter(None, [job.exposure])]
    shown = {
        "figures": model_figures(job, errors),
        "cuts": _effects(errors) if errors else None,
        "has_mlflow": find_spec("mlflow") is not None,
        "outdated": outdated_names(service.db),
        "columns": list(columns),
        "inputs": {name: columns.get(name) for name in inputs},
    }
    return Markup(macros("job_model.html").model(job, shown, service.caller))


@router.get("/slices")
def slices(service: CallersService, job: int, by: str) -> Response:
    with blaming("by"):
        found = service.slices(job, by)
    return HTMLResponse(macros("job_model.html").slices(service.job(job), by, found))


@router.post("/predict")
def predict_one_row(service: CallersService, job: int, asked: OneRow) -> Response:
    level = _interval_level(service, job)
    answer = service.prediction(
        job, [asked.row], threshold=asked.threshold, interval=level, explain=True
    ).view()
    assert answer.columns
    assert answer.shares
    shares = sorted(zip(answer.columns, answer.shares[0], strict=True), key=lambda s: -abs(s[1]))
    reasons, others = shares[:_MOST_REASONS], shares[_MOST_REASONS:]
    if others:
        reasons.append(("all other columns", sum(share for _, share in others)))
    notes = _with_one_for_the_gaps(answer.notes, asked)
    return HTMLResponse(macros("job_model.html").answer(answer, level, reasons, notes))


def _with_one_for_the_gaps(notes: list[str], asked: OneRow) -> list[str]:
    """Merge the notes on empty fields if they are so many that they would bury the others."""
    gaps = tuple(f"Column {name!r} is empty" for name, cell in asked.row.items() if cell is None)
    if len(gaps) <= _MOST_GAPS_NAMED:
        return notes
    merged = f"{len(gaps)} of the {len(asked.row)} fields are empty, so the prediction may be poor."
    return [merged, *(note for note in notes if not note.startswith(gaps))]


def _interval_level(service: Service, job: int) -> float | None:
    assert service.loaded_models
    model = service.loaded_models.of_job(job).model
    if not (isinstance(model, TableRegressor) and model.intervals_):
        return None
    return next((level for level in _LEVELS if level <= model.intervals_.highest_level), None)


def _effects(errors: Errors) -> Json | None:
    """Return the precision and recall at each place of the threshold's slider."""
    if not (errors.cuts and errors.confusion):
        return None
    rows = sum(map(sum, errors.confusion.rows))
    return {
        "cuts": [(cut.threshold, cut.precision, cut.recall) for cut in errors.cuts],
        "rows": rows,
        "positives": rows * errors.cuts[0].precision,  # from 0 on, every row is called positive
    }
