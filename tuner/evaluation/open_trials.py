"""The trials that are under way, and which of their folds a spare worker should take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from tuner.engine.trial import Trial
from tuner.evaluation.workers import Failure, FoldResult

Scores = Mapping[int, float]
"""By fold."""


@dataclass
class OpenTrial:
    trial: Trial
    order: list[int]
    started: int = 0
    """Folds start in that order, so this many have."""
    results: dict[int, FoldResult | Failure] = field(default_factory=dict)
    """By fold."""

    def leading_results(self) -> tuple[dict[int, FoldResult], Failure | None]:
        """The results in order up to the first that is missing or failed, and that failure."""
        counted: dict[int, FoldResult] = {}
        for fold in self.order:
            result = self.results.get(fold)
            if not isinstance(result, FoldResult):
                return counted, result
            counted[fold] = result
        return counted, None

    @property
    def has_failed(self) -> bool:
        return any(isinstance(result, Failure) for result in self.results.values())

    @property
    def has_folds_left(self) -> bool:
        return self.started < len(self.order)


def by_need(contenders: list[OpenTrial], best: Scores) -> Iterator[OpenTrial]:
    """Again and again, the trial whose next fold racing is least likely to drop.

    The caller starts that fold before it asks for the next.
    """
    standings = []
    favourite: Scores = {}  # of an earlier open trial that looks set to raise the bar
    for contender in contenders:
        scores = {fold: result.score for fold, result in contender.leading_results()[0].items()}
        is_outdone = _lead(scores, favourite) < 0
        is_leading = not is_outdone and (_lead(scores, best) > 0 or bool(scores and not best))
        if is_leading:
            favourite = scores
        standings.append((contender, is_leading, is_outdone))

    def doubt(standing: tuple[OpenTrial, bool, bool]) -> int:
        contender, is_leading, is_outdone = standing
        is_waiting = len(contender.results) == contender.started
        if is_waiting:
            return 2 if is_outdone else 0
        return 1 if is_leading else 3

    while standings := [standing for standing in standings if standing[0].has_folds_left]:
        yield min(standings, key=doubt)[0]


def _lead(scores: Scores, rival: Scores) -> float:
    """On the folds that both have; zero if there are none."""
    return fmean([scores[fold] - rival[fold] for fold in scores.keys() & rival.keys()] or [0])
