"""Which samples an axis holds, and in what order. It is known only for a random draw, and through sorting it."""

from __future__ import annotations

from typing import NamedTuple

from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size


class Draw(NamedTuple):
    """One batch of samples that were chosen at random. Those of another draw are unrelated to them."""

    serial: int
    start: Size = 0  # in a permutation that is cut into batches


@record
class Sort:
    """One call of `sort` or `argsort`."""

    site: Site
    moves_rows: bool = True  # false if the rows were in order already, or may have been
    is_for_packing: bool = False


class Order(NamedTuple):
    draw: Draw
    sort: Sort | None = None
    times: int = 0  # that the rows were put through `sort`, less the times that this was undone
    may_be_sorted: bool = False  # as they were drawn

    def through(self, sort: Sort, times: int) -> Order | None:
        if self.sort not in (None, sort):
            return None  # two sorts by the same lengths may or may not agree
        total = self.times + times
        return self._replace(sort=sort if total else None, times=total)


def sort_between(a: Order | None, b: Order | None) -> Sort | None:
    """The sort that certainly leaves the same samples in two different orders."""
    if not a or not b or a.draw != b.draw or a.times == b.times or a.may_be_sorted or b.may_be_sorted:
        return None
    sort = a.sort or b.sort
    return sort if sort and sort.moves_rows and b.sort in (None, sort) else None
