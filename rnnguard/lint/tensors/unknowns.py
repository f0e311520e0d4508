"""Using a value of which nothing is known as a tensor: how its rank changes, and what rank the use needs."""

import ast

from rnnguard.algebra import ops
from rnnguard.algebra.axes import Axis, Track, Window, serials
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.mark_base import Change, after
from rnnguard.algebra.marks import AssumedRank, Attached
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.sizes import Formula, Size, equal, subtract
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import (
    Items,
    Obj,
    ShapeOf,
    Unknown,
    all_of,
    as_size,
    exact_items,
    first_axis,
    is_number,
    plain,
    some,
    with_fields,
)
from rnnguard.lint.core.symbols import new_dim, new_symbol, symbols_in, with_rows
from rnnguard.lint.project.sites import Node
from rnnguard.lint.project.syntax import walk
from rnnguard.lint.tensors import arguments
from rnnguard.lint.tensors.results import adopt

_KEEPS_RANK = (ops.pointwise.keep_axes, ops.views.same, ops.views.cast, ops.views.detach, ops.views.transpose)
_ADDED_AXES = {"unsqueeze": 1, "embedding": 1, "one_hot": 1, "linear": 0, "softmax": 0, "log_softmax": 0, "flip": 0}
_ADDED_AXES |= dict.fromkeys(("masked_fill", "clamp", "index_select", "pad"), 0)
_BY_ROW = ("embedding", "one_hot", "linear", "softmax", "log_softmax", "masked_fill", "clamp")
_SLIDES = (ops.networks.convolution, ops.networks.pool, ops.networks.adaptive_pool)
_TAKES_DIMS = (ops.views.unsqueeze, ops.views.squeeze, ops.views.transpose, ops.views.flatten, ops.reductions.reduce)
_USUAL_RANKS = {"t": 2, "conv1d": 3, "conv2d": 4, "conv3d": 5, "bmm": 3}


def entry(machine: Machine, owner: Unknown, index: Obj, node: Node) -> Obj:
    if isinstance(index, str | int):
        # With a batch of one, `batch[0]` is as likely to be its only sample as its first field.
        is_batch = owner.is_whole_batch and owner.rows is not None and owner.rows.size != 1
        return machine.child(owner, index, node, keeps_rows=is_batch or isinstance(index, str))
    if isinstance(index, Items) and all_of(str, index.items):
        return machine.unknown(node, owner, rows=owner.rows)  # some columns of a table
    parts = [plain(each) for each in (index if isinstance(index, tuple) else (index,))]
    is_basic = all(isinstance(part, int | Formula | slice | None) or part is ... for part in parts)
    if len(parts) == 3 and is_basic and parts[2] == slice(None) and machine.is_in_written_layer:
        machine.need_rank(owner, 3 if None not in parts and ... not in parts else 0, certain=False)  # as `x[:, t, :]`
    if is_basic and (len(parts) > 1 or isinstance(index, slice)):
        rows = owner.rows if parts[0] in (slice(None), ...) and len(parts) > 1 else None
        if isinstance(cut := parts[0], slice) and (start := _moving_start(cut, node)) is not None:
            width = subtract(as_size(cut.stop), start) if cut.step is None else None
            rows = Axis(
                Track(),
                width if _is_width(width, start) else new_symbol(),
                window=Window(next(serials), start, machine.site(node)),
            )
        return owner.relative(sum((part is None) - isinstance(part, int | Formula) for part in parts), rows)
    return machine.unknown(node, owner)


def _moving_start(cut: slice, node: Node) -> Size:
    """One that is a variable, though in a loop's first turns its number is known."""
    index = node.slice if isinstance(node, ast.Subscript) else None
    first = index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index
    is_moving = isinstance(plain(cut.start), Formula) or (isinstance(first, ast.Slice) and _repeats_start(first))
    return as_size(cut.start) if is_moving else None


def _repeats_start(cut: ast.Slice) -> bool:
    """As in `[i : i + width]` or `[i - width : i]`."""
    lower, upper = (
        {each.id for each in walk(end) if isinstance(each, ast.Name)} if end else set()
        for end in (cut.lower, cut.upper)
    )
    return not lower.isdisjoint(upper)


def _is_width(size: Size, start: Size) -> bool:
    """As in `[i : i + width]`, and not in `[i:-1]` or `[i:stop]`."""
    if not isinstance(size, Formula):
        return size is not None and size > 1
    return isinstance(start, int) or bool(symbols_in(start) - symbols_in(size))


