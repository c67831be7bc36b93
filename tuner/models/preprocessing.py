"""Turning typed columns into the numbers that a model takes. All of it is fitted inside each fold.

It consists of named *blocks*, each a transformer that makes some of the model's columns. Families
share most of their blocks, so a worker fits each only once.
"""

from collections.abc import Mapping
from itertools import groupby
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tuner.engine.arrays import Array, Features, Values
from tuner.models.encoders.categories import Codes, OneHot, TargetMeans
from tuner.models.encoders.numbers import Filled, Splines, Tamed, UnitRange, WithinRange
from tuner.models.encoders.text import NGrams, Topics
from tuner.models.families.family import Needs
from tuner.models.legacy import PlainText, as_words  # noqa: F401
from tuner.tables.options import Kind

Matrix: TypeAlias = Features | sparse.csr_matrix
Blocks = dict[str, BaseEstimator]
"""Transformers by name, those of categories first. Within a job, equal names mean equal blocks."""

_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS = 50_000, 400_000
"""A linear model has a weight for each n-gram and class, so both numbers are bounded."""


def _named(kinds: Mapping[str, Kind], kind: Kind) -> list[str]:
    return [name for name in kinds if kinds[name] == kind]


def blocks(kinds: Mapping[str, Kind], needs: Needs, knots: int, classes: int, seed: int) -> Blocks:
    """Return the unfitted blocks that give these columns the form that a family `needs`.

    If `knots` is not 0, numbers also get splines. `classes` is 0 for a regression.
    """
    found: Blocks = {}
    if needs == "positive":
        usual = blocks(kinds, "one-hot", knots, classes, seed).items()
        return {f"{name}, positive": make_pipeline(each, UnitRange()) for name, each in usual}
    if categories := _named(kinds, "category"):
        found["codes" if needs == "codes" else "one-hot"] = (
            Codes(categories) if needs == "codes" else OneHot(categories)
        )
        found["target means"] = TargetMeans(categories, classes > 0, seed)
    columns = {"numbers": _named(kinds, "number"), "dates": _named(kinds, "date")}
    if any(columns.values()):
        first = [
            FunctionTransformer(as_numbers, kw_args=columns, feature_names_out=number_names),
            WithinRange(),
        ]
        last: dict[Needs, list[BaseEstimator]] = {
            "codes": [],
            "one-hot": [Filled()],
            "scaled": [Filled(), Tamed()],
            "linear": [Filled(), StandardScaler()],
        }
        found[f"numbers, {needs}"] = make_pipeline(*first, *last[needs])
        if knots:
            found[f"splines, {knots}"] = make_pipeline(*first, Filled(), Splines(knots))
    for index, name in enumerate(_named(kinds, "text")):
        if needs == "linear":
            most = min(_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS // max(classes, 1))
            found[f"n-grams {index}"] = NGrams(name, most)
        else:
            found[f"topics {index}"] = Topics(name, seed)
    return found


def stacked(columns: list[Matrix]) -> Matrix:
    """Join the outputs of blocks side by side, as a `FeatureUnion` of them would."""
    if any(map(sparse.issparse, columns)):
        # SciPy joins CSR matrices as they are, but sorts every cell if one part is dense.
        parts = list[Matrix]()
        for is_sparse, group in groupby(columns, sparse.issparse):
            run = list(group)
            parts += run if is_sparse else [sparse.csr_matrix(np.hstack(run))]
        return sparse.hstack(parts, format="csr")
    return np.hstack(columns)


# Saved models refer to the functions below by name, and to those imported from `legacy`.


def number_names(step: FunctionTransformer, given: object) -> list[str]:
    """Return the names of the columns that `as_numbers` makes."""
    return [*step.kw_args["numbers"], *date_names(step, step.kw_args["dates"])]


def date_names(step: FunctionTransformer, dates: list[str]) -> list[str]:
    """Return the names of the columns that `date_parts` makes."""
    parts = "trend", "season, sine", "season, cosine", "day", "weekday", "time of day"
    return [f"{name} ({part})" for name in dates for part in parts]


def as_numbers(X: pd.DataFrame, numbers: list[str], dates: list[str]) -> Array:
    """Return the numeric columns, followed by the `date_parts` of the date columns."""
    values = X[numbers].to_numpy(float)
    return np.hstack([values, *(date_parts(X[name]) for name in dates)]) if dates else values


def as_float64(values: Values) -> Array:
    """Convert to 64 bits. Older NumPy's `np.float64` would turn a single row into a scalar."""
    return np.asarray(values, dtype=float)


def date_parts(dates: pd.DataFrame | pd.Series | ExtensionArray) -> Array:
    """Turn each date into a trend, a season, and its place in the month, the week and the day."""
    # NumPy's dates, since pandas takes a millisecond for each column however short it is.
    written, day = dates.to_numpy().reshape(len(dates), -1), np.timedelta64(1, "D")
    is_never = written.astype("M8[Y]") >= np.datetime64("9000")  # as databases write it
    moments = np.where(is_never, np.datetime64("NaT", "s"), written)
    days, midnight = (moments - np.datetime64("1970-01-01")) / day, moments.astype("M8[D]")
    season = ((midnight - moments.astype("M8[Y]")) / day + 1) * (2 * np.pi / 365.25)
    of_month = (midnight - moments.astype("M8[M]")) / day + 1
    of_week = (midnight - np.datetime64("1970-01-05")) / day % 7  # that was a Monday
    parts = days, np.sin(season), np.cos(season), of_month, of_week, days % 1
    return np.stack(parts, axis=2).reshape(len(dates), -1)
