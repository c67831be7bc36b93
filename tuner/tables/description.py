"""What was understood of a table, as `tuner inspect` and the service show it."""

from pydantic import BaseModel, Field

from tuner.rounding import rounded
from tuner.tables.options import Kind


class ColumnDescription(BaseModel):
    name: str
    kind: Kind
    missing: int
    distinct: int
    min: float | str | None = None
    max: float | str | None = None
    top: list[str] | None = Field(default=None, description="The commonest values.")

    @property
    def values(self) -> str:
        if self.min is None:
            return ", ".join(self.top or [])
        return f"{rounded(self.min)} to {rounded(self.max)}"


class TableDescription(BaseModel):
    name: str
    rows: int
    columns: list[ColumnDescription]
    notes: list[str] = Field(description="Whatever was passed over, merged or guessed.")
