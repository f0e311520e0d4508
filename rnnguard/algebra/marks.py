"""What travels with a tensor besides its axes: the layers it came through, and suspicions not yet confirmed.

A suspicion is reported only where it does harm. Each tensor keeps one mark per kind and site, so loops add nothing.
"""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum, auto
from typing import Literal

from rnnguard.algebra.axes import Axis, Dim, Layout
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.grids import Grid
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.orders import Sort
from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value


@record
class Reported(Mark):
    """Something upstream has been reported, so whatever looks wrong from here on is its consequence."""

    lost_by = Change.NONE


@record
class AssumedRank(Mark):
    """The linter gave it the usual rank for its use, and another might be valid too."""

    lost_by = Change.NONE


@record
class Tokens(Mark):
    """Looked up from token ids, or one-hot encoded."""

    are_as_cut: bool = False  # the ids were a slice of some data, and not changed since
    lost_by = Change.UNKNOWN


@record
class Drawn(Mark):
    """Looked up from a Python number that was read off a layer's result."""

    source: int  # the serial of that `Pass`
    lost_by = Change.UNKNOWN | Change.LAYER


@record
class Sampled(Mark):
    """A corner of the values that went into the model, along two axes, to compare with the targets."""

    axes: tuple[Axis, Axis]
    grids: list[Grid]  # one for each of the first few features
    ragged_along: int | None = None  # of these two, the axis whose lines end in padding of different lengths
    lost_by = Change.UNKNOWN | Change.LAYER


class Start(Enum):
    """The state with which a layer call began."""

    BLANK = auto()  # none, or one made on the spot
    GIVEN = auto()
    CARRIED = auto()  # from an earlier call of the same layer


@record
class Pass(Mark):
    """One call of a recurrent layer: which axis it took for time, and which for the batch."""

    layer: Layer
    input: Value  # with only the marks that say where its entries came from
    time: Dim
    batch: Dim
    start: Start
    history: History
    walked_at: Site | None = None  # `time` is the axis that a loop walks there, one call for each entry

    lost_by = Change.NONE

    @property
    def key(self) -> Hashable:
        return "Pass", self.site, self.layer.identity

    @property
    def layout(self) -> Layout:
        return self.input.layout or ()

    @property
    def carried(self) -> bool:
        return self.start is Start.CARRIED

    @property
    def shows_layout(self) -> bool:
        """Whether any evidence bears out what the layer took for time and for the batch."""
        taken = ((self.time, Role.TIME), (self.batch, Role.BATCH))
        return any(axis.is_shown_as(role) for dim, role in taken for axis in dim)


@record
class Pick(Mark):
    """One entry taken from an axis."""

    axis: Axis
    index: Size
    layout: Layout
    lost_by = Change.UNKNOWN | Change.JOIN


@record
class Pooled(Mark):
    """A sum, mean or the like over one axis."""

    axis: Axis
    lost_by = Change.UNKNOWN | Change.JOIN | Change.LAYER


@record
class Attached(Mark):
    """Still in the autograd graph of a layer call."""

    layer: Layer
    freed_at: Site | None = None


@record
class Stale(Mark):
    """Came from a layer whose state belongs to a graph that `backward()` has been through."""

    layer: Layer
    freed_at: Site


@record
class BothWays(Mark):
    """The whole output of a bidirectional layer: each step has seen the later ones."""

    source: Pass
    lost_by = Change.UNKNOWN | Change.DETACH | Change.SELECT


@record
class LastStep(Mark):
    """The last step of a bidirectional output, both directions included."""

    source: Pass
    lost_by = Change.UNKNOWN | Change.DETACH | Change.SELECT


@record
class OneWay(Mark):
    """The whole output of a layer that reads forwards: its first step has seen nothing else."""

    source: Pass

    lost_by = Change.UNKNOWN | Change.DETACH | Change.SELECT


@record
class FirstStep(Mark):
    """The first step of such an output, and nothing besides."""

    source: Pass
    layout: Layout

    lost_by = Change.UNKNOWN | Change.DETACH | Change.JOIN | Change.MIX | Change.LAYER


@record
class Exchanged(Mark):
    """A reshape gave a tensor its own sizes in another order, and has not been undone."""

    piece: Axis
    sizes: tuple[Size, ...]  # of the result

    lost_by = Change.UNKNOWN | Change.LOSS


@record
class BatchHit(Mark):
    """An operation ran over a layer's batch axis while its time or layers axis was there to be hit instead."""

    action: Literal["index", "pooling", "softmax", "lookup", "flip", "shift"]
    hit: Axis
    spared: Axis
    layout: Layout
    index: Size = None


@record
class Folded(Mark):
    """A reshape joined a final state's layers with its batch."""

    before: Layout
    layers: Axis

    lost_by = Change.UNKNOWN | Change.LAYER


@record
class Flipped(Mark):
    axis: Axis
    lost_by = Change.UNKNOWN | Change.JOIN | Change.MIX | Change.PACK  # reversing the batch is one way to sort it


@record
class Normalised(Mark):
    """A softmax, or its logarithm, over `axis`."""

    axis: Axis
    layout: Layout
    log: bool


@record
class AllOnes(Mark):
    """A softmax over a single score, alone or times something else."""

    softmax: Normalised
    lost_by = Change.UNKNOWN | Change.DETACH | Change.SELECT | Change.JOIN | Change.LAYER | Change.PRODUCT


@record
class Unweighted(Mark):
    """A sum over `steps` with such weights."""

    softmax: Normalised
    steps: Axis


@record
class SigmoidTaken(Mark):
    """A sigmoid."""

    lost_by = Change.UNKNOWN | Change.MIX | Change.LAYER


@record
class Ranking(Mark):
    """The indices that a sort gave, or their inverse."""

    sort: Sort
    times: int  # -1 for the inverse
    lost_by = Change.UNKNOWN | Change.SELECT | Change.JOIN | Change.MIX | Change.LAYER


@record
class Misaligned(Mark):
    """One tensor's batch axis was lined up with another's time axis."""

    left: Layout
    right: Layout
    batch: Axis
    cause: BatchHit | None


@record
class PackedAs(Mark):
    batch_first: bool
    lost_by = Change.UNKNOWN


@record
class UnpackedOtherWay(Mark):
    """Unpacked into the other layout than it was packed from, and not transposed since."""

    packed: PackedAs
    layout: Layout
    lost_by = Change.UNKNOWN | Change.PERMUTE | Change.LAYER
