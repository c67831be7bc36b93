"""The trials that are under way, and which of their steps a spare worker should take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from tuner.engine.objectives import Objectives
from tuner.engine.protocols import Pruner
from tuner.engine.trial import Measurement, Trial
from tuner.workers.calls import Failure

Merits = Mapping[int, float]
"""A trial's merits by step."""


@dataclass
class OpenTrial:
    """A trial whose steps are being measured in the given `order`."""

    trial: Trial
    order: list[int]
    objectives: Objectives
    pruner: Pruner
    started: int = 0
    """How many steps of the order have been started."""
    results: dict[int, Measurement | Failure] = field(default_factory=dict)
    """The results that have come in, by step."""

    def leading_results(self) -> tuple[dict[int, Measurement], Failure | None]:
        """Return the results in order up to the first missing or failed one, and that failure."""
        counted: dict[int, Measurement] = {}
        for step in self.order:
            result = self.results.get(step)
            if not isinstance(result, Measurement):
                return counted, result
            counted[step] = result
        return counted, None

    def merits(self) -> dict[int, float]:
        """Return the merits of the leading results, from their smooth scores if they have any."""
        measured = self.leading_results()[0]
        return {
            step: self.objectives.merit(each.score if each.smooth is None else each.smooth)
            for step, each in measured.items()
        }

    def stops_after(self) -> int | None:
        """Return after how many steps the pruner stops this trial, or None if it does not yet."""
        return self.pruner.stops_after(self.order, list(self.merits().values()))

    @property
    def has_failed(self) -> bool:
        return any(isinstance(result, Failure) for result in self.results.values())

    @property
    def has_steps_left(self) -> bool:
        return self.started < len(self.order)


def by_priority(contenders: list[OpenTrial], best: Merits) -> Iterator[OpenTrial]:
    """Repeatedly yield the trial whose next step the pruner is least likely to drop.

    The caller must start that step before it takes the next trial.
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

    def risk_of_waste(standing: tuple[OpenTrial, bool, bool]) -> int:
        contender, is_leading, is_outdone = standing
        is_waiting = len(contender.results) == contender.started
        if is_waiting:
            return 2 if is_outdone else 0
        return 1 if is_leading else 3

    while standings := [standing for standing in standings if standing[0].has_steps_left]:
        yield min(standings, key=risk_of_waste)[0]


def _lead(merits: Merits, rival: Merits) -> float:
    """Return the mean lead over a rival on the steps that both have, or zero without any."""
    return fmean([merits[step] - rival[step] for step in merits.keys() & rival.keys()] or [0])
