"""The list of runs, starting one, and comparing several."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from markupsafe import Markup

from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.jobs import views
from tuner.jobs.create import stored_file
from tuner.jobs.requests import TuneRequest
from tuner.models.families import AUTO, installed_names
from tuner.plots.figures import comparison
from tuner.rounding import digits_to_tell_apart, rounded, score_text, setting
from tuner.store.files import get_dataset
from tuner.store.jobs import SORT_KEYS, get_job, search_jobs
from tuner.tuning.prepare import prepare

from ..parameters import Db, Service
from .rendering import TableView, macros, page

router = APIRouter()

_RUNS_ON_A_PAGE = 20
_MOST_COMPARED = 12


@router.get("/")
def runs_page(request: Request, db: Db, view: Annotated[TableView, Depends()]) -> Response:
    view.sort = view.sort if view.sort in SORT_KEYS else "started"
    skip = (view.page - 1) * _RUNS_ON_A_PAGE
    found = search_jobs(db, view.q, view.sort, view.descending, skip, _RUNS_ON_A_PAGE + 1)
    rows = [(job, _curve(job)) for job in views.job_views(db, found[:_RUNS_ON_A_PAGE])]
    return page(request, "runs.html", view=view, rows=rows, has_more=len(found) > len(rows))


def _curve(job: views.JobView) -> str:
    """An SVG path of the best score so far."""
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


@router.get("/new")
def upload_page(request: Request, db: Db) -> Response:
    return page(request, "upload.html", datasets=views.dataset_page(db, None, 10).items)


@router.get("/new/{dataset}")
def settings_page(request: Request, db: Db, dataset: int) -> Response:
    return page(
        request,
        "new.html",
        dataset=views.dataset_view(db, dataset),
        models=[AUTO, *installed_names()],
    )


@router.post("/checks")
def checks(db: Db, request: TuneRequest) -> Json:
    """What a job would find, without starting it. A refusal is an answer here like any other."""
    try:
        prepared = prepare(stored_file(db, request.dataset).table, request)
    except InputError as error:
        return {"detail": str(error), "field": error.field}
    plan = Markup(
        "<p>This is {task}, because {task_reason}. It is scored by {metric} on {validation}.</p>"
    ).format(**dict(prepared.problem.setup))
    found = [warning for warning in prepared.warnings if warning.code != "reading"]
    return {"html": plan + macros("run.html").warnings(found)}


@router.get("/compare")
def compare_page(
    request: Request, service: Service, job: Annotated[list[int] | None, Query()] = None
) -> Response:
    ids = list(dict.fromkeys(job or []))
    if not 2 <= len(ids) <= _MOST_COMPARED:
        raise InputError(f"Select from 2 to {_MOST_COMPARED} runs to compare.")
    found = views.job_views(service.db, [get_job(service.db, job_id) for job_id in ids])
    tables = {get_dataset(service.db, view.dataset).fingerprint for view in found if view.dataset}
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
            [(f"{view.id} · {view.name}", service.runs.get(view.id)) for view in found]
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
            include={"target", "model", "metric", "validation", "direction", "seed", "time_budget"}
        ),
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
