"""What stays the same in a tensor from one turn of a loop to the next."""

from collections.abc import Hashable
from copy import copy

from rnnguard.algebra.axes import Axis
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import BatchHit, Pick
from rnnguard.algebra.values import Value


def layout_in_any_turn(value: Value) -> Hashable:
    """Equal for two turns' tensors that lie along the very same axes, apart from those that each turn makes anew."""
    return value.layout and tuple(tuple(map(_axis_in_any_turn, dim)) for dim in value.layout)


def _axis_in_any_turn(axis: Axis) -> Hashable:
    is_made_anew = axis.size == 1 or (axis.used_as in (Role.FEATURE, Role.LAYERS) and not axis.piece)
    return (axis.size, axis.role) if is_made_anew else axis


def for_later_turns(value: Value) -> Value:
    """This turn's tensor, without all that says which turn it is."""
    marks = {key: _without_index(mark) for key, mark in value.marks.items()}
    dims = value.layout and [tuple(a._replace(window=None) if a.size == 1 else a for a in dim) for dim in value.layout]
    later = Value(dims, marks, value.origin, value.dtype, value.device)
    later.is_constant = value.is_constant
    return later


def _without_index(mark: Mark) -> Mark:
    if isinstance(mark, Pick | BatchHit) and isinstance(mark.index, int) and mark.index >= 0:
        mark = copy(mark)
        mark.index = None
    return mark
