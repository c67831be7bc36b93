"""What the service accepts. The operator sets each limit as TUNER_MAX_<NAME>."""

import math
from typing import Literal, Self

from pydantic import PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from tuner.engine.dimensions import Categorical
from tuner.engine.plan import MOST_DEFAULT_TRIALS, Plan
from tuner.errors import InputError

_PREFIX = "TUNER_MAX_"

Checked = Literal[
    "rows",
    "columns",
    "cells",
    "explained_cells",
    "unpacked_mb",
    "parameters",
    "choices",
    "trials",
    "page_size",
    "queued_jobs",
    "fit_seconds",
]


class PastLimitError(InputError):
    """A request asks for more than one of the service's limits allows."""


class Limits(BaseSettings):
    """The service's limits on sizes, counts and times."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    upload_mb: PositiveInt = 1024
    rows: PositiveInt = 20_000_000
    columns: PositiveInt = 5000
    cells: PositiveInt = 120_000_000
    explained_cells: PositiveInt = 10_000
    unpacked_mb: PositiveInt = 1024
    read_seconds: PositiveInt = 900
    unpack_seconds: PositiveInt = 10
    parameters: PositiveInt = 500
    choices: PositiveInt = 10_000
    trials: PositiveInt = 1_000_000
    page_size: PositiveInt = 1000
    queued_jobs: PositiveInt = 1000
    fit_seconds: PositiveInt = 6 * 3600
    fit_mb: PositiveInt = 32_768
    loaded_mb: PositiveInt = 2048

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            wrong = error.errors()[0]
            variable = f"{_PREFIX}{wrong['loc'][0]}".upper()
            raise InputError(
                f"{variable} must be a whole number above 0, not {wrong['input']!r}."
            ) from None

    def check(self, name: Checked, amount: float | None) -> None:
        """Raise `PastLimitError` if the amount is over the limit of this name."""
        if amount is not None and amount > (limit := getattr(self, name)):
            what = name.replace("_mb", " MB").replace("_", " ")
            variable = f"{_PREFIX}{name}".upper()
            raise PastLimitError(
                f"Past the limit on {what}: {amount:,.0f} is over {limit:,} ({variable})."
            )

    def check_size(self, rows: int, columns: int) -> None:
        self.check("rows", rows)
        self.check("columns", columns)
        self.check("cells", rows * columns)

    def check_unpacked(self, size: int) -> None:
        """Check the bytes that a table or a reply takes in memory."""
        self.check("unpacked_mb", math.ceil(size / 2**20))

    def check_room(self, queued: int) -> None:
        """Check the number of jobs that would wait in the queue."""
        self.check("queued_jobs", queued)

    def check_plan(self, plan: Plan) -> None:
        self.check(
            "trials", plan.n_trials or (MOST_DEFAULT_TRIALS if plan.default_budget else None)
        )
        self.check("parameters", len(plan.space))
        for axis in plan.space.axes:
            if isinstance(axis.dimension, Categorical):
                self.check("choices", axis.dimension.count)
