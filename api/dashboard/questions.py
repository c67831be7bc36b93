"""What to ask before a change that cannot be undone.

A page fetches its question at the click, so that it says what is true then.
"""

from fastapi import APIRouter
from pydantic import BaseModel

from tuner.errors import NotFoundError
from tuner.jobs.views import JobView
from tuner.store.releases import UNPUBLISHED, outdated_names

from ..keys import FOR_ADMINS
from ..parameters import CallersService, State

router = APIRouter(prefix="/questions")

_COLUMNS_NAMED = 5


class Question(BaseModel):
    text: str | None
    """None if there is nothing to ask."""
    values: dict[str, int] = {}
    """Fields to add to the request, so that it changes only what was agreed to."""


@router.get("/delete/{job}")
def before_deleting(service: CallersService, job: int) -> Question:
    names = [
        f"“{model.name}”"
        for model in service.models()
        if any(release.job == job for release in model.standing[1:])
    ]
    loss = f"This run was published as {', '.join(names)}. You could never go back to its model. "
    return Question(text=f"{loss * bool(names)}Delete this run, with its trials and its model?")


@router.get("/publish/{job}")
def before_publishing(service: CallersService, job: int, name: str) -> Question:
    try:
        model = service.model(name)
    except NotFoundError:
        return Question(text=None, values={"expected_release": UNPUBLISHED})
    whose = "an earlier model of this run" if model.job == job else f"the model of run {model.job}"
    if model.job == job and model.name not in outdated_names(service.db):
        return Question(text=None, values={"expected_release": model.release})
    changes = _changes_for_callers(service.job(model.job), service.job(job))
    sentences = [f"Programs that call “{model.name}” now get {whose}.", *changes, "Replace it?"]
    return Question(text=" ".join(sentences), values={"expected_release": model.release})


@router.get("/rollback")
def before_going_back(service: CallersService, name: str, job: int) -> Question:
    changes = _changes_for_callers(service.job(service.model(name).job), service.job(job))
    return Question(text=" ".join([*changes, f"Let “{name}” answer from run {job} again?"]))


def _changes_for_callers(old: JobView, new: JobView) -> list[str]:
    """Say what would break or mislead the programs that call one model, if they got another."""
    changes = []
    if old.target != new.target:
        changes.append(
            f"Callers would get predictions of “{new.target}” in place of “{old.target}”."
        )
    elif old.task != new.task:
        changes.append(f"Callers would get a {new.task} in place of a {old.task}.")
    sent = {*(old.features or []), old.exposure}
    needed = [*(new.features or []), *filter(None, [new.exposure])]
    if more := [f"“{name}”" for name in needed if name not in sent]:
        rest = len(more) - _COLUMNS_NAMED
        named = ", ".join(more[:_COLUMNS_NAMED]) + f" and {rest} more" * (rest > 0)
        changes.append(f"Callers would also have to send {named}.")
    return changes


@router.get("/revoke", dependencies=FOR_ADMINS)
def before_revoking(service: CallersService, state: State, name: str) -> Question:
    is_own = name == service.caller.name
    text = "Revoke your own key, and lose your access?" if is_own else f"Revoke the key of {name}?"
    keys = service.keys()
    if [key.name for key in keys if key.role == "admin"] != [name]:
        return Question(text=text)
    if state.access.service_token:
        loss = "Only the holder of TUNER_TOKEN could then make keys here."
    else:
        loss = "Nobody could then make keys here, but only with `tuner keys add` on the database."
    return Question(text=f"This is the last admin's key. {loss} {text}")
