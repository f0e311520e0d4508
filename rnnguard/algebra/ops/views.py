"""Operations that keep a tensor's entries and rearrange or repeat them."""

from collections import Counter
from dataclasses import replace
from typing import Any

from rnnguard.algebra.axes import Axis, Dim, Layout, added, factors, fresh, holds, resized, size_of, sole, unsliced
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import Exchanged, Flipped, Folded, Pass
from rnnguard.algebra.ops.creation import as_size, named, sizes_of
from rnnguard.algebra.ops.editing import note_edit
from rnnguard.algebra.ops.reductions import batch_hit
from rnnguard.algebra.ops.registry import Context, dim_at, operation, position, unpacked
from rnnguard.algebra.origins import Created, ResultOf
from rnnguard.algebra.reshaping import reshape
from rnnguard.algebra.sizes import Formula, Size, add, any_differ, divide, equal, product, subtract
from rnnguard.algebra.values import Unfollowable, Value

_CASTS = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}


@operation("clone contiguous cpu cuda pin_memory requires_grad share_memory as_subclass")
def same(context: Context, input: Value, *_: Any, **__: Any) -> Value:
    result = input.view(input.layout)
    # A copy is made to be changed.
    return result.made_by(None) if context.name == "clone" and input.origin is ResultOf.SLICE else result


@operation("to type type_as float double half bfloat16 long int short bool byte as_tensor asarray")
def cast(context: Context, input: Value, *_: Any, **__: Any) -> Value:
    return Value(input.layout, input.marks, input.origin, _CASTS.get(context.name))


@operation("detach data tensor")
def detach(context: Context, input: Value, *_: Any, **__: Any) -> Value:
    result = input.view(input.layout, Change.DETACH)
    if context.name == "data" and input.origin is Created.FILLED:
        input.origin = None  # it may be written through this alias
    result.dtype = None if context.name == "tensor" else input.dtype
    return result


def reshaped(context: Context, input: Value, sizes: list[Size]) -> Value:
    return _with_suspicions(context, input, reshape(input.dims, sizes, context.hints, context.site))


def _with_suspicions(context: Context, input: Value, dims: Layout) -> Value:
    result = input.view(dims)
    # Entry-wise work may have come between, and the same reshape of another operand.
    undone = [each for each in input.all(Exchanged) if _is_still(each.sizes, input.shape) or _shifts(each, input, dims)]
    if undone and input.shape != result.shape:
        result.marks = {key: mark for key, mark in result.marks.items() if mark not in undone}
    joined = [axis for dim in dims if len(dim) > 1 and dim not in input.dims for axis in dim]
    marks: list[Mark] = [Folded(context.site, input.dims, axis) for axis in joined if axis.used_as is Role.LAYERS]
    pieces = [axis for axis in factors(dims) if axis.piece and not holds(input.dims, axis)]
    if pieces and input.origin is not Created.FILLED and _exchanges_sizes(pieces, context.hints):
        marks.append(
            Exchanged(context.site, next((axis for axis in pieces if _role_mimicked(axis)), pieces[0]), result.shape)
        )
    return result.marked(*marks) if marks else result


def _is_still(sizes: tuple[Size, ...], shape: tuple[Size, ...]) -> bool:
    """One size may have been lost on the way, as that of a -1 can be."""
    return not any_differ(sizes, shape) and sum(map(equal, sizes, shape)) >= len(shape) - 1


def _shifts(mark: Exchanged, input: Value, dims: Layout) -> bool:
    """The relative shift of attention scores: exchange two sizes, drop the first row, and go back to the old rows."""
    cut = mark.piece.piece.cut if mark.piece.piece else None
    if not cut or len(cut.original) != 2 or len(dims) != input.rank:
        return False
    for (rows, *_), new in zip(input.dims, dims, strict=True):
        if rows.piece and rows.piece.cut is cut and not rows.piece.position and rows.window and rows.window.start == 1:
            return equal(size_of(new), cut.original[0].size)
    return False


