"""Which rows are held out, which are searched on, and how those fall into folds."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from tuner.engine.arrays import Array, Indices, Mask, Split, Values
from tuner.errors import InputError
from tuner.models.sampling import at_most
from tuner.tuning.scores import Doubt
from tuner.utils.rounding import rows_have

HELD_OUT, UNSEARCHED, UNUSED = -1, -2, -3

FEWEST_ROWS_TO_HOLD_OUT = 300
_FEWEST_ROWS_TO_NEST = 20
_FEWEST_GROUPS_TO_HOLD_OUT, _FEWEST_GROUPS_TO_NEST = 15, 10
_NESTED_FOLDS = 4
_MOST_ROWS_TO_SCORE_ALL = 2500
"""Up to here a fifth of the entities are too few to score on, and five fits are cheap."""
_FEWEST_ENTITIES_TO_SAMPLE = 150
"""Of fewer, a fifth says too little about the next new one."""
_HELD_OUT_SHARE = 5  # one in so many
_PANEL_PILES = 3
_BATCHES, _TIME_BATCHES = 30, 10
"""So many suit Student's t. Periods are fewer and longer, as neighbours in time are alike."""
_MOST_GROUPS_TO_BALANCE = 1000  # scikit-learn balances groups one at a time


@dataclass
class Partition:
    """Each row's role in a job. It is stored, so that no later library can change the splits."""

    roles: NDArray[np.int8]
    """For each row its block, or `HELD_OUT`, `UNSEARCHED` or, inside a fold, `UNUSED`."""
    batches: NDArray[np.int8]
    """For each row that the verdict may score, a batch that is independent of the others."""
    groups: Indices
    """A code for each row's group, or nothing if the rows are independent."""
    is_ordered: bool
    """Whether blocks follow each other in time, each scored by a model of those before it."""
    unscored: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """In a panel, the rows that are never scored, so that some groups are left to learn from."""
    are_given: bool = False
    """Whether the blocks are the user's own folds, which no split may cut."""

    def splits(self) -> list[Split]:
        """Return the folds of the search."""
        roles, blocks = self.roles, range(int(self.is_ordered), int(self.roles.max()) + 1)
        return [
            self._apart((roles >= 0) & (roles < k if self.is_ordered else roles != k), roles == k)
            for k in blocks
        ]

    @property
    def held_out(self) -> Indices:
        return np.flatnonzero(self.roles == HELD_OUT)

    def verdict_split(self) -> Split | None:
        is_held = self.roles == HELD_OUT
        return self._apart(~is_held & (self.roles != UNUSED), is_held) if is_held.any() else None

    def nested(self, classes: Indices | None, seed: int) -> list["Partition"]:
        """Return for each fold a partition that holds it out, and has folds of its own."""
        partitions = []
        # In time order, the first fold has a single period before it, which cannot be searched.
        for train, test in self.splits()[int(self.is_ordered) :]:
            roles = np.full(len(self.roles), UNUSED, np.int8)
            roles[test], roles[train] = HELD_OUT, self.roles[train]
            if self.are_given:
                roles[train] = np.unique(roles[train], return_inverse=True)[1] % _NESTED_FOLDS
            elif not self.is_ordered:
                labels = None if classes is None else classes[train]
                groups = self.groups[train] if len(self.groups) else None
                roles[train] = _deal(
                    len(train), labels, groups, None, piles=_NESTED_FOLDS, seed=seed
                )
            inner = replace(self, roles=roles)
            periods = range(1, roles.max() + 1)
            partitions.append(
                _scoring_a_third(inner, periods, seed) if len(self.unscored) else inner
            )
        return partitions

    def batches_of(self, rows: Indices) -> NDArray[np.int8]:
        """Return the batches of some held-out rows or, if none are held out, of any rows."""
        judged = np.flatnonzero(_judged(self.roles))
        return self.batches[np.searchsorted(judged, rows)]

    def _apart(self, is_train: Mask, is_test: Mask) -> Split:
        is_test = is_test.copy()
        is_test[self.unscored] = False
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
        return cls(**{name: stored[name][()] for name in stored})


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
        return scored_rows(self.splits)


def splits_to_the_unknown(
    rows: int, times: Array | None, entities: Indices | None, seed: int
) -> list[Split]:
    """Make splits that score the latest fifth of the rows, or unseen entities, or both.

    A row whose time is NaN is on neither side.
    """
    is_past = is_scored = np.ones(rows, bool)
    if times is not None:
        periods = np.full(len(times), -1)
        periods[~np.isnan(times)] = in_order(times[~np.isnan(times)], _HELD_OUT_SHARE)
        is_scored = periods == periods.max()
        is_past = (periods >= 0) & ~is_scored
    if entities is None:
        return [(np.flatnonzero(is_past), np.flatnonzero(is_scored))] if is_past.any() else []
    count, piles, scored = len(np.unique(entities)), _HELD_OUT_SHARE, _HELD_OUT_SHARE
    if len(entities) > _MOST_ROWS_TO_SCORE_ALL:
        piles, scored = (piles, 1) if count >= _FEWEST_ENTITIES_TO_SAMPLE else (3, 3)
    dealt = _deal(len(entities), None, entities, None, piles=min(piles, count), seed=seed)
    sides = ((is_past & (dealt != k), is_scored & (dealt == k)) for k in range(scored))
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in sides if a.any() and b.any()]


def scored_rows(splits: list[Split]) -> Indices:
    """Return the rows that these splits score, one split after the other."""
    return np.concatenate([np.empty(0, np.intp), *(test for _, test in splits)])


