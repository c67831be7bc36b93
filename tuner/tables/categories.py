"""Matching words to the categories that a model knows, however they are spelled."""

from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from tuner.engine.arrays import Indices
from tuner.tables.columns.cells import Cells
from tuner.tables.spelling import FLAGS, fold, tidy, unescaped


class KnownCategories:
    """The categories of one training column, with the means to find them in other spellings."""

    def __init__(self, known: list[str]) -> None:
        self.codes = {category: code for code, category in enumerate(dict.fromkeys(known))}

    @cached_property
    def _by_word(self) -> dict[str, str]:
        by_word = {_word(category): category for category in self.codes}
        by_flag = {FLAGS.get(word): category for word, category in by_word.items()}
        if by_flag.keys() == {0, 1} and len(self.codes) == 2:  # True is also written 1, and yes
            return {word: by_flag[flag] for word, flag in FLAGS.items()}
        return by_word

    @cached_property
    def _by_tidy_text(self) -> dict[str, str]:
        """The categories by their tidy text, since a model's classes may differ in case alone."""
        return {tidy(category): category for category in self.codes}

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(list(self.codes), dtype="str"))

    def spelling(self, text: str) -> str:
        """Return the known category that a text stands for, or the text itself if there is none."""
        if text in self.codes:
            return text
        return self._by_tidy_text.get(tidy(text)) or self._by_word.get(_word(text), text)

    def codes_of(self, cells: Cells) -> tuple[Indices, list[str]]:
        """Return each row's category code, and the words that were not seen in training.

        A missing value has the code -1. The unseen words are numbered after the known categories.
        """
        cells.is_na_a_word = "NA" in self.codes
        places, texts = cells.distinct()
        codes, unseen = [], dict[str, int]()
        for word in map(cells.word, texts):
            code = -1 if word is None else self.codes.get(self.spelling(word))
            if code is None:
                code = unseen.setdefault(str(word), len(self.codes) + len(unseen))
            codes.append(code)
        return np.array(codes)[places], list(unseen)

    def categorical(self, codes: Indices, unseen: list[str]) -> ExtensionArray:
        """Turn the result of `codes_of` into a pandas categorical."""
        dtype = pd.CategoricalDtype([*self.codes, *unseen]) if unseen else self._dtype
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def _word(text: str) -> str:
    # pandas reads a column of codes such as 007 as numbers, and they must still match.
    word = fold(unescaped(text)).removesuffix(".")
    digits = word.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdigit() else word
