"""The pages that list runs, tables, published models and keys, and that compare runs."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query, Request, Response

from tuner.jobs import views
from tuner.jobs.datasets import DatasetView
from tuner.store.files import count_runs, get_dataset, list_datasets
from tuner.store.jobs import SORT_KEYS, list_jobs, people_with_jobs
from tuner.store.records import JobFilter, JobStatus
from tuner.store.releases import outdated_names
from tuner.utils.access import Role

from ..keys import FOR_ADMINS
from ..parameters import CallersService, Db
from ..rendering import page
from .compare import MOST_COMPARED
from .table_view import View

router = APIRouter()

_RUNS_ON_A_PAGE = 20
_TABLES_ON_A_PAGE, _RUNS_SHOWN = 20, 3


@router.get("/")
def runs_page(
    request: Request,
    db: Db,
    view: View,
    q: str = "",
    status: Literal[JobStatus, ""] = "",
    started_by: str = "",
    dataset: Annotated[str, Query(pattern="^[0-9]{0,10}$")] = "",
) -> Response:
    filters = {"q": q, "status": status, "started_by": started_by, "dataset": dataset}
    view = view.of("./", SORT_KEYS, ("name", "status"), **filters)
    table = get_dataset(db, int(dataset)) if dataset else None
    found = list_jobs(
        db,
        JobFilter(status or None, started_by or None, table.id if table else None, q),
        _RUNS_ON_A_PAGE + 1,
        sort_key=view.sort,
        descending=view.descending,
        skip=(view.page - 1) * _RUNS_ON_A_PAGE,
        or_id=True,
    )
    rows = [(job, _curve(job)) for job in views.job_views(db, found[:_RUNS_ON_A_PAGE])]
    return page(
        request,
        "runs.html",
        view=view,
        rows=rows,
        has_more=len(found) > len(rows),
        table=table,
        most_compared=MOST_COMPARED,
        statuses=get_args(JobStatus),
        people=sorted({*people_with_jobs(db), started_by} - {""}),
        outdated=outdated_names(db),
    )


def _curve(job: views.JobView) -> str:
    """Return an SVG path of the best score against the number of trials."""
    if not job.records:
        return ""
    first, last = job.records[0][1] / 2, job.records[-1][1] / 2  # halved, lest they overflow
    is_rising = job.objectives.merit(1.0) > 0
    steps = []
    for done, score in job.records:
        share = (score / 2 - first) / (last - first) if last != first else 0.5
        steps.append((120 * done / job.trials_done, 25 - 22 * (share if is_rising else 1 - share)))
    return (
        "M{:.0f} {:.0f}".format(*steps[0])
        + "".join(f"H{x:.0f}V{y:.0f}" for x, y in steps[1:])
        + "H120"
    )


@router.get("/datasets")
def datasets_page(request: Request, db: Db, view: View, q: str = "") -> Response:
    view, skip = view.of("datasets", ("uploaded",), q=q), (view.page - 1) * _TABLES_ON_A_PAGE
    found = list_datasets(db, None, q, _TABLES_ON_A_PAGE + 1, skip=skip, or_id=True)
    counts = count_runs(db, [stored.id for stored in found])
    rows = [
        (
            DatasetView.of_stored(stored),
            list_jobs(db, JobFilter(dataset=stored.id), _RUNS_SHOWN) if stored.id in counts else [],
            counts.get(stored.id, {}),
        )
        for stored in found[:_TABLES_ON_A_PAGE]
    ]
    return page(request, "datasets.html", view=view, rows=rows, has_more=len(found) > len(rows))


@router.get("/models")
def models_page(request: Request, service: CallersService) -> Response:
    return page(
        request, "models.html", models=service.models(), outdated=outdated_names(service.db)
    )


@router.get("/keys", dependencies=FOR_ADMINS)
def keys_page(request: Request, service: CallersService) -> Response:
    return page(request, "keys.html", keys=service.keys(), roles=get_args(Role))
