"""Parameters that several routes share."""

from typing import Annotated

from fastapi import Depends, Query, Request

from tuner.store.database import Database
from tuner.store.schema import LARGEST_ID

PAGE_SIZE = 100


async def _database(request: Request) -> Database:
    db: Database = request.app.state.db
    return db


Db = Annotated[Database, Depends(_database)]
After = Annotated[
    int | None, Query(ge=0, le=LARGEST_ID // 2, description="The `next` of the page before.")
]
Limit = Annotated[int, Query(ge=1, le=1000)]
