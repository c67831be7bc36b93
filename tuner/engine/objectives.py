"""The comparison of scores. No other code looks at whether higher or lower is better."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, SupportsFloat, TypeVar, get_args

import numpy as np

from tuner.engine import checks
from tuner.engine.arrays import Array
from tuner.engine.trial import Outcome, Score, Trial
from tuner.errors import InputError, storable, unknown_name

Direction = Literal["maximize", "minimize"]
Directions = Direction | Mapping[str, Direction]
"""The direction of a study's one score, or that of each objective by its name."""
ScoreLike = SupportsFloat | Mapping[str, SupportsFloat]

MOST_OBJECTIVES = 4
"""With more objectives than this, nearly every trial would be on the front."""
_LONGEST_NAME = 100
LONGEST_ERROR = 10_000
"""How many characters of a failed trial's message are kept."""

Scores = TypeVar("Scores", float, Array)


@dataclass(frozen=True)
class Objectives:
    """The directions of a run's scores.

    The rest of the code compares *merits*: scores turned so that higher is better, with minus
    infinity for a trial that cannot win. With several objectives no trial is the best, and the
    methods `merit` and `score` use the first objective.
    """

    direction: Directions

    def __post_init__(self) -> None:
        for direction in self._directions:
            checks.one_of("direction", direction, get_args(Direction))
        if not 1 <= len(self) <= MOST_OBJECTIVES:
            raise InputError(f"A study has 1 to {MOST_OBJECTIVES} objectives, not {len(self)}.")
        for name in self.names:
            if not (
                isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME
            ):
                raise InputError(f"An objective's name must be a short text, not {name!r}.")

    def __len__(self) -> int:
        return len(self._directions)

    def __str__(self) -> str:
        pairs = zip(self._directions, self.names or ["a score"], strict=True)
        return " and ".join(f"{direction} {name}" for direction, name in pairs)

    @cached_property
    def names(self) -> list[str]:
        """The names of the objectives. The list is empty for a single score without a name."""
        return list(self.direction) if isinstance(self.direction, Mapping) else []

    @cached_property
    def _directions(self) -> list[Direction]:
        given = self.direction
        if isinstance(given, list | tuple):
            raise InputError(
                'Give each objective a name: {"accuracy": "maximize", "seconds": "minimize"}.'
            )
        return list(given.values()) if isinstance(given, Mapping) else [given]

    def merit(self, score: Scores) -> Scores:
        return score if self._directions[0] == "maximize" else -score

    def score(self, merit: Scores) -> Scores:
        return self.merit(merit)

    def merits(self, score: Score) -> list[float]:
        """Return a score as a list with one merit for each objective."""
        values = [score[name] for name in self.names] if isinstance(score, dict) else [score]
        pairs = zip(values, self._directions, strict=True)
        return [value if direction == "maximize" else -value for value, direction in pairs]

    def merit_of(self, trial: Trial) -> float:
        """Return a trial's merit, which is minus infinity unless it is complete and feasible."""
        return -math.inf if trial.score is None or trial.violation else self.merit(trial.score)

    def best(self, trials: Iterable[Trial]) -> Trial | None:
        """Return the best trial, the earliest of any that tie, or None if no trial can win."""
        can_win = [trial for trial in trials if self.merit_of(trial) > -math.inf]
        return max(can_win, key=lambda trial: (self.merit_of(trial), -trial.number), default=None)

    def best_first(self, scores: Iterable[float | None]) -> list[float]:
        known = [score for score in scores if score is not None]
        return sorted(known, key=lambda score: -self.merit(score))

    def only(self, name: str) -> "Objectives":
        """Return one of several objectives as if it were the only one. See also `Trial.only`."""
        if name not in self.names:
            raise unknown_name("objective", name, self.names)
        return Objectives({name: self._directions[self.names.index(name)]})

    def checked(self, given: object) -> Score:
        """Check a user's score, and return it as a number, or a dict for several objectives."""
        if not (self.names and isinstance(given, Mapping)):
            if len(self) > 1:
                listed = ", ".join(self.names)
                raise InputError(f"A score must be a dict of {listed}, not {given!r}.")
            return _number(given)
        for name in self.names:
            if name not in given:
                raise InputError(f"The score lacks the objective {name!r}.")
        for name in given.keys() - self.names:
            raise unknown_name("objective", name, self.names, list_all=True)
        scores = {name: _number(given[name]) for name in self.names}
        return scores if len(self) > 1 else scores[self.names[0]]

    def outcome(
        self, score: object, error: object = None, pruned: bool = False, notes: object = None
    ) -> Outcome:
        """Check what a user has passed to `tell`, and return it as an `Outcome`."""
        if (score is not None) + (error is not None) + checks.flag("pruned", pruned) != 1:
            raise InputError("Tell either a score or an error, or that the trial was pruned.")
        told = Outcome("pruned" if pruned else "failed", notes=checks.notes(notes))
        if score is None:
            return told if pruned else replace(told, error=_error_text(error))
        value = self.checked(score)
        scores = value if isinstance(value, dict) else dict.fromkeys(self.names, value)
        for name, each in (value if isinstance(value, dict) else {"score": value}).items():
            if not math.isfinite(each):
                return replace(told, error=f"The {name} was {each}.")
        alone = None if isinstance(value, dict) else value
        return replace(told, status="complete", score=alone, scores=scores or None)


def _error_text(error: object) -> str:
    """Cut the middle out of a long message, since a traceback or a log ends with its cause."""
    text, gap = storable(str(error) or repr(error)), " [cut] "
    if len(text) <= LONGEST_ERROR:
        return text
    half = (LONGEST_ERROR - len(gap)) // 2
    return text[:half] + gap + text[-half:]


def _number(given: object) -> float:
    try:
        if isinstance(given, SupportsFloat) and not isinstance(given, str):  # NumPy's text has it
            return float(given)
    except (TypeError, ValueError, OverflowError, RuntimeError):  # the last is PyTorch's
        pass
    raise InputError(f"A score must be one number, not {given!r}.")


class Front:
    """The non-dominated trials so far. With one objective, that is the best trial alone."""

    def __init__(self, objectives: Objectives, trials: Iterable[Trial] = ()) -> None:
        self._objectives = objectives
        self.trials: list[Trial] = []
        self.merits: Array = np.empty((0, len(objectives)))
        """The merits of the `trials`, with a row for each trial and a column for each objective."""
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> bool:
        """Offer a trial, and return whether it moves the front. A tie joins without moving it."""
        if trial.result is None or trial.violation:
            return False
        merits = np.array(self._objectives.merits(trial.result))
        is_as_good = (self.merits >= merits).all(axis=1)
        is_no_better = (self.merits <= merits).all(axis=1)
        if (is_as_good & ~is_no_better).any():
            return False
        stays = np.flatnonzero(is_as_good | ~is_no_better)
        self.trials = [*(self.trials[index] for index in stays), trial]
        self.merits = np.vstack([self.merits[stays], merits])
        if len(self._objectives) == 1:
            self.trials = [min(self.trials, key=lambda tied: tied.number)]
            self.merits = self.merits[:1]
        return not is_as_good.any()

    def ranked(self) -> list[Trial]:
        """Return the trials from the best in the first objective to the worst."""
        numbers = [trial.number for trial in self.trials]
        return [self.trials[index] for index in np.lexsort([numbers, *-self.merits.T[::-1]])]
