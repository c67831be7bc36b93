"""What is checked before every route of the API, so that none can forget it."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant

from tuner.errors import InputError, NotFoundError, blaming, unknown_name
from tuner.store.database import Database
from tuner.store.files import get_dataset
from tuner.store.jobs import get_job
from tuner.utils.access import Person

from .security import changes_something


async def guard(request: Request) -> None:
    """Refuse an unknown query parameter, or a change to another person's job or table."""
    if request.scope["query_string"]:
        _check_query(request)
    person: Person = request.state.person
    if not person.is_admin and changes_something(request):
        db = request.app.state.tuner.service.db
        await run_in_threadpool(_check_owner, db, person, request.path_params)


def _check_query(request: Request) -> None:
    """Refuse unknown and repeated parameters, since a misspelt filter would list everything."""
    known = list(_query_names(request.scope["route"].dependant))
    for name in request.query_params:
        with blaming(name):
            if not known:
                raise InputError(f"Unknown query parameter {name!r}. This call takes none.")
            if name not in known:
                raise unknown_name("query parameter", name, known, list_all=True)
            if len(request.query_params.getlist(name)) > 1:
                raise InputError(f"Give the query parameter {name!r} only once.")


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for each in dependant.dependencies:
        yield from _query_names(each)


def _check_owner(db: Database, person: Person, path: dict[str, str]) -> None:
    if "job" in path:
        job = get_job(db, _id(path["job"]))
        person.check_may_change(f"Job {job.id}", job.started_by)
    if "dataset" in path:
        dataset = get_dataset(db, _id(path["dataset"]))
        person.check_may_change(f"Dataset {dataset.id}", dataset.uploaded_by)


def _id(text: str) -> int:
    """Parse an id strictly, so that no spelling that the route accepts can pass by the guard."""
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise NotFoundError(f"There is nothing with the id {text[:50]!r}.")
    return int(text)
