"""Normalising texts and column names, and the words that stand for a missing value."""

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
"""These mark a missing number or date. In a column of words they may be real answers."""
FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n"], 0.0),
}
"""The ways to write yes and no, each with its number."""
UNCALCULATED = "(formula without a value)"
"""The text for a workbook's formula that has no saved value. It is refused in a needed column."""
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


def tidy(text: str) -> str:
    """Remove the differences that nobody sees: stray spaces, NULs and how accents are stored."""
    if text.isascii() and text.isidentifier():  # as most names are, and quicker to see
        return text
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def fold(text: str) -> str:
    """Tidy a text, and also remove the differences of letter case and character width."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def unescaped(text: str) -> str:
    """Decode the escapes with which a workbook stores control characters, such as `_x000D_`."""

    def decoded(escapes: re.Match[str]) -> str:
        units = bytes.fromhex(escapes[0].replace("_x", "").replace("_", ""))
        return units.decode("utf-16-be", errors="replace")

    return _ESCAPES.sub(decoded, text) if "_x" in text else text


def distinct_names(names: list[str]) -> list[str]:
    """Add `.1`, `.2` and so on to a name that repeats, as `pandas.read_csv` does."""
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
    """Return the column that a name means, or None. `Body Mass` finds `body_mass`, for example."""
    return match_columns([name], columns).get(name)


def match_columns(names: Collection[str], columns: Iterable[str]) -> dict[str, str]:
    """Map each name to the column that it means, leaving out the names that match none."""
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
    """Return the column that a name means, or raise an `InputError` that suggests a near one."""
    columns = list(columns)
    match = match_column(name, columns)
    if match is None:
        raise unknown_name(role, name, columns)
    return match