def _is_skew(axes: tuple[Axis, ...]) -> bool:
    """A square of scores was padded, so that the reshape moves each row further than the one before."""
    if len(axes) != 2 or any(axis.role is Role.BATCH for axis in axes):
        return False
    for padded, other in (axes, axes[::-1]):
        before, after = padded.track.padding or (None, None)
        # Or the scores of each distance were, of which a row has twice as many. Two symbols may stand for one number.
        is_by_one = subtract(after, before) == 1 and (isinstance(before, Formula) or divide(before, other.size))
        if equal(after, padded.size) and (before == other.size or is_by_one):
            return True
    return False


def _role_mimicked(axis: Axis) -> Role | None:
    return axis.piece.mimics.role if axis.piece and axis.piece.mimics else None


def _exchanges_sizes(pieces: list[Axis], hints: list[Hint]) -> bool:
    """Each new axis has the size of an old one, and those were whole dimensions: only a transpose can be meant."""
    cuts = {axis.piece.cut for axis in pieces if axis.piece}
    cut = cuts.pop()
    were_whole = all((axis,) in cut.before and not axis.piece for axis in cut.original)
    is_permuted = Counter(axis.size for axis in cut.original) == Counter(cut.sizes) and None not in cut.sizes
    # (4, 16) into (16, 4) may as well cut each row in four, unless the sizes were read off these axes.
    old, new = cut.original[-1].size, cut.sizes[-1]
    are_read = any(hint.axis and holds([cut.original], hint.axis) for hint in hints)
    may_regroup = not are_read and (divide(old, new) is not None or divide(new, old) is not None)
    return not cuts and were_whole and is_permuted and not (cut.computed or may_regroup or _is_skew(cut.original))


@operation("view reshape", takes_sizes=True)
def view(context: Context, input: Value, *sizes: Any, size: Any = None, shape: Any = None) -> Value:
    return named(context, reshaped(context, input, sizes_of(sizes, size, shape)))


@operation("view_as reshape_as")
def view_as(context: Context, input: Value, other: Value) -> Value:
    return reshaped(context, input, list(other.shape))