def operate(machine: Machine, name: str, call: Call, tensor: Unknown) -> Obj:
    if name == "permute":
        order = exact_items(call.get(1, "dims")) or call.args[1:]
        machine.need_rank(tensor, len(order) if all(isinstance(each, int) for each in order) else 0, certain=True)
    elif name in _USUAL_RANKS:
        machine.need_rank(tensor, _USUAL_RANKS[name], certain=name == "bmm")
    if name in ("view", "reshape") and isinstance(like := call.get(1), ShapeOf):
        return like.tensor.relative(rows=like.tensor.rows)
    if name in ("view", "reshape") and len(sizes := exact_items(call.get(1)) or call.args[1:]) > 1:
        return _reshaped(machine, name, call, tensor, [as_size(each) for each in sizes])
    rows = tensor.rows if tensor.rows and _spares(name, call, tensor.rows) else None
    if name in ("sort", "argsort"):
        return (
            tensor.relative()
            if name == "argsort"
            else with_fields(("values", "indices"), [tensor.relative() for _ in range(2)])
        )
    if name == "unbind" or (name in ("split", "chunk") and (len(call.args) > 2 or "dim" in call.kwargs)):
        return some(*(tensor.relative(-(name == "unbind")) for _ in range(2)))
    if ops.OPERATIONS[name] in _KEEPS_RANK or name in _ADDED_AXES or name == "permute":
        result = tensor.relative(_ADDED_AXES.get(name, 0), rows)
        if ops.OPERATIONS[name] in (ops.views.same, ops.views.cast):
            result.made_by = tensor.made_by
        elif name in ("linear", "softmax", "sigmoid"):
            result.made_by = ResultOf[name.upper()], machine.site(call.node)
        return result
    return machine.unknown(call.node, *call.args, rows=rows)


def _spares(name: str, call: Call, rows: Axis) -> bool:
    """Whether an operation leaves the first axis where it is."""
    function, given = ops.OPERATIONS[name], [plain(each) for each in (*call.args[1:], *call.kwargs.values())]
    dims = [each for each in given if not isinstance(each, bool)]
    if name == "permute":
        return (exact_items(call.get(1, "dims")) or dims)[:1] in ([0], (0,))
    if name == "squeeze" and not dims:
        return isinstance(rows.size, int) and rows.size > 1  # a batch of one may be what it is there to remove
    if function in _TAKES_DIMS:
        return bool(dims) and all(isinstance(each, int) and (each > 0 or each == -1) for each in dims)
    return function in _KEEPS_RANK or function in _SLIDES or name in _BY_ROW


def _reshaped(machine: Machine, name: str, call: Call, tensor: Unknown, sizes: list[Size]) -> Obj:
    read: dict[Size, int] = {size: position for position, size in tensor.shape.items()}
    if 1 not in sizes and any(0 <= read.get(size, -1) != at for at, size in enumerate(sizes)):
        rank = max(len(sizes), max(tensor.shape) + 1)
        machine.need_rank(tensor, rank, certain=False)  # its own sizes, in another order
    is_projected = tensor.made_by and tensor.made_by[0] is ResultOf.LINEAR
    if is_projected and len(sizes) in (3, 4) and 1 not in sizes and machine.is_in_written_layer:
        machine.need_rank(tensor, 3, certain=False)  # it is cut into heads
    context = machine.context(name, call.node, arguments.hints(machine, name, call))
    dims = [new_dim(None if size == -1 else size) for size in sizes]
    for at, hint in enumerate(context.hints[: len(dims)]):
        if hint.axis:  # its size was read off a tensor that is known
            dims[at] = (Axis(hint.axis.track, hint.axis.size),)
    result = with_rows(_rows_kept(tensor, sizes, context.hints), dims, after(tensor.marks, Change.UNKNOWN))
    return adopt(machine, ops.creation.named(context, result), call)


def _rows_kept(tensor: Unknown, sizes: list[Size], hints: list[Hint]) -> Axis | None:
    """Whatever a reshape does to the rest, the entries of each row stay together."""
    if not (rows := tensor.rows):
        return None
    own = {rows.size, tensor.shape.get(0, rows.size)}
    if not own.isdisjoint(sizes[1:]) or any(hint.role is Role.BATCH for hint in hints[1:]):
        return None
    if sizes[0] in own:
        return rows
    return rows.resized(new_symbol()) if sizes[0] == -1 and len(sizes) > 2 and 1 not in (*own, sizes[1]) else None


def may_add_axes(name: str, call: Call) -> bool:
    """An unknown operand is taken for a scale or a mask only where broadcasting is unlikely to change the shape."""
    if all(isinstance(each, Value) or is_number(each) for each in call.args):
        return False
    firsts = [first_axis(each) for each in call.args if not (isinstance(each, Value) and 1 in each.shape)]
    if len(firsts) == 2 and firsts[0] and firsts[1] and _are_same_rows(firsts[0], firsts[1]):
        return False  # with the same axis first in both, they have one rank
    if name.startswith(("masked_fill", "clamp", "clip", "pow", "copy")) and isinstance(call.args[0], Value):
        return False
    return not any((each.rank >= 3 or "div" in name) and 1 not in each.shape for each in call.tensors)


def _are_same_rows(one: Axis, other: Axis) -> bool:
    return one.track is other.track or (one.role is other.role is Role.BATCH and equal(one.size, other.size))


def combined(machine: Machine, name: str, call: Call) -> Obj:
    """The result of arithmetic in which an unknown operand may have added axes."""
    match call.tensors:
        case [loss] if name in ("add", "sub", "mul", "truediv") and not loss.rank and loss.has(Attached):
            return loss.marked(AssumedRank(machine.site(call.node)))  # with one more term
        case [table] if name == "add" and table.rank == 3 and 1 in table.shape[:2]:  # of positions
            for each in call.args:
                machine.need_rank(each, 3, certain=False)
    return machine.unknown(call.node, *call.args)
