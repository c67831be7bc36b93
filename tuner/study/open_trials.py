"""The trials that are under way, and which of their steps a spare worker should take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from tuner.engine.objectives import Objectives
from tuner.engine.protocols import Pruner
from tuner.engine.trial import Measurement, Trial
from tuner.workers.calls import Failure

Merits = Mapping[int, float]
"""By step."""


@dataclass
class OpenTrial:
    trial: Trial
    order: list[int]
    objectives: Objectives
    pruner: Pruner
    started: int = 0
    """Steps start in that order, so this many have."""
    results: dict[int, Measurement | Failure] = field(default_factory=dict)
    """By step."""

    def leading_results(self) -> tuple[dict[int, Measurement], Failure | None]:
        """The results in order up to the first that is missing or failed, and that failure."""
        counted: dict[int, Measurement] = {}
        for step in self.order:
            result = self.results.get(step)
            if not isinstance(result, Measurement):
                return counted, result
            counted[step] = result
        return counted, None

    def merits(self) -> dict[int, float]:
        """Those of the leading results, by step. A smooth score goes before a coarse one."""
        measured = self.leading_results()[0]
        return {
            step: self.objectives.merit(each.score if each.smooth is None else each.smooth)
            for step, each in measured.items()
        }

    def stops_after(self) -> int | None:
        """After how many steps its pruner stops it, as things stand."""
        return self.pruner.stops_after(self.order, list(self.merits().values()))

    @property
    def has_failed(self) -> bool:
        return any(isinstance(result, Failure) for result in self.results.values())

    @property
    def has_steps_left(self) -> bool:
        return self.started < len(self.order)


def by_need(contenders: list[OpenTrial], best: Merits) -> Iterator[OpenTrial]:
    """Again and again, the trial whose next step the pruner is least likely to drop.

    The caller starts that step before it asks for the next.
    """
    standings = []
    favourite: Merits = {}  # of an earlier open trial that looks set to raise the bar
    for contender in contenders:
        merits = contender.merits()
        is_outdone = _lead(merits, favourite) < 0
        is_leading = not is_outdone and (_lead(merits, best) > 0 or bool(merits and not best))
        if is_leading:
            favourite = merits
        standings.append((contender, is_leading, is_outdone))

    def doubt(standing: tuple[OpenTrial, bool, bool]) -> int:
        contender, is_leading, is_outdone = standing
        is_waiting = len(contender.results) == contender.started
        if is_waiting:
            return 2 if is_outdone else 0
        return 1 if is_leading else 3

    while standings := [standing for standing in standings if standing[0].has_steps_left]:
        yield min(standings, key=doubt)[0]


def _lead(merits: Merits, rival: Merits) -> float:
    """On the steps that both have; zero if there are none."""
    return fmean([merits[step] - rival[step] for step in merits.keys() & rival.keys()] or [0])
