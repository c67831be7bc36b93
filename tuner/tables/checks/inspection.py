"""Finding the columns that make a score misleading, to leave them out or to warn of them.

The checks see every column, whatever a job keeps or drops, so that naming one changes no other.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from tuner.engine.arrays import Indices, Values
from tuner.tables.checks.leaks import CentredTarget, reproducing_columns
from tuner.tables.checks.times import YEARS, Times
from tuner.tables.names import is_named_as_counter, is_named_as_entity, is_named_as_id
from tuner.tables.options import Kind
from tuner.tables.warnings import JobWarning

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS = 20
"""In a table with fewer rows any pattern may be chance, so only constant columns are left out."""
_FEWEST_ENTITIES, _FEWEST_NAMED_ENTITIES = 15, 5
"""Fewer different values are a category, unless the column's name says that they are entities."""
_ROUND_SHARE = 0.4
"""If a larger share of a column's repeated numbers end in 0, they are amounts and not identifiers.
"""
_FEWEST_MOMENTS = 10
_MOST_NUMBERED_CATEGORIES = 40
_ENTITY_SHARE = 0.25
"""An entity matters only if it explains at least this share of the target's variance."""


@dataclass(frozen=True)
class _Unusable:
    """Columns that no model should learn from, with the code and the reason of their warning."""

    code: str
    reason: str
    columns: list[str]


