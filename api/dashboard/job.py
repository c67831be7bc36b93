"""One run's page, and what it asks for while it is open."""

import zlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup

from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import NotFoundError
from tuner.jobs.pages import model_figures, training_figures
from tuner.jobs.results import stored_errors
from tuner.jobs.service import Service
from tuner.jobs.views import JobView, job_diagnosis
from tuner.plots import figures
from tuner.plots.plotted_run import Run
from tuner.store.trials import list_trials
from tuner.swarm.diagnosis import Finding
from tuner.tuning.mistakes import Errors

from ..parameters import CallersService, State
from ..rendering import macros, page
from .table_view import TableView, View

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
    "spread": figures.spread,
    "front": figures.front,
}

Count = Annotated[int, Query(ge=0)]


@router.get("")
def job_page(
    request: Request, service: CallersService, app: State, job: int, view: View
) -> Response:
    found, run = service.job(job), app.runs.get(job)
    return page(
        request,
        "job.html",
        job=found,
        findings=_findings(service, job, run),
        model=_of_the_model(service, found),
        table=_table(found, run, view),
        parameters=list(run.scales),
        more=training_figures(run),
        seen=_seen(found, run),
    )


@router.get("/table")
def table(service: CallersService, app: State, job: int, view: View) -> Response:
    return HTMLResponse(_table(service.job(job), app.runs.get(job), view))


@router.get("/news")
def news(
    service: CallersService,
    app: State,
    job: int,
    done: Count,
    state: str,
    best: int,
    rest: str = "",
) -> Json:
    """Return the parts of the page that differ from what the caller has seen."""
    found, run, parts = service.job(job), app.runs.get(job), macros("job_parts.html")
    now, changed = _seen(found, run), {}
    if now != {"done": done, "state": state, "best": best, "rest": rest}:
        changed["progress"] = parts.progress(found)
    has_ended_again = now["done"] != done and state not in ("queued", "running")
    if (now["state"], now["rest"]) != (state, rest) or has_ended_again:
        changed["actions"] = parts.actions(found, service.caller)
        changed["model"] = parts.model(found, _of_the_model(service, found), service.caller)
    if "actions" in changed or now["best"] != best or (now["done"] and not done):
        changed["result"] = parts.result(found, _findings(service, job, run))
    rows = parts.rows(found, run.trials[done:][::-1][: _TRIALS_ON_A_PAGE + 1], run.digits).strip()
    more = training_figures(run) if rows else []
    return {"since": done, "seen": now, "parts": changed, "rows": rows, "more": more}


@router.get("/figures/{name}")
def figure(
    service: CallersService,
    app: State,
    job: int,
    name: str,
    start: Count = 0,
    x: int | None = None,
    y: int | None = None,
) -> Response:
    """Return one figure. `x` and `y` name parameters by their place in the page's list."""
    run = app.runs.get(job)
    names = list(run.scales)
    pair = [None if index is None else dict(enumerate(names)).get(index, "") for index in (x, y)]
    reply: Json = {"done": len(run.trials), "grows": False}
    if name == "swarm":
        pair = figures.filled_pair(run, *pair)
        reply |= {
            "figure": figures.swarm(run, *pair),
            "pair": [names.index(n) for n in pair if n],
        }
    elif name == "parameter":
        reply |= {
            "figure": figures.parameter(run, pair[0] or "", start),
            "grows": bool(run.records),
        }
    elif name == "curves":
        running = [each.trial for each in list_trials(service.db, job, status="running")]
        seen = [trial.only(run.metric) if run.all_objectives.names else trial for trial in running]
        reply |= {"figure": figures.curves(run, seen), "is_live": True}
    elif name in _GROWING:
        reply |= {"figure": _GROWING[name](run, start), "grows": bool(run.records)}
    elif name in _WHOLE:
        reply["figure"] = _WHOLE[name](run)
    else:
        raise NotFoundError(f"There is no figure {name!r}.")
    return JSONResponse(reply)


@router.get("/trials/{number}")
def trial_page(request: Request, service: CallersService, job: int, number: int) -> Response:
    found, trial = service.job(job), service.trial(job, number).as_trial()
    curves = {
        name: figures.curve_of(trial.only(name) if name else trial, name or "score")
        for name in (found.objectives.names or [""] if trial.curve else [])
    }
    return page(request, "trial.html", job=found, trial=trial, curves=curves)


def _seen(job: JobView, run: Run) -> Json:
    """Summarise what the page shows, so that its next request can say what it has."""
    rest = [each for each in (job.place, job.error, job.published_as) if each]
    return {
        "done": len(run.trials),
        "state": job.state,
        "best": job.best.number if job.best else -1,
        "rest": str(zlib.crc32(ascii(rest).encode())) if rest else "",
    }


def _of_the_model(service: Service, job: JobView) -> Json:
    errors = stored_errors(service.db, job.id) if job.verdict else None
    return {
        "figures": model_figures(job, errors),
        "cuts": _effects(errors) if errors else None,
        "has_mlflow": find_spec("mlflow") is not None,
    }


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


def _findings(service: Service, job: int, run: Run) -> list[Finding]:
    return job_diagnosis(service.db, job, run.trials).findings


def _table(job: JobView, run: Run, view: TableView) -> Markup:
    view = view.of(f"jobs/{job.id}", tuple(_KEYS))
    key, is_descending = _KEYS[view.sort], view.descending
    # Those without a value come last, either way.
    ordered = sorted(
        run.trials,
        key=lambda t: ((key(t) is None) != is_descending, key(t) or 0),
        reverse=is_descending,
    )
    end = view.page * _TRIALS_ON_A_PAGE
    shown, has_more = ordered[end - _TRIALS_ON_A_PAGE : end], len(ordered) > end
    return Markup(macros("job_parts.html").table(job, view, shown, has_more, run.digits))
