"""What a study keeps of the earlier studies that it learns from, and what it says of them."""

from dataclasses import dataclass

MOST_EARLIER_STUDIES = 50
"""How many earlier studies one study can learn from."""


@dataclass(frozen=True)
class LearnedFrom:
    """An earlier study that a study learns from, and how far it is trusted.

    Attributes
    ----------
    name : str
        Its stored name or, for an object, its place in `learn_from`.
    id : int or None
        Its job id, if it is stored in the same database or service. It may have been deleted since.
    trials : int
        How many finished trials it had when the study began.
    trust : float or None
        From 0 to 1, by how well it orders the study's own trials. It falls towards 0 for an
        order no better than chance. It is None until two trials have different scores.
    """

    name: str
    id: int | None
    trials: int
    trust: float | None = None


@dataclass(frozen=True)
class EarlierStudy:
    """A copy of some trials of an earlier study, placed in the space of the study that learns.

    The lists have an entry for each kept trial, with the best first.
    """

    name: str
    id: int | None
    trials: int
    key: str
    """It tells this earlier study from others when the study is resumed, even if it has grown."""
    points: list[list[float]]
    merits: list[float]
    """The scores on the guide's scale, which is the same for any metric, unit and direction."""
    uncertainty: list[float]
    """Above 0 for a trial that was pruned, or that lay outside the ranges of the new space."""

    def described(self, trust: float | None = None) -> LearnedFrom:
        return LearnedFrom(self.name, self.id, self.trials, trust)
