"""What the source suggests about padding. Only the linter makes a `Padded`: a run tries the padding out instead."""

from __future__ import annotations

from enum import Enum, auto

from rnnguard.algebra.axes import Axis, Dim
from rnnguard.algebra.events import Event
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.origins import Origin, Padding
from rnnguard.algebra.records import record
from rnnguard.algebra.values import Value


@record
class Padded(Mark):
    """Short rows are filled up at the end of `time`."""

    time: Axis
    fill: object  # a number, if it is known
    is_unpacked: bool = False
    may_be_masked: bool = False  # something that it reached was multiplied, filled or moved
    lost_by = Change.UNKNOWN | Change.PACK


class Contact(Enum):
    LAST_STEP = auto()
    FINAL_STATE = auto()
    BACKWARD_DIRECTION = auto()
    POOLING = auto()
    ATTENTION = auto()
    LOSS = auto()


@record
class MetPadding(Mark):
    padded: Padded
    contact: Contact
    name: str = ""  # of the layer or function


def padding_along(value: Value, dim: Dim) -> Padded | None:
    tracks = [axis.track for axis in dim]
    return next((each for each in value.all(Padded) if each.time.track in tracks and not each.may_be_masked), None)


OPPOSITE_MASK: dict[Origin | None, Origin] = {
    Padding.TRUE_AT_PADDING: Padding.TRUE_AT_CONTENT,
    Padding.TRUE_AT_CONTENT: Padding.TRUE_AT_PADDING,
}


def mask_made(comparison: str, data: object, number: object) -> Origin | None:
    """What `data == number` or `data != number` is true for."""
    if not isinstance(data, Value) or data.origin is not Padding.BATCH or not isinstance(number, int | float):
        return None
    paddings = data.all(Padded)
    if len(paddings) != 1 or paddings[0].fill != number or paddings[0].may_be_masked:
        return None
    return Padding.TRUE_AT_PADDING if comparison == "eq" else Padding.TRUE_AT_CONTENT if comparison == "ne" else None


@record
class MaskApplied(Event):
    """A mask hides steps from attention: those where it is `hides`."""

    mask: Value
    hides: bool
    subject: str  # as in "`key_padding_mask`"
