"""One run's page, and what it asks for while it is open."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup

from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import NotFoundError
from tuner.jobs.pages import figure_groups, front_numbers, why_no_result
from tuner.jobs.service import Service
from tuner.jobs.views import JobView, job_diagnosis, job_views
from tuner.plots import figures
from tuner.plots.plotted_run import Run
from tuner.store.jobs import existing_jobs, get_job
from tuner.store.releases import outdated_names
from tuner.store.trials import list_trials

from ..parameters import AppState, CallersService, State
from ..rendering import macros, page
from .job_model import model_part
from .table_view import TableView, View

router = APIRouter(prefix="/jobs/{job}")

_TRIALS_ON_A_PAGE = 25
_KEYS: dict[str, Callable[[Trial], float | str | None]] = {
    "number": lambda trial: trial.number,
    "status": lambda trial: trial.state,
    "score": lambda trial: None if trial.violation else trial.score,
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


@dataclass(frozen=True)
class Part:
    """A part of the page, which is sent again whenever what it is made from has changed."""

    made_from: object
    render: Callable[[], Markup]

    @property
    def version(self) -> str:
        return str(zlib.crc32(ascii(self.made_from).encode()))


@router.get("")
def job_page(
    request: Request, service: CallersService, app: State, job: int, view: View
) -> Response:
    found, run, parts = _current(service, app, job)
    return page(
        request,
        "job.html",
        job=found,
        shown={name: part.render() for name, part in parts.items()},
        table=_table(found, run, view),
        parameters=list(run.scales),
        groups=figure_groups(found, run),
        seen=_seen(found, run, parts),
    )


@router.get("/table")
def table(service: CallersService, app: State, job: int, view: View) -> Response:
    return HTMLResponse(_table(service.job(job), app.runs.get(job), view))


@router.get("/news")
def news(request: Request, service: CallersService, app: State, job: int, done: Count) -> Json:
    """Return the parts of the page that differ from those whose versions are in the query."""
    found, run, parts = _current(service, app, job)
    changed = {
        name: part.render()
        for name, part in parts.items()
        if part.version != request.query_params.get(name)
    }
    newest = run.trials[done:][::-1][: _TRIALS_ON_A_PAGE + 1]
    return {
        "seen": _seen(found, run, parts),
        "parts": changed,
        "rows": macros("job_parts.html").rows(found, newest, run.digits).strip(),
        "groups": figure_groups(found, run),
    }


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


def _current(service: Service, app: AppState, job_id: int) -> tuple[JobView, Run, dict[str, Part]]:
    """Read a run, and return it with the parts of its page by their ids."""
    stored = get_job(service.db, job_id)
    [job], run = job_views(service.db, [stored]), app.runs.get(job_id)
    parts, done = macros("job_parts.html"), len(run.trials)
    progress, actions = parts.progress(job), parts.actions(job, service.caller)
    # Diagnosing takes long, so a run that goes on is diagnosed as it grows by a tenth.
    growth = int(math.log1p(done) / math.log(1.1)) if job.state == "running" else done
    settled = job.model_dump_json(exclude={"trials_done", "seconds", "place", "learned_from"})
    outdated = outdated_names(service.db) & {*job.published_as} if job.published_as else set()

    earlier = [each.id for each in job.learned_from if each.id is not None]
    learned = parts.learned_from(job, [each.id for each in existing_jobs(service.db, earlier)])

    def result() -> Markup:
        findings = job_diagnosis(service.db, job_id, run.trials).findings
        return Markup(parts.result(job, findings, why_no_result(run), service.caller))

    by_id = {
        "progress": Part(progress, lambda: progress),
        "actions": Part(actions, lambda: actions),
        "learned": Part(learned, lambda: learned),
        "result": Part([settled, growth], result),
        "model": Part(
            [stored.model_version, job.model_trial, job.published_as, sorted(outdated)],
            lambda: model_part(service, job),
        ),
    }
    return job, run, by_id


def _seen(job: JobView, run: Run, parts: dict[str, Part]) -> Json:
    """Summarise what the page shows, so that its next request can say what it has."""
    versions = {name: part.version for name, part in parts.items()}
    return {"done": len(run.trials), "state": job.state, **versions}


def _table(job: JobView, run: Run, view: TableView) -> Markup:
    is_minimised = run.plan.objectives.merit(1.0) < 0
    rising = ("status", "score") if is_minimised else ("status",)
    view = view.of(f"jobs/{job.id}", tuple(_KEYS), rising)
    key, is_descending = _KEYS[view.sort], view.descending
    # Those without a value come last, either way.
    ordered = sorted(
        run.trials,
        key=lambda t: ((key(t) is None) != is_descending, key(t) or 0),
        reverse=is_descending,
    )
    end = view.page * _TRIALS_ON_A_PAGE
    shown, has_more = ordered[end - _TRIALS_ON_A_PAGE : end], len(ordered) > end
    table = macros("job_parts.html").table
    return Markup(table(job, view, shown, has_more, run.digits, front_numbers(run)))
