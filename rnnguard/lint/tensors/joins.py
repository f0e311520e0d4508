"""Stacking and concatenating lists of which only a few entries were made."""

from rnnguard.algebra import ops
from rnnguard.algebra.axes import Axis, Dim, assert_role, peers_of, resized
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.sizes import Size, equal, multiply
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Items, Obj, Unknown, all_of, first_axis, unwrap
from rnnguard.lint.core.symbols import new_dim, with_symbols
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import dtypes, windows

NAMES = ("cat", "concat", "concatenate", "stack", "hstack", "vstack")


def join(machine: Machine, call: Call, name: str) -> Obj:
    given, dim = call.get(0, "tensors"), call.get(1, "axis" if "axis" in call.kwargs else "dim", 0)
    if not isinstance(given, Items | tuple):
        return machine.unknown(call.node, given)
    items = machine.iterate(given, call.node)
    entries = [unwrap(each) for each in items.items]
    is_data = all(isinstance(each, Unknown) and not each.marks for each in entries)
    if name == "stack" and dim == 0 and entries and is_data:
        return stacked_unknowns(machine, items, call.node)
    if name != "hstack" and name != "vstack" and (source := common_source(entries)):
        return source.relative(int(name == "stack"))
    is_partly_unknown = items.is_exact and any(isinstance(each, Unknown) for each in entries)
    if is_partly_unknown and "cat" in name and isinstance(dim, int):
        return _with_unknown_pieces(machine, call, entries, dim)
    if not (parts := all_of(Value, entries)) or not isinstance(dim, int):
        return machine.unknown(call.node, *entries)
    is_flat = parts[0].rank == 1
    by_rank = {"hstack": ("cat", int(not is_flat)), "vstack": ("stack" if is_flat else "cat", 0)}
    name, dim = by_rank.get(name, (name, dim))
    result = ops.apply(machine.context(name, call.node), [parts, dim], {})
    if not isinstance(result, Value):
        return machine.unknown(call.node, *parts)
    dims = _all_joined(name, items, parts, result, dim)
    machine.step(8 * len(parts))
    kinds = {dtypes.named(call.kwargs["dtype"])} if "dtype" in call.kwargs else {part.dtype for part in parts}
    whole = Value(with_symbols(tuple(dims)), result.marks, dtype=kinds.pop() if len(kinds) == 1 else None)
    if name == "stack":
        _note_origin(machine, call, items, whole, dim)
    return whole


def _all_joined(name: str, items: Items, parts: list[Value], result: Value, dim: int) -> list[Dim]:
    dims = list(result.dims)
    if not items.is_exact:
        sizes: list[Size] = [1] if name == "stack" else [part.shape[dim] for part in parts if part.rank == result.rank]
        dims[dim] = _for_all(dims[dim], sizes, items)
    for at in range(-result.rank, 0) if name == "stack" and dim == 0 else ():
        if at > -result.rank and len({part.shape[at] for part in parts}) > 1:
            dims[at] = resized(dims[at], None)
    return dims


def _note_origin(machine: Machine, call: Call, items: Items, stacked: Value, dim: int) -> None:
    """The way in which the entries were chosen says what the new axis is."""
    parts, rows = all_of(Value, map(unwrap, items.items)), stacked.dims[dim][0]
    if dim == 0 and windows.are_many(parts, items.length):
        windows.note(machine.site(call.node), stacked, parts[-1])
    if items.drawn_at and not rows.role and not machine.is_conditional:
        assert_role(rows, Claim(Role.BATCH, Kind.DRAWN, items.drawn_at, peers_of(stacked.dims)))


def stacked_unknowns(machine: Machine, items: Items, node: Node) -> Obj:
    """The stack of entries of which nothing is known."""
    (rows,) = new_dim(items.length)
    if items.drawn_at and not machine.is_conditional:
        assert_role(rows, Claim(Role.BATCH, Kind.DRAWN, items.drawn_at))
    elif source := common_source(list(items.items)):
        return source.relative(1, rows)
    return machine.unknown_at((machine.frame.path, node), node, rows=rows)


def _with_unknown_pieces(machine: Machine, call: Call, pieces: list[Obj], dim: int) -> Obj:
    """All the pieces have one rank, and the same axes but for `dim`."""
    if not (known := [each for each in pieces if isinstance(each, Value)]):
        unknown = all_of(Unknown, pieces)
        rows = next(filter(None, map(first_axis, unknown)), None) if dim > 0 or dim == -1 else None
        source = next((each for each in unknown if each.lineage), None)
        return source.relative(rows=rows) if source and dim else machine.unknown(call.node, *pieces, rows=rows)
    model = known[0]
    # On axis 0, the known piece is often an empty start.
    if len({each.rank for each in known}) > 1 or not -model.rank < dim < model.rank or not dim:
        return machine.unknown(call.node, *pieces)
    parts = []
    for piece in pieces:
        machine.need_rank(piece, model.rank, certain=False)
        dims = [new_dim() if at == dim % model.rank else each for at, each in enumerate(model.dims)]
        marks = piece.marks if isinstance(piece, Unknown) else None
        parts.append(piece if isinstance(piece, Value) else Value(dims, marks))
    return join(machine, Call(call.node, (tuple(parts), dim)), "cat")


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
