"""What came of a run, as the REST API returns it and as a person reads it."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from tuner.engine.curve import ScoreJson, curve_from_json, curve_to_json
from tuner.engine.objectives import Directions, Objectives
from tuner.engine.plan import StopReason
from tuner.engine.trial import Trial, TrialStatus
from tuner.engine.values import Json, Params
from tuner.tables.warnings import JobWarning
from tuner.tuning.scores import (
    ColumnImportance,
    Comparison,
    Label,
    NaiveForecast,
    RareClass,
    Upgradable,
    Verdict,
)
from tuner.utils.rounding import (
    counted,
    digits_to_tell_apart,
    exact_setting,
    score_text,
    settings_line,
)

FINAL_CODES = ("final_subsample", "short_fit", "short_blend", "verdict_failed", "short_verdict")
"""Warnings that a delivery fell short, which finishing the job would mend."""

DELIVERY_CODES = (*FINAL_CODES, "short_importance", "finding_failed", "slow_model")
"""Warnings that hold for one delivery of a job, and are replaced at the next."""
_DRIVERS_SHOWN = 5

BESIDE_THE_SCORE = (
    "task",
    "suspicious",
    "time_order",
    "repeated_entities",
    "no_verdict",
    "test_overlap",
    *DELIVERY_CODES,
)
"""Warnings that change how the score should be read."""

STOPS = {
    "n_trials": "the trial budget was used up",
    "time_budget": "the time for trials was used up",
    "exhausted": "every setting in the space was tried",
    "target_score": "the target score was reached",
    "patience": "the best score stopped improving",
    "min_spread": "the swarm converged",
    "settled": "further trials could not be told from luck",
    "default_budget": "the default budget for a table of this size was used up",
    "cancelled": "it was stopped on request",
    "finished_early": "it was finished early on request",
}


class TrialView(BaseModel):
    """A trial, as the REST API returns it."""

    number: int
    particle: int
    status: TrialStatus
    params: Params
    score: float | None = Field(description="Only a complete trial has one.")
    scores: dict[str, float] | None = Field(description="By objective, if they have names.")
    curve: list[tuple[int, ScoreJson]] = Field(description="Each reported step and its score.")
    notes: Json
    folds: list[int] = Field(description="The folds that counted, from 0 and in rising order.")
    fold_scores: list[float] = Field(description="The score on each of those folds.")
    seconds: float | None
    elapsed: float | None = Field(description="How long the run had been going when it ended.")
    error: str | None
    violation: float = Field(description="How far it breaks a Python study's constraints.")
    position: list[float]
    velocity: list[float]
    cursor: int | None = Field(
        default=None, description="Pass it as `after` to get what happened since."
    )

    @property
    def state(self) -> str:
        return self.as_trial().state

    def as_trial(self) -> Trial:
        values = {name: value for name, value in self if name != "cursor"}
        values["curve"] = curve_from_json(self.curve)
        return Trial(**values)

    @classmethod
    def of(cls, trial: Trial, cursor: int | None = None, **more: object) -> Self:
        changed = {"curve": curve_to_json(trial.curve), "cursor": cursor}
        return cls.model_validate(vars(trial) | changed | more)


class FamilyBest(BaseModel):
    """How one family of models did in the search."""

    model: str
    trials: int
    trial: int = Field(description="The number of its best trial.")
    score: float | None
    is_estimate: bool = Field(description="That trial was pruned, so its score is estimated.")


class BlendMember(Upgradable):
    """One of the trials whose predictions the model averages."""

    trial: int = Field(description="The number of the trial.")
    model: str
    weight: float
    params: Params = Field(default={}, description="Its settings.")

    @property
    def settings(self) -> Params:
        return {name: value for name, value in self.params.items() if name != "model"}


class Summary(Upgradable):
    """What a job stores beside its model, to describe it."""

    model_trial: int | None = Field(
        default=None,
        description="The stored model's trial. It lags behind `best` while a job is extended.",
    )
    model_rows: int | None = Field(default=None, description="How many rows it was fitted on.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Label | None = None
    class_weights: dict[str, float] | None = Field(
        default=None, description="A row is of the class with the largest probability times weight."
    )
    label_rule: Literal["costs", "cut_points"] | None = Field(
        default=None, description="Of more than two classes, what labels a row in place of weights."
    )
    families: list[FamilyBest] = Field(default=[], description="With model auto, best first.")
    blend: list[BlendMember] = Field(
        default=[], description="The model's members, heaviest first, if it was free to be a blend."
    )
    importance: list[ColumnImportance] = Field(
        default=[], description="What drives the model, on the verdict's rows. Largest loss first."
    )
    comparison: Comparison | None = Field(default=None, description="With `from_job`.")
    rare_classes: list[RareClass] = Field(default=[], description="The rarest first.")

    @property
    def labelling(self) -> str | None:
        """How a row gets its label, and how well that finds each rare class."""
        sentences = [self._labelling_rule, *(each.sentence for each in self.rare_classes)]
        return " ".join(filter(None, sentences)) or None

    @property
    def _labelling_rule(self) -> str | None:
        if self.threshold is not None:
            return (
                f"A row is labelled {self.positive_class!r} if that has a probability of "
                f"{self.threshold:g} or more."
            )
        if self.label_rule == "costs":
            return "A row gets the label whose expected cost is least."
        if self.label_rule == "cut_points":
            return "A row's expected rating is cut at the points that give the best kappa."
        if not self.class_weights or set(self.class_weights.values()) == {1}:
            return None
        weights = ", ".join(f"{label} {weight:g}" for label, weight in self.class_weights.items())
        return f"A row gets the class whose probability times its weight is largest: {weights}."


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "heading", "warning", "error"] = "plain"


class Report(Summary):
    """What came of a run of any kind. Only a table's has a target, a model and a verdict."""

    target: str | None = None
    task: str | None = None
    task_reason: str | None = Field(default=None, description="Why it is that task.")
    model: str | None = None
    metric: str | None = None
    weight: str | None = None
    exposure: str | None = None
    increasing: list[str] = Field(default=[], description="The prediction only rises with these.")
    decreasing: list[str] = Field(default=[], description="The prediction only falls with these.")
    from_job: int | None = None
    features: list[str] | None = None
    validation: str | None = Field(default=None, description="How the folds are made.")
    direction: Directions
    seed: int
    n_trials: int | None = Field(default=None, description="The trial budget that was asked for.")
    time_budget: float | None = Field(default=None, description="The seconds that were asked for.")
    trials_done: int
    seconds: float
    best: TrialView | None
    stop_reason: StopReason | None
    warnings: list[JobWarning]
    verdict: Verdict | None
    records: SkipJsonSchema[list[tuple[int, float]]] = Field(default=[], exclude=True)

    @property
    def objectives(self) -> Objectives:
        return Objectives(self.direction)

    @property
    def digits(self) -> int:
        """How many digits tell the best score from those that it overtook."""
        scores = [*(score for _, score in self.records), *(each.score for each in self.families)]
        return digits_to_tell_apart(self.objectives.best_first(scores))

    @property
    def setup(self) -> str:
        """What the job predicts, and how that is scored."""
        why = f" (because {self.task_reason})" if self.task_reason else ""
        weighted = f", weighted by {self.weight!r}," if self.weight else ""
        sense = " (lower is better)" if self.direction == "minimize" else ""
        rules = {"rising": self.increasing, "falling": self.decreasing}
        kept = "".join(f", {way} with {name!r}" for way, names in rules.items() for name in names)
        per = f" per {self.exposure!r}" if self.exposure else ""
        return (
            f"{(self.task or '').capitalize()} of {self.target!r}{per}{why} with model "
            f"{self.model}{kept}, scored by {self.metric}{sense}{weighted} on "
            f"{self.validation}, seed {self.seed}"
        )

    @property
    def model_notes(self) -> list[str]:
        return []

    @property
    def progress(self) -> str:
        """How much of its budgets the search has used and, once it has stopped, why it did."""
        done = f"{self.trials_done} of " if self.n_trials else ""
        trials = counted(self.n_trials or self.trials_done, "trial")
        budget = f" of {self.time_budget:g} s" if self.time_budget else ""
        stop = f"; {STOPS[self.stop_reason]}" if self.stop_reason in STOPS else ""
        return f"{done}{trials} in {self.seconds:.1f} s{budget}{stop}"

    def paragraphs(self) -> list[Paragraph]:
        """Say all that is known, in the order in which a reader needs it."""
        found = [Paragraph(f"{self.setup}\n{self.progress}")]
        if self.blend:
            found += [Paragraph(self.blend_heading, "heading"), self._members()]
        elif self.best_is_the_model:
            found += self._best_trial(f"The model is {self.best_family}, with these settings")
        if self.verdict:
            found += [Paragraph(self.verdict.sentence, "heading"), self._scores(self.verdict)]
        if self.labelling:
            found.append(Paragraph(self.labelling))
        if self.comparison:
            found.append(Paragraph(self.comparison.sentence))
        beside = [each.message for each in self.warnings if each.code in BESIDE_THE_SCORE]
        found += [Paragraph(text, "warning") for text in [*self.model_notes, *beside]]
        if self.importance:
            found += [Paragraph(self.importance_heading, "heading"), self._drivers()]
        if self.families:
            found.append(self._families())
        return found if self.best_is_the_model else found + self._best_trial(self.best_heading)

    @property
    def best_is_the_model(self) -> bool:
        """Whether the delivered model is the best trial, of a job that was not free to blend."""
        return self.best is not None and not self.blend and self.model_trial == self.best.number

    @property
    def best_family(self) -> str:
        return str(self.best.params.get("model", self.model) if self.best else self.model)

    @property
    def best_heading(self) -> str:
        return "The best single trial of the search" if self.blend else "Best settings"

    def _best_trial(self, heading: str) -> list[Paragraph]:
        if self.best is None:
            return []
        whose = ", the search's own cross-validated score" if self.best.folds else ""
        score = f"{self.metric or 'score'} {score_text(self.best.score, self.digits)}{whose}"
        lines = [f"  {name} = {exact_setting(value)}" for name, value in self.best.params.items()]
        heading = f"{heading} (trial {self.best.number}; {score}):"
        return [Paragraph(heading, "heading"), Paragraph("\n".join(lines))]

    def _scores(self, verdict: Verdict) -> Paragraph:
        gain = f"{verdict.gain:+.3g}"
        between = f"95% interval {verdict.gain_low:+.3g} to {verdict.gain_high:+.3g}"
        gain = gain if verdict.direction == "maximize" else f"a gain of {gain}"
        tuned = score_text(verdict.tuned, verdict.digits)
        lines = [
            f"{self.metric} {verdict.basis}:",
            f"tuned    {tuned}  ({gain} over default, {between})",
            f"default  {score_text(verdict.default, verdict.digits)}",
            f"dummy    {score_text(verdict.dummy)}",
            *_naive_line(verdict.naive),
        ]
        for other in verdict.other_splits:
            if other.tuned is not None:
                lines += [
                    f"{self.metric} {other.where} ({other.rows} rows):",
                    f"tuned    {score_text(other.tuned)}",
                    f"dummy    {score_text(other.dummy)}",
                    *_naive_line(other.naive),
                ]
        return Paragraph("\n".join(f"  {line}" for line in lines))

    @property
    def blend_heading(self) -> str:
        if len(self.blend) == 1:
            is_best = self.best is None or self.blend[0].trial == self.best.number
            return f"The model is a single trial{'' if is_best else ', chosen by its loss'}:"
        return f"The model is a blend of {len(self.blend)} trials:"

    @property
    def importance_heading(self) -> str:
        effect = "added" if self.direction == "minimize" else "lost"
        shuffled = f"{self.metric} {effect} when a column is shuffled"
        return f"What drives it ({shuffled}, and a 95% interval):"

    def _drivers(self) -> Paragraph:
        top = self.importance[:_DRIVERS_SHOWN]
        width = max(len(each.column) for each in top)
        lines = [
            f"  {each.column:{width}}  {each.loss:.3g}  ({each.low:.3g} to {each.high:.3g})"
            for each in top
        ]
        return Paragraph("\n".join(lines))

    def _members(self) -> Paragraph:
        lines = [
            f"  {each.weight:4.0%}  {each.model} (trial {each.trial}): "
            + settings_line(each.settings)
            for each in self.blend
        ]
        return Paragraph("\n".join(lines))

    def _families(self) -> Paragraph:
        width = max(len("Family"), *(len(family.model) for family in self.families))
        lines = [f"{'Family':{width}}  Trials  Its best in the search"]
        for family in self.families:
            score = "about " * family.is_estimate + score_text(family.score, self.digits)
            lines.append(f"{family.model:{width}}  {family.trials:6}  {score or 'failed'}")
        return Paragraph("\n".join(lines))


def _naive_line(naive: NaiveForecast | None) -> list[str]:
    return [f"naive    {score_text(naive.score)}  ({naive.rule})"] if naive else []
