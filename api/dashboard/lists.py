"""The pages that list runs, tables, published models and keys, and that compare runs."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query, Request, Response

from tuner.errors import InputError
from tuner.jobs import views
from tuner.jobs.datasets import DatasetView
from tuner.plots.figures import comparison
from tuner.store.files import count_runs, get_dataset, list_datasets
from tuner.store.jobs import SORT_KEYS, existing_jobs, list_jobs, people_with_jobs
from tuner.store.records import JobFilter, JobStatus
from tuner.utils.access import Role
from tuner.utils.rounding import digits_to_tell_apart, rounded, score_text, setting

from ..keys import FOR_ADMINS
from ..parameters import CallersService, Db, State
from ..rendering import page
from .table_view import View

router = APIRouter()

_RUNS_ON_A_PAGE = 20


_TABLES_ON_A_PAGE, _RUNS_SHOWN = 20, 3


MOST_COMPARED = 12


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
    view = view.of("./", SORT_KEYS, q=q, status=status, started_by=started_by, dataset=dataset)
    table = get_dataset(db, int(dataset)) if dataset else None
    found = list_jobs(
        db,
        JobFilter(status or None, started_by or None, table.id if table else None, q),
        _RUNS_ON_A_PAGE + 1,
        sort_key=view.sort,
        descending=view.descending,
        skip=(view.page - 1) * _RUNS_ON_A_PAGE,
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
        people=people_with_jobs(db),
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
    found = list_datasets(db, None, q, _TABLES_ON_A_PAGE + 1, skip=skip)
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
    return page(request, "models.html", models=service.models())


@router.get("/keys", dependencies=FOR_ADMINS)
def keys_page(request: Request, service: CallersService) -> Response:
    return page(request, "keys.html", keys=service.keys(), roles=get_args(Role))


@router.get("/compare")
def compare_page(
    request: Request, state: State, db: Db, job: Annotated[list[int] | None, Query()] = None
) -> Response:
    stored = existing_jobs(db, list(dict.fromkeys(job or [])))  # a tick outlives its run
    if not 2 <= len(stored) <= MOST_COMPARED:
        raise InputError(f"Select from 2 to {MOST_COMPARED} runs to compare.")
    found = views.job_views(db, stored)
    tables = {get_dataset(db, view.dataset).fingerprint for view in found if view.dataset}
    scores = [view.best.score for view in found if view.best]
    digits = max(
        digits_to_tell_apart(found[0].objectives.best_first(each))
        for each in (scores, [view.verdict.tuned for view in found if view.verdict])
    )
    facts = [_facts(view, digits) for view in found]
    labels = dict.fromkeys(label for each in facts for label in each)
    table = {label: [each.get(label, "") for each in facts] for label in labels}
    return page(
        request,
        "compare.html",
        jobs=found,
        figure=comparison(
            [(f"{view.id} · {view.name}", state.runs.get(view.id)) for view in found]
        ),
        differences={label: values for label, values in table.items() if len(set(values)) > 1},
        caveat=_caveat(found, is_one_table=len(tables) == 1),
    )


def _facts(job: views.JobView, digits: int) -> dict[str, str]:
    facts = {
        "best score": score_text(job.best.score if job.best else None, digits),
        "held-out score": score_text(job.verdict.tuned if job.verdict else None, digits),
        "status": job.state,
        "trials": job.trials_done,
        **job.model_dump(
            include={"target", "model", "metric", "validation", "seed", "time_budget"}
        ),
        "direction": job.direction
        if isinstance(job.direction, str)
        else ", ".join(job.direction.values()),
        "columns": job.features and ", ".join(job.features),
        **{f"swarm {name}": value for name, value in job.swarm.items()},
    }
    params = {
        f"best {name}": setting(v) for name, v in (job.best.params if job.best else {}).items()
    }
    return {label: rounded(value) for label, value in facts.items()} | params


def _caveat(found: list[views.JobView], is_one_table: bool) -> str | None:
    def differ(*fields: str) -> bool:
        return any(len({str(getattr(job, name)) for job in found}) > 1 for name in fields)

    if differ("metric", "direction"):
        return "These scores are not comparable: the runs use different metrics."
    if any(job.kind != "table" for job in found):
        return (
            "These scores are comparable only if the programs behind them measured the same thing."
        )
    if differ("target") or not is_one_table:
        return "These scores are not comparable: the runs have different tables or targets."
    if differ("seed", "validation"):
        return "These scores are not directly comparable: the runs split the rows differently."
    return None
