"""Stacking and concatenating lists of which only a few entries were made."""

from rnnguard.algebra import ops
from rnnguard.algebra.axes import Axis, resized
from rnnguard.algebra.sizes import Size, equal, multiply
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Items, Obj, Unknown, all_of, unwrap
from rnnguard.lint.core.symbols import new_dim, with_symbols
from rnnguard.lint.tensors import dtypes

NAMES = ("cat", "concat", "concatenate", "stack", "hstack", "vstack")


def join(machine: Machine, call: Call, name: str) -> Obj:
    given, dim = call.get(0, "tensors"), call.get(1, "axis" if "axis" in call.kwargs else "dim", 0)
    if not isinstance(given, Items | tuple):
        return machine.unknown(call.node, given)
    items = machine.iterate(given, call.node)
    entries = [unwrap(each) for each in items.items]
    if name != "hstack" and name != "vstack" and (source := common_source(entries)):
        return source.relative(int(name == "stack"))
    if not (parts := all_of(Value, entries)) or not isinstance(dim, int):
        return machine.unknown(call.node, *entries)
    is_flat = parts[0].rank == 1
    by_rank = {"hstack": ("cat", int(not is_flat)), "vstack": ("stack" if is_flat else "cat", 0)}
    name, dim = by_rank.get(name, (name, dim))
    result = ops.apply(machine.context(name, call.node), [parts, dim], {})
    if not isinstance(result, Value):
        return machine.unknown(call.node, *parts)
    dims = list(result.dims)
    if not items.is_exact:
        sizes: list[Size] = [1] if name == "stack" else [part.shape[dim] for part in parts if part.rank == result.rank]
        dims[dim] = _for_all(dims[dim], sizes, items)
    for at in range(-result.rank, 0) if name == "stack" and dim == 0 else ():
        if at > -result.rank and len({part.shape[at] for part in parts}) > 1:
            dims[at] = resized(dims[at], None)
    machine.step(8 * len(parts))
    kinds = {dtypes.named(call.kwargs["dtype"])} if "dtype" in call.kwargs else {part.dtype for part in parts}
    return Value(with_symbols(tuple(dims)), result.marks, dtype=kinds.pop() if len(kinds) == 1 else None)


def common_source(parts: list[Obj]) -> Unknown | None:
    """One of the parts, if the ranks of all are unknown and tied together."""
    unknown = all_of(Unknown, parts)
    lineages = {part.lineage for part in unknown}
    return unknown[-1] if len(lineages) == 1 and None not in lineages else None


def _for_all(dim: tuple[Axis, ...], sizes: list[Size], items: Items) -> tuple[Axis, ...]:
    """The joined dimension, had all the entries been there."""
    if not all(equal(size, sizes[0]) for size in sizes):
        return resized(dim, None)
    if len(items.items) == 1 and sizes[0] != 1:
        return new_dim(items.length) + dim
    if len(dim) > 1 and dim[0].size == len(items.items):
        return (dim[0].resized(items.length), *dim[1:])
    return resized(dim, multiply(sizes[0], items.length))
