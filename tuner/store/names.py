"""Searching and sorting by name, which is done here because the databases do not do it alike."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice
from typing import TypeAlias

import sqlalchemy as sa

Query: TypeAlias = "sa.Select[int, str]"

_SPELT_OUT = {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i"}
_MARKED_LETTER = re.compile(r"LATIN SMALL LETTER (\w) WITH ")
_AN_ID = re.compile(r"(?:#|run|table)?([0-9]{1,10})")


def ids_by_name(
    connection: sa.Connection,
    rows: Query,
    in_name: str | None,
    skip: int,
    limit: int | None,
    *,
    or_id: bool = False,
    descending_names: bool | None = None,
) -> list[int]:
    """Return a page of the ids of those `rows`, each an id and a name, whose name holds a text.

    With `or_id`, a text that is a number also finds the row with that id. The rows keep their order
    unless `descending_names` says which way to sort them by name.
    """
    wanted = folded(in_name or "")
    if not wanted and descending_names is None:
        return list(connection.scalars(rows.offset(skip).limit(limit)))
    number = _AN_ID.fullmatch(wanted) if or_id else None
    named = [(row_id, folded(name)) for row_id, name in connection.execute(rows)]
    if descending_names is not None:
        named.sort(key=lambda row: row[1], reverse=descending_names)
    found = (
        row_id for row_id, name in named if wanted in name or (number and row_id == int(number[1]))
    )
    return list(islice(found, skip, limit and skip + limit))


def folded(name: str) -> str:
    """Return a name without its case, accents and spaces, so that "Łódź" becomes "lodz"."""
    return "".join(map(_plain_letter, unicodedata.normalize("NFKD", name).casefold()))


@lru_cache(4096)
def _plain_letter(letter: str) -> str:
    if letter.isspace() or unicodedata.combining(letter):
        return ""
    # Unicode does not split a stroke or a hook from its letter, but the letter's name tells.
    marked = _MARKED_LETTER.match(unicodedata.name(letter, ""))
    return marked[1].lower() if marked else _SPELT_OUT.get(letter, letter)