class Inspection:
    """The checks of one table's columns against its target `y`.

    `kinds` names every column but the target. An *entity* is something that has several rows, such
    as a patient or a shop.
    """

    def __init__(
        self, frame: pd.DataFrame, kinds: Mapping[str, Kind], y: Values, is_classes: bool
    ) -> None:
        self._frame, self._kinds, self._y = frame, kinds, y
        # The same rows for every seed, so that the checks speak of the table and not of the run.
        self._rows = np.sort(np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS])
        self._sample = frame.iloc[self._rows].reset_index(drop=True)
        self._target = CentredTarget(y[self._rows], is_classes)
        self.times = Times(frame, kinds)

    @cached_property
    def usable(self) -> list[str]:
        """The columns that are not constant, not identifiers and not leaks."""
        unusable = {name for found in self._unusable for name in found.columns}
        return [name for name in self._kinds if name not in unusable]

    def left_out(self, named: Collection[str]) -> Iterator[JobWarning]:
        """Yield a warning for each reason why columns are left out, but for the `named` columns."""
        for found in self._unusable:
            if columns := [name for name in found.columns if name not in named]:
                listed = ", ".join(columns)
                message = f"Left out for {found.reason}: {listed}. --keep restores a column."
                yield JobWarning(code=found.code, message=message, columns=columns)

    def suspicious(self, features: Collection[str]) -> Iterator[JobWarning]:
        """Yield a warning for each of these features that predicts the target suspiciously well."""
        advice = "If it is known only after the outcome, leave it out with --drop."
        for found in self._unusable:
            for name in found.columns if found.code == "leak" else []:
                if name in features:
                    message = f"{name!r} is kept, in spite of {found.reason}. {advice}"
                    yield JobWarning(code="suspicious", message=message, columns=[name])
        strengths = {
            name: self._target.strength(_bins(self._sample[name], self._kinds[name]))
            for name in self.usable
            if self._kinds[name] in ("number", "category")
            and name not in self._time_columns
            and len(self._sample) >= 5 * _FEWEST_ROWS
        }
        ranked = sorted(strengths.values(), reverse=True)
        for name, strength in strengths.items():
            stands_out = len(ranked) >= 5 and strength >= max(0.6, ranked[1] + 0.2)
            if name in features and (strength >= 0.95 or stands_out):
                how = "says far more about the target than any other column"
                if strength >= 0.95:
                    how = "predicts the target almost perfectly"
                yield JobWarning(
                    code="suspicious", message=f"{name!r} alone {how}. {advice}", columns=[name]
                )

    def persistent_times(self, entity: str | None = None) -> list[list[str]]:
        """Return the times along which the target is autocorrelated, the clearest first.

        Each time is a list of columns, as in `Times`. In panel data the autocorrelation may show
        only within each `entity`, so that is tried if the whole table shows none.
        """
        found = list(self._persistent_times)
        if entity and not found:
            found = self._times_that_persist(pd.factorize(self._sample[entity])[0])
        named: list[tuple[list[str], pd.Series[float]]] = []
        for time, ranks in found:
            is_repeat = any(ranks.corr(other) > 0.9 for _, other in named)  # written twice
            if not is_repeat and self._leaks.isdisjoint(time):
                named.append((time, ranks))
        return [time for time, _ in named]

    def repeated_entities(self) -> list[str]:
        """Return the columns that name entities whose rows have similar targets, clearest first."""
        names = [name for name in self._kinds if name not in self._time_columns | self._leaks]
        shares = {name: self._entity_share(name) for name in names}
        entities = [name for name, share in shares.items() if share >= _ENTITY_SHARE]
        named: list[str] = []
        for name in sorted(entities, key=lambda name: -shares[name]):
            # A patient's age is as good as a name, but it is the patient who repeats.
            if not any(self._follows_from(name, entity) for entity in named):
                named.append(name)
        return named

    @cached_property
    def _unusable(self) -> list[_Unusable]:
        constant = [name for name in self._kinds if self._is_constant(name)]
        found = [_Unusable("constant", "having one value only", constant)]
        if len(self._frame) < _FEWEST_ROWS:
            return found
        columns = [name for name in self._kinds if name not in constant]
        identifiers = [name for name in columns if self._is_identifier(name)]
        if len(identifiers) == len(columns):
            identifiers = []
        columns = [name for name in columns if name not in identifiers]
        leaks = []
        for leaking, how in reproducing_columns(self._sample[columns], self._kinds, self._target):
            if len(leaking) == 1 and self._names_entities(leaking[0]):
                identifiers += leaking
            else:
                leaks.append(_Unusable("leak", f"giving the target away ({how})", leaking))
        return [*found, _Unusable("identifier", "naming or counting rows", identifiers), *leaks]

    @cached_property
    def _leaks(self) -> set[str]:
        return {name for found in self._unusable if found.code == "leak" for name in found.columns}

    def _names_entities(self, name: str) -> bool:
        """Return whether a column gives the target away only because it names entities.

        A patient has one diagnosis, for example. A true leak, such as a cause of death, has few
        values or one that fills much of the table.
        """
        shares = self._sample[name].value_counts(dropna=False, normalize=True)
        is_named = is_named_as_entity(name) or is_named_as_id(name)
        are_many = len(shares) > _MOST_NUMBERED_CATEGORIES and self._target.is_classes
        is_even = shares.max() <= (0.25 if is_named else 0.1)
        return bool((is_named or are_many) and is_even and self._entity_share(name))

    @cached_property
    def _persistent_times(self) -> list[tuple[list[str], "pd.Series[float]"]]:
        return self._times_that_persist(None)

    def _times_that_persist(
        self, entities: Indices | None
    ) -> list[tuple[list[str], "pd.Series[float]"]]:
        """Return each time along which the target is autocorrelated, with the rows' ranks in it."""
        found = []
        for time in self.times.likely():
            moments = self.times.order(time).iloc[self._rows].reset_index(drop=True)
            if moments.nunique() < _FEWEST_MOMENTS:
                continue
            # Rows of one date in no order, or a file sorted by its target would seem to persist.
            order = moments.dropna().sample(frac=1, random_state=0).sort_values(kind="stable").index
            persistence = self._target.autocorrelation(order.to_numpy(), entities)
            if persistence > max(0.1, 4 / len(order) ** 0.5):
                found.append((self._kinds[time[0]] == "date", persistence, time, moments.rank()))
        found.sort(key=lambda each: each[:2], reverse=True)
        return [(time, ranks) for _, _, time, ranks in found]

    @cached_property
    def _time_columns(self) -> set[str]:
        return {name for time, _ in self._persistent_times for name in time}

    @cached_property
    def _measurements(self) -> set[str]:
        """The numeric columns that have fractions, and so cannot be identifiers or entities."""
        numbers = [name for name, kind in self._kinds.items() if kind == "number"]
        values = self._sample[numbers].to_numpy(float)
        return set(compress(numbers, (np.abs(values - np.trunc(values)) > 0).any(axis=0)))

    def _entity_share(self, name: str) -> float:
        """Return the share of the target's variance that a column explains as an entity, or 0."""
        if name in self._measurements:
            return 0
        kind, sampled = self._kinds[name], self._sample[name]
        fewest = _FEWEST_NAMED_ENTITIES if is_named_as_entity(name) else _FEWEST_ENTITIES
        if kind == "date" or sampled.nunique() < fewest:
            return 0
        codes, distinct = pd.factorize(self._frame[name], sort=kind == "number")
        if len(distinct) > 0.8 * (codes >= 0).sum():
            return 0
        rows, target = self._rows, self._target
        if len(distinct) > _SAMPLE_ROWS / 10:
            # Whole entities, because rows drawn at random would seldom meet their like.
            step = 1 + len(codes) // _SAMPLE_ROWS
            rows = np.flatnonzero((codes >= 0) & (codes % step == 0))[: 2 * _SAMPLE_ROWS]
            target = CentredTarget(self._y[rows], target.is_classes)
        places = np.unique(codes[rows], return_inverse=True)[1]
        share = target.explained_variance(places)
        if kind == "number" and not (is_named_as_entity(name) or is_named_as_id(name)):
            if (sampled[sampled.duplicated()].dropna() % 10 == 0).mean() > _ROUND_SHARE:
                return 0
            # Of a quantity, neighbouring values have similar targets too. Of names, they do not.
            return share if target.explained_variance(places // 3) < 0.6 * share else 0
        return share

    def _follows_from(self, name: str, entity: str) -> bool:
        """Return whether a column has only one value for each entity."""
        values = self._sample.groupby(entity, observed=True)[name].nunique()
        return bool(values.max() <= 1)

    def _is_constant(self, name: str) -> bool:
        return all(len(part[name].unique()) <= 1 for part in (self._sample, self._frame))

    def _is_identifier(self, name: str) -> bool:
        if name in self._measurements:
            return False
        kind, values = self._kinds[name], self._sample[name].dropna()
        if kind == "date" or values.nunique() < _FEWEST_ENTITIES:
            return False
        if kind != "number":
            is_one_word = values.astype("str").str.contains(" ").mean() < 0.1
            return bool(
                is_one_word and values.nunique() > len(values) * (0.5 if kind == "text" else 0.95)
            )
        if is_named_as_id(name):
            return bool(values.nunique() > _MOST_NUMBERED_CATEGORIES)
        if values.between(*YEARS).all() or name in self._time_columns:  # one row a year or day
            return False
        whole = self._frame[name].dropna()
        if is_named_as_counter(name) and (whole.diff() == 1).mean() > 0.8:
            return True
        # Each value once and hardly any left out: row numbers, in whatever order.
        return bool(values.is_unique and whole.max() - whole.min() < 1.25 * len(whole))


def _bins(values: pd.Series, kind: Kind) -> Indices:
    """Return a code for each row: that of its category, or of the quantile bin of its number."""
    if kind == "category":
        return pd.factorize(values, use_na_sentinel=False)[0]
    numbers = values.to_numpy()
    distinct, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    shares = (counts.cumsum() - counts + 1) / np.count_nonzero(~np.isnan(numbers))
    bins = np.where(np.isnan(distinct), -1, (shares * min(50, len(numbers) // 15)).round())
    return np.asarray(np.unique(bins, return_inverse=True)[1][places])
