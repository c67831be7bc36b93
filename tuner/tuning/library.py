"""The complete trials' out-of-fold predictions, from which a blend is chosen and calibrated."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tuner.engine.arrays import Array, Values
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Measurement, Trial
from tuner.models.calibration import Calibration, Spread, weights_for
from tuner.models.decision import Logits
from tuner.models.metrics import Predictions
from tuner.tuning.problem import Problem
from tuner.tuning.work import Answer, joined
from tuner.utils.threads import one_blas_thread

MOST_CANDIDATES = 50


class Shelf(Protocol):
    """Where predictions outlive the process. They are bytes, by their trial's number."""

    def read_predictions(self) -> dict[int, bytes]: ...

    def keep_predictions(self, number: int, content: bytes, dropped: int | None) -> None:
        """Both together, or neither."""


@dataclass(eq=False)
class Candidate:
    """A complete trial, and what its folds' models made of the problem's `scored_rows`."""

    trial: Trial
    answer: Answer | None
    """None if there is nothing to blend or calibrate."""
    calibration: Calibration | None = None

    def predictions(self, answer: Answer) -> Array:
        """Numbers, or calibrated probabilities, from the answer of a model of its settings."""
        if isinstance(answer, Predictions):
            return answer.values
        assert self.calibration
        return self.calibration.probabilities(answer.standardised)


class Library:
    """For a blend, it keeps up to `MOST_CANDIDATES` trials that differ.

    Else it keeps the best and the one before, since the run may break off before the best is told.
    """

    def __init__(
        self, problem: Problem, objectives: Objectives, shelf: Shelf | None = None
    ) -> None:
        self.problem, self._objectives, self._shelf = problem, objectives, shelf
        self.candidates: dict[int, Candidate] = {}
        self.outcomes: dict[int, Array] = {}
        """For each scored row, the probability of its true class, or else the error."""
        self._best: Trial | None = None

    def restore(self, trials: Iterable[Trial]) -> None:
        stored = {} if self._shelf is None else self._shelf.read_predictions()
        for trial in trials:
            self._best = self._objectives.best([self._best or trial, trial])
            if trial.status == "complete" and trial.number in stored:
                self._enter(trial, stored[trial.number])

    def add(self, trial: Trial, measured: Mapping[int, Measurement]) -> None:
        self._best = self._objectives.best([self._best or trial, trial])
        blends = self.problem.setup.blends
        if not (blends or self._best is trial):
            return
        content = _packed([measured[step].output for step in sorted(measured)])
        self._enter(trial, content)
        dropped = None
        if len(self.candidates) > (MOST_CANDIDATES if blends else 2):
            dropped = self._crowded_out(trial.number) if blends else min(self.candidates)
            del self.candidates[dropped], self.outcomes[dropped]
        if self._shelf is not None and dropped != trial.number:
            self._shelf.keep_predictions(trial.number, content, dropped)

    def renew(self, trial: Trial, measured: Mapping[int, Measurement]) -> None:
        """Take new measurements of a trial that has ended already."""
        self._enter(trial, _packed([measured[step].output for step in sorted(measured)]))

    def forget_all_but(self, trials: list[Trial]) -> None:
        """After Ctrl-C, which can strike between a trial's `add` and its being told."""
        self._best = self._objectives.best(trials)
        known = {trial.number for trial in trials} & self.outcomes.keys()
        self.candidates = {n: each for n, each in self.candidates.items() if n in known}
        self.outcomes = {number: self.outcomes[number] for number in self.candidates}

    @property
    def best_trial(self) -> Trial | None:
        return self._best

    def best(self) -> Candidate:
        assert self._best
        return self.candidates.get(self._best.number) or Candidate(self._best, None)

    def losses(self, outcomes: Array) -> Array:
        """What a blend minimises, for each row of blended `outcomes`."""
        if self.problem.recipe.calibrates:
            return np.asarray(-np.log(outcomes) @ self._row_weights)
        is_absolute = "absolute" in self.problem.recipe.metric
        errors, weights = np.abs(outcomes) if is_absolute else outcomes**2, self._own_weights
        return np.asarray(np.average(errors, axis=-1, weights=weights))

    @cached_property
    def _y(self) -> Values:
        return self.problem.target.y[self.problem.scored_rows]

    @cached_property
    def _own_weights(self) -> Array | None:
        return self.problem.target.weights_of(self.problem.scored_rows)

    @cached_property
    def _row_weights(self) -> Array:
        counts = self.problem.target.class_counts()
        return weights_for(self._y, counts / counts.sum(), self._own_weights) / len(self._y)

    def _enter(self, trial: Trial, content: bytes) -> None:
        """Always from the stored form, so that a resumed run has the very same numbers."""
        stored, y = np.load(io.BytesIO(content)), self._y
        values, spread = (
            stored["values"].astype(float),
            Spread(stored["centre"], stored["scale"].item()),
        )
        if self.problem.recipe.calibrates:
            logits, rows = Logits(values, spread), self.problem.scored_rows
            with one_blas_thread():
                calibration = self.problem.target.calibration(logits, rows)
            candidate = Candidate(trial, logits, calibration)
            outcomes = candidate.predictions(logits)[np.arange(len(y)), y].clip(1e-12)
        else:
            candidate = Candidate(trial, Predictions(values * spread.scale + spread.centre))
            outcomes = (values * spread.scale + spread.centre - y) / (y.std() or 1)
        self.candidates[trial.number], self.outcomes[trial.number] = candidate, outcomes

    def _crowded_out(self, new: int) -> int:
        """The worse of the newcomer and whichever predicts most like it, but never the best."""
        assert self._best
        outcomes = self.outcomes
        nearest = min(
            (number for number in outcomes if number != new),
            key=lambda number: float(np.abs(outcomes[number] - outcomes[new]).sum()),
        )
        with one_blas_thread():
            either = [number for number in (new, nearest) if number != self._best.number]
            return max(either, key=lambda number: float(self.losses(outcomes[number])))


def _packed(answers: list[object]) -> bytes:
    """Standardised, so that 32 bits are enough."""
    if isinstance(answer := joined(answers), Logits):
        values, spread = answer.standardised, answer.spread
    else:
        values = answer.values
        spread = Spread(values.mean(keepdims=True), float(values.std()) or 1.0)
        values = spread.standardised(values)
    file = io.BytesIO()
    np.savez(file, values=values.astype("float32"), centre=spread.centre, scale=spread.scale)
    return file.getvalue()
