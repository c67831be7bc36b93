"""The complete trials' out-of-fold predictions, from which a blend is chosen and calibrated."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol, cast

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.trial import Measurement, Trial
from tuner.models.calibration import Calibration, Spread
from tuner.models.losses import SQUARED, Line
from tuner.models.predictions import Output
from tuner.tuning.prepared import Prepared
from tuner.utils.threads import one_blas_thread

MOST_CANDIDATES = 50


class PredictionStorage(Protocol):
    """Where predictions outlive the search. They are bytes, by their trial's number."""

    def read_predictions(self) -> dict[int, bytes]: ...

    def keep_predictions(self, number: int, content: bytes, dropped: int | None) -> None:
        """Store one trial's predictions and delete another's, both together or neither."""


class InMemory:
    """The `PredictionStorage` of a job that has no database."""

    def __init__(self) -> None:
        self._contents: dict[int, bytes] = {}

    def read_predictions(self) -> dict[int, bytes]:
        return self._contents

    def keep_predictions(self, number: int, content: bytes, dropped: int | None) -> None:
        self._contents = {n: each for n, each in self._contents.items() if n != dropped}
        self._contents[number] = content


@dataclass(eq=False)
class Candidate:
    """A complete trial that may become a member of the blend."""

    trial: Trial
    output: Output | None = None
    """What its folds' models made of their scored rows. Earlier releases did not always keep it."""
    calibration: Calibration | Line | None = None

    def blendable(self, output: Output) -> Array:
        """Turn the output of a model with its settings into amounts or calibrated probabilities."""
        if isinstance(self.calibration, Calibration):
            return self.calibration.probabilities(output.standardised)
        return self.calibration.at(output.values) if self.calibration else output.values

    @property
    def limit_seconds(self) -> float:
        """The share of `predict_seconds` that it would take, in seconds."""
        folds = (self.trial.details or {}).get("folds") or [{}]
        return fmean(fold.get("limit_seconds", 0) for fold in folds)


def is_old(prepared: Prepared, trial: Trial) -> bool:
    """Tell whether an earlier release fitted a complete trial otherwise than this one would."""
    folds, family = (trial.details or {}).get("folds"), prepared.recipe.family(trial.params)
    if not folds or (prepared.metric.loss != SQUARED and "loss" not in folds[0]):
        return True
    return not folds[0]["rounds"] and family.stops_early(prepared.recipe.task)


class OutOfFoldPredictions:
    """The predictions that a search keeps, beginning with the stored ones of its earlier `trials`.

    For a blend, it keeps those of up to `MOST_CANDIDATES` trials that differ. Else it keeps the
    best trial's and the former best's, since the run may break off before the new best is stored.
    """

    def __init__(
        self,
        prepared: Prepared,
        trials: Iterable[Trial],
        storage: PredictionStorage,
    ) -> None:
        self.prepared, self._storage = prepared, storage
        self.trials = list(trials)
        """Every trial that has ended, also those whose predictions are not kept."""
        self.rows = prepared.rows.take(prepared.scored_rows)
        self.loss = prepared.task.loss(prepared.metric, self.rows)
        self.candidates: dict[int, Candidate] = {}
        self.outcomes: dict[int, Array] = {}
        """For each candidate, what the `loss` takes. See `Task.outcomes`."""
        self.best_trial = prepared.plan.objectives.best(self.trials)
        stored = storage.read_predictions()
        for trial in self.trials:
            if (
                trial.status == "complete"
                and trial.number in stored
                and not is_old(prepared, trial)
            ):
                self._enter(trial, stored[trial.number])

    @property
    def best(self) -> Candidate:
        assert self.best_trial
        return self.candidates.get(self.best_trial.number) or Candidate(self.best_trial)

    def add(self, trial: Trial, measured: Mapping[int, Measurement]) -> None:
        """Keep the predictions of a trial that is complete, if they may be needed."""
        self.best_trial = self.prepared.plan.objectives.best([self.best_trial or trial, trial])
        blends = self.prepared.setup.blends
        if not (blends or self.best_trial is trial):
            return
        content = self._packed(measured)
        self._enter(trial, content)
        dropped = None
        if len(self.candidates) > (MOST_CANDIDATES if blends else 2):
            dropped = self._crowded_out(trial.number) if blends else min(self.candidates)
            del self.candidates[dropped], self.outcomes[dropped]
        if dropped != trial.number:
            self._storage.keep_predictions(trial.number, content, dropped)

    def replace(self, trial: Trial, measured: Mapping[int, Measurement]) -> None:
        """Take new measurements of a trial that has ended already."""
        self._enter(trial, content := self._packed(measured))
        self._storage.keep_predictions(trial.number, content, None)

    def _packed(self, measured: Mapping[int, Measurement]) -> bytes:
        outputs = [cast(Output, measured[fold].output) for fold in sorted(measured)]
        output, file = self.prepared.task.compact(Output.joined(outputs)), io.BytesIO()
        values, spread = output.standardised.astype("float32"), output.spread
        np.savez(file, values=values, centre=spread.centre, scale=spread.scale)
        return file.getvalue()

    def _enter(self, trial: Trial, content: bytes) -> None:
        """Predictions always come from their stored form, so a resumed run has the same numbers."""
        stored, task = np.load(io.BytesIO(content)), self.prepared.task
        output = Output(
            stored["values"].astype(float), Spread(stored["centre"], stored["scale"].item())
        )
        with one_blas_thread():
            candidate = Candidate(
                trial, output, task.calibration(self.prepared.metric, output, self.rows)
            )
        self.candidates[trial.number] = candidate
        self.outcomes[trial.number] = task.outcomes(candidate.blendable(output), self.rows)

    def _crowded_out(self, new: int) -> int:
        """Pick the worse of a new trial and the one most like it, but never the best."""
        outcomes = self.outcomes
        nearest = min(
            (number for number in outcomes if number != new),
            key=lambda number: float(np.abs(outcomes[number] - outcomes[new]).sum()),
        )
        with one_blas_thread():
            either = [number for number in (new, nearest) if number != self.best.trial.number]
            return max(either, key=lambda number: float(self.loss(outcomes[number])))
