"""One run's page, and what it asks for while it is open."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.jobs.diagnosis import job_diagnosis
from tuner.jobs.views import JobView, job_view, trial_view
from tuner.plots import figures, particles
from tuner.plots.pages import TRAINING_FIGURES, report, training_figures
from tuner.plots.run import Run
from tuner.swarm.diagnosis import Finding

from ..downloads import download
from ..parameters import Db, Service, ServiceState
from .rendering import TableView, macros, page

router = APIRouter(prefix="/jobs/{job}")

_TRIALS_ON_A_PAGE = 25
_KEYS: dict[str, Callable[[Trial], float | str | None]] = {
    "number": lambda trial: trial.number,
    "status": lambda trial: trial.state,
    "score": lambda trial: trial.score,
    "seconds": lambda trial: trial.seconds,
}
_GROWING = {"history": figures.history, "timeline": figures.timeline}
"""Figures that can be drawn from a trial on, and appended to what the page has."""
_WHOLE = {
    "importance": figures.importance,
    "parallel": figures.parallel,
    "spread": particles.spread,
    **TRAINING_FIGURES,
}

Count = Annotated[int, Query(ge=0)]
View = Annotated[TableView, Depends()]


@router.get("")
def job_page(request: Request, service: Service, job: int, view: View) -> Response:
    found, run = job_view(service.db, job), service.runs.get(job)
    trials, has_more = _table(run, view)
    values: Json = {
        "findings": _findings(service, job, run),
        "parameters": list(run.scales),
        "more": training_figures(run),
        "seen": _seen(found, run),
        "digits": run.digits,
    }
    return page(
        request, "job.html", job=found, view=view, trials=trials, has_more=has_more, **values
    )


@router.get("/table")
def table(service: Service, job: int, view: View) -> Response:
    found, run = job_view(service.db, job), service.runs.get(job)
    return HTMLResponse(macros("job_parts.html").table(found, view, *_table(run, view), run.digits))


@router.get("/news")
def news(service: Service, job: int, done: Count, state: str, best: int) -> Json:
    """The parts of the page that differ from what the caller has seen."""
    found, run, parts = job_view(service.db, job), service.runs.get(job), macros("job_parts.html")
    now, changed = _seen(found, run), {}
    if now != {"done": done, "state": state, "best": best}:
        changed["progress"] = parts.progress(found)
    if now["state"] != state or (now["done"] != done and state not in ("queued", "running")):
        changed["actions"] = parts.actions(found)
    if "actions" in changed or now["best"] != best or (now["done"] and not done):
        changed["result"] = parts.result(found, _findings(service, job, run))
    rows = parts.rows(found, run.trials[done:][::-1][: _TRIALS_ON_A_PAGE + 1], run.digits).strip()
    return {"since": done, "seen": now, "parts": changed, "rows": rows}


@router.get("/figures/{name}")
def figure(
    service: Service,
    job: int,
    name: Literal[
        "history",
        "timeline",
        "parameter",
        "importance",
        "parallel",
        "swarm",
        "spread",
        "front",
        "curves",
    ],
    start: Count = 0,
    x: int | None = None,
    y: int | None = None,
) -> Response:
    """`x` and `y` are parameters by their place in the page's list."""
    run = service.runs.get(job)
    names = list(run.scales)
    pair = [None if index is None else dict(enumerate(names)).get(index, "") for index in (x, y)]
    reply: Json = {"done": len(run.trials), "grows": False}
    if name == "swarm":
        pair = [
            given or usual for given, usual in zip(pair, particles.usual_pair(run), strict=True)
        ]
        reply |= {
            "figure": particles.swarm(run, *pair),
            "pair": [names.index(n) for n in pair if n],
        }
    elif name == "parameter":
        reply |= {
            "figure": figures.parameter(run, pair[0] or "", start),
            "grows": bool(run.records),
        }
    elif name in _GROWING:
        reply |= {"figure": _GROWING[name](run, start), "grows": bool(run.records)}
    else:
        reply["figure"] = _WHOLE[name](run)
    return JSONResponse(reply)


@router.get("/trials/{number}")
def trial_page(request: Request, db: Db, job: int, number: int) -> Response:
    found = job_view(db, job)
    return page(request, "trial.html", job=found, trial=trial_view(db, job, number).as_trial())


@router.get("/report")
def download_report(db: Db, job: int) -> Response:
    return download(report(db, job), f"report-{job}.html", "text/html")


def _seen(job: JobView, run: Run) -> Json:
    return {
        "done": len(run.trials),
        "state": job.state,
        "best": job.best.number if job.best else -1,
    }


def _findings(service: ServiceState, job: int, run: Run) -> list[Finding]:
    return job_diagnosis(service.db, job, run.trials).findings


def _table(run: Run, view: TableView) -> tuple[list[Trial], bool]:
    view.sort = view.sort if view.sort in _KEYS else "number"
    key, is_descending = _KEYS[view.sort], view.descending
    # Those without a value come last, either way.
    ordered = sorted(
        run.trials,
        key=lambda t: ((key(t) is None) != is_descending, key(t) or 0),
        reverse=is_descending,
    )
    end = view.page * _TRIALS_ON_A_PAGE
    return ordered[end - _TRIALS_ON_A_PAGE : end], len(ordered) > end
