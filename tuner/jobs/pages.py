"""The templates that the dashboard and the report share, and the report itself."""

from collections.abc import Callable
from importlib.resources import files

import jinja2

from tuner.engine.values import Json
from tuner.jobs.diagnosis import job_diagnosis
from tuner.jobs.results import stored_errors
from tuner.jobs.views import JobView, job_view
from tuner.plots import figures, model, particles, trainings
from tuner.plots.plotted_run import Run
from tuner.plots.stored import StoredRuns
from tuner.store.database import Database
from tuner.tuning.mistakes import Errors
from tuner.utils import rounding
from tuner.utils.option_names import in_page_terms

ASSETS = files("tuner.plots") / "assets"
PLOTLY = files("plotly") / "package_data" / "plotly.min.js"

_TRAINING_FIGURES: dict[str, Callable[[Run], Json]] = {
    "front": trainings.front,
    "curves": trainings.curves,
}

_MOST_REPORTED_TRIALS = 200
_MOST_REPORTED_PARAMETERS = 24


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
    }
    return environment


def training_figures(run: Run) -> list[str]:
    """Name the figures of fronts and learning curves that this run has data for."""
    has_curves = bool(run.plan.max_steps) or any(trial.curve for trial in run.trials)
    return ["front"] * (len(run.all_objectives) > 1) + ["curves"] * has_curves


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
        "swarm": particles.swarm(run),
        "spread": particles.spread(run),
        **{f"parameter-{index}": figures.parameter(run, name) for index, name in enumerate(names)},
    }
    drawn |= {name: _TRAINING_FIGURES[name](run) for name in training_figures(run)}
    job = job_view(db, job_id)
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
            more=training_figures(run),
            figures=drawn,
            trials=[trial for _, trial in best_first[:_MOST_REPORTED_TRIALS]],
            digits=run.digits,
            scripts=scripts,
        )
    )
