"""The page that compares runs: what differs between them, and whether their scores compare."""

import hashlib
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.jobs.views import JobView, job_views
from tuner.plots.figures import comparison
from tuner.store.database import Database
from tuner.store.files import get_dataset, read_split
from tuner.store.jobs import existing_jobs
from tuner.store.records import StoredJob
from tuner.tables.options import ReadingOptions
from tuner.tuning.preparation.splits import Partition
from tuner.utils.rounding import digits_to_tell_apart, exact_setting, score_text, setting

from ..parameters import Db, State
from ..rendering import page

router = APIRouter()

MOST_COMPARED = 12

_NOT_SHOWN = {"name", "digest", "kinds", "doubts", "label_spellings", "task_reason", "is_legacy"}
_NOT_SHOWN |= {"members_seconds", "swarm", "space", "portfolio", "fidelity"}
_NOT_SHOWN |= {"could_learn_from", "default_budget"}
"""What a run stores that is no setting of the user's, or is shown in another form."""
_LABELS = {"features": "columns", "from_job": "from run", "n_trials": "trial budget"}

_NOT, _NOT_DIRECTLY = "These scores are not comparable", "These scores are not directly comparable"
_CAVEATS = {
    f"{_NOT}: the runs use different metrics.": ["metric", "direction", "costs"],
    f"{_NOT}: the runs have different tables or targets.": ["file", "target", "task"],
    f"{_NOT}: the runs count the rows differently.": ["weight", "exposure"],
    f"{_NOT_DIRECTLY}: the runs read their tables differently.": ["reading"],
    f"{_NOT_DIRECTLY}: the runs split the rows differently.": ["split", "validation"],
    f"{_NOT_DIRECTLY}: the runs score different samples of the rows.": ["most_scored_rows"],
    "The held-out scores are not comparable: the runs have different test files.": ["test_file"],
}
"""Each warning, with the conditions of which one must differ to call for it."""

Jobs = Annotated[list[int] | None, Query()]


@router.get("/existing")
def existing(db: Db, job: Jobs = None) -> list[int]:
    """Return those of the ticked runs that have not been deleted."""
    return [each.id for each in existing_jobs(db, job or [])]


@router.get("/compare")
def compare_page(request: Request, state: State, db: Db, job: Jobs = None) -> Response:
    stored = existing_jobs(db, list(dict.fromkeys(job or [])))
    if not 2 <= len(stored) <= MOST_COMPARED:
        raise InputError(f"Select from 2 to {MOST_COMPARED} runs to compare.")
    found = job_views(db, stored)
    scores = [view.best.score for view in found if view.best]
    digits = max(
        digits_to_tell_apart(found[0].objectives.best_first(each))
        for each in (scores, [view.verdict.tuned for view in found if view.verdict])
    )
    facts = [_facts(db, *pair, digits) for pair in zip(stored, found, strict=True)]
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
        caveats=_caveats(db, stored, found),
    )


def _facts(db: Database, stored: StoredJob, job: JobView, digits: int) -> dict[str, str]:
    """Describe a run by all that it has stored, so that no setting can be forgotten here."""
    facts: Json = {
        "best score": score_text(job.best.score if job.best else None, digits),
        "held-out score": score_text(job.verdict.tuned if job.verdict else None, digits),
        "status": job.state,
        "trials": job.trials_done,
        "learns from": [study.name for study in job.learned_from],
    }
    for role, dataset in [("table", job.dataset), ("test file", job.test_dataset)]:
        if dataset:
            table = get_dataset(db, dataset)
            facts[role] = f"{table.id} · {table.name}"
            facts |= {f"{role}'s {name}": value for name, value in table.reading.items()}
    budgets = {"n_trials": job.n_trials, "time_budget": job.time_budget}
    settings = stored.settings | stored.plan | budgets | {"metric": job.metric}
    facts |= {name: value for name, value in settings.items() if name not in _NOT_SHOWN}
    # A table's own space follows from its model and its size, and would fill the page.
    space = stored.settings.get("space") if job.kind == "table" else job.space
    ranges = {f"range of {n}": each for n, each in space.items()} if isinstance(space, dict) else {}
    facts |= {f"swarm {name}": value for name, value in job.swarm.items()}
    shown = {_LABELS.get(name, name.replace("_", " ")): _text(v) for name, v in facts.items()}
    shown |= {label: _text(value) for label, value in (ranges or {"space": space}).items()}
    params = job.best.params if job.best else {}
    return shown | {f"best {name}": setting(value) for name, value in params.items()}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "" if value is None else exact_setting(value)


def _caveats(db: Database, stored: list[StoredJob], found: list[JobView]) -> list[str]:
    conditions = [_conditions(db, *pair) for pair in zip(stored, found, strict=True)]

    def differ(name: str) -> bool:
        return any(each.get(name) != conditions[0].get(name) for each in conditions)

    caveats = [caveat for caveat, names in _CAVEATS.items() if any(map(differ, names))]
    if any(job.kind != "table" for job in found):
        if differ("metric") or differ("direction"):
            return caveats[:1]
        return [
            "These scores are comparable only if the programs behind them measured the same thing."
        ]
    return caveats


def _conditions(db: Database, stored: StoredJob, job: JobView) -> Json:
    """Return what a run's scores depend on, apart from its model."""
    conditions = {name: value or None for name, value in stored.settings.items()}
    conditions |= {"metric": job.metric, "direction": job.direction}
    if job.dataset:
        table, roles = (
            get_dataset(db, job.dataset),
            Partition.from_bytes(read_split(db, job.id)).roles,
        )
        conditions |= {"file": table.fingerprint, "reading": ReadingOptions(**table.reading)}
        conditions["split"] = hashlib.sha256(roles.astype(int).tobytes()).digest()
    if job.test_dataset:
        test = get_dataset(db, job.test_dataset)
        conditions["test_file"] = test.fingerprint, ReadingOptions(**test.reading)
    return conditions
