"""Choosing what to deliver: a blend by Caruana's greedy selection, or else the best trial."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from tuner.engine.arrays import Array
from tuner.models import metrics
from tuner.models.decision import Logits
from tuner.models.metrics import Predictions
from tuner.tuning.library import Candidate, Library
from tuner.tuning.work import Answer
from tuner.utils.threads import one_blas_thread

MOST_MEMBERS = 6
_PICKS = 20
_ENTRY_FEE = 5e-4
"""A new member must lower the loss by this share more than a further pick of an old one."""
_LOSS_FOR_HASTE = 0.05
"""About the share that a model loses by a final fit with too few rounds or rows."""


@dataclass(frozen=True)
class Selection:
    weights: dict[Candidate, float]
    """The heaviest first. They need not sum to 1."""

    @classmethod
    def alone(cls, candidate: Candidate) -> "Selection":
        return cls({candidate: 1.0})

    @property
    def heaviest(self) -> Candidate:
        return next(iter(self.weights))

    @property
    def shares(self) -> dict[Candidate, float]:
        return {each: weight / sum(self.weights.values()) for each, weight in self.weights.items()}

    def answer(self, answers: Iterable[Answer]) -> Answer:
        """From an answer of each member."""
        answers = list(answers)
        if len(answers) == 1:
            return answers[0]
        pairs = zip(self.shares.items(), answers, strict=True)
        mean = np.sum([share * member.predictions(answer) for (member, share), answer in pairs], 0)
        return Logits.of_probabilities(mean) if mean.ndim == 2 else Predictions(mean)

    def out_of_fold(self) -> Answer | None:
        answers = [member.answer for member in self.weights if member.answer]
        return self.answer(answers) if answers else None


def select(
    library: Library, is_affordable: Callable[[Selection], bool] = lambda selection: True
) -> Selection:
    """A blend only where it beats the best trial, or nearly does and that one is too slow."""
    best = Selection.alone(library.best())
    if not library.problem.setup.blends or not library.candidates:
        return best
    candidates = list(library.candidates.values())

    @cache
    def allows(picked: frozenset[int]) -> bool:
        return is_affordable(Selection({candidates[index]: 1 for index in picked}))

    with one_blas_thread():
        picks = greedy(np.array(list(library.outcomes.values())), library.losses, allows)
    if not picks:
        return best
    blend = Selection({candidates[index]: count for index, count in picks.most_common()})
    if _beats(library, blend, best):
        return blend
    is_near = _loss(library, blend) < (1 + _LOSS_FOR_HASTE) * _loss(library, best)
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


def _loss(library: Library, selection: Selection) -> float:
    parts = [library.outcomes[m.trial.number] * share for m, share in selection.shares.items()]
    return float(library.losses(np.sum(parts, axis=0)))


def _beats(library: Library, blend: Selection, best: Selection) -> bool:
    """The best count of labels or of ranked pairs is partly luck, so there the loss decides."""
    problem = library.problem
    if best.heaviest.trial.number not in library.outcomes:
        return True
    if metrics.looks_at(problem.recipe.metric) in ("labels", "ranks"):
        return _loss(library, blend) < _loss(library, best)

    def score(selection: Selection) -> float:
        parts = [s * m.predictions(m.answer) for m, s in selection.shares.items() if m.answer]
        mean = np.sum(parts, axis=0)
        predictions = (
            Predictions(mean.argmax(axis=1), mean) if mean.ndim == 2 else Predictions(mean)
        )
        return problem.target.score(problem.recipe.metric, problem.scored_rows, predictions)

    return score(blend) > score(best)
