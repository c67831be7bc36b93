"""The third step of a job: choosing a blend by Caruana's greedy selection, or the best trial."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.models.predictions import Output, Predictions
from tuner.tuning.evaluation.jackknife import interval, jackknife
from tuner.tuning.out_of_fold import Candidate, OutOfFoldPredictions
from tuner.tuning.preparation.splits import batches_at_random
from tuner.utils.threads import one_blas_thread

MOST_MEMBERS = 6
_PICKS = 16
_FEE, _FEE_IF_SLOW = 0.001, 0.004
"""Each member takes time to predict, so it must lower the loss by this share."""
_DOUBT_IN_ROWS = 35
"""All the weight on one member, or on one family, costs as much as the loss of so many rows."""
_MOST_DOUBT = 0.15
"""On a tiny table, it still costs no more than this share of the loss."""
_LOSS_FOR_HASTE = 0.05
"""About the share that a model loses by a final fit with too few rounds or rows."""
_LUCKY_ROWS, _LEAST_GAIN = 8, 0.002
"""Luck lowers a blend's loss by that of about so many rows. A smaller share is no gain either."""
_SMALLEST_LOSS = 1e-12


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
    """Choose a blend, unless the best trial alone is clearly better and is not too slow."""
    best, candidates = Blend({predictions.best: 1}), list(predictions.candidates.values())
    if not predictions.prepared.setup.blends or not candidates:
        return best

    @cache
    def allows(picked: frozenset[int]) -> bool:
        members = {candidates[index]: 1 for index in picked}
        allowed = predictions.prepared.setup.members_seconds or np.inf
        is_quick = sum(member.limit_seconds for member in members) <= allowed
        return is_quick and is_affordable(Blend(members))

    blend, loss = _blend_of(predictions, candidates, allows)
    if not blend.picks or best.heaviest.output is None:  # an earlier release kept no predictions
        return blend if blend.picks else best
    if not is_affordable(best):
        is_near = loss < (1 + _LOSS_FOR_HASTE) * _blend_of(predictions, [best.heaviest])[1]
        return blend if is_near else best
    return best if _is_clearly_better(predictions, best, blend) else blend


def standing(predictions: OutOfFoldPredictions, new: Trial) -> Json:
    """Say how the search stands with a new complete trial, in the details that the swarm reads.

    To be quick, it blends only the new trial and the members of the last such blend.
    """
    details = (trial.details or {} for trial in reversed(predictions.trials))
    numbers = [number for number, _ in next((d["blend"] for d in details if "blend" in d), [])]
    blends, kept = predictions.prepared.setup.blends, predictions.candidates
    candidates = [kept[number] for number in [*numbers, new.number] if number in kept]
    if not candidates:
        return {}
    blend, loss = _blend_of(predictions, candidates)
    luck = max(_LUCKY_ROWS / len(predictions.rows), _LEAST_GAIN)
    members = [[member.trial.number, share] for member, share in blend.shares.items()]
    progress = -math.log(max(loss, _SMALLEST_LOSS)) / luck
    return {"progress": progress} | ({"blend": members} if blends else {})


def greedy(
    outcomes: Array,
    families: Sequence[str],
    losses: Callable[[Array], Array],
    allows: Callable[[frozenset[int]], bool] = lambda picked: True,
    fees: Array | None = None,
) -> tuple[Counter[int], float]:
    """Again and again, add the row of `outcomes` that leaves their mean with the least loss.

    The loss of a blend that leans on one member or one of the `families` is partly luck, and the
    more so the fewer rows there are. So it is raised by the squares of their weights, and by each
    member's share in `fees`. This returns how often each row was picked at the point where that
    loss was lowest, and the loss.
    """
    overlap = np.equal.outer(np.array(families), np.array(families)) + np.eye(len(families))
    counts, total = np.zeros(len(outcomes)), np.zeros(outcomes.shape[1])
    fees = np.full(len(outcomes), _FEE) if fees is None else fees
    doubt = min(_DOUBT_IN_ROWS / len(total), _MOST_DOUBT)
    picks: Counter[int] = Counter()
    kept, least = picks, math.inf
    for count in range(1, _PICKS + 1):
        squares = (counts @ overlap @ counts + 2 * overlap @ counts + 2) / count**2
        paid = fees @ (counts > 0) + fees * (counts == 0)
        found = losses((total + outcomes) / count) * (1 + doubt * squares + paid)
        for index in np.argsort(found, kind="stable").tolist():
            if index in picks or (len(picks) < MOST_MEMBERS and allows(frozenset({*picks, index}))):
                break
        else:
            break
        picks, total = picks + Counter([index]), total + outcomes[index]
        counts[index] += 1
        if found[index] < least:
            kept, least = picks, float(found[index])
    return kept, least


def _blend_of(
    predictions: OutOfFoldPredictions,
    candidates: list[Candidate],
    allows: Callable[[frozenset[int]], bool] = lambda picked: True,
) -> tuple[Blend, float]:
    outcomes = np.array([predictions.outcomes[each.trial.number] for each in candidates])
    recipe = predictions.prepared.recipe
    families = [recipe.family_name(each.trial.params) for each in candidates]
    is_slow = [recipe.family(each.trial.params).predicts_slowly for each in candidates]
    fees = np.where(is_slow, _FEE_IF_SLOW, _FEE)

    def is_allowed(picked: frozenset[int]) -> bool:
        slow = [families[index] for index in picked if is_slow[index]]
        return len(set(slow)) == len(slow) and allows(picked)

    with one_blas_thread():
        picks, loss = greedy(outcomes, families, predictions.loss, is_allowed, fees)
    return Blend({candidates[index]: count for index, count in picks.most_common()}), loss


def _is_clearly_better(predictions: OutOfFoldPredictions, best: Blend, blend: Blend) -> bool:
    """Tell whether the best trial beats the blend in the metric, by more than luck could bring.

    That matters where the metric is unlike the loss by which the blend was chosen. A count of
    labels or of ranked pairs is too rough to overrule the loss.
    """
    prepared, rows = predictions.prepared, predictions.rows
    if prepared.metric.reads in ("labels", "ranks"):
        return False

    def scored(blend: Blend) -> Predictions:
        mean = blend.mean([member.output for member in blend.picks if member.output])
        return Predictions(mean.argmax(axis=1), mean) if mean.ndim == 2 else Predictions(mean)

    alone, blended = scored(best), scored(blend)
    if not prepared.metric.merit(rows, alone) > prepared.metric.merit(rows, blended):
        return False
    batches = batches_at_random(np.arange(len(rows)), prepared.plan.seed)
    merits = [jackknife(prepared.metric, rows, each, batches) for each in (alone, blended)]
    return interval(merits[0] - merits[1], one_row=0)[0] > 0
