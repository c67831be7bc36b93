"""What the service accepts. The operator sets each limit as TUNER_MAX_<NAME>."""

import os
from dataclasses import dataclass, fields
from typing import Self

from tuner.engine.plan import Plan
from tuner.errors import InputError


@dataclass(frozen=True)
class Limits:
    upload_mb: int = 1024
    rows: int = 20_000_000
    columns: int = 5000
    parameters: int = 500
    choices: int = 10_000
    trials: int = 1_000_000
    page_size: int = 1000
    queued_jobs: int = 1000
    fit_seconds: int = 6 * 3600
    fit_mb: int = 32_768

    @classmethod
    def from_environment(cls) -> Self:
        given = {}
        for field in fields(cls):
            if text := os.environ.get(variable := _variable(field.name), "").strip():
                if not text.isdecimal() or not int(text):
                    raise InputError(f"{variable} must be a whole number above 0, not {text!r}.")
                given[field.name] = int(text)
        return cls(**given)

    def check(self, name: str, amount: float | None) -> None:
        if amount is not None and amount > (limit := getattr(self, name)):
            what = name.replace("_", " ")
            raise InputError(
                f"Past the limit on {what}: {amount:,.0f} is over {limit:,} ({_variable(name)})."
            )

    def check_size(self, rows: int, columns: int) -> None:
        self.check("rows", rows)
        self.check("columns", columns)

    def check_plan(self, plan: Plan) -> None:
        self.check("trials", plan.n_trials)
        self.check("parameters", len(plan.space))
        for axis in plan.space.axes:
            self.check("choices", len(getattr(axis.dimension, "choices", ())))


def _variable(name: str) -> str:
    return f"TUNER_MAX_{name.upper()}"
