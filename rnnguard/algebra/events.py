"""What the front ends tell the rules about. An event holds no tensor."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from functools import cached_property
from typing import Literal

from rnnguard.algebra.axes import Axis, Dim, Layout, fresh, size_of
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import Pass, Sampled, Start
from rnnguard.algebra.orders import Order
from rnnguard.algebra.origins import Created
from rnnguard.algebra.patterns.discarding import Discard
from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, differ
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.specs.widths import Width
from rnnguard.algebra.values import Other, Packed, Unfollowable, Value, values_in

State = Value | Other | tuple[object, ...] | None
LossKind = Literal["classes", "pointwise", "ctc"]


@record
class Event:
    site: Site

    def values(self) -> list[Value]:
        """The tensors that take part."""
        return list(values_in(*(getattr(self, name) for name in self.__dataclass_fields__)))

    def passes(self) -> list[Pass]:
        """The layer calls that those tensors have come through."""
        return [each for value in self.values() for each in value.all(Pass)]


@record
class LayerCall(Event):
    layer: Layer
    input: Value | Packed | Other
    state: State = None
    autocast: bool | None = False
    history: History = field(default_factory=History)  # of the calls before this one
    rejected: bool = False
    is_training: bool = True
    state_numbers: Hashable = None  # equal for two calls whose states hold the same numbers; None if that is unknown

    @property
    def worked_before(self) -> bool:
        return self.history.calls_at[self.site] > 0

    @property
    def is_idle(self) -> bool:
        """One step from a blank state."""
        return self.padded is not None and size_of(self.time_and_batch[0]) == 1 and self.start is Start.BLANK

    @property
    def is_step_from_a_state(self) -> bool:
        is_step = self.padded is not None and size_of(self.time_and_batch[0]) == 1
        return is_step and self.start is not Start.BLANK

    @cached_property
    def padded(self) -> Value | None:
        """The input, if it is an ordinary tensor of a rank that the layer takes."""
        rank = self.layer.batched_rank
        if isinstance(self.input, Value) and self.input.layout is not None and self.input.rank in (rank - 1, rank):
            return self.input
        return None

    @cached_property
    def is_batched(self) -> bool | None:
        if isinstance(self.input, Packed):
            return True
        return self.padded.rank == self.layer.batched_rank if self.padded else None

    @cached_property
    def time_and_batch(self) -> tuple[Dim, Dim]:
        """The input's dimensions as the layer takes them. One that it lacks is empty."""
        if isinstance(self.input, Packed):
            ragged = self.input.data.layout[0][0].ragged if self.input.data.layout else ()
            time = tuple(axis for axis in ragged if axis.used_as is Role.TIME)
            batch = tuple(axis for axis in ragged if axis.used_as is Role.BATCH)
            return time or fresh(None), batch or fresh(self.input.batch_size)
        if not self.padded:
            return fresh(None), fresh(None)
        dims = self.padded.dims
        if self.layer.is_cell:
            return (), dims[0] if self.is_batched else ()
        if not self.is_batched:
            return dims[0], ()
        if self.layer.batch_first is None:
            return fresh(None), fresh(None)
        return (dims[1], dims[0]) if self.layer.batch_first else (dims[0], dims[1])

    @property
    def batch_size(self) -> Size:
        return self.input.batch_size if isinstance(self.input, Packed) else size_of(self.time_and_batch[1])

    @cached_property
    def state_parts(self) -> list[tuple[str, Value, Size]]:
        """Name, value and due width of each state tensor whose rank is known; nothing if the structure is wrong."""
        widths = self.layer.state_widths
        parts = self.state if isinstance(self.state, tuple) else (self.state,)
        if len(parts) != len(widths) or isinstance(self.state, tuple) != (len(widths) == 2):
            return []
        named = zip(("h0", "c0"), parts, widths, strict=False)
        return [(n, part, width) for n, part, width in named if isinstance(part, Value) and part.layout is not None]

    @cached_property
    def start(self) -> Start:
        parts = list(values_in(self.state))
        if any(each.layer.identity == self.layer.identity for part in parts for each in part.all(Pass)):
            return Start.CARRIED
        is_blank = self.state is None or (bool(parts) and all(part.origin is Created.FILLED for part in parts))
        return Start.BLANK if is_blank else Start.GIVEN

    @cached_property
    def batched_states(self) -> list[tuple[str, Value]]:
        """The state tensors of the rank that goes with a batch."""
        rank = self.layer.batched_rank
        return [(name, part) for name, part, _ in self.state_parts if self.is_batched and part.rank == rank]


