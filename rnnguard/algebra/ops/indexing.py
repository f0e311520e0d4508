"""Indexing, slicing, splitting and gathering."""

import ast
from collections.abc import Iterator
from typing import Any

from rnnguard.algebra.axes import (
    Axis,
    Dim,
    Layout,
    Track,
    Window,
    added,
    claimed,
    factors,
    fresh,
    in_order,
    order_of,
    peers_of,
    resized,
    size_of,
    sole,
    unsliced,
)
from rnnguard.algebra.events import Compared, LossCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role, Strength
from rnnguard.algebra.evidence.usage import learn_from_last_entry
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import BatchHit, BothWays, FirstStep, LastStep, Misaligned, OneWay, Pick, Ranking
from rnnguard.algebra.ops.aligning import best, broadcast, misaligned
from rnnguard.algebra.ops.creation import as_size
from rnnguard.algebra.ops.editing import note_edit
from rnnguard.algebra.ops.joining import joined
from rnnguard.algebra.ops.reductions import batch_hit
from rnnguard.algebra.ops.registry import Context, dim_at, operation, position
from rnnguard.algebra.orders import Draw, Order
from rnnguard.algebra.origins import RANDOM_INDICES, Created, ResultOf, origin_of
from rnnguard.algebra.padding import Contact, MetPadding, padding_along
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Formula, Size, add, differ, divide, equal, subtract
from rnnguard.algebra.values import Unfollowable, Value

MAX_PARTS = 4096  # a split into more is not followed


def _is_mask(item: object) -> bool:
    return isinstance(item, Value) and item.dtype in ("bool", "uint8")


