"""Predicting many rows with a LightGBM booster by table look-ups, in place of walking each tree.

This is the idea of the QuickScorer algorithm. Each leaf is a bit in a *word*. For each
bin of a feature, a table has the leaves that a row in that bin can reach. The bits that remain
after a bitwise AND over the features are the row's leaves, one in each tree. Nothing branches, so
NumPy does this several times as fast as LightGBM walks the trees.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit, softmax

from tuner.engine.arrays import Array, Features, Indices, Mask, Values

if TYPE_CHECKING:
    from lightgbm import Booster

FEWEST_ROWS = 4000
"""From about this many rows, the tables save the time that it takes to make them."""
_MOST_BYTES, _MOST_KEPT_BYTES = 64 * 2**20, 256 * 2**20
"""The limits on the tables of one booster, and on those that a process keeps for later calls."""
_BYTES_FOR_A_STEP = 130
"""Looking up this many bytes takes about as long as one step down a tree."""
_WORDS_AT_ONCE = 2**16
"""This many stay in the processor's cache."""
_ZERO = np.float32(1e-35)
"""LightGBM takes a value up to this size for zero."""
_IS_CATEGORICAL, _GAPS_GO_LEFT, _ZERO_IS_A_GAP, _HAS_GAPS = 1, 2, 4, 8
"""The bits of a split's `decision_type`."""
_LINKS: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "quantile"], np.asarray),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], np.exp),
    "binary sigmoid:1": expit,
    "multiclass": partial(softmax, axis=0),
}

_Fields = dict[str, str]
"""The lines of a tree, or of the header, in LightGBM's text format."""


@dataclass(frozen=True)
class _Feature:
    column: int
    edges: Array
    """The upper end of each bin. One more bin is for NaN and for what lies above them all."""
    is_categorical: bool
    reachable: Values
    """The words of the leaves that can be reached, with a row for each bin."""

    def bins(self, X: Features) -> Indices:
        values = X[:, self.column]
        if self.is_categorical:
            return self.edges.searchsorted(np.where(values > -1, np.trunc(values), np.nan))
        return self.edges.searchsorted(np.where(np.abs(values) <= _ZERO, 0, values))


@dataclass(frozen=True)
class _Tables:
    features: list[_Feature]
    leaf_values: Array
    """A row for each word: zero for a word with no bit left, and then the value of each bit."""
    class_starts: list[int]
    """Where the words of each class begin, and where the last end."""
    link: Callable[[Array], Array]

    @property
    def nbytes(self) -> int:
        return sum(feature.reachable.nbytes for feature in self.features)

    def predict(self, X: Features) -> Array:
        words, width = self.leaf_values.shape
        bins = [feature.bins(X) for feature in self.features]
        scores = np.empty((len(self.class_starts) - 1, len(X)))
        # A power of two as a float has its exponent, plus 127, from the 23rd bit on.
        starts, step = np.arange(words)[:, None] * width - 126, max(8, _WORDS_AT_ONCE // words)
        for first in range(0, len(X), step):
            rows = slice(first, first + step)
            reached = self.features[0].reachable.take(bins[0][rows], axis=0)
            for feature, own in zip(self.features[1:], bins[1:], strict=True):
                reached &= feature.reachable.take(own[rows], axis=0)
            exponents = np.maximum(reached.astype(np.float32).view(np.int32) >> 23, 126)
            values = self.leaf_values.take(np.add(exponents.T, starts, order="C"))
            for own_scores, (start, end) in zip(scores, pairwise(self.class_starts), strict=True):
                own_scores[rows] = values[start:end].sum(axis=0)
        return self.link(scores[0] if len(scores) == 1 else scores).T


_kept: "WeakKeyDictionary[Booster, tuple[tuple[int, int], _Tables | None]]" = WeakKeyDictionary()
"""Each booster's tables, after the rounds that it had when they were made. No file has them."""


def booster_predictions(booster: "Booster", X: Features) -> Array:
    """Return what `booster.predict(X)` does, by tables where that is quicker."""
    is_usual = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64)
    if not (is_usual and len(X) >= FEWEST_ROWS and X.shape[1] == booster.num_feature()):
        return np.asarray(booster.predict(X))
    rounds = booster.best_iteration, booster.current_iteration()
    kept_rounds, tables = _kept.get(booster, (None, None))
    if kept_rounds != rounds:
        tables = tables_of(booster)
        others = [_kept.get(key) for reference in _kept.keyrefs() if (key := reference())]
        if sum(each[1].nbytes for each in others if each and each[1]) < _MOST_KEPT_BYTES:
            _kept[booster] = rounds, tables
    return tables.predict(X) if tables else np.asarray(booster.predict(X))


