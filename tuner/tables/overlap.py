"""Finding the rows of a table that were in an earlier one, even if it was exported differently."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner.engine.arrays import Array, Mask

Hashes = NDArray[np.uint64]

_MOST_DECIMALS, _SAMPLED_VALUES = 20, 1000
_TELLING_SHARE = 0.95
"""Columns tell rows apart if at least this share of the rows differ in them."""


def is_in(new: pd.DataFrame, old: pd.DataFrame, allows_a_change: bool = True) -> Mask:
    """Return a mask of the `new` rows that are among the `old` ones, which have the same columns.

    Numbers may have been rounded. If it `allows_a_change`, one column may have been changed in any
    way, as long as the others still tell the rows apart.
    """
    pairs = [_hashes(new[name], old[name], str(name)) for name in new.columns]
    ours, theirs = (np.sum(side, axis=0) for side in zip(*pairs, strict=True))
    found = np.array(pd.Index(ours).isin(theirs))
    for own, other in pairs if allows_a_change else []:
        is_near = pd.Index(ours - own).isin(rest := theirs - other)
        if (is_near & ~found).any() and len(pd.unique(rest)) >= _TELLING_SHARE * len(
            pd.unique(theirs)
        ) > 1:
            found |= is_near
    return found


def _hashes(new: pd.Series, old: pd.Series, name: str) -> tuple[Hashes, Hashes]:
    """Hash the cells of a column in both tables, after rounding them to the same precision.

    The column's name is mixed in, so that a row's sum of hashes changes if two cells swap places.
    """
    if new.dtype.kind == old.dtype.kind == "f":
        decimals = min(_decimals(each.to_numpy()) for each in (new, old))
        # To 32 bits, and without the sign of zero.
        with np.errstate(over="ignore"):
            new, old = (each.round(decimals).astype("float32") + 0 for each in (new, old))
    elif new.dtype.kind == old.dtype.kind == "M":
        new, old = (each.astype("datetime64[us]") for each in (new, old))
    salt = pd.util.hash_array(np.array([name], dtype=object))
    ours, theirs = (pd.util.hash_pandas_object(each, index=False).to_numpy() for each in (new, old))
    return pd.util.hash_array(ours ^ salt), pd.util.hash_array(theirs ^ salt)


def _decimals(values: Array) -> int:
    """Return the number of decimal places that the values were written with."""
    some = values[:: 1 + len(values) // _SAMPLED_VALUES]
    with np.errstate(over="ignore", invalid="ignore"):
        fits = (
            n for n in range(_MOST_DECIMALS) if np.allclose(some.round(n), some, 1e-12, 0, True)
        )
        return next(fits, _MOST_DECIMALS)
