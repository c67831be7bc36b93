"""The bodies of the requests that start a job or a study."""

from pydantic import Field

from tuner.engine.objectives import Direction
from tuner.tuning.settings import JobSettings, MaxSteps, Seconds, SpaceJson, TuneSettings

DEFAULT_LEASE_SECONDS = 600.0


class StudySettings(JobSettings):
    """A study whose trials the caller evaluates."""

    space: SpaceJson
    direction: Direction | dict[str, Direction] = Field(
        default="maximize", description="An object names up to four objectives."
    )
    max_steps: MaxSteps = None
    lease_seconds: Seconds = Field(
        default=DEFAULT_LEASE_SECONDS,
        description="How long a trial may go untold and unrenewed before it is handed out again.",
    )
    join: bool = Field(default=False, description="Join the study of this name, if there is one.")


class TuneRequest(TuneSettings):
    """A job that tunes a model on an uploaded table. Without a budget it runs 60 trials."""

    dataset: int = Field(strict=False)