def tables_of(booster: "Booster") -> _Tables | None:
    """Make a booster's tables, unless they would be slow or large or cannot stand for it."""
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *trees = (
        dict(line.partition("=")[::2] for line in part.splitlines())
        for part in text.split("\nTree=")
    )
    link = _LINKS.get(header.get("objective", "").partition(" num_class")[0])
    if not link or "average_output" in header or "is_linear=1" in text:
        return None
    classes = int(header["num_tree_per_iteration"])
    trees = [tree for first in range(classes) for tree in trees[first::classes]]
    leaves = _joined(trees, "num_leaves", int)
    columns, kinds = _joined(trees, "split_feature", int), _joined(trees, "decision_type", int)
    if not len(columns) or (kinds & _ZERO_IS_A_GAP).any():
        return None
    word_bytes = 1 if leaves.max() <= 8 else 2 if leaves.max() <= 16 else 4
    word_starts = np.r_[0, np.cumsum(-(-leaves // (8 * word_bytes)))]
    used, split_counts = np.unique(columns, return_counts=True)
    bin_bytes = word_starts[-1] * word_bytes
    is_slow = len(used) * bin_bytes > _BYTES_FOR_A_STEP * np.log2(leaves).sum()
    if is_slow or (split_counts.clip(max=255) + 2).sum() * bin_bytes > _MOST_BYTES:
        return None

    word = np.dtype(f"<u{word_bytes}")
    places = np.concatenate([np.arange(count) for count in leaves])
    own_words, own_bits = np.divmod(places, 8 * word_bytes)
    own_words += word_starts[:-1].repeat(leaves)
    leaf_values = np.zeros((word_starts[-1], 1 + 8 * word_bytes))
    leaf_values[own_words, 1 + own_bits] = _joined(trees, "leaf_value", float)
    every_leaf = np.bincount(own_words, 2.0**own_bits).astype(word)
    splits, words, sides = _leaves_below(trees, word_starts, word)
    thresholds = _joined(trees, "threshold", float)
    category_sets = [each for tree in trees for each in _category_sets(tree)]
    set_of_split = np.cumsum(kinds & _IS_CATEGORICAL) - 1
    features, entry_columns = [], columns[splits]
    for column in used.tolist():
        own = np.flatnonzero(entry_columns == column)
        if is_categorical := bool(kinds[splits[own[0]]] & _IS_CATEGORICAL):
            edges, goes_left = _by_categories([category_sets[k] for k in set_of_split[splits[own]]])
        else:
            edges, goes_left = _by_thresholds(thresholds[splits[own]], kinds[splits[own]])
        left, right = sides[own].T
        touched, firsts = np.unique(words[own], return_index=True)
        lost = np.bitwise_or.reduceat(np.where(goes_left, right, left), firsts, axis=1)
        reachable = np.tile(every_leaf, (len(goes_left), 1))
        reachable[:, touched] &= ~lost
        features.append(_Feature(column, edges, is_categorical, reachable))
    return _Tables(features, leaf_values, word_starts[:: len(trees) // classes].tolist(), link)


def _joined(trees: list[_Fields], name: str, kind: type) -> Values:
    """Return the numbers of this field of all the trees, as one array."""
    return np.array(" ".join(tree[name] for tree in trees).split(), dtype=kind)


def _leaves_below(
    trees: list[_Fields], word_starts: Indices, word: np.dtype[np.generic]
) -> tuple[Indices, Indices, Values]:
    """List each pair of a split and a word with leaves below it, in the order of the words.

    The three arrays hold the split, the word, and the bits of the leaves to the left and the right.
    """
    splits, words, sides, first_split = [], [], [], 0
    for tree, (start, end) in zip(trees, pairwise(word_starts.tolist()), strict=True):
        lefts, rights = (
            list(map(int, tree[name].split())) for name in ("left_child", "right_child")
        )
        # A child is a later split, or else a leaf, which is counted from the end: -1 is the first.
        below = [0] * len(lefts) + [1 << leaf for leaf in range(len(lefts), -1, -1)]
        for split in reversed(range(len(lefts))):
            below[split] = below[lefts[split]] | below[rights[split]]
        size = (end - start) * word.itemsize
        packed = b"".join([below[child].to_bytes(size, "little") for child in lefts + rights])
        bits = np.frombuffer(packed, word).reshape(2, len(lefts), end - start).T
        own_words, own_splits = np.nonzero(bits[..., 0] | bits[..., 1])
        splits.append(first_split + own_splits)
        words.append(start + own_words)
        sides.append(bits[own_words, own_splits])
        first_split += len(lefts)
    return np.concatenate(splits), np.concatenate(words), np.concatenate(sides)


def _category_sets(tree: _Fields) -> list[bytes]:
    """Return, for each of a tree's splits by categories, a bit for each that goes left."""
    bits = np.array(tree.get("cat_threshold", "").split(), dtype="<u4")
    bounds = map(int, tree.get("cat_boundaries", "").split())
    return [bits[start:end].tobytes() for start, end in pairwise(bounds)]


def _by_categories(sets: list[bytes]) -> tuple[Array, Mask]:
    """Return the bins' edges, and whether each bin goes left at each of these splits."""
    size = max(map(len, sets))
    packed = np.frombuffer(b"".join(each.ljust(size + 1, b"\0") for each in sets), np.uint8)
    bits = np.unpackbits(packed.reshape(len(sets), -1), axis=1, bitorder="little")
    count = 1 + np.flatnonzero(bits.any(axis=0))[-1]
    return np.arange(count, dtype=float), bits.T[: count + 1].astype(bool)


def _by_thresholds(thresholds: Array, kinds: Indices) -> tuple[Array, Mask]:
    """Return the bins' edges, and whether each bin goes left at each of these splits."""
    edges = np.unique(np.r_[thresholds, math.inf])
    # A split that saw no gap in training takes one for zero.
    gaps_go_left = np.where(kinds & _HAS_GAPS, kinds & _GAPS_GO_LEFT > 0, thresholds >= 0)
    return edges, np.vstack([edges[:, None] <= thresholds, gaps_go_left])
