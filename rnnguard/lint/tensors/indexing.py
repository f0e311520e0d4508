"""Indexing a tensor, filling it, and walking along it."""

from rnnguard.algebra import ops
from rnnguard.algebra.marks import AssumedRank
from rnnguard.algebra.origins import RANDOM_INDICES, Created, ResultOf
from rnnguard.algebra.sizes import Formula, Size, add
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Items, Obj, Range, Unknown, as_size, is_whole, plain, positions, some, unwrap
from rnnguard.lint.core.symbols import new_dim, new_symbol, random_symbol
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import recurrence, windows
from rnnguard.lint.tensors.results import adopt


def indexed(machine: Machine, tensor: Value, index: Obj, node: Node) -> Obj:
    call = Call(node, (tensor,))
    result = adopt(machine, ops.apply(machine.context("getitem", node), [tensor, _index(index)], {}), call)
    if isinstance(result, Value):
        for each in index if isinstance(index, tuple) else (index,):
            result = result.marked(*each.all(AssumedRank)) if isinstance(each, Value) else result
        windows.read_widths(machine, result, node)
        return recurrence.note_entry(machine, result, node)
    return result


def fill(machine: Machine, tensor: Value, index: Obj, value: Obj, node: Node) -> None:
    tensor.origin = None if tensor.origin is ResultOf.SLICE else tensor.origin
    result = ops.apply(machine.context("setitem", node), [tensor, _index(index), value], {})
    if isinstance(result, Value) and not (machine.is_conditional and isinstance(value, Value)):
        tensor.layout, tensor.marks = result.layout, result.marks


def entries(machine: Machine, tensor: Value, dim: int, node: Node) -> Items:
    """What iterating along a dimension gives."""
    if not -tensor.rank <= dim < tensor.rank:
        return some()
    indices = positions(Range(0, tensor.shape[dim], 1))
    if tensor.rank == 1 and (tensor.origin in RANDOM_INDICES or tensor.dtype == "int64") and not tensor.marks:
        make = random_symbol if tensor.origin in RANDOM_INDICES else new_symbol
        indices.drawn_at = machine.site(node) if tensor.origin is Created.RANDINT else None
        return indices.like(make() for _ in indices.items)
    parts = [indexed(machine, tensor, _along(tensor, dim, at), node) for at in indices.items]
    return indices.like(parts, is_list=False)


def _along(tensor: Value, dim: int, index: Obj) -> tuple[Obj, ...]:
    return (*[slice(None)] * (dim % tensor.rank), index)


def unbind(machine: Machine, call: Call, name: str) -> Obj:
    tensor, dim = call.get(0), call.get(1, "dim", 0)
    return entries(machine, tensor, dim, call.node) if isinstance(tensor, Value) and isinstance(dim, int) else None


def split(machine: Machine, call: Call, name: str) -> Obj:
    """Any number of parts, of which only a few are made."""
    tensor, dim = call.get(0), call.get(2, "dim", 0)
    amount = plain(call.get(1, "chunks" if name == "chunk" else "split_size_or_sections"))
    if not isinstance(tensor, Value) or not isinstance(dim, int) or not -tensor.rank <= dim < tensor.rank:
        return None
    if not isinstance(amount, int | Formula) or (isinstance(amount, int) and amount < 1):
        return None
    whole = tensor.shape[dim]
    if name == "chunk" and isinstance(amount, int) and isinstance(whole, int):
        amount = -(-whole // amount)
    elif name == "chunk" and amount == whole:
        amount = 1
    elif name == "chunk":
        return None
    starts = positions(Range(0, whole, amount))
    cuts = [_along(tensor, dim, slice(at, add(as_size(at), amount))) for at in starts.items]
    return starts.like([indexed(machine, tensor, cut, call.node) for cut in cuts], is_list=False)


def _index(index: Obj) -> Obj:
    return tuple(map(_index_part, index)) if isinstance(index, tuple) else _index_part(index)


def _index_part(part: Obj) -> Obj:
    part = plain(part)
    if isinstance(part, slice):
        return slice(*(None if bound is None else _bound(bound) for bound in (part.start, part.stop, part.step)))
    if isinstance(part, Range):
        return Value([new_dim(positions(part).length)], origin=Created.ARANGE)
    if isinstance(part, Items) and part.items and all(map(is_whole, part.items)):
        return Value([new_dim(part.length)])
    if isinstance(part, Unknown) and part.is_number:
        return part.size
    return Unknown() if isinstance(part, tuple) else unwrap(part)


def _bound(bound: Obj) -> Size:
    size = as_size(bound)
    return new_symbol() if size is None else size
