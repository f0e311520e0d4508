"""Lining up the dimensions of several tensors, as broadcasting, joining and batched products do."""

from collections.abc import Sequence

from rnnguard.algebra.axes import Axis, Dim, Layout, size_of, sole
from rnnguard.algebra.events import Alignment
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import BatchHit, Misaligned, Reported
from rnnguard.algebra.ops.registry import Context
from rnnguard.algebra.values import Value


def _weight(dim: Dim) -> tuple[bool, bool, int, bool]:
    """Of dimensions that line up, the one that we know most about stands for all."""
    strength = max(axis.track.claim.strength if axis.track.claim else 0 for axis in dim)
    through_layer = any(axis.used_as or (axis.piece and axis.piece.mimics) for axis in dim)
    return size_of(dim) != 1, through_layer, strength, len(dim) > 1


def best(dims: Sequence[Dim]) -> Dim:
    return dims[0] if all(dim is dims[0] for dim in dims) else max(dims, key=_weight)


def broadcast(layouts: Sequence[Layout]) -> Layout:
    rank = max(map(len, layouts), default=0)
    return tuple(best([dims[at] for dims in layouts if len(dims) >= -at]) for at in range(-rank, 0))


def misaligned(context: Context, left: Value, right: Value, pairs: Sequence[tuple[Dim, Dim]]) -> list[Mark]:
    """A suspicion, if any pair of dimensions lines a batch axis up with a time axis."""
    for pair in pairs:
        a, b = sole(pair[0]), sole(pair[1])
        if not a or not b or a.track is b.track:
            continue
        if (a.piece or b.piece) and context.judge(Alignment(context.site, left, right, (a, b))):
            return [Reported(context.site)]
        for batch, time, holder in ((a, b, right), (b, a, left)):
            if batch.role is Role.BATCH and time.used_as is Role.TIME and not time.evidence(Role.BATCH):
                cause = _cause(batch, time, holder)
                claim = batch.evidence(Role.BATCH)
                if cause or (claim and claim.holds_anywhere):
                    return [Misaligned(context.site, left.dims, right.dims, batch, cause)]
    return []


def _cause(batch: Axis, time: Axis, holder: Value) -> BatchHit | None:
    hits = (hit for hit in holder.all(BatchHit) if hit.hit.track is batch.track and hit.spared.track is time.track)
    return next(hits, None)
