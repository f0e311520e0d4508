"""How marks travel with a tensor: which operations drop them, and how two tensors' marks are joined."""

from collections.abc import Hashable, Iterable
from dataclasses import field
from enum import IntFlag, auto
from typing import ClassVar

from rnnguard.algebra.axes import serials
from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site


class Change(IntFlag):
    """The kinds of operation that make a mark untrue."""

    NONE = 0
    UNKNOWN = auto()
    DETACH = auto()
    SELECT = auto()  # any index, split or reduction
    PERMUTE = auto()
    JOIN = auto()
    LAYER = auto()
    PACK = auto()
    LOSS = auto()
    MIX = auto()  # arithmetic with another tensor
    PRODUCT = auto()  # of matrices


@record
class Mark:
    site: Site
    serial: int = field(default_factory=serials.__next__, init=False)
    lost_by: ClassVar[Change] = Change.UNKNOWN | Change.DETACH

    @property
    def key(self) -> Hashable:
        return type(self).__name__, self.site


Marks = dict[Hashable, Mark]  # shared between values, so never changed in place


def merged(groups: Iterable[Marks]) -> Marks:
    """All the marks; of two with one key, the later."""
    result: Marks = {}
    for marks in groups:
        if not result:
            result = marks
        elif marks and marks is not result:
            later = {key: mark for key, mark in marks.items() if key not in result or result[key].serial < mark.serial}
            result = result | later if later else result
    return result


def after(marks: Marks, change: Change) -> Marks:
    if not marks:
        return marks
    overlaps = int(change).__and__  # a Flag's own `&` is twenty times slower
    return {key: mark for key, mark in marks.items() if not overlaps(mark.lost_by)}
