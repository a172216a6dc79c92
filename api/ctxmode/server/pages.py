"""Pagination. A cursor names the last item seen, so that additions do not shift a page."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query

from ctxmode_memory.errors import NotFoundError

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Page(Generic[_Item]):
    """`next` is the `after` of the following page, or null on the last."""

    items: list[_Item]
    next: str | None


@dataclass(frozen=True)
class Cursor:
    after: str | None
    limit: int

    def first(self, rest: Sequence[_Item], key: Callable[[_Item], str]) -> Page[_Item]:
        """Of the items that follow the cursor."""
        return Page(list(rest[: self.limit]), key(rest[self.limit - 1]) if len(rest) > self.limit else None)

    def page(self, items: Sequence[_Item], key: Callable[[_Item], str]) -> Page[_Item]:
        keys = [None, *map(key, items)]
        if self.after not in keys:
            raise NotFoundError("The item that `after` names is no longer in this list. Start from the first page.")
        return self.first(items[keys.index(self.after) :], key)

    def sorted_page(self, items: Sequence[_Item], key: Callable[[_Item], str]) -> Page[_Item]:
        """Of items sorted by their key, where the cursor outlives its item."""
        return self.first(items[bisect_right(items, self.after or "", key=key) :], key)


async def _cursor(after: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Cursor:
    return Cursor(after, limit)


Paging = Annotated[Cursor, Depends(_cursor)]
