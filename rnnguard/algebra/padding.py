"""What the source suggests about padding. Only the linter makes a `Padded`: a run tries the padding out instead."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from rnnguard.algebra.axes import Axis, Dim
from rnnguard.algebra.marking import Change, Mark
from rnnguard.algebra.values import Value


@dataclass(eq=False)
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


@dataclass(eq=False)
class MetPadding(Mark):
    padded: Padded
    contact: Contact
    name: str = ""  # of the layer or function


def padding_along(value: Value, dim: Dim) -> Padded | None:
    tracks = [axis.track for axis in dim]
    return next((each for each in value.all(Padded) if each.time.track in tracks and not each.may_be_masked), None)
