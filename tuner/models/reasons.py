"""Each column's share of one row's prediction, as a Shapley value.

A *walk* starts at a typical row and turns it into the user's row, one column at a time. A column's
share is the mean change in the prediction at its step (Štrumbelj and Kononenko, 2014). This needs
nothing but predictions, so it serves every family and blend alike.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from tuner.engine.arrays import Array, Indices, Mask, Values
from tuner.models.sampling import subsample
from tuner.tables.conform import Layout
from tuner.tables.frames import Frame, grid_of

Background = dict[str, Values]
"""The typical rows, as an array for each column. Plain arrays load in any version of pandas."""

NO_BACKGROUND = (
    "This model was saved without typical rows, so `base` is its prediction for a row of missing "
    "values. Tune it again, or in Python pass its training table to `explain` as `background`."
)

_FEWEST_TYPICAL_ROWS, _MOST_TYPICAL_ROWS, _TYPICAL_CELLS = 4, 64, 1024
"""A row takes two predictions for each typical cell, so a wide table gets fewer typical rows."""
_SAMPLED_ROWS = 2000
_BATCH_ROWS, _BATCH_CELLS = 20_000, 1_000_000


def background_of(X: pd.DataFrame, layout: Layout) -> Background:
    """Make up a few rows that are typical of these, so that no real one need be saved.

    Each column gets its own evenly spaced quantiles. They are put in the order of random mixtures
    of all the rows' ranks, so columns that rise together still do (a Gaussian copula). Free text
    would give its writer away, and is left empty.
    """
    sample, count = X.iloc[subsample(len(X), None, _SAMPLED_ROWS, seed=0)], _typical_rows(layout)
    background = _empty_rows(layout)
    mixtures = np.random.default_rng(0).normal(size=(count, len(sample)))
    quantiles = ((np.arange(count) + 0.5) / count * len(sample)).astype(int)
    for name in (name for name, kind in layout.kinds.items() if kind != "text"):
        ranks = rankdata(pd.factorize(sample[name], sort=True)[0])
        places = rankdata(mixtures @ (ranks - ranks.mean()), method="ordinal").astype(int) - 1
        background[name] = sample[name].to_numpy()[np.argsort(ranks)[quantiles[places]]]
    return background


def _empty_rows(layout: Layout) -> Background:
    return {name: np.full(_typical_rows(layout), None) for name in layout.kinds}


def _typical_rows(layout: Layout) -> int:
    return min(_MOST_TYPICAL_ROWS, max(_FEWEST_TYPICAL_ROWS, _TYPICAL_CELLS // len(layout.kinds)))


def share_columns(layout: Layout) -> list[str]:
    """Name the columns of `shapley_values` for a table that has other columns too."""
    return [*(f"share_{name}" for name in layout.kinds), "base"]


def as_frame(shares: Array, layout: Layout, rows: Frame) -> pd.DataFrame:
    """Name the columns of `shapley_values`. A model's own column `base` becomes `input_base`."""
    renamed = "base"
    while renamed in layout.kinds:
        renamed = f"input_{renamed}"
    names = [renamed if name == "base" else name for name in layout.kinds]
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    return pd.DataFrame(shares, index, [*names, "base"])


def shapley_values(
    predict: Callable[[pd.DataFrame], Values],
    rows: pd.DataFrame,
    outputs: Indices,
    background: Background | None,
    layout: Layout,
) -> Array:
    """Return each row's share for each column, followed by its base, the mean typical prediction.

    `predict` gives one or more numbers for a typed row, and `outputs` says which of them to explain
    for each of the `rows`.
    """
    typical = layout.conform(grid_of(pd.DataFrame(background or _empty_rows(layout)))).frame
    count, width = typical.shape
    at_start = np.reshape(predict(typical), (count, -1)).astype(float)
    # Each typical row is walked in one order and in its reverse, which is exact for effects of one
    # or two columns. Every row gets the same walks, so that no row's shares depend on another's.
    forward = np.random.default_rng(0).permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    step_of = np.vstack([forward, width - 1 - forward])
    starts = np.tile(np.arange(count), 2)
    cells = _Cells(pd.concat([typical.astype(rows.dtypes), rows], ignore_index=True))
    batch = max(1, min(_BATCH_ROWS, _BATCH_CELLS // (width + at_start.shape[1])))

    found = []
    for own in _parts(count + np.arange(len(rows)), max(1, batch // step_of.size)):
        # A step that changes no cell needs no prediction. The others are taken in their order.
        row, walk, column = np.nonzero(cells.codes[own, None] != cells.codes[starts])
        order = np.lexsort((step_of[walk, column], walk, row))
        row, walk, column = row[order], walk[order], column[order]
        output, after = outputs[own[row] - count], np.empty(len(row))
        for part in _parts(np.arange(len(row)), batch):
            is_own = step_of[walk[part]] <= step_of[walk[part], column[part], None]
            mixed = cells.mixed(own[row[part]], starts[walk[part]], is_own)
            predicted = np.reshape(predict(mixed), (len(part), -1))
            after[part] = predicted[np.arange(len(part)), output[part]]
        is_first = np.diff(row * len(starts) + walk, prepend=-1) != 0
        before = np.where(is_first, at_start[starts[walk], output], np.roll(after, 1))
        totals = np.bincount(row * width + column, after - before, len(own) * width)
        found.append(totals.reshape(-1, width) / len(starts))
    return np.column_stack([np.vstack(found), at_start.mean(axis=0)[outputs]])


def _parts(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


class _Cells:
    """A typed table, from whose cells new rows are put together."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self._is_number = (table.dtypes == np.float64).to_numpy()
        self._numbers = np.ascontiguousarray(table.loc[:, self._is_number], float)
        self.codes = np.column_stack([pd.factorize(column)[0] for _, column in table.items()])
        """Two cells of a column have the same code if they are equal, or are both missing."""

    def mixed(self, own: Indices, other: Indices, is_own: Mask) -> pd.DataFrame:
        """Return a row for each pair of rows, with the first one's cells where `is_own` says so."""
        names, is_number = self._table.columns, self._is_number
        numbers = np.where(is_own[:, is_number], self._numbers[own], self._numbers[other])
        rest = {
            names[j]: self._table[names[j]].array.take(np.where(is_own[:, j], own, other))
            for j in np.flatnonzero(~is_number).tolist()
        }
        parts = [pd.DataFrame(numbers, columns=names[is_number], copy=False), pd.DataFrame(rest)]
        return pd.concat(parts, axis=1)[names]
