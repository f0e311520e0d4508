"""Symbols for the sizes that the source does not spell out."""

from dataclasses import replace

from rnnguard.algebra.axes import Axis, Dim, Layout, Track, assert_role, peers_of, serials, size_of
from rnnguard.algebra.mark_base import Marks
from rnnguard.algebra.sizes import Formula, Size, Symbol, symbol
from rnnguard.algebra.values import Value


def new_symbol(name: str = "?") -> Formula:
    """Unlike every other symbol, even one of the same name."""
    return symbol(name or "?", next(serials))


def random_symbol() -> Formula:
    return symbol("offset", next(serials), is_random=True)


def symbols_in(size: Size) -> set[Symbol]:
    return {each for symbols, _ in size for each in symbols} if isinstance(size, Formula) else set()


def new_dim(size: Size = None) -> Dim:
    return (Axis(Track(), new_symbol() if size is None else size),)


def without_products(dims: Layout) -> Layout:
    """How data was put together says nothing about what its axes mean."""
    return tuple(dim if len(dim) == 1 else new_dim(size_of(dim)) for dim in dims)


def leading_axis(size: Size) -> Axis:
    """The axis along which samples are stacked, whose own axes the linter had to make first."""
    track = Track()
    track.encloses_older = True
    return Axis(track, size)


def with_rows(rows: Axis | None, dims: list[Dim], marks: Marks | None) -> Value:
    """A tensor whose first axis may be known already. What is known of that holds against the new axes too."""
    value = Value([(rows,), *dims[1:]] if rows else dims, marks)
    if rows and (claim := rows.track.claim):
        assert_role(rows, replace(claim, peers=peers_of(value.dims)))
    return value


def with_symbols(dims: Layout) -> Layout:
    """A symbol, unlike `None`, is equal to itself when it turns up again."""
    if None not in [axis.size for dim in dims for axis in dim]:
        return dims
    return tuple(tuple(a._replace(size=new_symbol()) if a.size is None else a for a in dim) for dim in dims)
