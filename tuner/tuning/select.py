"""The third step of a job: choosing a blend by Caruana's greedy selection, or the best trial."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tuner.engine.arrays import Array
from tuner.models.predictions import Output, Predictions
from tuner.tuning.out_of_fold import Candidate, OutOfFoldPredictions
from tuner.utils.threads import one_blas_thread

MOST_MEMBERS = 6
_PICKS = 20
_ENTRY_FEE = 5e-4
"""A new member must lower the loss by this share more than a further pick of an old one."""
_LOSS_FOR_HASTE = 0.05
"""About the share that a model loses by a final fit with too few rounds or rows."""


@dataclass(frozen=True)
class Blend:
    """The trials whose predictions the model averages. It may be a single one."""

    picks: dict[Candidate, int]
    """How often each member was picked, with the heaviest first."""

    @property
    def heaviest(self) -> Candidate:
        return next(iter(self.picks))

    @property
    def shares(self) -> dict[Candidate, float]:
        return {member: count / sum(self.picks.values()) for member, count in self.picks.items()}

    def mean(self, outputs: Sequence[Output]) -> Array:
        """Average the amounts or the calibrated probabilities, from an output of each member."""
        pairs = zip(self.shares.items(), outputs, strict=True)
        parts = [share * member.blendable(output) for (member, share), output in pairs]
        return np.asarray(np.sum(parts, axis=0))

    def output(self, outputs: Sequence[Output]) -> Output:
        """Return the blend's output, from an output of each member."""
        if len(outputs) == 1:
            return outputs[0]
        mean = self.mean(outputs)
        return Output.of_probabilities(mean) if mean.ndim == 2 else Output.of_amounts(mean)

    def out_of_fold(self) -> Output | None:
        """Return the blend's output on the folds' scored rows, if its members' were kept."""
        outputs = [member.output for member in self.picks if member.output]
        return self.output(outputs) if outputs else None


def select(
    predictions: OutOfFoldPredictions, is_affordable: Callable[[Blend], bool] = lambda blend: True
) -> Blend:
    """Choose a blend where it beats the best trial, or nearly does and that one is too slow."""
    best, candidates = Blend({predictions.best: 1}), list(predictions.candidates.values())
    if not predictions.prepared.setup.blends or not candidates:
        return best

    @cache
    def allows(picked: frozenset[int]) -> bool:
        members = {candidates[index]: 1 for index in picked}
        allowed = predictions.prepared.setup.members_seconds or np.inf
        is_quick = sum(member.limit_seconds for member in members) <= allowed
        return is_quick and is_affordable(Blend(members))

    with one_blas_thread():
        picks = greedy(np.array(list(predictions.outcomes.values())), predictions.loss, allows)
    if not picks:
        return best
    blend = Blend({candidates[index]: count for index, count in picks.most_common()})
    if _beats(predictions, blend, best):
        return blend
    is_near = _loss(predictions, blend) < (1 + _LOSS_FOR_HASTE) * _loss(predictions, best)
    return blend if is_near and not is_affordable(best) else best


def greedy(
    outcomes: Array,
    losses: Callable[[Array], Array],
    allows: Callable[[frozenset[int]], bool] = lambda picked: True,
) -> Counter[int]:
    """Again and again, add the row of `outcomes` that leaves their mean with the least loss.

    It gives how often each was picked, at the point where the loss was lowest.
    """
    picks: Counter[int] = Counter()
    total, kept, least = np.zeros(outcomes.shape[1]), picks, np.inf
    for count in range(1, _PICKS + 1):
        found = losses((total + outcomes) / count)
        fees = [1 + _ENTRY_FEE * (index not in picks) for index in range(len(found))]
        for index in np.argsort(found * fees, kind="stable").tolist():
            if index in picks or (len(picks) < MOST_MEMBERS and allows(frozenset({*picks, index}))):
                break
        else:
            break
        picks, total = picks + Counter([index]), total + outcomes[index]
        if found[index] < least * (1 - _ENTRY_FEE * (len(picks) > len(kept))):
            kept, least = picks, found[index]
    return kept


def _loss(predictions: OutOfFoldPredictions, blend: Blend) -> float:
    parts = [predictions.outcomes[m.trial.number] * share for m, share in blend.shares.items()]
    return float(predictions.loss(np.sum(parts, axis=0)))


def _beats(predictions: OutOfFoldPredictions, blend: Blend, best: Blend) -> bool:
    """The best count of labels or of ranked pairs is partly luck, so there the loss decides."""
    metric = predictions.prepared.metric
    if best.heaviest.output is None:
        return True
    if metric.reads in ("labels", "ranks"):
        return _loss(predictions, blend) < _loss(predictions, best)

    def score(blend: Blend) -> float:
        mean = blend.mean([member.output for member in blend.picks if member.output])
        scored = Predictions(mean.argmax(axis=1), mean) if mean.ndim == 2 else Predictions(mean)
        return metric.merit(predictions.rows, scored)

    return score(blend) > score(best)
