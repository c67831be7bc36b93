"""Parameters that several routes share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Header, Query, Request

from tuner.jobs.limits import Limits
from tuner.jobs.pages import StoredRuns
from tuner.jobs.service import Service
from tuner.jobs.studies import OpenStudies
from tuner.jobs.views import Item, Page
from tuner.store.credentials import Access
from tuner.store.database import Database
from tuner.store.records import LARGEST_ID
from tuner.utils.access import Person

_PAGE_SIZE = 100


@dataclass
class AppState:
    """What a server keeps from one request to the next."""

    service: Service
    limits: Limits
    access: Access
    studies: OpenStudies
    runs: StoredRuns


async def _state(request: Request) -> AppState:
    state: AppState = request.app.state.tuner
    return state


State = Annotated[AppState, Depends(_state)]


async def _database(state: State) -> Database:
    return state.service.db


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
    """Prefix the key with the caller's name, so that it never matches another person's request."""
    return key and f"{caller.name or ''} {key}"


RetryKey = Annotated[str | None, Depends(_retry_key)]


async def _service(state: State, caller: Caller) -> Service:
    return replace(state.service, caller=caller)


async def _retry_safe_service(state: State, caller: Caller, retry_key: RetryKey) -> Service:
    return replace(state.service, caller=caller, retry_key=retry_key)


CallersService = Annotated[Service, Depends(_service)]
RetrySafeService = Annotated[Service, Depends(_retry_safe_service)]
"""The service for a route that takes an Idempotency-Key."""


async def _limit(state: State, limit: Annotated[int | None, Query(ge=1, le=10**9)] = None) -> int:
    state.limits.check("page_size", limit)
    return limit or min(_PAGE_SIZE, state.limits.page_size)


def page_of(items: list[Item], limit: int, cursor: Callable[[Item], int | None]) -> Page[Item]:
    """Make a page from a list that was asked for with `limit + 1`, to show whether more follow."""
    if len(items) <= limit:
        return Page(items=items)
    return Page(items=items[:limit], next=cursor(items[limit - 1]))


Db = Annotated[Database, Depends(_database)]
Limit = Annotated[int, Depends(_limit)]
After = Annotated[
    int | None, Query(ge=0, le=LARGEST_ID // 2, description="The `next` of the page before.")
]
