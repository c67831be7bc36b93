"""Columns that make a score lie: those to leave out, and those that only the user can judge."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner.tables.leaks import Answer, reproducing_columns
from tuner.tables.options import Kind

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS = 20
"""With fewer, any pattern may be chance."""
_FEWEST_ENTITIES = 15
_MOST_NUMBERED_CATEGORIES = 40
_ID_NAME = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid|guid)$|^id[^a-z])|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(r"(?i)(?:^|[^a-z])(?:no\.?|nr|number|index|row)$")


@dataclass(frozen=True)
class Concern:
    code: str
    message: str
    columns: list[str]


class Inspection:
    def __init__(
        self, frame: pd.DataFrame, kinds: Mapping[str, Kind], y: NDArray[Any], is_classes: bool
    ) -> None:
        self._frame, self._kinds = frame, kinds
        # The same rows for every seed, so that the checks speak of the table and not of the run.
        rows = np.sort(np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS])
        self._sample = frame.iloc[rows].reset_index(drop=True)
        self._answer = Answer(y[rows], is_classes)

    def to_leave_out(self, columns: list[str]) -> Iterator[Concern]:
        constant = [name for name in columns if self._is_constant(name)]
        if constant:
            yield _left_out("constant", "having one value only", constant)
        if len(self._frame) < _FEWEST_ROWS:
            return
        columns = [name for name in columns if name not in constant]
        identifiers = [name for name in columns if self._is_identifier(name)]
        if identifiers and len(identifiers) < len(columns):
            yield _left_out("identifier", "naming or counting rows", identifiers)
            columns = [name for name in columns if name not in identifiers]
        for leaking, how in reproducing_columns(self._sample[columns], self._kinds, self._answer):
            yield _left_out("leak", f"giving the target away ({how})", leaking)

    def suspicious(self, columns: list[str]) -> Iterator[Concern]:
        strengths = {
            name: self._answer.strength(_bins(self._sample[name], self._kinds[name]))
            for name in columns
            if self._kinds[name] in ("number", "category") and len(self._sample) >= 5 * _FEWEST_ROWS
        }
        ranked = sorted(strengths.values(), reverse=True)
        for name, strength in strengths.items():
            stands_out = len(ranked) >= 5 and strength >= max(0.6, ranked[1] + 0.2)
            if strength >= 0.95 or stands_out:
                how = "says far more about the target than any other column"
                if strength >= 0.95:
                    how = "predicts the target almost perfectly"
                advice = "If it is known only after the outcome, leave it out with --drop."
                message = f"{name!r} alone {how}. {advice}"
                yield Concern("suspicious", message, [name])

    def ordered_in_time(self, columns: list[str]) -> Iterator[Concern]:
        for name in columns:
            dates = self._sample[name]
            if self._kinds[name] != "date" or dates.nunique() < 10:
                continue
            # Rows of one date in no order, or a file sorted by its target would seem to persist.
            order = dates.dropna().sample(frac=1, random_state=0).sort_values(kind="stable").index
            if self._answer.persistence(order.to_numpy()) > max(0.1, 4 / len(order) ** 0.5):
                message = (
                    f"Rows close in {name!r} have similar targets, so shuffled folds overstate "
                    "how well the model will do on later dates. To score it on those, name the "
                    "column with --time-column."
                )
                yield Concern("time_order", message, [name])

    def repeated_entities(self, columns: list[str]) -> Iterator[Concern]:
        for name in columns:
            if self._kinds[name] not in ("category", "text") and not _ID_NAME.search(name):
                continue
            codes, values = pd.factorize(self._sample[name])
            is_repeated = _FEWEST_ENTITIES <= len(values) <= 0.8 * (codes >= 0).sum()
            if is_repeated and self._answer.explained(codes + 1) >= 0.25:
                message = (
                    f"Rows with the same {name!r} have similar targets, so shuffled folds "
                    "overstate how well the model will do on new ones. To score it on those, name "
                    "the column with --group."
                )
                yield Concern("repeated_entities", message, [name])

    def _is_constant(self, name: str) -> bool:
        return all(part[name].nunique(dropna=False) <= 1 for part in (self._sample, self._frame))

    def _is_identifier(self, name: str) -> bool:
        kind, values = self._kinds[name], self._sample[name].dropna()
        if kind == "date" or values.nunique() < _FEWEST_ENTITIES:
            return False
        if kind != "number":
            is_one_word = values.astype("str").str.contains(" ").mean() < 0.1
            return bool(
                is_one_word and values.nunique() > len(values) * (0.5 if kind == "text" else 0.95)
            )
        if (values % 1).any():
            return False
        if _ID_NAME.search(name):
            return bool(values.nunique() > _MOST_NUMBERED_CATEGORIES)
        if values.between(1700, 2200).all():  # one row a year
            return False
        whole = self._frame[name].dropna()
        if _COUNTER_NAME.search(name) and (whole.diff() == 1).mean() > 0.8:
            return True
        # Each value once and hardly any left out: row numbers, in whatever order.
        return bool(values.is_unique and whole.max() - whole.min() < 1.25 * len(whole))


def _left_out(code: str, reason: str, columns: list[str]) -> Concern:
    message = f"Left out for {reason}: {', '.join(columns)}. --keep restores a column."
    return Concern(code, message, columns)


def _bins(values: "pd.Series[Any]", kind: Kind) -> NDArray[np.intp]:
    if kind != "category":
        values = (values.rank(method="min", pct=True) * min(50, len(values) // 15)).round()
    return pd.factorize(values, use_na_sentinel=False)[0]