@record
class LoopStep(Event):
    """A layer was handed its own last state and the next entry of an axis: a loop walks that axis."""

    walk: Pass
    input: Value
    steps: Dim = ()  # what the layer itself runs along at each call, if it is given more than one step


@record
class PackCall(Event):
    input: Value
    batch_first: bool
    count: Size  # how many lengths there are
    lengths: list[int] | None = None
    enforce_sorted: bool | None = None
    order_of_lengths: Order | None = None
    history: History = field(default_factory=History)  # of the calls at its site before this one

    @property
    def time_and_batch(self) -> tuple[Dim, Dim]:
        if self.input.rank < 2:
            raise Unfollowable
        first, second = self.input.dims[:2]
        return (second, first) if self.batch_first else (first, second)


@record
class LossCall(Event):
    name: str  # as in "cross_entropy"
    kind: LossKind
    input: Value
    target: Value
    rejected: bool | None = None  # by PyTorch; None when nothing was run
    handwritten: bool = False
    target_sample: Sampled | None = None
    sums_to_one: bool | None = None  # soft targets, along the class axis
    is_reduced: bool = True
    is_supposed: bool = False  # by the linter, which has no targets in sight
    count: Size = None  # how many lengths CTC was given
    is_target_first: bool = False  # as in `y - prediction`

    @property
    def has_soft_targets(self) -> bool:
        if self.name not in ("cross_entropy", "linear_cross_entropy") or self.target.rank != self.input.rank:
            return False
        return not (self.target.shape[-1:] == (1,) and differ(self.input.shape[-1], 1))

    @property
    def class_position(self) -> int | None:
        if self.kind == "pointwise" or not self.input.rank:
            return None
        return self.input.rank - 1 if self.kind == "ctc" else min(1, self.input.rank - 1)

    @property
    def rows(self) -> tuple[Layout, Layout]:
        """The dimensions of prediction and target that are paired entry by entry."""
        left, right, at = self.input.dims, self.target.dims, self.class_position
        if at is None:
            return left, right
        if self.kind == "ctc":
            return left[1:at], right[:1] if len(right) == 2 else ()
        return left[:at] + left[at + 1 :], right[:at] + right[at + 1 :] if self.has_soft_targets else right


@record
class LossInput(Event):
    """The first operand of one of torch's losses, whatever the target."""

    name: str
    kind: LossKind
    input: Value
    is_reduced: bool
    is_trained: bool


@record
class Metric(LossCall):
    """Predictions are compared with labels by `==`."""


@record
class Compared(Mark):
    """Arithmetic between a prediction and other data. It is a hand-written loss if it reaches `backward()`."""

    call: LossCall
    lost_by = Change.UNKNOWN | Change.DETACH | Change.LAYER | Change.LOSS


@record
class ConvolutionCall(Event):
    input: Value


@record
class LinearCall(Event):
    input: Value


@record
class WidthCall(Event):
    """A layer whose weights fix the size of one axis of its input."""

    name: str  # as in "`self.fc`" or "the linear layer"
    width: Width
    input: Value
    due: Size
    built: Site | None = None


@record
class ResultDiscarded(Event):
    discard: Discard
    input: Value | None = None
    result: Value | None = None


@record
class Alignment(Event):
    """An operation pairs the entries of two axes, one from each tensor."""

    left: Value
    right: Value
    axes: tuple[Axis, Axis]


@record
class Backward(Event):
    loss: Value
    hit_freed_graph: bool | None = None  # None when nothing was run


@record
class LabelsShifted(Event):
    """Labels that were cut here, one step after the inputs, are shifted by the model too."""

    again: Site


@record
class Misdescribed(Event):
    """A comment calls that the batch which the layer here takes for time, and nothing else speaks of it."""

    source: Pass
    comment: Site


@record
class StateMisuse(Event):
    """The `(h, c)` pair that an LSTM returned was used as if it were a tensor."""

    use: str  # as in "`.squeeze`"


@record
class Declaration(Event):
    """The user says what a value's axes are."""

    subject: str  # as in "argument `tokens` of `forward`"
    text: str
    value: Value | None
    roles: tuple[Role | None, ...] = ()
    violation: str | None = None  # what the value is instead, if its type or sizes do not fit
    bound: str = ""  # the sizes that earlier arguments fixed
    due: tuple[Size, ...] = ()  # those sizes, for each of this value's axes


@record
class IgnoreUnused(Event):
    """A comment names a rule that has checked its statement, and found nothing there."""

    name: str  # as the comment has it
