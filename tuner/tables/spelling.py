"""When two texts are the same word, and which words mean "no value"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from tuner.errors import unknown_name

MISSING_ANYWHERE = frozenset(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "nat", "\\n", "#n/a"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # a spreadsheet's errors
)
MISSING_AMONG_NUMBERS = frozenset(
    {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "none", "nil", "n.a.", "n.a"}
    | {"missing", "unknown"}
)
"""In a column of words, these may be answers in their own right."""
FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n"], 0.0),
}
"""The ways to write yes and no."""


def tidy(text: str) -> str:
    """Without the differences that nobody sees: stray spaces, NULs and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def fold(text: str) -> str:
    """Without letter case and character width, too."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def distinct_names(names: list[str]) -> list[str]:
    """A name that comes again gets `.1`, `.2` and so on, as it does in `pandas.read_csv`."""
    taken, repeats, distinct = set(names), Counter[str](), []
    for name in names:
        given = name
        while repeats[name] and given in taken:
            given = f"{name}.{repeats[name]}"
            repeats[name] += given in taken
        repeats[name] += 1
        taken.add(given)
        distinct.append(given)
    return distinct


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that a user means: `Body Mass` finds `body_mass` unless another is nearer."""
    columns = list(columns)
    for key in (str, fold, lambda text: re.sub(r"[\s_.-]", "", fold(text))):
        matches = [column for column in columns if key(column) == key(name)]
        if len(matches) == 1:
            return matches[0]
    return None


def find_column(name: str, columns: Iterable[str], role: str = "column") -> str:
    columns = list(columns)
    match = match_column(name, columns)
    if match is None:
        raise unknown_name(role, name, columns)
    return match
