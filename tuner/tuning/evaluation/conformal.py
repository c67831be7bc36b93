"""Learning a regression's intervals from its misses, by normalised split conformal prediction.

A model of the misses' size says which rows are hard. Each miss is divided by its row's size,
and two quantiles of those ratios are the ends of the interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from tuner.engine.arrays import Array, Indices, Mask
from tuner.models.intervals import (
    CategoryEffect,
    Curve,
    NumberEffect,
    Widths,
    numbers_of,
    words_of,
)

Effect = NumberEffect | CategoryEffect

_USUAL_LEVEL = 0.9
"""The share of the misses that lie below the interval is chosen for this level."""
_SHARES_BELOW = 0.5, 0.25, 0.75, 0.01
_FEWEST_ROWS_FOR_TWO_SIDES = 100
_ROUNDING = 1.001
"""Makes up for four digits, so that many rows with the very same miss are not all just outside."""
_LEVELS = np.r_[np.arange(1, 100) / 100, 0.975, 0.995, 0.998, 0.999]
_ROWS_IN_A_BIN, _MOST_BINS = 60, 10
_ROWS_IN_A_BAND = 250
_FEW_VALUES = 30
_MOST_EFFECTS, _MOST_CATEGORIES = 8, 40
_CHANCE_OF_A_FALSE_EFFECT = 0.1
_LARGEST_MISS = 0.98
"""For the model of their size, misses are cut at this quantile, so that one cannot decide it."""


@dataclass(frozen=True)
class Misses:
    """What a model made of some rows that it was not fitted on."""

    X: pd.DataFrame
    predictions: Array
    truth: Array
    weights: Array
    rows_alike: float = 1.0
    """So many rows may be off together, as those of one new entity are, and so count as one."""


def learn_widths(misses: Misses, floor: float, is_latest: Mask | None = None) -> Widths:
    """Learn the widths that hold on rows like these, for a target that is never below `floor`.

    In time order, `is_latest` marks the latest period, whose misses say most about the next one's.
    """
    predictions, weights = misses.predictions, misses.weights
    errors = misses.truth - predictions
    tiny = max(1e-3 * np.abs(errors).mean(), np.finfo(float).tiny ** 0.5)
    sizes = np.abs(errors) + tiny
    size, effects = _size_model(sizes, predictions, misses.X, misses.rows_alike)
    factors = np.prod([np.ones(len(errors)), *(each.of(misses.X) for each in effects)], axis=0)
    scales = size.at(predictions) * factors
    if len(errors) < _FEWEST_ROWS_FOR_TWO_SIDES:
        return symmetric_widths(misses, Widths(size, effects, [], [], []))
    share = _best_share_below(errors / scales, (predictions - floor) / scales, weights)
    count = min(_MOST_BINS, int(len(errors) / misses.rows_alike / _ROWS_IN_A_BAND))
    bands = np.array_split(np.argsort(predictions, kind="stable"), count) if count >= 4 else []
    size = _evened(size, predictions, errors / scales, weights, share, bands)
    scales = size.at(predictions) * factors
    levels = _levels_for(len(errors))
    sides = _sides(errors / scales, weights, levels, share)
    if bands and len(np.unique(misses.truth)) <= _FEW_VALUES:
        sides = _holding_in_each_band(sides, levels, errors / scales, bands)
    if is_latest is not None:
        growth = (sizes / scales)[is_latest].mean() / (sizes / scales).mean()
        sides *= max(growth, growth**0.5)  # a calm period may be followed by a usual one
    return Widths(size, effects, levels.tolist(), *map(_short, sides * _ROUNDING))


def symmetric_widths(misses: Misses, like: Widths) -> Widths:
    """Learn widths that follow the rows as others do, and reach equally far on both sides.

    They are for misses that are few or of one period, whose side and pattern may be luck.
    """
    errors = (misses.truth - misses.predictions) / like.scales(misses.predictions, misses.X)
    levels = _levels_for(2 * len(errors))
    sides = _sides(np.r_[errors, -errors], np.tile(misses.weights, 2), levels, 0.5)
    return Widths(like.size, like.effects, levels.tolist(), *map(_short, sides * _ROUNDING))


def _levels_for(rows: int) -> Array:
    """Return the levels that so many misses can vouch for."""
    return np.unique(_LEVELS.clip(max=np.floor(1e4 * (rows - 1) / (rows + 1)) / 1e4))


def _holding_in_each_band(
    sides: Array, levels: Array, errors: Array, bands: list[Indices]
) -> Array:
    """Take the sides of a higher level wherever some band of predictions falls clearly short.

    With a target of few values, such as a rating, coverage jumps as an end passes one of them.
    """
    held = [
        np.searchsorted(ordered, sides[1], "right") - np.searchsorted(ordered, -sides[0])
        for ordered in (np.sort(errors[band]) for band in bands)
    ]
    worst = np.min(held, axis=0) / len(bands[0])
    variances = levels * (1 - levels)
    allowed = np.maximum(0.45 * variances, 2.5 * np.sqrt(variances / len(bands[0])))
    places = np.searchsorted(worst, levels - allowed).clip(np.arange(len(levels)), len(levels) - 1)
    return np.asarray(sides[:, np.maximum.accumulate(places)])


def _evened(
    size: Curve,
    predictions: Array,
    errors: Array,
    weights: Array,
    share: float,
    bands: list[Indices],
) -> Curve:
    """Bend the size of a miss, so that low and high predictions are covered equally often.

    The size is that of the mean miss, but how long the tail is may change with the prediction too.
    """
    if not bands:
        return size
    below, above = _sides(errors, weights, np.array([_USUAL_LEVEL]), share)[:, 0].clip(1e-3)
    needed = np.maximum(-errors / below, errors / above).clip(1e-3)
    stretches = np.log([np.quantile(needed[band], _USUAL_LEVEL) for band in bands])
    bend = np.polynomial.Polynomial.fit((np.arange(len(bands)) + 0.5) / len(bands), stretches, 2)
    places = np.searchsorted(np.sort(predictions), size.x) / len(predictions)
    return Curve(size.x, _short(np.exp(bend(places)) * size.y))


def _sides(errors: Array, weights: Array, levels: Array, share_below: float) -> Array:
    """Return how far the interval of each level reaches below the prediction, and above it.

    Of the new rows that it misses, `share_below` lie below it, unless that would leave the
    prediction itself outside.
    """
    order = np.argsort(errors)
    errors, weights = errors[order], weights[order]
    one_more_row = (weights**2).sum() / weights.sum()
    # The chance that a new row's error is below each of these.
    chances = (weights.cumsum() - (weights - one_more_row) / 2) / (weights.sum() + one_more_row)
    at_zero = np.interp(0, errors, chances)
    missed_below = np.clip(share_below * (1 - levels), at_zero - levels, at_zero)
    missed_below = np.clip(missed_below, chances[0], chances[-1] - levels)
    low, high = (np.interp(each, chances, errors) for each in (missed_below, missed_below + levels))
    return np.array([-low, high]).clip(0)


def _best_share_below(errors: Array, room: Array, weights: Array) -> float:
    """Choose the share of misses below the interval that makes it narrowest above the floor."""
    widths = []
    for share in _SHARES_BELOW:
        below, above = _sides(errors, weights, np.array([_USUAL_LEVEL]), share)[:, 0]
        widths.append(np.minimum(below, room).mean() + above)
    widths[0] *= 1 - 0.5 / np.sqrt(len(errors))  # equal tails, unless the gain is more than luck
    return _SHARES_BELOW[np.argmin(widths)]


def _size_model(
    sizes: Array, predictions: Array, X: pd.DataFrame, rows_alike: float
) -> tuple[Curve, list[Effect]]:
    """Model the size of a miss as a curve over the prediction, times a few columns' factors."""
    by_prediction = _Bins.of_numbers(predictions, has_fine_ends=True)
    candidates = dict(_binned_columns(X))
    effects: dict[tuple[str, str | None], Effect] = {}
    factors = np.ones(len(sizes))
    while True:
        size = by_prediction.curve(by_prediction.means(sizes / factors, rows_alike))
        ratios = sizes / factors / size.at(predictions)
        ratios = ratios.clip(max=np.quantile(ratios, _LARGEST_MISS))
        ratios /= ratios.mean()
        chance = _CHANCE_OF_A_FALSE_EFFECT / max(1, len(candidates))
        evidence = {
            key: bins.evidence(ratios, chance, rows_alike) for key, bins in candidates.items()
        }
        best = max(evidence, key=evidence.__getitem__, default=None)
        if best is None or evidence[best] <= 0 or len(effects) == _MOST_EFFECTS:
            return size, list(effects.values())
        effects[best] = candidates.pop(best).effect(*best, ratios, rows_alike)
        factors = factors * effects[best].of(X)


