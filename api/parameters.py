"""Parameters that several routes share."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Request

from tuner.jobs.limits import Limits
from tuner.jobs.loading import LoadedModels
from tuner.jobs.remote import RemoteStudies
from tuner.plots.stored import StoredRuns
from tuner.store.database import Database
from tuner.store.records import LARGEST_ID
from tuner.utils.access import Person

from .security import Access

_PAGE_SIZE = 100


@dataclass
class ServiceState:
    db: Database
    access: Access
    limits: Limits
    studies: RemoteStudies
    runs: StoredRuns
    models: LoadedModels


async def _service(request: Request) -> ServiceState:
    service: ServiceState = request.app.state.service
    return service


Service = Annotated[ServiceState, Depends(_service)]


async def _database(service: Service) -> Database:
    return service.db


async def _person(request: Request) -> Person:
    person: Person = request.state.person
    return person


Caller = Annotated[Person, Depends(_person)]


async def _retry_key(
    caller: Caller,
    key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            description="For 30 days, a request that comes again with it changes nothing.",
        ),
    ] = None,
) -> str | None:
    """One person's key never finds another's job."""
    return key and f"{caller.name or ''} {key}"


async def _limit(
    service: Service, limit: Annotated[int | None, Query(ge=1, le=10**9)] = None
) -> int:
    service.limits.check("page_size", limit)
    return limit or min(_PAGE_SIZE, service.limits.page_size)


Db = Annotated[Database, Depends(_database)]
Limit = Annotated[int, Depends(_limit)]
After = Annotated[
    int | None, Query(ge=0, le=LARGEST_ID // 2, description="The `next` of the page before.")
]
RetryKey = Annotated[str | None, Depends(_retry_key)]
