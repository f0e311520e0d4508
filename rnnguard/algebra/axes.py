"""Axes: their identity, their role, and the evidence for that role."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from rnnguard.algebra.evidence.claims import Claim, Reach, Role, Strength, resolve
from rnnguard.algebra.orders import Order
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, is_many, product, show

serials = count()

MAX_PEERS = 64  # an axis that lives through a whole training run meets new ones at every step


class Track:
    """The identity of an axis. It outlives slicing and resizing, and evidence found later reaches every holder."""

    __slots__ = ("added_at", "claim", "claims", "counts", "encloses_older", "padded_from", "padding", "serial")

    def __init__(self) -> None:
        self.claims: list[Claim] = []  # only `assert_role` adds to them
        self.claim: Claim | None = None  # what they resolve to
        self.serial = next(serials)
        self.encloses_older = False  # it was put in front of axes that were made before it, as by stacking samples
        self.counts = False  # `arange` made it
        self.added_at: Site | None = None  # as an axis of size 1, by `unsqueeze` or `None`
        self.padded_from: Axis | None = None  # `pad_sequence` made it, from the first axis of this part and its like
        self.padding: tuple[Size, Size] | None = None  # its sizes before and after it was last padded


class Window(NamedTuple):
    """Where a slice starts in the tensor that it was cut from."""

    base: int
    start: Size
    site: Site
    row_axes: frozenset[int] = frozenset()  # what each entry holds, if the slice takes a tensor's rows


@dataclass(frozen=True, eq=False, slots=True)
class Cut:
    """A reshape that cut axes into pieces. Joining the pieces again in order gives `original` back."""

    original: tuple[Axis, ...]
    sizes: tuple[Size, ...]
    site: Site
    before: Layout
    after: tuple[Size, ...]
    computed: bool  # the new sizes were written as arithmetic, as in a deliberate regrouping


class Piece(NamedTuple):
    cut: Cut
    position: int
    mimics: Axis | None  # the original axis whose size this piece has, but not its entries


class Axis(NamedTuple):
    track: Track
    size: Size
    used_as: Role | None = None  # by the last layer; an assumption, and so never evidence against a layer
    window: Window | None = None
    piece: Piece | None = None
    ragged: tuple[Axis, ...] = ()  # packed or masked rows, which run through these axes in this order
    order: Order | None = None  # of the samples along it; any other choice of entries loses it

    @property
    def role(self) -> Role | None:
        claim = self.track.claim
        return self.used_as or (claim.role if claim else None)

    def evidence(self, role: Role, at_least: Strength = Strength.HINT) -> Claim | None:
        claim = self.track.claim
        return claim if claim and claim.role is role and claim.strength >= at_least else None

    def is_shown_as(self, role: Role) -> bool:
        is_borne_out = any(each.role is role and each.kind.reach is Reach.LAYER for each in self.track.claims)
        return is_borne_out or self.evidence(role, Strength.USAGE) is not None

    def resized(self, size: Size, window: Window | None = None) -> Axis:
        return Axis(self.track, size, self.used_as, window, self.piece)

    def came_before(self, other: Axis) -> bool:
        """In the tensor where both were first seen."""
        if self.track.serial > other.track.serial:
            return self.track.encloses_older
        return self.track is not other.track and not other.track.encloses_older

    def ancestry(self) -> Iterator[int]:
        """The serials of this axis and of those that it was cut from."""
        yield self.track.serial
        if self.piece:
            yield from (axis.track.serial for axis in self.piece.cut.original)


Dim = tuple[Axis, ...]  # one dimension of a tensor: an ordered product, so batch*time differs from time*batch
Layout = tuple[Dim, ...]


def fresh(size: Size, used_as: Role | None = None) -> Dim:
    return (Axis(Track(), size, used_as),)


def added(site: Site) -> Dim:
    dim = fresh(1)
    dim[0].track.added_at = site
    return dim


def size_of(dim: Dim) -> Size:
    return dim[0].size if len(dim) == 1 else product([axis.size for axis in dim])


def resized(dim: Dim, size: Size, window: Window | None = None) -> Dim:
    """Part of a dimension. Part of a product has no known structure."""
    return (dim[0].resized(size, window),) if len(dim) == 1 else fresh(size)


def unsliced(dim: Dim) -> Dim:
    return tuple(axis._replace(window=None, order=None) for axis in dim)


def factors(dims: Iterable[Dim]) -> list[Axis]:
    """The axes in memory order, without those of size 1."""
    return [axis for dim in dims for axis in dim if is_many(axis.size)]


def sole(dim: Dim) -> Axis | None:
    """The dimension's one axis, unless it is a product or has size 1."""
    return dim[0] if len(dim) == 1 and is_many(dim[0].size) else None


def order_of(dim: Dim) -> Order | None:
    return dim[0].order if len(dim) == 1 else None


def in_order(dim: Dim, order: Order | None) -> Dim:
    return (dim[0]._replace(order=order),) if len(dim) == 1 else dim


def holds(dims: Iterable[Dim], axis: Axis) -> bool:
    return any(axis.track is inner.track for dim in dims for outer in dim for inner in (outer, *outer.ragged))


def peers_of(dims: Iterable[Dim]) -> frozenset[int]:
    return frozenset(axis.track.serial for dim in dims for axis in dim)


def assert_role(axis: Axis, claim: Claim) -> None:
    """Record evidence. An axis keeps one claim for each kind, role and place, so a loop adds nothing but peers."""
    claims = axis.track.claims
    if axis.used_as:  # a layer has had its turn with the axis, and the next may see it otherwise
        claims[:] = [c for c in claims if c.role is claim.role or c.strength != claim.strength or c.holds_anywhere]
    key = claim.kind, claim.role, claim.site
    at = next((at for at, each in enumerate(claims) if (each.kind, each.role, each.site) == key), None)
    if at is None:
        claims.append(claim)
    elif len(claims[at].peers) < MAX_PEERS:
        claims[at] = replace(claims[at], peers=claims[at].peers | claim.peers)
    axis.track.claim = resolve(claims)


def claimed(size: Size, claim: Claim, used_as: Role | None = None) -> Dim:
    """A new dimension, with evidence."""
    dim = fresh(size, used_as)
    assert_role(dim[0], claim)
    return dim


def role_name(dim: Dim) -> str | None:
    axes = dim[0].ragged or dim
    return "*".join(axis.role or "?" for axis in axes) if any(axis.role for axis in axes) else None


def show_layout(dims: Layout) -> str:
    """As in `(batch=32, time=50, 7)`."""
    names = [(role_name(dim), show(size_of(dim))) for dim in dims]
    return f"({', '.join(f'{name}={size}' if name else size for name, size in names)})"


def is_part_of_features(axis: Axis) -> bool:
    """One of the parts into which only the features were cut, as heads are."""
    return axis.piece is not None and [each.used_as for each in axis.piece.cut.original] == [Role.FEATURE]
