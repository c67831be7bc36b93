"""From a trial's folds to its fits on more rows: how many rounds and seconds those will need."""

from statistics import fmean

from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.models.stopping import ROUNDS_GROWTH
from tuner.tuning.fitting import FoldDetails
from tuner.tuning.prepared import Prepared

_MORE_IN_A_BLEND = 1.2
"""A blend averages out some of its members' overfitting, so they gain from more rounds."""
_MORE_IF_CUT_SHORT = 1.8
"""For a fold that was still improving when it had to end."""


def _extra_rounds(fold: FoldDetails, blends: bool) -> float:
    """Return by what to multiply a fold's rounds, apart from what more rows call for."""
    if "limit_seconds" in fold:  # its rounds are as many as `predict_seconds` allows
        return 1
    if fold.get("is_cut_short"):
        return _MORE_IF_CUT_SHORT
    return _MORE_IN_A_BLEND if blends else 1


class FitCost:
    """What a fit with a complete trial's settings costs, as that trial's folds measured it."""

    def __init__(self, prepared: Prepared, trial: Trial) -> None:
        family = prepared.recipe.family(trial.params)
        self._params = family.without_aliases(trial.params, prepared.recipe.task)
        self._growth, self._blends = family.growth, prepared.setup.blends
        self._folds: list[FoldDetails] = (trial.details or {}).get("folds") or [
            FoldDetails(  # version 0.1 stored only the total
                rows=round(fmean(len(train) for train, _ in prepared.folds)),
                rounds=0,
                fit_seconds=(trial.seconds or 0) / len(trial.fold_scores),
                prepare_seconds=0,
                predict_seconds=0,
                score_seconds=0,
            )
        ]
        self.rows = fmean(fold["rows"] for fold in self._folds)
        """How many rows the trial's own fits had."""
        self.score_seconds = fmean(fold["score_seconds"] for fold in self._folds)
        """The seconds to score one row."""
        self.row_seconds = fmean(
            fold["predict_seconds"] + fold["prepare_seconds"] / fold["rows"] / 2
            for fold in self._folds
        )
        """The seconds to encode and predict one row. Encoding takes half of what fitting did."""
        self.trial_seconds = trial.seconds or 0
        self.stops_early = self._folds[0]["rounds"] > 0

    def params(self, rows: int) -> Params:
        """Return the settings for a fit on so many rows, with its rounds fixed beforehand."""
        if not self.stops_early or self._params.get("rounds"):
            return self._params
        grown = fmean(
            fold["rounds"]
            * (rows / fold["rows"]) ** ROUNDS_GROWTH
            * _extra_rounds(fold, self._blends)
            for fold in self._folds
        )
        return self._params | {"rounds": max(1, round(grown))}

    def seconds(self, params: Params, rows: int, predicted_rows: int) -> float:
        """Estimate the time to fit on so many rows, and then to predict so many others."""
        rounds = params.get("rounds", 1) if self.stops_early else 1
        return fmean(
            fold["fit_seconds"] * rounds * (rows / fold["rows"]) ** self._growth
            + fold["prepare_seconds"] * rows / fold["rows"]
            + fold["predict_seconds"] * predicted_rows * rounds / (fold["rounds"] or 1)
            for fold in self._folds
        )
