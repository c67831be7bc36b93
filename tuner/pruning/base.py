"""The pruner that stops nothing, with what most others share."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from tuner.engine.objectives import Objectives
from tuner.engine.protocols import Estimate
from tuner.engine.trial import Trial


class NoPruning:
    """Every trial takes every step, in order. A subclass overrides `learn` and `is_behind`."""

    def __init__(self, n_steps: int) -> None:
        self.step_order = list(range(n_steps))

    @property
    def best(self) -> Mapping[int, float]:
        return {}

    def learn(self, merits: list[float]) -> None:
        pass

    def stops_after(self, order: list[int], merits: Sequence[float]) -> int | None:
        so_far: dict[int, float] = {}
        for step, merit in zip(order[:-1], merits, strict=False):
            so_far[step] = merit
            if self.is_behind(so_far):
                return len(so_far)
        return None

    def is_behind(self, merits: Mapping[int, float]) -> bool:
        """Whether to stop a trial with these merits by step. It has some steps, but not all."""
        return False

    @staticmethod
    def estimate(pruned: Trial, best: Trial, objectives: Objectives) -> Estimate:
        """As far behind the best in all as it was on its own folds, however hard those were."""
        gap = fmean(pruned.fold_scores) - fmean(best.fold_scores[fold] for fold in pruned.folds)
        merit = objectives.merit_of(best) + min(objectives.merit(gap), 0.0)
        doubt = (1 / len(pruned.folds) - 1 / len(best.folds)) / (1 - 1 / len(best.folds))
        return Estimate(objectives.score(merit), doubt)