def _items(input: Value, index: Any) -> list[tuple[int, Any]]:
    """Each item of an index with the dimension where it applies; `...` and the trailing `:` are written out."""
    items = [_as_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    widths = [0 if item is None or item is ... else item.rank if _is_mask(item) else 1 for item in items]
    spare = input.rank - sum(widths)
    if spare < 0:
        raise Unfollowable
    if not any(item is ... for item in items):
        items, widths = [*items, ...], [*widths, 0]
    placed, at = [], 0
    for item, width in zip(items, widths, strict=True):
        if item is ...:
            placed += [(at + offset, slice(None)) for offset in range(spare)]
            at, spare = at + spare, 0
        else:
            placed.append((at, item))
            at += width
    return placed


def _as_item(item: Any) -> Any:
    if isinstance(item, range):
        return Value([fresh(len(item))], origin=Created.ARANGE)
    if isinstance(item, list) and all(type(entry) is int for entry in item):
        return Value([fresh(len(item))], origin=origin_of(item))
    if isinstance(item, bool) or not (item is None or item is ... or isinstance(item, int | Formula | slice | Value)):
        raise Unfollowable
    return item


def sliced(input: Value, at: int, part: slice, site: Site) -> Dim:
    dim = input.dims[at]
    if part == slice(None):
        return dim
    if part.step == 0:
        raise Unfollowable
    size, rows = size_of(dim), peers_of(input.dims[1:] if at == 0 else ())
    if isinstance(size, int) and all(isinstance(bound, int | None) for bound in (part.start, part.stop, part.step)):
        entries = range(size)[part]
        if len(entries) == size:
            return dim
        return resized(
            dim, len(entries), Window(input.serial, entries.start, site, rows) if entries.step == 1 else None
        )
    if part.step not in (None, 1):
        return resized(dim, None)
    start = 0 if part.start is None else _from_front(part.start, size)
    stop = size if part.stop is None else _from_front(part.stop, size)
    return resized(dim, subtract(stop, start), Window(input.serial, start, site, rows))


def _from_front(bound: object, size: Size) -> Size:
    is_negative = all(n < 0 for _, n in bound) if isinstance(bound, Formula) else isinstance(bound, int) and bound < 0
    return add(size, as_size(bound)) if is_negative else as_size(bound)


def picked(context: Context, input: Value, at: int, index: Size) -> list[Mark]:
    """What is worth remembering when one entry of a dimension is taken."""
    axis = sole(input.dims[at])
    if not axis:
        return []
    marks: list[Mark] = [Pick(context.site, axis, index, input.dims), *batch_hit(context, input, at, "index", index)]
    if index == -1:
        learn_from_last_entry(input.dims[at], input.dims)
    if index == -1 and axis.used_as is Role.TIME:
        marks += [LastStep(context.site, whole.source) for whole in input.all(BothWays)]
        if not axis.window and (padded := padding_along(input, (axis,))):
            marks.append(MetPadding(context.site, padded, Contact.LAST_STEP))
    if index == 0 and axis.used_as is Role.TIME and not input.has(BothWays) and _has_literal_zero(context.site):
        marks += [FirstStep(context.site, whole.source, input.dims) for whole in input.all(OneWay)[-1:]]
    return marks


def _has_literal_zero(site: Site) -> bool:
    """And so is not the first turn of a loop."""
    index = site.node.slice if isinstance(site.node, ast.Subscript) else None
    items = index.elts if isinstance(index, ast.Tuple) else [index]
    is_whole = [isinstance(each, ast.Slice) or (isinstance(each, ast.Constant) and each.value is ...) for each in items]
    chosen = [each for each, whole in zip(items, is_whole, strict=True) if not whole]
    return len(chosen) == 1 and isinstance(chosen[0], ast.Constant)


@operation("getitem")
def getitem(context: Context, input: Value, index: Any) -> Value:
    items = _items(input, index)
    dims: list[Dim] = []
    marks: list[Mark] = []
    tensors: list[tuple[int, Value]] = []
    places = []
    for at, item in items:
        if item is None:
            dims.append(added(context.site))
        elif isinstance(item, slice):
            dims.append(sliced(input, at, item, context.site))
            if equal(size_of(dims[-1]), 1) and item != slice(None):
                marks += picked(context, input, at, as_size(item.start or 0))
        elif isinstance(item, Value) and (item.rank or _is_mask(item)):
            tensors.append((at, item))
            places.append(len(dims))
        else:
            marks += picked(context, input, at, as_size(item))
    if tensors:
        place = places[0] if len(set(places)) == 1 else 0  # torch moves separated indices to the front
        dims[place:place] = _looked_up(context, input, tensors)
        marks += _picked_classes(context, input, tensors)
        marks += _crossed_lookup(context, input, tensors) or _crossed_order(context, input, tensors)
    narrowed = [(at, item) for at, item in items if item is not None and item != slice(None)]
    if len(narrowed) > 1:
        # One entry of the batch and one of time is a sample's own step; part of the features is one direction.
        takes_time = any(isinstance(mark, Pick) and mark.axis.used_as is Role.TIME for mark in marks)
        takes_last_sample = any(isinstance(mark, BatchHit) and mark.index == -1 for mark in marks)
        dropped = (LastStep, BatchHit) if takes_time and not takes_last_sample else (LastStep,)
        marks = [mark for mark in marks if not isinstance(mark, dropped)]
    if all(isinstance(item, slice) and input.dims[at][0].used_as is Role.TIME for at, item in narrowed):
        marks += input.all(BothWays)  # fewer steps, each still with both directions
    result = input.view(dims, Change.SELECT if narrowed else Change.NONE)
    if result.origin is Created.FILLED:
        result.origin = None  # part of a buffer, which may be written through this view
    is_plain_slice = not marks and not tensors and narrowed and _is_plain_data(input)
    result.origin = ResultOf.SLICE if is_plain_slice else result.origin
    return result.marked(*marks) if marks else result


def _is_plain_data(value: Value) -> bool:
    is_index = value.origin and (value.origin is not Created.RANDINT or value.rank < 2)
    return not is_index and not value.marks and not any(axis.window for dim in value.dims for axis in dim)


def _looked_up(context: Context, input: Value, tensors: list[tuple[int, Value]]) -> Layout:
    at, index = tensors[0]
    if len(tensors) > 1:
        for each in _less_one(context.site, input.rank):
            learn_from_last_entry(input.dims[each], input.dims)
        return broadcast([(fresh(None),) if _is_mask(each) else each.dims for _, each in tensors])
    if _is_mask(index):
        return (_masked(input.dims[at : at + index.rank], index.dims),)
    return (_rows(context, input, at, index),) if index.rank == 1 else index.dims


def _less_one(site: Site, rank: int) -> Iterator[int]:
    """The positions of an index that are written like `lengths - 1`."""
    index = site.node.slice if isinstance(site.node, ast.Subscript) else None
    for at, item in enumerate(index.elts[:rank] if isinstance(index, ast.Tuple) else ()):
        match item:
            case ast.BinOp(op=ast.Sub(), right=ast.Constant(value=1)):
                yield at


def _masked(dims: Layout, mask: Layout) -> Dim:
    axes = factors(broadcast([dims, mask]))
    if len(axes) == 1:
        return (axes[0].resized(None)._replace(ragged=axes[0].ragged),)
    return (Axis(Track(), None, ragged=tuple(axes)),)


def _rows(context: Context, input: Value, at: int, index: Value) -> Dim:
    """The dimension that results from picking entries by a 1-D index."""
    dim, chosen = input.dims[at], index.dims[0]
    order, rankings = None, index.all(Ranking) if index.origin is Created.SORT_INDICES else []
    if rankings and (before := order_of(dim)):
        order = before.through(rankings[-1].sort, rankings[-1].times)
    elif index.origin is Created.RANDPERM and (cut := chosen[0].window) and differ(size_of(chosen), size_of(dim)):
        order = Order(Draw(chosen[0].track.serial, cut.start))
    elif not order_of(dim):
        order = order_of(chosen)  # an entry of a table for each sample
    return in_order(_chosen_rows(context, input, at, index), order)


def _chosen_rows(context: Context, input: Value, at: int, index: Value) -> Dim:
    dim, chosen = input.dims[at], index.dims[0]
    size, whole = size_of(chosen), size_of(dim)
    if index.origin in RANDOM_INDICES and at == 0 and sole(dim) and dim[0].role in (None, Role.BATCH):
        # All the rows in a new order may be scrambled steps; a random few of them are a minibatch.
        certain = index.origin is Created.RANDPERM and differ(size, whole)
        was_first = all(dim[0].came_before(other) for other in factors(input.dims[1:]))
        is_reordering = not differ(size, whole) and not was_first
        if certain or not (is_reordering or dim[0].evidence(Role.BATCH, Strength.USAGE)):
            return claimed(
                size, Claim(Role.BATCH, Kind.RANDOM_ROWS, context.site, peers_of(input.dims)), dim[0].used_as
            )
    if len(dim) == 1 and dim[0].role and all(axis.role in (None, dim[0].role) for axis in chosen):
        more = isinstance(size, int) and isinstance(whole, int) and size > whole
        return chosen if more else resized(dim, size)
    return chosen


def _picked_classes(context: Context, input: Value, tensors: list[tuple[int, Value]]) -> list[Mark]:
    """`log_probs[range(n), targets]`: a hand-written NLL."""
    if input.rank != 2 or [index.rank for _, index in tensors] != [1, 1] or tensors[0][1].origin is not Created.ARANGE:
        return []
    loss = LossCall(context.site, "gather", "classes", input, tensors[1][1], rejected=False, handwritten=True)
    return [Compared(context.site, loss)] if input.dims[1][-1].used_as is Role.FEATURE else []


def _crossed_lookup(context: Context, input: Value, tensors: list[tuple[int, Value]]) -> list[BatchHit]:
    """`out[arange(batch), lengths - 1]` on an output that has time first."""
    if len(tensors) != 2 or any(index.rank != 1 for _, index in tensors):
        return []
    for (counted, counter), (looked, lengths) in (tensors, tensors[::-1]):
        hits = batch_hit(context, input, looked, "lookup")
        counts_samples = hits and equal(counter.shape[0], hits[0].hit.size) and counter.origin is Created.ARANGE
        if not counts_samples or lengths.origin is Created.ARANGE or hits[0].spared is not input.dims[counted][0]:
            continue
        if lengths.dims[0][0].role is Role.BATCH or differ(hits[0].hit.size, hits[0].spared.size):
            return hits
    return []


def _crossed_order(context: Context, input: Value, tensors: list[tuple[int, Value]]) -> list[Mark]:
    """`out[order]`, to sort the samples or undo that, on an output that has time first."""
    (at, index), *others = tensors
    if others or index.origin is not Created.SORT_INDICES or index.rank != 1:
        return []
    time, samples = sole(input.dims[at]), sole(index.dims[0])
    if not time or not samples or time.used_as is not Role.TIME:
        return []
    batch = next((axis for axis in factors(input.dims) if axis.track is samples.track), None)
    is_crossed = batch and batch.used_as is Role.BATCH
    return [Misaligned(context.site, input.dims, index.dims, batch, None)] if batch and is_crossed else []


@operation("setitem")
def setitem(context: Context, input: Value, index: Any, value: Any) -> Value:
    """Filling a buffer shows what its axes are."""
    note_edit(input)
    if not isinstance(value, Value):
        # With whole steps blanked out, it is no longer the plain shift of another tensor.
        blanked = {at for at, item in _items(input, index) if isinstance(item, slice) and item != slice(None)}
        return input.view(unsliced(dim) if at in blanked else dim for at, dim in enumerate(input.dims))
    result = joined(input.layout and [in_order(dim, None) for dim in input.dims], [input, value])
    items = _items(input, index)
    if not all(isinstance(item, int | Formula | slice) for _, item in items):
        return result
    dims = list(input.dims)
    kept = [(at, item) for at, item in items if isinstance(item, slice)]
    for (at, item), dim in zip(kept[::-1], (value.layout or ())[::-1], strict=False):
        if item == slice(None) and equal(size_of(dim), size_of(dims[at])):
            dims[at] = best([unsliced(dim), dims[at]])
    result.layout = tuple(dims)
    return result


def _along(at: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * at, item)


@operation("select")
def select(context: Context, input: Value, dim: int, index: Any) -> Value:
    return getitem(context, input, _along(position(dim, input.rank), index))


@operation("narrow")
def narrow(context: Context, input: Value, dim: int, start: Any, length: Any) -> Value:
    at = position(dim, input.rank)
    start = _from_front(start, input.shape[at])
    if start is None or as_size(length) is None:
        raise Unfollowable
    return getitem(context, input, _along(at, slice(start, add(start, length))))


@operation("index_select")
def index_select(context: Context, input: Value, dim: int, index: Value) -> Value:
    at = position(dim, input.rank)
    rows = _rows(context, input, at, index) if index.rank else fresh(1)
    return input.view((*input.dims[:at], rows, *input.dims[at + 1 :]), Change.SELECT)


@operation("masked_select")
def masked_select(context: Context, input: Value, mask: Value) -> Value:
    return input.view([_masked(input.dims, mask.dims)], Change.SELECT)


@operation("gather")
def gather(context: Context, input: Value, dim: int, index: Value, **_: Any) -> Value:
    at = position(dim, input.rank)
    if index.rank != input.rank:
        raise Unfollowable
    pairs = [pair for other, pair in enumerate(zip(input.dims, index.dims, strict=True)) if other != at]
    dims = [best([own, theirs]) if equal(size_of(own), size_of(theirs)) else theirs for own, theirs in pairs]
    source = input.marked(*batch_hit(context, input, at, "index"))
    note_edit(input)
    taken = fresh(1) if index.shape[at] == 1 else index.dims[at]
    result = source.view((*dims[:at], taken, *dims[at:]), Change.SELECT)
    if input.dims[at][-1].used_as is Role.FEATURE and index.shape[at] == 1:
        # Picking each target's log-probability: a hand-written NLL.
        scores = input.view((*(own for own, _ in pairs[:1]), input.dims[at], *(own for own, _ in pairs[1:])))
        target = index.view(theirs for _, theirs in pairs)
        loss = LossCall(context.site, "gather", "classes", scores, target, rejected=False, handwritten=True)
        result = result.marked(Compared(context.site, loss))
    return result.marked(*misaligned(context, source, index, pairs))


@operation("take_along_dim")
def take_along_dim(context: Context, input: Value, indices: Value, dim: int) -> Value:
    at = position(dim, input.rank)
    dims = broadcast([input.dims, indices.dims])
    return gather(context, input, at, indices.view((*dims[:at], dim_at(indices, at), *dims[at + 1 :])))


@operation("unbind")
def unbind(context: Context, input: Value, dim: int = 0) -> list[Value]:
    size = input.shape[position(dim, input.rank)]
    if not isinstance(size, int) or size > MAX_PARTS:
        raise Unfollowable
    return [select(context, input, dim, index) for index in range(size)]


def _parts(context: Context, input: Value, at: int, sizes: list[Size]) -> list[Value]:
    dim = input.dims[at]
    if len(dim) > 1 and dim[0].size == len(sizes) and len(set(sizes)) == 1:
        return [input.view((*input.dims[:at], dim[1:], *input.dims[at + 1 :]), Change.SELECT) for _ in sizes]
    parts, start = [], 0
    for size in sizes:
        parts.append(narrow(context, input, at, start, size))
        start = add(start, size)  # type: ignore[assignment]
    return parts


@operation("split split_with_sizes")
def split(
    context: Context, input: Value, split_size_or_sections: Any = None, dim: int = 0, **other: Any
) -> list[Value]:
    at = position(dim, input.rank)
    each, size = other.get("split_size", split_size_or_sections), input.shape[at]
    if isinstance(each, tuple | list):
        return _parts(context, input, at, [as_size(part) for part in each])
    if not isinstance(each, int) or not isinstance(size, int) or each < 1 or size // each > MAX_PARTS:
        raise Unfollowable
    return _parts(context, input, at, [min(each, size - start) for start in range(0, size, each)])


@operation("chunk")
def chunk(context: Context, input: Value, chunks: int, dim: int = 0) -> list[Value]:
    at = position(dim, input.rank)
    size = input.shape[at]
    if not 0 < chunks <= MAX_PARTS:
        raise Unfollowable
    if isinstance(size, int):
        return split(context, input, -(-size // chunks), dim)
    return _parts(context, input, at, [divide(size, chunks)] * chunks)
