"""The page that shows several runs side by side."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tuner.errors import InputError
from tuner.jobs import views
from tuner.plots.figures import comparison
from tuner.store.files import get_dataset
from tuner.store.jobs import existing_jobs
from tuner.utils.rounding import digits_to_tell_apart, rounded, score_text, setting

from ..parameters import Db, State
from ..rendering import page

router = APIRouter()

MOST_COMPARED = 12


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