def groups_of(values: pd.Series) -> Indices:
    """Give each row a code for its value. A row without one is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def complete_times(times: pd.Series, name: str) -> Values:
    """Return the values of a time column, which may have no gaps."""
    if missing := times.isna().sum():
        raise InputError(f"{rows_have(missing)} no {name!r}, and so no place in time.")
    return times.to_numpy()


def second_largest(classes: Indices) -> int:
    """Count the rows of the second commonest class. Rarer ones may be missing from a split."""
    return int(np.sort(np.bincount(classes))[-2])


def folds_to_search(given: Indices) -> int:
    """Count the user's first folds, so that the rest are about a fifth of the rows and two stay."""
    shares_after = 1 - np.bincount(given).cumsum()[1:-1] / len(given)
    return 2 + int(np.abs(shares_after - 1 / _HELD_OUT_SHARE).argmin())


def why_no_verdict(
    rows: int, classes: Indices | None, groups: Indices | None, folds: int
) -> str | None:
    """Say why the table is too small for a verdict, or return None if it is not."""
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
    held_out: Mask | None = None,
    given: Indices | None = None,
) -> Partition:
    """Deal the rows into folds, unless each row's fold is `given`.

    If it `holds_out` rows, they are a fifth or else `held_out`.
    """

    def deal(some: Indices, piles: int) -> Indices:
        if given is not None:
            return given[some]
        pick = [None if values is None else values[some] for values in (classes, groups, times)]
        return _deal(len(some), pick[0], pick[1], pick[2], piles=piles, seed=seed)

    roles, rest = np.full(rows, UNSEARCHED, np.int8), np.arange(rows)
    if holds_out:
        if held_out is None:
            held_out = deal(rest, _HELD_OUT_SHARE) == _HELD_OUT_SHARE - 1
        roles[held_out], rest = HELD_OUT, rest[~held_out]
    searched = at_most(rest, classes, most_searched, seed)
    roles[searched] = deal(searched, folds + (times is not None))

    held = np.flatnonzero(_judged(roles))
    units, moments = (None if each is None else each[held] for each in (groups, times))
    batches = independent_batches(len(held), units, moments, seed)
    parts = Partition(
        roles,
        batches.astype(np.int8),
        rest[:0] if groups is None else groups,
        times is not None,
        are_given=given is not None,
    )
    if groups is None or times is None or not _is_panel(parts):
        return parts
    return _scoring_a_third(parts, [HELD_OUT, *range(1, folds + 1)], seed)


def _scoring_a_third(panel: Partition, periods: Iterable[int], seed: int) -> Partition:
    """Let each of these periods score another third of its groups, and learn from the others."""
    shuffled = np.random.default_rng(seed).permutation(panel.groups.max() + 1)[panel.groups]
    unscored = []
    for turn, period in enumerate(periods):
        rows = np.flatnonzero(panel.roles == period)
        groups, places = np.unique(shuffled[rows], return_inverse=True)
        piles = int(np.clip(len(groups), 1, _PANEL_PILES))
        unscored.append(rows[places % piles != turn % piles])
    return replace(panel, unscored=np.concatenate(unscored))


def _is_panel(parts: Partition) -> bool:
    """Tell whether groups last so long that keeping them apart costs a split most of its past."""
    apart, together = (
        [*each.splits(), *filter(None, [each.verdict_split()])]
        for each in (parts, replace(parts, groups=parts.groups[:0]))
    )
    return any(
        2 * len(kept) < len(past) for (kept, _), (past, _) in zip(apart, together, strict=True)
    )


def independent_batches(
    rows: int, groups: Indices | None, times: Values | None, seed: int
) -> Indices:
    """Deal rows into batches for a jackknife: by their groups if they have several, or by time."""
    if groups is not None and np.ptp(groups):
        return batches_at_random(groups, seed)
    if times is not None:
        return batches_in_time(times, seed)
    return batches_at_random(np.arange(rows), seed)


def batches_in_time(times: Values, seed: int) -> Indices:
    """Cut rows into periods for a jackknife, or at random if they have too few different times."""
    periods = in_order(times, _TIME_BATCHES)
    has_periods = len(np.unique(periods)) >= _TIME_BATCHES // 2
    return periods if has_periods else batches_at_random(np.arange(len(times)), seed)


def batches_at_random(units: Indices, seed: int) -> Indices:
    """Deal rows into batches for a jackknife, and keep those of one unit together."""
    units = np.unique(units, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(units.max(initial=0) + 1)
    return np.asarray(order[units] % _BATCHES)


def random_fifths(
    rows: Indices, classes: Indices | None, groups: Indices | None, seed: int
) -> Indices:
    """Give each of these rows a number from 0 to 4. The `classes` and `groups` are the table's."""
    labels, units = (None if each is None else each[rows] for each in (classes, groups))
    if labels is not None and np.bincount(labels).max() < _HELD_OUT_SHARE:
        labels = None
    if units is not None and len(np.unique(units)) < _HELD_OUT_SHARE:
        return np.unique(units, return_inverse=True)[1]
    return _deal(len(rows), labels, units, None, piles=_HELD_OUT_SHARE, seed=seed)


def _deal(
    rows: int,
    classes: Indices | None,
    groups: Indices | None,
    times: Values | None,
    *,
    piles: int,
    seed: int,
) -> Indices:
    """Give each row a pile: in time order, or else at random with groups whole and classes even."""
    if times is not None:
        dealt = in_order(times, piles)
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


def in_order(times: Values, piles: int) -> Indices:
    """Give each row one of so many about equal periods. Equal times share a period."""
    return np.searchsorted(np.sort(times), times) * piles // max(len(times), 1)
