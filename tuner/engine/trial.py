"""A trial: one step of one particle, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from tuner.engine.values import Json, Params

TrialStatus = Literal["running", "complete", "pruned", "failed", "cancelled"]
Score = float | dict[str, float]
"""One number or, with several objectives, one for each by its name."""


@dataclass(frozen=True)
class Measurement:
    """One step of a trial, such as its score on one fold."""

    score: float
    seconds: float
    details: Json | None = None
    smooth: float | None = None
    """If the score is a coarse count, a finer score in the same direction to search by."""
    output: object = None
    """Anything that the loop's caller needs, such as predictions. It is not stored."""


@dataclass(frozen=True)
class Outcome:
    """The result with which a trial ended. Its fields are copied into the `Trial`."""

    status: TrialStatus
    score: float | None = None
    folds: list[int] = field(default_factory=list)
    fold_scores: list[float] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    details: Json | None = None
    scores: dict[str, float] | None = None
    notes: Json = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Trial:
    """One parameter set, and what came of it. Telling its result makes a new `Trial`.

    Attributes
    ----------
    number : int
        Counts from 0, in the order of asking.
    params : dict
        The parameters whose conditions hold.
    status : {"running", "complete", "pruned", "failed", "cancelled"}
        A pruned trial was stopped early, because it would not win. A cancelled one was open when
        its study was cancelled, and is handed out again if the study is resumed.
    score : float or None
        Only a complete trial has one, and only if the study has one objective.
    scores : dict or None
        A complete trial's score in each objective, if they have names.
    curve : dict
        The score that was reported at each step.
    notes : dict
        What was told with the result.
    error : str or None
        Why it failed.
    folds, fold_scores : list
        The folds that counted, in rising order, and the score on each. Only a complete trial has
        them all.
    violation : float
        How far it breaks the study's constraints. Above zero, it cannot be the best.
    particle : int
        The particle that took this step.
    position, velocity : list of float
        Where that particle went in the unit cube, before any rounding, and how.
    seconds, elapsed : float or None
        How long it took to evaluate, and how long the run had been going when it ended.
    details : dict or None
        What else was measured, such as fit times and further metrics.

    Examples
    --------
    >>> from tuner import Float, Study
    >>> study = Study({"x": Float(0, 1)})
    >>> study.tell(study.ask(), 0.9)
    Trial(number=0, particle=0, params={'x': 0.5}, status='complete', score=0.9, error=None)
    """

    number: int
    particle: int
    params: Params
    position: list[float]
    velocity: list[float]
    violation: float = 0.0
    status: TrialStatus = "running"
    score: float | None = None
    folds: list[int] = field(default_factory=list)
    fold_scores: list[float] = field(default_factory=list)
    error: str | None = None
    seconds: float | None = field(default=None, compare=False)
    elapsed: float | None = field(default=None, compare=False)
    details: Json | None = field(default=None, compare=False)
    scores: dict[str, float] | None = None
    curve: dict[int, Score] = field(default_factory=dict)
    notes: Json = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        score = f"scores={self.scores}" if isinstance(self.result, dict) else f"score={self.score}"
        return (
            f"Trial(number={self.number}, particle={self.particle}, params={self.params}, "
            f"status={self.status!r}, {score}, error={self.error!r})"
        )

    def __setstate__(self, pickled: Json) -> None:
        """Unpickle a trial, with defaults for any fields that an earlier release lacked."""
        Trial.__init__(self, **pickled)

    @property
    def is_open(self) -> bool:
        """Whether the trial has no result yet, because it is running or was cancelled."""
        return self.status in ("running", "cancelled")

    @property
    def result(self) -> Score | None:
        """The trial's score or, if the study has several objectives, its scores."""
        return self.scores if len(self.scores or {}) > 1 else self.score

    def only(self, objective: str) -> "Trial":
        """Return the trial as if one of several objectives were the only one."""
        score, curve = self.scores[objective] if self.scores else None, self.curve
        if isinstance(next(iter(curve.values()), None), dict):
            curve = {step: cast(Json, scores)[objective] for step, scores in curve.items()}
        return replace(self, score=score, curve=curve)

    def smoothed(self) -> "Trial":
        """Return the trial with the scores that guide the search, which are finer for a count."""
        if not (scores := (self.details or {}).get("smooth")):
            return self
        score = None if self.score is None else sum(scores) / len(scores)
        return replace(self, score=score, fold_scores=scores)

    @property
    def cost(self) -> float:
        """Its seconds as a table's job reckons them for any machine, or else as they were timed."""
        folds = (self.details or {}).get("folds", [])
        return sum(fold.get("cost", 0) for fold in folds) or self.seconds or 0

    @property
    def state(self) -> str:
        """The status as tables show it, with "infeasible" for a complete trial that cannot win."""
        return "infeasible" if self.status == "complete" and self.violation else self.status


def trial_table(trials: Sequence[Trial]) -> tuple[list[str], list[dict[str, object]]]:
    """Return the column names, and for each trial a dict of the cells that it has."""
    objectives = next((list(t.result) for t in trials if isinstance(t.result, dict)), [])
    header = ["number", "particle", "status"]
    header += [f"score_{name}" for name in objectives] or ["score"]
    header += ["last_step"] * any(trial.curve for trial in trials)
    header += ["seconds", "error", *["violation"] * any(trial.violation for trial in trials)]
    header += dict.fromkeys(f"param_{name}" for trial in trials for name in trial.params)
    folds = max((fold + 1 for trial in trials for fold in trial.folds), default=0)
    header += [f"fold_{fold}" for fold in range(folds)]
    header += dict.fromkeys(f"note_{name}" for trial in trials for name in trial.notes)
    return header, list(map(_cells, trials))


def _cells(trial: Trial) -> dict[str, object]:
    cells: dict[str, object] = {
        "number": trial.number,
        "particle": trial.particle,
        "status": trial.state,
        "score": trial.score,
        "last_step": next(reversed(trial.curve), None),
        "seconds": trial.seconds,
        "error": trial.error,
        "violation": trial.violation,
        **{f"score_{name}": score for name, score in (trial.scores or {}).items()},
        **{f"fold_{k}": score for k, score in zip(trial.folds, trial.fold_scores, strict=True)},
        **{f"note_{name}": note for name, note in trial.notes.items()},
    }
    known = {column: cell for column, cell in cells.items() if cell is not None}
    return known | {f"param_{name}": value for name, value in trial.params.items()}
