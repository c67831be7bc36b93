"""A model's scores on rows that it never saw, as they are stored and shown."""

from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from tuner.engine.objectives import Direction
from tuner.utils.rounding import counted, digits_to_tell_apart

Doubt = Literal["time_order", "repeated_entities"]
DOUBTS: tuple[Doubt, ...] = "time_order", "repeated_entities"
Method = Literal["held_out", "nested", "test"]

Conclusion = Literal["gain", "no_gain", "worse"]
Label = bool | int | float | str

DEFAULT_SETTINGS = "the default settings"


class Upgradable(BaseModel):
    """A part of a `TuneResult`, which an earlier release may have pickled with fewer fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = type(self).model_fields
        for name in fields.keys() - state["__dict__"].keys():
            state["__dict__"][name] = fields[name].get_default(call_default_factory=True)
        super().__setstate__(state)


class NaiveForecast(BaseModel):
    """In time order, the best forecast that only repeats an earlier true value."""

    score: float
    rule: str = Field(description="Which value it repeats, in words.")
    is_beaten: bool = Field(description="Whether the tuned model has the better score.")


class OtherScore(Upgradable):
    """The tuned settings, fitted and scored on the split that a warning asks for."""

    code: Doubt = Field(description="The code of the warning.")
    column: str
    tuned: float | None = Field(description="Null if these rows cannot be scored.")
    dummy: float | None
    naive: NaiveForecast | None = None
    rows: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def where(self) -> str:
        if self.code == "time_order":
            return f"on the latest rows by {self.column!r}"
        return f"on rows with a new {self.column!r}"


class Verdict(Upgradable):
    """Scores on rows that tuning never saw, and the 95% interval of the gain over the default."""

    tuned: float = Field(
        description="The score of what is delivered: the blend, or the best trial."
    )
    default: float = Field(description="The score of what a sensible user fits with no search.")
    baseline: str = Field(default=DEFAULT_SETTINGS, description="That default, in words.")
    dummy: float = Field(description="A model that ignores every column.")
    naive: NaiveForecast | None = Field(default=None, description="With a time column.")
    direction: Direction = Field(
        default="maximize", description="With minimize, the gain is how much lower the score is."
    )
    gain_low: float = Field(description="The lower end of the interval.")
    gain_high: float = Field(description="The upper end of the interval.")
    conclusion: Conclusion = Field(description="gain, no_gain or worse.")
    sentence: str = Field(description="The conclusion in words.")
    rows: int = Field(description="How many rows were scored.")
    uses: int = Field(description="How often these rows have judged this job.")
    method: Method = Field(
        default="held_out",
        description="A small table is judged by nested cross-validation of a shorter search, and "
        "a job with a test file by that.",
    )
    nested_trials: int = Field(default=0, description="The trials of each such search, at least.")
    other_splits: list[OtherScore] = Field(
        default=[],
        description="Where shuffled rows flatter the model, its score on the right ones.",
    )

    @property
    def gain(self) -> float:
        """How much better the tuned score is than the default's."""
        difference = self.tuned - self.default
        return difference if self.direction == "maximize" else 0.0 - difference

    @property
    def digits(self) -> int:
        return digits_to_tell_apart([self.tuned, self.default])

    @property
    def basis(self) -> str:
        if self.method == "nested":
            return f"on {self.rows} rows, each kept from a shorter search (nested cross-validation)"
        if self.method == "test":
            return f"on your {self.rows} test rows, which the model was not fitted on"
        return f"on {self.rows} rows that tuning never saw"


class Comparison(BaseModel):
    """The earlier job's model and this one, on rows that neither was fitted on."""

    job: int | None
    rows: int
    old: float | None = None
    new: float | None = None
    gain_low: float | None = Field(default=None, description="Of the 95% interval of the gain.")
    gain_high: float | None = None
    conclusion: Literal["switch", "keep", "either", "unknown"]
    sentence: str


class RareClass(BaseModel):
    """How well the model's labels find a rare class, on the verdict's rows."""

    label: Label
    rows: int
    recall: float = Field(description="The share of its rows that got its label.")
    precision: float | None = Field(description="The share of the rows so labelled that are of it.")

    @property
    def sentence(self) -> str:
        found = (
            f"Of the {counted(self.rows, 'held-out row')} of the rare class {self.label!r}, it "
            f"finds {self.recall:.0%} (recall)"
        )
        if self.precision is not None:
            found += f", and {self.precision:.0%} of the rows that it flags are right (precision)"
        return f"{found}."


class Slice(BaseModel):
    """The verdict's score on the rows that have one value, or one range of values, in a column."""

    value: str = Field(description='Such as "north", "18 to 25", "(all others)" or "(missing)".')
    rows: int
    score: float | None = None
    low: float | None = Field(default=None, description="The lower end of its 95% interval.")
    high: float | None = Field(default=None, description="The upper end of its 95% interval.")
    note: str | None = Field(default=None, description="Why it lacks a score or an interval.")


class ColumnImportance(BaseModel):
    """How much the model relies on one column."""

    column: str
    loss: float = Field(description="How much of the score is lost when the column is shuffled.")
    low: float = Field(description="The lower end of its 95% interval.")
    high: float = Field(description="The upper end of its 95% interval.")
