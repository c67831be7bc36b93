"""Published models, as the REST API returns them."""

from datetime import datetime

from pydantic import BaseModel, Field

from tuner.store.database import Database
from tuner.store.releases import Release, histories


class ReleaseView(BaseModel):
    id: int = Field(description="No other release, of any name, ever has it.")
    job: int
    published_by: str | None
    published_at: datetime
    withdrawn_at: datetime | None = Field(
        description="When it was rolled back or its job was deleted. The name cannot return to it."
    )


class ModelView(BaseModel):
    name: str
    release: int = Field(description="The id of the release that the name stands for.")
    job: int = Field(description="The job whose model the name stands for.")
    owner: str | None = Field(description="Whoever first published under the name.")
    history: list[ReleaseView] = Field(description="Newest first.")

    @property
    def standing(self) -> list[ReleaseView]:
        """The current release, and those that the name can go back to."""
        return [release for release in self.history if release.withdrawn_at is None]


def model_views(db: Database) -> list[ModelView]:
    return list(map(_view, histories(db).values()))


def model_view(db: Database, name: str) -> ModelView:
    [history] = histories(db, name).values()
    return _view(history)


def _view(history: list[Release]) -> ModelView:
    views = [
        ReleaseView.model_validate(vars(each) | {"job": each.job_id}) for each in history[::-1]
    ]
    first, current = history[0], next(view for view in views if view.withdrawn_at is None)
    return ModelView(
        name=first.name,
        release=current.id,
        job=current.job,
        owner=first.published_by,
        history=views,
    )
