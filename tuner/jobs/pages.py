"""What the dashboard and the report share, which is runs and templates, and the report."""

import threading
from importlib.resources import files

import jinja2
from cachetools import LRUCache

from tuner.engine.values import Json
from tuner.jobs.results import stored_errors
from tuner.jobs.views import JobView, job_diagnosis, job_view
from tuner.plots import figures, model
from tuner.plots.plotted_run import Run
from tuner.store.database import Database
from tuner.store.jobs import get_job
from tuner.store.trials import list_trials
from tuner.study.loop import commonest_failure
from tuner.tuning.mistakes import Errors
from tuner.utils import rounding
from tuner.utils.option_names import in_page_terms

_MOST_IN_MEMORY = 16

ASSETS = files("tuner.plots") / "assets"
PLOTLY = files("plotly") / "package_data" / "plotly.min.js"

_MOST_REPORTED_TRIALS = 200
_MOST_REPORTED_PARAMETERS = 24


class StoredRuns:
    """A cache of recent jobs' runs, so that a page that follows one reads only its new trials."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._known: LRUCache[int, tuple[int, Run]] = LRUCache(_MOST_IN_MEMORY)

    def get(self, job_id: int) -> Run:
        with self._lock:
            seen, run = self._known.get(job_id, (0, None))
            news = list_trials(self._db, job_id, seen, finished_only=True)
            if news or run is None:
                job = get_job(self._db, job_id)
                finished = [*(run.trials if run else []), *(new.trial for new in news)]
                metric = job.settings.get("metric") or "score"
                run = Run.seen_by(None, job.read_plan(), metric, finished)
                self._known[job_id] = news[-1].revision if news else seen, run
            return run


def templates(*more: jinja2.BaseLoader) -> jinja2.Environment:
    """Return a Jinja environment with the shared templates and filters, and `more` loaders."""
    loader = jinja2.ChoiceLoader([*more, jinja2.PackageLoader("tuner.plots", "assets")])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "counted": rounding.counted,
        "rounded": rounding.rounded,
        "score": rounding.score_text,
        "result": rounding.result_text,
        "setting": rounding.exact_setting,
        "settings_line": rounding.settings_line,
        "in_page_terms": in_page_terms,
        "name": lambda job: job.name.strip() or f"Run {job.id}",
    }
    return environment


def figure_groups(job: JobView, run: Run) -> list[str]:
    """Name the groups of figures that have something to show: front, curves and scores."""
    expects_curves = bool(run.plan.max_steps) and job.state == "running"
    has_data = {
        "front": len(run.all_objectives) > 1 and bool(run.records),
        "curves": expects_curves or any(trial.curve for trial in run.trials),
        "scores": bool(run.records),
    }
    return [name for name, has in has_data.items() if has]


def front_numbers(run: Run) -> set[int]:
    """Return the numbers of the trials on the front, if the run has several objectives."""
    return {trial.number for trial in run.front} if len(run.all_objectives) > 1 else set()


def why_no_result(run: Run) -> str | None:
    """Name the commonest cause of failure, if trials have failed and none has given a result."""
    has_only_failures = not run.records and any(trial.error for trial in run.trials)
    return commonest_failure(run.trials) if has_only_failures else None


def model_figures(job: JobView, errors: Errors | None) -> dict[str, Json]:
    """Return the figures of a model's importances and errors, by their titles."""
    drivers = {"What drives it": model.columns(job.importance)} if job.importance else {}
    return drivers | (model.figures_of(errors) if errors else {})


def report(db: Database, job_id: int) -> str:
    """Render a job's result and figures as one HTML file that opens offline."""
    run = StoredRuns(db).get(job_id)
    names = list(run.scales)[:_MOST_REPORTED_PARAMETERS]
    drawn: Json = {
        "history": figures.history(run),
        "timeline": figures.timeline(run),
        "importance": figures.importance(run),
        "parallel": figures.parallel(run),
        "swarm": figures.swarm(run),
        "spread": figures.spread(run),
        **{f"parameter-{index}": figures.parameter(run, name) for index, name in enumerate(names)},
    }
    job = job_view(db, job_id)
    groups = figure_groups(job, run)
    drawn |= {name: getattr(figures, name)(run) for name in groups if name != "scores"}
    best_first = sorted(zip(run.merits, run.trials, strict=True), key=lambda pair: -pair[0])
    scripts = [source.read_text(encoding="utf-8") for source in (PLOTLY, ASSETS / "figures.js")]
    return (
        templates()
        .get_template("report.html")
        .render(
            job=job,
            of_the_model=model_figures(job, stored_errors(db, job_id)),
            findings=job_diagnosis(db, job_id).findings,
            parameters=names,
            groups=groups,
            front=front_numbers(run),
            failure=why_no_result(run),
            figures=drawn,
            trials=[trial for _, trial in best_first[:_MOST_REPORTED_TRIALS]],
            digits=run.digits,
            scripts=scripts,
        )
    )
