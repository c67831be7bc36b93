"""From a trial's folds to its fits on more rows: how many rounds and seconds those need."""

from dataclasses import dataclass
from statistics import fmean

from tuner.engine.arrays import Split
from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.models.stopping import ROUNDS_GROWTH
from tuner.tuning.importance import Shuffles
from tuner.tuning.problem import Problem
from tuner.tuning.work import FoldDetails


class Pace:
    """Of one complete trial."""

    def __init__(self, problem: Problem, trial: Trial) -> None:
        family = problem.recipe.family(trial.params)
        self._params = family.without_aliases(trial.params, problem.recipe.task)
        self._growth = family.growth
        self._folds: list[FoldDetails] = (trial.details or {}).get("folds") or [
            FoldDetails(  # version 0.1 stored only the total
                rows=round(fmean(len(train) for train, _ in problem.folds)),
                rounds=0,
                fit_seconds=(trial.seconds or 0) / len(trial.fold_scores),
                prepare_seconds=0,
                predict_seconds=0,
                score_seconds=0,
            )
        ]
        self.rows = fmean(fold["rows"] for fold in self._folds)
        self.score_seconds = fmean(fold["score_seconds"] for fold in self._folds)
        """For each row."""
        self.row_seconds = fmean(
            fold["predict_seconds"] + fold["prepare_seconds"] / fold["rows"] / 2
            for fold in self._folds
        )
        """To encode and predict one new row. Encoding takes about half of what fitting did."""
        self.stops_early = self._folds[0]["rounds"] > 0

    def params(self, rows: int) -> Params:
        """For a fit on so many rows, which has none to stop by."""
        if not self.stops_early or self._params.get("rounds"):
            return self._params
        grown = fmean(f["rounds"] * (rows / f["rows"]) ** ROUNDS_GROWTH for f in self._folds)
        return self._params | {"rounds": max(1, round(grown))}

    def seconds(self, params: Params, rows: int, predicted_rows: int) -> float:
        rounds = params.get("rounds", 1) if self.stops_early else 1
        return fmean(
            fold["fit_seconds"] * rounds * (rows / fold["rows"]) ** self._growth
            + fold["prepare_seconds"] * rows / fold["rows"]
            + fold["predict_seconds"] * predicted_rows * rounds / (fold["rounds"] or 1)
            for fold in self._folds
        )


@dataclass(frozen=True)
class FinalFit:
    """A fit after the search."""

    pace: Pace
    split: Split | None
    """None for a model to deliver."""
    untuned: Params | None = None
    """In place of the trial's own settings."""
    copy: int = 0
    shuffles: Shuffles | None = None

    def params(self, rows: int) -> Params:
        """`rows` is the most that it may use."""
        return self.untuned or self.pace.params(self._rows(rows))

    def seconds(self, rows: int) -> float:
        predicted = len(self.split[1]) if self.split else 0
        return self.pace.seconds(self.params(rows), self._rows(rows), predicted) + self.shuffling

    @property
    def shuffling(self) -> float:
        """The seconds that follow the fit, to measure the columns' importance."""
        if not (self.shuffles and self.split):
            return 0.0
        return self.shuffles.size(len(self.split[1])) * self.pace.row_seconds

    def _rows(self, most: int) -> int:
        return min(most, len(self.split[0])) if self.split else most
