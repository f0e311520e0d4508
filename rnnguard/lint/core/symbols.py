"""Symbols for the sizes that the source does not spell out."""

import re

from rnnguard.algebra.axes import Axis, Dim, Layout, Track, serials, size_of
from rnnguard.algebra.sizes import Formula, Size, symbol

_SUFFIX = re.compile(r"\0\d+\0")
_RANDOM = "offset\0"


def new_symbol(name: str = "?") -> Formula:
    """Unlike every other symbol, even one of the same name."""
    return symbol(f"{name or '?'}\0{next(serials)}\0")


def random_symbol() -> Formula:
    return new_symbol(_RANDOM[:-1])


def is_random(size: Size) -> bool:
    return any(name.startswith(_RANDOM) for name in symbols_in(size))


def symbols_in(size: Size) -> set[str]:
    return {name for names, _ in size.terms for name in names} if isinstance(size, Formula) else set()


def readable(text: str) -> str:
    return _SUFFIX.sub("", text)


def new_dim(size: Size = None) -> Dim:
    return (Axis(Track(), new_symbol() if size is None else size),)


def without_products(dims: Layout) -> Layout:
    """How data was put together says nothing about what its axes mean."""
    return tuple(dim if len(dim) == 1 else new_dim(size_of(dim)) for dim in dims)


def leading_axis(size: Size) -> Axis:
    """It counts as older than the axes of the samples, which the linter had to make first."""
    track = Track()
    track.serial = -track.serial
    return Axis(track, size)


def with_symbols(dims: Layout) -> Layout:
    """A symbol, unlike `None`, is equal to itself when it turns up again."""
    if all(axis.size is not None for dim in dims for axis in dim):
        return dims
    return tuple(tuple(a._replace(size=new_symbol()) if a.size is None else a for a in dim) for dim in dims)
