"""Starting a run: the upload, the settings, and what the checks find."""

from fastapi import APIRouter, Depends, Request, Response
from markupsafe import Markup

from tuner.engine.values import Json
from tuner.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from tuner.jobs.datasets import DatasetView
from tuner.jobs.service import Service
from tuner.jobs.submit import TuneRequest, check_request
from tuner.jobs.views import JobView
from tuner.models.families import AUTO, installed_names
from tuner.tables.options import ReadingOptions
from tuner.tables.spelling import match_column
from tuner.tuning.prepared import Prepared
from tuner.utils.option_names import in_page_terms

from ..parameters import Caller, CallersService, Db, page_of
from ..rendering import macros, page

_TABLES_OFFERED = 10


async def _check_may_start(caller: Caller) -> None:
    if not caller.may_write:
        raise ForbiddenError("A viewer's key cannot start a run.")


router = APIRouter(dependencies=[Depends(_check_may_start)])


@router.get("/new")
def upload_page(request: Request, service: CallersService, from_job: int | None = None) -> Response:
    earlier, table = _earlier(service, from_job)
    return page(
        request,
        "upload.html",
        datasets=page_of(
            service.datasets(limit=_TABLES_OFFERED + 1), _TABLES_OFFERED, lambda d: d.id
        ),
        earlier=earlier,
        reading=dict(table.reading.for_a_later_file(ReadingOptions())) if table else {},
    )


@router.get("/new/{dataset}")
def settings_page(
    request: Request, service: CallersService, dataset: int, from_job: int | None = None
) -> Response:
    table, (earlier, before) = service.dataset(dataset), _earlier(service, from_job)
    names = [column.name for column in table.columns]
    known = [column.name for column in (before or table).columns]
    return page(
        request,
        "new.html",
        dataset=table,
        names=names,
        models=[AUTO, *installed_names()],
        earlier=earlier,
        target=match_column(earlier.target or "", names) if earlier else None,
        new_columns={name for name in names if before and not match_column(name, known)},
    )


@router.post("/checks")
def checks(db: Db, request: TuneRequest) -> Json:
    """Return what a job's checks would find, or its refusal, without starting it."""
    try:
        checked, earlier = check_request(db, request)
    except (InputError, NotFoundError, ConflictError) as error:
        return {"detail": in_page_terms(str(error)), "field": error.field}
    prepared = checked.prepared
    setup, metrics = prepared.setup, prepared.task.usual_metrics(prepared.rows)
    plan = Markup(
        "<p>This is {task}, because {task_reason}. It is scored by {metric} on {validation}.</p>"
    ).format(**dict(setup))
    found = [warning for warning in prepared.warnings if warning.code != "reading"]
    return {
        "html": plan + macros("run.html").warnings(found),
        "used": setup.features,
        "findings": _findings(prepared),
        "metrics": metrics,
        "usual_metric": earlier.setup.metric if earlier else metrics[0],
    }


def _earlier(service: Service, job_id: int | None) -> tuple[JobView | None, DatasetView | None]:
    if job_id is None:
        return None, None
    if (job := service.job(job_id)).dataset is None:
        raise ConflictError(f"Run {job_id} has no table, so it cannot be run again on another.")
    return job, service.dataset(job.dataset)


def _findings(prepared: Prepared) -> list[tuple[str, str]]:
    """Pair each column that a warning names with a few words to show beside it."""
    return [
        (column, _FINDINGS.get(warning.code, warning.message.partition(":")[0]))
        for warning in prepared.warnings
        for column in warning.columns
    ]


_FINDINGS = {
    "missing_target": "Rows without it are left out",
    "zero_weight": "Rows where it is 0 are left out",
    "suspicious": "It may give the answer away",
    "time_order": "It puts the rows in an order of time",
    "repeated_entities": "Rows that share it belong together",
}
