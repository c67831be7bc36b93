"""When two texts are the same word, and which words mean "no value"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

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
UNCALCULATED = "(formula without a value)"
"""Stands in for such a cell of a workbook, which is a fault only if its column is needed."""
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


def tidy(text: str) -> str:
    """Without the differences that nobody sees: stray spaces, NULs and how accents are stored."""
    if text.isascii() and text.isidentifier():  # as most names are, and quicker to see
        return text
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def fold(text: str) -> str:
    """Without letter case and character width, too."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def unescaped(text: str) -> str:
    """Decode the escapes with which a workbook stores control characters, such as `_x000D_`."""

    def decoded(escapes: re.Match[str]) -> str:
        units = bytes.fromhex(escapes[0].replace("_x", "").replace("_", ""))
        return units.decode("utf-16-be", errors="replace")

    return _ESCAPES.sub(decoded, text) if "_x" in text else text


def distinct_names(names: list[str]) -> list[str]:
    """A name that comes again gets `.1`, `.2` and so on, as it does in `pandas.read_csv`."""
    if len(taken := set(names)) == len(names):
        return names
    repeats, distinct = Counter[str](), []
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
    return match_columns([name], columns).get(name)


def match_columns(names: Collection[str], columns: Iterable[str]) -> dict[str, str]:
    """`match_column` for those of the names that have a match."""
    unmatched, columns, found = list(names), list(columns), dict[str, str]()
    if len(given := set(columns)) == len(columns) and given.issuperset(unmatched):
        return dict(zip(unmatched, unmatched, strict=True))
    for key in (str, fold, lambda text: re.sub(r"[\s_.-]", "", fold(unescaped(text)))):
        keys = list(map(key, columns))
        by_key = dict(zip(keys, columns, strict=True))
        if len(by_key) < len(keys):
            by_key = {each: by_key[each] for each, count in Counter(keys).items() if count == 1}
        found |= {name: by_key[each] for name in unmatched if (each := key(name)) in by_key}
        if not (unmatched := [name for name in unmatched if name not in found]):
            break
    return {name: found[name] for name in names if name in found}


def find_column(name: str, columns: Iterable[str], role: str = "column") -> str:
    columns = list(columns)
    match = match_column(name, columns)
    if match is None:
        raise unknown_name(role, name, columns)
    return match
