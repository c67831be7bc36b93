"""From typed columns to numbers. All of it is fitted inside each fold."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from tuner.engine.arrays import Array, Values
from tuner.models.families.family import Needs
from tuner.tables.options import Kind

_MOST_ONE_HOT = 40  # rarer categories share one column, so that the width stays bounded
_MOST_CODES = 250  # histogram boosting has 255 bins
_TEXT_COMPONENTS = 16
_ROWS_FOR_A_MEDIAN = 1000
_NARROW = 1e-3  # of its size, a spread that 32 bits would resolve into too few steps
_LARGEST = 1e30  # so that a sum of many still fits in 32 bits


def preprocessing(kinds: Mapping[str, Kind], needs: Needs, seed: int) -> ColumnTransformer:
    """Categories come first in its output."""

    def named(kind: Kind) -> list[str]:
        return [name for name in kinds if kinds[name] == kind]

    def numbers(*first: BaseEstimator) -> Pipeline:
        # For trees too: histogram boosting fails on a column that is empty in one fold.
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        scaler = [StandardScaler()] if needs == "scaled" else []
        return make_pipeline(*first, WithinRange(), imputer, *scaler)

    if needs == "codes":
        encoder = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_CODES
        )
    else:
        encoder = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MOST_ONE_HOT, sparse_output=False
        )
    steps: list[tuple[str, Pipeline, str | list[str]]] = [
        ("categories", make_pipeline(FunctionTransformer(as_words), encoder), named("category")),
        ("numbers", numbers(), named("number")),
        ("dates", numbers(FunctionTransformer(date_parts)), named("date")),
    ]
    steps += [(f"text{i}", _text_encoder(seed), name) for i, name in enumerate(named("text"))]
    return ColumnTransformer(steps)


def _text_encoder(seed: int) -> Pipeline:
    return make_pipeline(
        FunctionTransformer(as_words),
        HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=2**13, norm=None),
        TfidfTransformer(),
        TruncatedSVD(_TEXT_COMPONENTS, random_state=seed),
    )


def _quantiles(columns: Array, *shares: float) -> list[Array]:
    """Of each column's known values. `np.nanquantile` goes column by column, far more slowly."""
    ordered, known = np.sort(columns, axis=0), (~np.isnan(columns)).sum(axis=0)  # NaN sorts last
    return [ordered[(known * share).astype(int), np.arange(len(known))] for share in shares]


# Saved models refer to all below by name.


class WithinRange(TransformerMixin, BaseEstimator):
    """Brings each column's typical size to about 1, and its largest values within 32 bits.

    Trees compute in 32 bits, and take values within 1e-7 of each other as equal. Scaling by a power
    of two changes no digit. Values that crowd far from zero, as Unix times do, are centred first.
    """

    def fit(self, X: Array | pd.DataFrame, y: object = None) -> Self:
        sample = np.asarray(X, dtype=float)[:: 1 + len(X) // _ROWS_FOR_A_MEDIAN]
        low, middle, high = _quantiles(sample, 0.25, 0.5, 0.75)
        is_crowded = (low < high) & (high / 2 - low / 2 < _NARROW / 2 * np.abs(middle))
        self.centres_ = np.where(is_crowded, middle, 0)
        sizes = np.abs(sample - self.centres_)
        (typical,) = _quantiles(np.where(sizes > 0, sizes, np.nan), 0.5)
        self.exponents_ = -np.frexp(np.nan_to_num(typical, nan=1))[1]
        return self

    def transform(self, X: Array | pd.DataFrame) -> Array:
        with np.errstate(over="ignore"):
            scaled = np.ldexp(np.asarray(X, dtype=float) - self.centres_, self.exponents_)
        return np.asarray(scaled.clip(-_LARGEST, _LARGEST, out=scaled))


def as_words(columns: pd.DataFrame | pd.Series) -> Values:
    """A missing word is the empty one, so that being missing is a category too."""
    return columns.to_numpy(dtype=object, na_value="")


def date_parts(dates: pd.DataFrame) -> Array:
    """The trend, the season, and the place in the month, the week and the day."""
    parts = []
    for _, written in dates.items():
        moments = written.where(written.dt.year < 9000)  # databases write 9999 for "never"
        season = moments.dt.day_of_year * (2 * np.pi / 365.25)
        days = (moments - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        parts += [
            days,
            np.sin(season),
            np.cos(season),
            moments.dt.day,
            moments.dt.day_of_week,
            days % 1,
        ]
    return np.column_stack(parts).astype(float)
