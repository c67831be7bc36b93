"""What a job can be asked to do."""

import math
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tuner.engine.curve import LAST_STEP
from tuner.engine.plan import LARGEST_SEED, MOST_DEFAULT_TRIALS, MOST_TRIALS, WINDOW
from tuner.engine.values import Json
from tuner.models.families import AUTO, FAMILY_NAMES
from tuner.models.families.family import TaskName

DEFAULT_FOLDS, MOST_FOLDS = 5, 20

COLUMN_OPTIONS = "target", "weight", "exposure", "group", "time_column", "fold_column"
"""The settings that each name one column."""
COLUMN_LISTS = "drop", "keep", "increasing", "decreasing"

_DEEPEST = 12
"""Levels of JSON: more than any space needs, and far from Python's limit on recursion."""

Name = Annotated[str, Field(min_length=1, max_length=200)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
Cost = Annotated[float, Field(ge=-1e100, le=1e100)]
SpaceJson = Json | list[Json]
MaxSteps = Annotated[
    int | None, Field(ge=1, le=LAST_STEP, description="The step at which a trial is complete.")
]


class Request(BaseModel):
    """The base of all that a user may send. It refuses unknown fields and unsound JSON."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    @field_validator("*", mode="before")
    @classmethod
    def _is_sound_json(cls, value: object) -> object:
        _check_json(value, _DEEPEST)
        return value


def _check_json(value: object, depth: int) -> None:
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
    """How long a search may go on."""

    n_trials: int | None = Field(
        default=None,
        ge=1,
        le=MOST_TRIALS,
        description="Trials, failed ones too. With no budget, a table gets up to "
        f"{MOST_DEFAULT_TRIALS}.",
    )
    time_budget: Seconds | None = Field(default=None, description="Seconds for the whole job.")


class JobSettings(Budget):
    """The settings that tables and studies have in common."""

    name: Name | None = Field(default=None, description="A name for the job.")
    seed: int | None = Field(
        default=None, ge=0, le=LARGEST_SEED, description="The same seed gives the same trials."
    )
    swarm: Json | None = Field(default=None, description="Fields of SwarmSettings.")
    warm_start: list[Json] = Field(
        default=[], max_length=1000, description="Settings to try first."
    )

    @field_validator("name")
    @classmethod
    def _none_if_blank(cls, name: str | None) -> str | None:
        return name if name and name.strip() else None


class TuneSettings(JobSettings):
    """The options of `tuner tune`, the keywords of `tune` and the fields of a REST job."""

    target: str | None = Field(
        default=None, description="The column to predict. Only an earlier job can stand in for it."
    )
    model: str = Field(
        default=AUTO,
        description=f"{AUTO}, {', '.join(FAMILY_NAMES)}, another that is installed, or an "
        "estimator of scikit-learn by its name.",
    )
    task: TaskName | None = Field(default=None, description="Unless it is set, the target decides.")
    metric: str | None = Field(
        default=None, description="Such as rmse, auc, pinball:0.9, or a scikit-learn scorer's name."
    )
    costs: dict[str, dict[str, Cost]] | None = Field(
        default=None, description="For each true class, the cost of each wrong label."
    )
    space: SpaceJson | None = Field(default=None, description="Replaces the model's own space.")
    drop: list[str] = Field(default=[], description="Columns to leave out.")
    keep: list[str] = Field(default=[], description="Columns to use whatever the checks find.")
    group: str | None = Field(
        default=None, description="Rows that share this column stay together."
    )
    time_column: str | None = Field(default=None, description="Score on rows later in this column.")
    weight: str | None = Field(default=None, description="The column that holds each row's weight.")
    exposure: str | None = Field(
        default=None,
        description="The column, such as years insured, that the target is counted over.",
    )
    increasing: list[str] = Field(
        default=[], description="The prediction never falls as these rise."
    )
    decreasing: list[str] = Field(default=[], description="The prediction never rises as these do.")
    predict_seconds: Seconds | None = Field(
        default=None, description="The most that predicting 10,000 rows may take on one core."
    )
    threshold: float | None = Field(
        default=None, description="For two classes, the probability from which a row is positive."
    )
    from_job: str | int | None = Field(
        default=None,
        description="Start from this job's settings and best trials, and judge its model too.",
    )
    verdict: bool = Field(default=True, description="Judge the model on rows that it never saw.")
    blend: bool = Field(default=True, description=f"Let {AUTO} deliver a blend of its trials.")
    folds: int | None = Field(
        default=None,
        ge=2,
        le=MOST_FOLDS,
        description=f"Cross-validation folds. Unset, {DEFAULT_FOLDS}, or fewer on a large table.",
    )
    fold_column: str | None = Field(
        default=None, description="The column that holds your own fold for each row."
    )
    racing: bool = Field(default=True, description="Stop a trial once it cannot beat the best.")
    trial_timeout: Seconds | None = Field(default=None, description="Seconds for one fit.")
    window: int = Field(
        default=WINDOW, ge=1, le=256, description="Trials open at once; more for a cluster."
    )
    priority: int = Field(
        default=0, ge=-1000, le=1000, description="Among your jobs in a queue, higher runs first."
    )

    @property
    def unused(self) -> list[str]:
        """The columns in which a cell that cannot be read does no harm."""
        needed = {getattr(self, option) for option in COLUMN_OPTIONS if option != "group"}
        return [name for name in self.drop if name not in needed]
