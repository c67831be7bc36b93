"""Deciding the notation of a file's numbers and dates when it is read in batches.

One cell anywhere can decide it, such as 31/01 among dates like 01/02. So for each column, the first
batch that shows each combination of traits is kept, and those few are typed together.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import combinations, islice

from tuner.tables.columns.cells import Cells
from tuner.tables.columns.dates import are_durations, has_short_year, is_dotted
from tuner.tables.columns.inference import (
    PLAIN,
    Column,
    UnreadableCellsError,
    are_flags,
    differ,
    has_fractions,
    notations,
    parse,
    read_plainly,
)
from tuner.tables.options import Kind


def survey(
    batches: Callable[[], Iterable[list[Cells]]],
    kinds: Mapping[str, Kind],
    is_plain: bool,
    type_together: Callable[[list[Cells]], list[Column]],
) -> list[Column]:
    """Return each column with the whole file's notation and notes, but only some of its values."""
    # Parsing is slow, so a batch that is written plainly gets only a glance, until its column
    # proves to be written otherwise. The first batch mostly shows that.
    parsed: set[str] = set()
    most: int | None = 1
    while True:
        kept: dict[str, dict[Hashable, Cells]] = {}
        glanced: set[str] = set()
        for batch in islice(batches(), most):
            for cells in batch:
                kind = kinds[cells.name]
                plain = None if cells.name in parsed else read_plainly(cells, kind, is_plain)
                glanced |= {cells.name} if plain else set()
                traits = _plain_traits(plain) if plain else _traits(cells, kind)
                kept.setdefault(cells.name, {}).setdefault(traits, cells.without_caches())
        try:
            columns = type_together([Cells.joined(list(each.values())) for each in kept.values()])
        except UnreadableCellsError as error:
            unsure = glanced.intersection(error.columns)
            if not (unsure or most):
                raise
        else:
            unsure = glanced.intersection(each.name for each in columns if each.written_as != PLAIN)
            if not (unsure or most):
                return columns
        parsed, most = parsed | unsure, None


def _plain_traits(column: Column) -> Hashable:
    if column.kind == "number":
        return PLAIN, has_fractions(column.values)
    return PLAIN, column.zoned_surplus > 0, column.zoned_surplus < 0


def _traits(cells: Cells, kind: Kind) -> Hashable:
    """Return all the facts about a batch of cells on which the notation of their column depends."""
    plain, texts = read_plainly(cells, kind, True), cells.values
    parses = [parse(cells, kind, notation) for notation in notations(kind)]
    traits = [
        not len(texts),
        plain and _plain_traits(plain),
        *(each.notna().all() for each in parses),
        *(differ(one, other).any() for one, other in combinations(parses, 2)),
    ]
    if kind == "number":
        return *traits, are_durations(texts), are_flags(cells)
    return *traits, is_dotted(texts).all(), has_short_year(texts).any()
