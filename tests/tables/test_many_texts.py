"""A few texts go through Python and many through Arrow, and both must read them alike."""

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tables import source
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.dates import parse_dates
from tuner.tables.columns.numbers import parse_numbers
from tuner.tables.columns.texts import FEW, TEXT
from tuner.tables.table import read_table


def made_of(*parts):
    return st.lists(
        st.lists(st.sampled_from(parts), max_size=5).map("".join), min_size=1, max_size=9
    )


@given(made_of("a", "N", "A", " ", "?", "é", "\t", "\0", "null", "\N{NO-BREAK SPACE}"))
def test_few_and_many_words_are_tidied_alike(texts):
    def words(given):
        array = pa.chunked_array([["sliced off", *given]], TEXT)[1:]
        return pd.Series(Cells("x", array, np.arange(len(given)), ["aa"]).words)

    pd.testing.assert_series_equal(words(texts * 2 * FEW)[: len(texts)], words(texts))


@given(
    made_of("1", "234", ",", ".", "-", "+", "$", "%", "(", ")", "e", " ", "٣"),
    st.sampled_from(["point", "comma"]),
)
def test_few_and_many_numbers_are_parsed_alike(texts, mark):
    few, many = (parse_numbers(pd.Series(texts * n, dtype="str"), mark) for n in (1, 2 * FEW))
    pd.testing.assert_series_equal(many[: len(texts)], few)


@settings(max_examples=20)
@given(
    st.lists(
        st.builds(
            lambda mark, parts, time: mark.join(parts) + time,
            st.sampled_from("-/."),
            st.tuples(*[st.sampled_from(["1", "02", "13", "24", "2024", "jan"])] * 3),
            st.sampled_from(["", " 9:30", " 09:30z"]),
        ),
        max_size=3,
    ),
    st.sampled_from(["day-first", "month-first", "year-first"]),
)
def test_few_and_many_dates_are_parsed_alike(texts, order):
    few, many = (parse_dates(pd.Series(texts * n, dtype="str"), order) for n in (1, FEW + 1))
    pd.testing.assert_series_equal(many[: len(texts)], few)


def test_a_long_column_is_text_only_if_its_words_differ_in_more_than_case():
    def kind(words):
        return read_table(source("x\n" + "\n".join(words))).kinds["x"]

    words = [f"word{n}x" for n in range(4000)]
    assert kind(words + [word.upper() for word in words] + words) == "category"
    assert kind(f"word{n}x" for n in range(12_000)) == "text"