def _binned_columns(X: pd.DataFrame) -> Iterator[tuple[tuple[str, str | None], "_Bins"]]:
    for name, values in X.items():
        if values.dtype.kind not in "fM":
            yield (str(name), None), _Bins.of_words(words_of(values))
            continue
        for part in ("hour", "day_of_week", "month") if values.dtype.kind == "M" else (None,):
            yield (str(name), part), _Bins.of_numbers(numbers_of(values, part))


@dataclass(frozen=True)
class _Bins:
    """A column's rows in a few bins. The last bin has the gaps, or the rare categories."""

    codes: Indices
    centres: list[float]
    words: list[str]

    @classmethod
    def of_numbers(cls, numbers: Array, has_fine_ends: bool = False) -> "_Bins":
        known = np.sort(numbers[~np.isnan(numbers)])
        count = int(np.clip(len(known) // _ROWS_IN_A_BIN, 1, _MOST_BINS))
        cuts = np.arange(1, count) / count
        if has_fine_ends and len(known) >= 25 * _ROWS_IN_A_BIN:
            cuts = np.r_[0.025, cuts, 0.975]
        edges = np.unique(known[(cuts * len(known)).astype(int)])
        if len(distinct := np.unique(known)) <= _MOST_BINS:
            edges = distinct
        parts = [part for part in np.split(known, np.searchsorted(known, edges)) if len(part)]
        codes = np.searchsorted([part[0] for part in parts[1:]], numbers, side="right")
        centres = [float(np.median(part)) for part in parts]
        return cls(np.where(np.isnan(numbers), len(parts), codes), centres, [])

    @classmethod
    def of_words(cls, words: list[str]) -> "_Bins":
        counts = pd.Series(words).value_counts()[:_MOST_CATEGORIES]
        common = counts.index[counts >= _ROWS_IN_A_BIN // 4]
        return cls(common.get_indexer(pd.Index(words)) % (len(common) + 1), [], common.tolist())

    def _counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.centres) + len(self.words) + 1)

    def evidence(self, ratios: Array, chance: float, rows_alike: float) -> float:
        """Return a value above zero if the bins' means differ more than by this `chance`."""
        counts, sums = self._counts(), np.bincount(self.codes, ratios - 1)
        if (freedom := np.count_nonzero(counts) - 1) < 1 or not ratios.var():
            return 0.0
        chi_squared = (sums**2 / counts[: len(sums)].clip(1)).sum() / ratios.var()
        return float(chi_squared / rows_alike - chdtri(freedom, chance))

    def means(self, values: Array, rows_alike: float) -> Array:
        """Return each bin's mean, drawn towards the overall one as far as luck could explain it."""
        counts = self._counts()
        is_filled = counts > 0
        means = np.bincount(self.codes, values, len(counts)) / counts.clip(1)
        logs = np.log(np.where(is_filled, means, values.mean()))
        centre = np.average(logs, weights=counts)
        luck = max((values / means[self.codes]).var(), 1e-9) * rows_alike / counts.clip(1)
        spread = max(0, np.average((logs - centre) ** 2 - luck, weights=counts))
        return np.asarray(np.exp(centre + (logs - centre) * spread / (spread + luck)))

    def curve(self, means: Array) -> Curve:
        return Curve(self.centres or [0.0], _short(means[: len(self.centres) or 1]))

    def effect(self, column: str, part: str | None, ratios: Array, rows_alike: float) -> Effect:
        means = self.means(ratios, rows_alike)
        if self.words:
            return CategoryEffect(
                column, dict(zip(self.words, _short(means[:-1] / means[-1]), strict=True))
            )
        return NumberEffect(column, self.curve(means), _short(means)[-1], part)


def _short(values: Array) -> list[float]:
    """Round to four digits, so that a script that holds the values stays readable."""
    return [float(f"{value:.4g}") for value in values]
