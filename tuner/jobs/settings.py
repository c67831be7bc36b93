"""What a job can be asked to do."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tuner.engine.plan import LARGEST_SEED, MOST_TRIALS, Direction

DEFAULT_TRIALS = 60

Name = Annotated[str, Field(min_length=1, max_length=200)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
SpaceJson = dict[str, Any] | list[dict[str, Any]]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class JobSettings(Request):
    name: Name | None = None
    n_trials: int | None = Field(
        default=None, ge=1, le=MOST_TRIALS, description="Pruned and failed too."
    )
    time_budget: Seconds | None = Field(default=None, description="Seconds.")
    seed: int | None = Field(
        default=None, ge=0, le=LARGEST_SEED, description="Random if not given."
    )
    swarm: dict[str, Any] | None = Field(default=None, description="The fields of SwarmSettings.")


class StudySettings(JobSettings):
    """A study whose trials the caller evaluates."""

    space: SpaceJson
    direction: Direction = "maximize"


class TuneSettings(JobSettings):
    """Tuning a model on a table. Without a budget it runs 60 trials."""

    target: str = Field(description="The column to predict.")
    model: str = Field(
        default="auto", description="linear, svm, knn, tree, forest, boosting, mlp or auto."
    )
    task: Literal["classification", "regression"] | None = None
    metric: str | None = Field(default=None, description="The name of a scikit-learn scorer.")
    space: SpaceJson | None = Field(default=None, description="Replaces the model's own space.")
    drop: list[str] = Field(default=[], description="Columns to leave out.")
    folds: int = Field(default=5, ge=2, le=20)
    racing: bool = Field(default=True, description="Stop a trial once it cannot beat the best.")
    trial_timeout: Seconds | None = Field(
        default=None, description="Seconds that one fit may take."
    )
