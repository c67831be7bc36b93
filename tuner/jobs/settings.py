"""What a job can be asked to do."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tuner.engine.plan import LARGEST_SEED, MOST_TRIALS, Direction
from tuner.evaluation.loop import WINDOW

DEFAULT_TRIALS = 60
DEFAULT_LEASE_SECONDS = 600.0

_DEEPEST = 12

Name = Annotated[str, Field(min_length=1, max_length=200)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
SpaceJson = dict[str, Any] | list[dict[str, Any]]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    @field_validator("*", mode="before")
    @classmethod
    def _is_sound_json(cls, value: Any) -> Any:
        _check_json(value, _DEEPEST)
        return value


def _check_json(value: Any, depth: int) -> None:
    """Python's parser lets through what no database or reply can hold."""
    if depth < 0:
        raise ValueError("it is nested too deeply")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_json(item, depth - 1)
    elif isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise ValueError("text must be valid Unicode without NUL")
    elif (isinstance(value, int) and abs(value) > 1e308) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        raise ValueError("numbers must be finite")


class Budget(Request):
    n_trials: int | None = Field(
        default=None, ge=1, le=MOST_TRIALS, description="In all, pruned and failed ones too."
    )
    time_budget: Seconds | None = Field(default=None, description="Seconds in all.")


class JobSettings(Budget):
    name: Name | None = None
    seed: int | None = Field(default=None, ge=0, le=LARGEST_SEED, description="Random if unset.")
    swarm: dict[str, Any] | None = Field(default=None, description="The fields of SwarmSettings.")
    warm_start: list[dict[str, Any]] = Field(
        default=[], max_length=1000, description="Tried first."
    )


class StudySettings(JobSettings):
    """A study whose trials the caller evaluates."""

    space: SpaceJson
    direction: Direction = "maximize"
    lease_seconds: Seconds = Field(
        default=DEFAULT_LEASE_SECONDS,
        description="How long a trial may go untold and unrenewed before it is handed out again.",
    )
    join: bool = Field(default=False, description="Join the study of this name, if there is one.")


class TuneSettings(JobSettings):
    target: str = Field(description="The column to predict.")
    model: str = Field(
        default="auto", description="linear, svm, knn, tree, forest, boosting, mlp or auto."
    )
    task: Literal["classification", "regression"] | None = None
    metric: str | None = Field(default=None, description="The name of a scikit-learn scorer.")
    space: SpaceJson | None = Field(default=None, description="Replaces the model's own space.")
    drop: list[str] = Field(default=[], description="Columns to leave out.")
    keep: list[str] = Field(default=[], description="Columns to use whatever the checks find.")
    group: str | None = Field(
        default=None, description="Rows that share this column stay together."
    )
    time_column: str | None = Field(default=None, description="Score on rows later in this column.")
    verdict: bool = Field(default=True, description="Set a fifth of the rows aside to judge on.")
    folds: int = Field(default=5, ge=2, le=20)
    racing: bool = Field(default=True, description="Stop a trial once it cannot beat the best.")
    trial_timeout: Seconds | None = Field(default=None, description="Seconds for one fit.")
    window: int = Field(default=WINDOW, ge=1, le=256, description="Trials open at once.")


class TuneRequest(TuneSettings):
    """Tuning a model on an uploaded table. Without a budget it runs 60 trials."""

    dataset: int = Field(strict=False)
