"""The rows of an earlier table are recognised in a later export of it."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tuner.tables.overlap import is_in


@given(st.integers(0, 99), st.integers(3, 9), st.sampled_from(["a", "b", "word", None]))
def test_old_rows_are_found_after_rounding_and_a_correction_and_new_ones_are_not(
    seed, decimals, changed
):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(0, 100, (60, 3)), columns=list("abc"))
    table["word"] = rng.choice(["x", "y"], 60)
    new = table[20:].round(decimals)
    if changed:
        new[changed] = new[changed] * 2
    assert is_in(new, table[:40]).tolist() == [True] * 20 + [False] * 20


def test_a_row_that_differs_in_the_only_telling_column_is_new():
    old = pd.DataFrame({"x": np.arange(50.0), "flag": [0.0, 1.0] * 25})
    assert not is_in(old.assign(x=old["x"] + 100), old).any()
    assert not is_in(old[["x"]] + 100, old[["x"]]).any()
