"""Repairs of an index, a pooling or a softmax that hits the wrong axis."""

import ast

from rnnguard.algebra.axes import Axis, Layout, factors
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.marks import BatchHit, Normalised
from rnnguard.algebra.sizes import differ, is_many
from rnnguard.rules.edits import Edits, Source, Unclear, integer, repair_of_model, require

_ALONG_ONE_AXIS = {"softmax", "log_softmax", "mean", "sum", "max", "min", "amax", "amin", "logsumexp"}


def _position(layout: Layout, axis: Axis) -> int:
    """Of an axis that is a whole dimension."""
    found = [at for at, dim in enumerate(layout) if len(dim) == 1 and dim[0].track is axis.track]
    require(len(found) == 1)
    return found[0]


@repair_of_model
def spared_axis(hit: BatchHit) -> Edits:
    # With equal sizes and no evidence, it may as well be the layer that is the wrong way round.
    is_certain = hit.hit.evidence(Role.BATCH) or hit.spared.evidence(Role.TIME) or differ(hit.hit.size, hit.spared.size)
    is_state = hit.spared.used_as is Role.LAYERS
    require(is_state or (is_certain and is_many(hit.spared.size)))  # one step alone suggests a swap too
    wrong, right = _position(hit.layout, hit.hit), _position(hit.layout, hit.spared)
    if hit.action == "index":
        require(hit.index == -1 or is_state)
        return _other_index(Source(hit.site), wrong, right)
    # Beside a third axis, such as a mixture's components, a softmax may be meant for that one.
    require(hit.action == "pooling" or (hit.action == "softmax" and len(factors(hit.layout)) == 2))
    return _other_dim(Source(hit.site), len(hit.layout), wrong, right)


@repair_of_model
def softmax_along(softmax: Normalised, right: int) -> Edits:
    is_over_classes = softmax.layout[right][0].used_as is Role.FEATURE
    require(is_over_classes or len(factors(softmax.layout)) <= 2)
    return _other_dim(Source(softmax.site), len(softmax.layout), _position(softmax.layout, softmax.axis), right)


def _other_index(source: Source, wrong: int, right: int) -> Edits:
    if not isinstance(source.node, ast.Subscript):
        raise Unclear
    index = source.node.slice
    entries = index.elts if isinstance(index, ast.Tuple) else [index]
    others = [ast.unparse(each) for at, each in enumerate(entries) if at != wrong]
    require(wrong < len(entries) and integer(entries[wrong]) is not None and set(others) <= {":"})
    trailing = len(entries) - right - 1 if len(entries) > max(wrong, right) + 1 else 0  # as in `out[:, -1, :]`
    return source.replace(index, ", ".join([*":" * right, source.text(entries[wrong]), *":" * trailing]))


def _other_dim(source: Source, rank: int, wrong: int, right: int) -> Edits:
    call = source.call
    require(name_of(call.func) in _ALONG_ONE_AXIS)
    # `self.softmax(x)` has its axis elsewhere, and so has no number here.
    given = [each.value for each in call.keywords if each.arg in ("dim", "axis")] or call.args[:2]
    numbers = [each for each in given if integer(each) is not None]
    require(numbers and integer(numbers[0]) in (wrong, wrong - rank))
    return source.replace(numbers[0], str(right))
