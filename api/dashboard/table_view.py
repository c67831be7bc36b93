"""Which rows of a table a page shows. It is all in the address, so that Back restores it."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self
from urllib.parse import urlencode

from fastapi import Depends


@dataclass(frozen=True)
class TableView:
    """The order, the filters and the page number of a table on a dashboard page."""

    sort: str
    descending: bool
    page: int
    path: str = ""
    filters: dict[str, str] = field(default_factory=dict)
    rising: tuple[str, ...] = ()
    """The keys that a first click sorts in ascending order."""

    def of(
        self, path: str, sort_keys: tuple[str, ...], rising: tuple[str, ...] = (), /, **filters: str
    ) -> Self:
        """Fit the view to the page at `path`, whose default order is the first of `sort_keys`."""
        sort = self.sort if self.sort in sort_keys else sort_keys[0]
        given = {name: value for name, value in filters.items() if value}
        return replace(self, sort=sort, path=path, filters=given, rising=rising)

    @property
    def is_newest_first(self) -> bool:
        return (self.sort, self.descending, self.page) == ("number", True, 1)

    def sorted_by(self, key: str) -> str:
        """Return the address of the first page in this order, reversed if it is the present one."""
        descending = not self.descending if key == self.sort else key not in self.rising
        return replace(self, sort=key, descending=descending).on_page(1)

    def on_page(self, page: int) -> str:
        query = self.filters | {"sort": self.sort, "descending": self.descending, "page": page}
        return f"{self.path}?{urlencode(query)}"


async def _view(sort: str = "", descending: bool = True, page: int = 1) -> TableView:
    return TableView(sort, descending, min(max(page, 1), 10**6))


View = Annotated[TableView, Depends(_view)]