@operation("flatten ravel")
def flatten(context: Context, input: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    start, end = position(start_dim, input.rank), position(end_dim, input.rank) + 1
    if end - start == 1:
        return input.view(input.dims)
    joined = reshape(input.dims[start:end], [product(input.shape[start:end])], [], context.site)
    return _with_suspicions(context, input, input.dims[:start] + joined + input.dims[end:])


@operation("unflatten", takes_sizes=True)
def unflatten(context: Context, input: Value, dim: int, sizes: Any) -> Value:
    at = position(dim, input.rank)
    parts = reshape(input.dims[at : at + 1], sizes_of((sizes,)), context.hints, context.site)
    return input.view(input.dims[:at] + named(context, Value(parts)).dims + input.dims[at + 1 :])


@operation("unsqueeze")
def unsqueeze(context: Context, input: Value, dim: int) -> Value:
    at = position(dim, input.rank + 1)
    return input.view((*input.dims[:at], added(context.site), *input.dims[at:]))


@operation("squeeze")
def squeeze(context: Context, input: Value, *dims: Any, dim: Any = None) -> Value:
    chosen = {position(each, input.rank) for each in unpacked(dims, dim)} if dims or dim is not None else None
    sizes = {at: size for at, size in enumerate(input.shape) if chosen is None or at in chosen}
    if not all(isinstance(size, int) for size in sizes.values()):
        raise Unfollowable
    return input.view(each for at, each in enumerate(input.dims) if sizes.get(at) != 1)


def permuted(input: Value, order: list[int]) -> Value:
    if sorted(order) != list(range(input.rank)):
        raise Unfollowable
    return input.view((input.dims[at] for at in order), Change.PERMUTE)


@operation("permute")
def permute(context: Context, input: Value, *order: Any, dims: Any = None) -> Value:
    return permuted(input, [position(dim, input.rank) for dim in unpacked(order, dims)])


@operation("transpose swapaxes swapdims")
def transpose(context: Context, input: Value, dim0: int, dim1: int) -> Value:
    order = list(range(input.rank))
    a, b = position(dim0, input.rank), position(dim1, input.rank)
    order[a], order[b] = b, a
    return permuted(input, order)


@operation("t T H")
def reverse(context: Context, input: Value) -> Value:
    return permuted(input, list(range(input.rank))[::-1])


@operation("mT mH adjoint")
def transpose_last(context: Context, input: Value) -> Value:
    return transpose(context, input, -1, -2)


@operation("movedim moveaxis")
def movedim(context: Context, input: Value, source: Any, destination: Any) -> Value:
    sources, places = ([position(dim, input.rank) for dim in unpacked((dims,))] for dims in (source, destination))
    order = [at for at in range(input.rank) if at not in sources]
    for place, at in sorted(zip(places, sources, strict=False)):
        order.insert(place, at)
    return permuted(input, order)


def _widened(input: Value, rank: int) -> list[Dim]:
    if rank < input.rank:
        raise Unfollowable
    return [*(fresh(1) for _ in range(rank - input.rank)), *input.dims]


@operation("expand broadcast_to", takes_sizes=True)
def expand(context: Context, input: Value, *sizes: Any, size: Any = None, **_: Any) -> Value:
    wanted = sizes_of(sizes, size)
    pairs = zip(_widened(input, len(wanted)), wanted, strict=True)
    return input.view(fresh(size) if size_of(dim) == 1 and size not in (1, -1) else dim for dim, size in pairs)


@operation("expand_as")
def expand_as(context: Context, input: Value, other: Value) -> Value:
    pairs = zip(_widened(input, other.rank), other.dims, strict=True)
    return input.view(theirs if size_of(own) == 1 else own for own, theirs in pairs)


def _copies(dim: Dim, count: Size, interleaved: bool = False) -> Dim:
    if count == 1:
        return dim
    if size_of(dim) == 1:
        return fresh(count)
    return dim + fresh(count) if interleaved else fresh(count) + dim


@operation("repeat tile")
def repeat(context: Context, input: Value, *counts: Any, repeats: Any = None, dims: Any = None) -> Value:
    wanted = sizes_of(counts, repeats, dims)
    wanted = [1] * (input.rank - len(wanted)) + wanted
    return input.view(map(_copies, _widened(input, len(wanted)), wanted))


@operation("repeat_interleave")
def repeat_interleave(context: Context, input: Value, repeats: Any, dim: Any = None, **_: Any) -> Value:
    input = flatten(context, input) if dim is None else input
    at, count = position(dim or 0, input.rank), as_size(repeats)
    longer = fresh(None) if count is None else _copies(input.dims[at], count, interleaved=True)
    return input.view((*input.dims[:at], longer, *input.dims[at + 1 :]))


@operation("roll")
def reorder(context: Context, input: Value, *args: Any, **kwargs: Any) -> Value:
    if context.name == "roll" and len(args) + len(kwargs) < 2:
        raise Unfollowable  # rolls the flattened tensor
    note_edit(input)
    return input.view(map(unsliced, input.dims), Change.SELECT)


@operation("pad")
def pad(context: Context, input: Value, pad: tuple | list, *_: Any, **__: Any) -> Value:
    dims = list(input.dims)
    for back in range(len(pad) // 2):
        before, after = as_size(pad[2 * back]), as_size(pad[2 * back + 1])
        if before != 0 or after != 0:
            dim = dim_at(input, ~back)
            dims[~back] = resized(dim, add(size_of(dim), add(before, after)))
            dims[~back][0].track.padding = size_of(dim), size_of(dims[~back])
    return input.view(dims)


@operation("unfold")
def unfold(context: Context, input: Value, dimension: int, size: Any, step: Any) -> Value:
    at = position(dimension, input.rank)
    return input.view((*input.dims[:at], fresh(None), *input.dims[at + 1 :], fresh(as_size(size))), Change.SELECT)


@operation("flip")
def flip(context: Context, input: Value, *order: Any, dims: Any = None) -> Value:
    result, chosen = reorder(context, input), unpacked(order, dims)
    if len(chosen) != 1 or not (axis := sole(input.dims[at := position(chosen[0], input.rank)])):
        return result
    # Reversing the batch makes negatives or mixup pairs. Reversing it around a layer, and back, does nothing at all.
    first = [each for each in input.all(Flipped) if each.axis.track is axis.track]
    if first and any(each.serial > first[-1].serial for each in input.all(Pass)):
        result = result.marked(*(replace(hit, site=first[-1].site) for hit in batch_hit(context, input, at, "flip")))
    return result.marked(Flipped(context.site, axis))
