"""Which rows are held out, which are searched on, and how those fall into folds."""

import io
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from tuner.engine.arrays import Indices, Mask, Split, Values
from tuner.errors import InputError
from tuner.models.sampling import at_most
from tuner.tuning.scores import Doubt

HELD_OUT, UNSEARCHED, UNUSED = -1, -2, -3

FEWEST_ROWS_TO_HOLD_OUT = 300
_FEWEST_ROWS_TO_NEST = 20
_FEWEST_GROUPS_TO_HOLD_OUT, _FEWEST_GROUPS_TO_NEST = 15, 10
_NESTED_FOLDS = 4
_MOST_ROWS_TO_SCORE_ALL = 2500
"""Up to here a fifth of the entities are too few to score on, and five fits are cheap."""
_HELD_OUT_SHARE = 5  # one in so many
_BATCHES, _TIME_BATCHES = 30, 10
"""Enough for Student's t. Periods are fewer and longer, because neighbours in time are alike."""
_MOST_GROUPS_TO_BALANCE = 1000  # scikit-learn balances groups one at a time


@dataclass
class Partition:
    """It is stored with its job, so that no later library can change which rows were held out."""

    roles: NDArray[np.int8]
    """For each row its block, or `HELD_OUT`, `UNSEARCHED` or, inside a fold, `UNUSED`."""
    batches: NDArray[np.int8]
    """For each row that the verdict may score, a batch that is independent of the others."""
    groups: Indices
    """Empty if rows are independent."""
    is_ordered: bool
    """Whether blocks follow each other in time, each scored by a model of those before it."""

    def splits(self) -> list[Split]:
        roles, blocks = self.roles, range(int(self.is_ordered), int(self.roles.max()) + 1)
        return [
            self._apart((roles >= 0) & (roles < k if self.is_ordered else roles != k), roles == k)
            for k in blocks
        ]

    def verdict_split(self) -> Split | None:
        is_held = self.roles == HELD_OUT
        return self._apart(~is_held & (self.roles != UNUSED), is_held) if is_held.any() else None

    def nested(self, classes: Indices | None, seed: int) -> list["Partition"]:
        """For each fold, a partition that holds it out and has folds of its own in the rest."""
        partitions = []
        # In time order, the first fold has a single period before it, which cannot be searched.
        for train, test in self.splits()[int(self.is_ordered) :]:
            roles = np.full(len(self.roles), UNUSED, np.int8)
            roles[test], roles[train] = HELD_OUT, self.roles[train]
            if not self.is_ordered:
                labels = None if classes is None else classes[train]
                groups = self.groups[train] if len(self.groups) else None
                roles[train] = _deal(
                    len(train), labels, groups, None, piles=_NESTED_FOLDS, seed=seed
                )
            partitions.append(replace(self, roles=roles))
        return partitions

    def batches_of(self, rows: Indices) -> NDArray[np.int8]:
        """For the held-out rows or, if there are none, for any."""
        judged = np.flatnonzero(_judged(self.roles))
        return self.batches[np.searchsorted(judged, rows)]

    def _apart(self, is_train: Mask, is_test: Mask) -> Split:
        if len(self.groups):  # a group can reach across a point in time
            is_train = is_train & ~np.isin(self.groups, self.groups[is_test])
        return np.flatnonzero(is_train), np.flatnonzero(is_test)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(file, **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = np.load(io.BytesIO(content))
        return cls(stored["roles"], stored["batches"], stored["groups"], bool(stored["is_ordered"]))


def _judged(roles: NDArray[np.int8]) -> Mask:
    return np.asarray(roles == HELD_OUT if (roles == HELD_OUT).any() else roles >= 0)


@dataclass(frozen=True)
class OtherSplit:
    """The split that a warning asks for, on which the verdict scores the model too."""

    code: Doubt
    column: str
    splits: list[Split]

    @property
    def rows(self) -> Indices:
        """Those that are scored."""
        return np.concatenate([test for _, test in self.splits])

    @classmethod
    def in_time(cls, column: str, times: pd.Series) -> Self:
        dated = np.flatnonzero(times.notna())
        periods = _in_order(times.to_numpy()[dated], _HELD_OUT_SHARE)
        is_latest = periods == periods.max()
        return cls("time_order", column, [(dated[~is_latest], dated[is_latest])])

    @classmethod
    def by_entity(cls, column: str, groups: Indices, seed: int) -> Self:
        piles = _deal(len(groups), None, groups, None, piles=_HELD_OUT_SHARE, seed=seed)
        scored = range(_HELD_OUT_SHARE if len(groups) <= _MOST_ROWS_TO_SCORE_ALL else 1)
        splits = [(np.flatnonzero(piles != k), np.flatnonzero(piles == k)) for k in scored]
        return cls("repeated_entities", column, splits)


def second_largest(classes: Indices) -> int:
    """The rows of the second commonest class. Rarer ones may be missing from a split."""
    return int(np.sort(np.bincount(classes))[-2])


def why_no_verdict(
    rows: int, classes: Indices | None, groups: Indices | None, folds: int
) -> str | None:
    is_nested = rows < FEWEST_ROWS_TO_HOLD_OUT
    if rows < _FEWEST_ROWS_TO_NEST:
        return f"{rows} rows are too few to set some aside"
    if classes is not None and (count := second_largest(classes)) < (5 if is_nested else 2 * folds):
        return f"the second class has {count} rows, too few to set some aside"
    fewest = _FEWEST_GROUPS_TO_NEST if is_nested else max(_FEWEST_GROUPS_TO_HOLD_OUT, 2 * folds)
    if groups is not None and (count := len(np.unique(groups))) < fewest:
        return f"{count} groups are too few to set some aside"
    return None


def partition(
    rows: int,
    classes: Indices | None,
    groups: Indices | None,
    times: Values | None,
    folds: int,
    holds_out: bool,
    most_searched: int,
    seed: int,
) -> Partition:
    def deal(some: Indices, piles: int) -> Indices:
        pick = [None if values is None else values[some] for values in (classes, groups, times)]
        return _deal(len(some), pick[0], pick[1], pick[2], piles=piles, seed=seed)

    roles, rest = np.full(rows, UNSEARCHED, np.int8), np.arange(rows)
    if holds_out:
        is_held = deal(rest, _HELD_OUT_SHARE) == _HELD_OUT_SHARE - 1
        roles[is_held], rest = HELD_OUT, rest[~is_held]
    searched = at_most(rest, classes, most_searched, seed)
    roles[searched] = deal(searched, folds + (times is not None))

    held = np.flatnonzero(_judged(roles))
    if times is not None and groups is None:
        batches = _in_order(times[held], _TIME_BATCHES)
    else:
        units = np.unique(held if groups is None else groups[held], return_inverse=True)[1]
        batches = (
            np.random.default_rng(seed).permutation(units.max(initial=0) + 1)[units] % _BATCHES
        )
    return Partition(
        roles, batches.astype(np.int8), rest[:0] if groups is None else groups, times is not None
    )


def _deal(
    rows: int,
    classes: Indices | None,
    groups: Indices | None,
    times: Values | None,
    *,
    piles: int,
    seed: int,
) -> Indices:
    """A pile for each row: in time order, or else at random with groups whole and classes even."""
    if times is not None:
        dealt = _in_order(times, piles)
        if len(np.unique(dealt)) < piles:
            raise InputError(
                f"The time column has too few different values to cut into {piles} periods."
            )
        return dealt
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() + 1 < piles:
            raise InputError(
                f"{piles} folds need as many groups, and the table has {groups.max() + 1}."
            )
        if groups.max() >= _MOST_GROUPS_TO_BALANCE:  # deal the groups as if they were rows
            firsts = np.unique(groups, return_index=True)[1]
            labels = None if classes is None else classes[firsts]
            return _deal(len(firsts), labels, None, None, piles=piles, seed=seed)[groups]
    kinds = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
    splitter = kinds[classes is not None](piles, shuffle=True, random_state=seed)
    dealt = np.empty(rows, dtype=np.intp)
    with warnings.catch_warnings(action="ignore"):  # whether the folds serve is checked later
        for pile, (_, test) in enumerate(splitter.split(dealt, classes, groups)):
            dealt[test] = pile
    return dealt


def _in_order(times: Values, piles: int) -> Indices:
    """Equal times share a pile."""
    return np.searchsorted(np.sort(times), times) * piles // max(len(times), 1)
