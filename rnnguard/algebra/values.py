"""A tensor as the algebra sees it: axes and marks, and no data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from rnnguard.algebra.axes import Layout, fresh, serials, size_of
from rnnguard.algebra.mark_base import Change, Mark, Marks, after, merged
from rnnguard.algebra.origins import Origin
from rnnguard.algebra.sizes import Size

M = TypeVar("M", bound=Mark)


class Unfollowable(Exception):
    """An operation's effect on the axes cannot be told, so its result is unknown."""


class Value:
    """`layout` is `None` when not even the rank is known; reading `dims` or `shape` then gives up on the operation."""

    __slots__ = ("device", "dtype", "is_constant", "layout", "marks", "origin", "serial")

    def __init__(
        self,
        layout: Iterable | None,
        marks: Marks | None = None,
        origin: Origin | None = None,
        dtype: str | None = None,
        device: str | None = None,
    ) -> None:
        self.layout: Layout | None = None if layout is None else tuple(layout)
        self.marks: Marks = marks or {}
        self.origin = origin  # what made these numbers
        self.dtype = dtype  # as in "float32"
        self.device = device
        self.is_constant = False  # known to have no gradient
        self.serial = next(serials)

    @classmethod
    def of_shape(cls, shape: Iterable[Size], marks: Marks | None = None) -> Value:
        return cls(map(fresh, shape), marks)

    @property
    def dims(self) -> Layout:
        if self.layout is None:
            raise Unfollowable
        return self.layout

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(map(size_of, self.dims))

    @property
    def rank(self) -> int:
        return len(self.dims)

    def view(self, dims: Iterable | None, change: Change = Change.NONE) -> Value:
        """The same numbers, or some of them, along other axes."""
        marks = after(self.marks, change) if change else self.marks
        return Value(dims, marks, self.origin, self.dtype, self.device)

    def marked(self, *marks: Mark) -> Value:
        return Value(self.layout, self.marks | {mark.key: mark for mark in marks}, self.origin, self.dtype, self.device)

    def made_by(self, origin: Origin | None) -> Value:
        return Value(self.layout, self.marks, origin, self.dtype, self.device)

    def all(self, kind: type[M]) -> list[M]:
        """Its marks of one kind, earliest first."""
        marks = [mark for mark in self.marks.values() if type(mark) is kind]
        return sorted(marks, key=lambda mark: mark.serial) if len(marks) > 1 else marks

    def has(self, kind: type[Mark]) -> bool:
        return kind in map(type, self.marks.values())


@dataclass(frozen=True)
class Packed:
    """A `PackedSequence`."""

    data: Value
    batch_size: Size


@dataclass(frozen=True)
class Other:
    """Certainly not a tensor."""

    type_name: str


def values_in(*items: object) -> Iterator[Value]:
    for item in items:
        if isinstance(item, Value):
            yield item
        elif isinstance(item, Packed):
            yield item.data
        elif isinstance(item, (tuple, list)) and item:
            yield from values_in(*item)


def derive(dims: Iterable | None, *sources: object, change: Change = Change.NONE) -> Value:
    """A value computed from `sources`, whose marks it inherits."""
    marks = merged([value.marks for value in values_in(*sources)])
    return Value(dims, after(marks, change) if change else marks)
