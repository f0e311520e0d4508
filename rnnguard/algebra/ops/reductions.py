"""Operations along an axis: pooling, softmax, sorting."""

from typing import Any, Literal

from rnnguard.algebra.attention import NormalisedAt, Scores, Weights
from rnnguard.algebra.axes import Dim, factors, fresh, holds, in_order, order_of, resized, sole, unsliced
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import AllOnes, BatchHit, Normalised, Pass, Pooled, Ranking, Unweighted
from rnnguard.algebra.ops.aligning import broadcast
from rnnguard.algebra.ops.creation import as_size
from rnnguard.algebra.ops.pointwise import arithmetic
from rnnguard.algebra.ops.registry import Context, operation, position, unpacked
from rnnguard.algebra.orders import Sort
from rnnguard.algebra.origins import Created, ResultOf
from rnnguard.algebra.padding import Contact, MetPadding, padding_along
from rnnguard.algebra.sizes import Size, is_many
from rnnguard.algebra.values import Value, derive


def batch_hit(
    context: Context,
    input: Value,
    at: int,
    action: Literal["index", "pooling", "softmax", "lookup", "flip"],
    index: Size = None,
) -> list[BatchHit]:
    """A suspicion, if dimension `at` is a layer's batch and its time or layers axis stands beside it."""
    hit = sole(input.dims[at])
    if not hit or hit.used_as is not Role.BATCH:
        return []
    others = [axis for other, dim in enumerate(input.dims) if other != at for axis in dim]
    if any(axis.role is Role.BATCH and is_many(axis.size) for axis in others):
        return []  # folded into the batch, like sentences or beams; or every sample against every other
    # Even a single step has a last one. But then a single sample would be right too, so there must be several.
    takes_last = index == -1 and (isinstance(hit.size, int) or hit.evidence(Role.BATCH))
    steps = (a for a in others if a.used_as is Role.TIME and (is_many(a.size) or takes_last))
    spared = (*steps, *(a for a in others if a.used_as is Role.LAYERS))
    return [BatchHit(context.site, action, hit, axis, input.dims, index) for axis in spared][:1]


def unweighted(context: Context, summed: list[Dim], *operands: Value) -> list[Unweighted]:
    """A suspicion, if weights that are all 1 are summed over the axis that the softmax was meant for."""
    softmaxes = [each.softmax for value in operands for each in value.all(AllOnes)]
    steps = [axis for axis in factors(summed) if axis.role in (None, Role.TIME)] if softmaxes else []
    return [Unweighted(context.site, each, axis) for each in softmaxes for axis in steps if holds(each.layout, axis)]


def _over_padding(context: Context, input: Value, at: int) -> list[MetPadding]:
    padded = padding_along(input, input.dims[at])
    if not padded or not input.has(Pass) or (padded.is_unpacked and context.name == "sum"):
        return []
    return [MetPadding(context.site, padded, Contact.POOLING, f"`{context.name}`")]


@operation("sum mean nansum nanmean prod amax amin logsumexp all any count_nonzero")
def reduce(context: Context, input: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    if dim is None and not keepdim:
        return derive((), input, change=Change.SELECT)
    chosen = [position(each, input.rank) for each in unpacked((), dim)] or list(range(input.rank))
    dims = [fresh(1) if at in chosen else each for at, each in enumerate(input.dims) if keepdim or at not in chosen]
    result = derive(dims, input, change=Change.SELECT)
    if len(chosen) != 1 or not (axis := sole(input.dims[chosen[0]])):
        return result
    return result.marked(
        Pooled(context.site, axis),
        *batch_hit(context, input, chosen[0], "pooling"),
        *_over_padding(context, input, chosen[0]),
        *unweighted(context, [(axis,)] if context.name == "sum" else [], input),
    )


@operation("argmax argmin")
def arg_reduce(context: Context, input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    result = reduce(context, input, dim, keepdim)
    return result.view(result.dims, Change.DETACH)


@operation("std var")
def spread(
    context: Context, input: Value, dim: Any = None, unbiased: Any = True, keepdim: bool = False, **_: Any
) -> Value:
    return reduce(context, input, None if isinstance(dim, bool) else dim, keepdim)


@operation("norm linalg_norm linalg_vector_norm")
def norm(context: Context, input: Value, p: Any = None, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    return reduce(context, input, dim, keepdim)


@operation("max min median mode")
def extreme(context: Context, input: Value, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
    if isinstance(other or dim, Value):
        return arithmetic(context, input, other or dim)
    if dim is None and context.name != "mode":
        return reduce(context, input)
    dim = -1 if dim is None else dim
    return reduce(context, input, dim, keepdim), arg_reduce(context, input, dim, keepdim)


@operation("cosine_similarity")
def cosine_similarity(context: Context, input: Value, other: Value, dim: int = 1, *_: Any, **__: Any) -> Value:
    return reduce(context, derive(broadcast([input.dims, other.dims]), input, other), dim)


@operation("pairwise_distance")
def pairwise_distance(context: Context, input: Value, other: Value, *_: Any, keepdim: bool = False, **__: Any) -> Value:
    return reduce(context, derive(broadcast([input.dims, other.dims]), input, other), -1, keepdim)


@operation("softmax log_softmax softmin")
def softmax(context: Context, input: Value, dim: Any = None, *_: Any, **__: Any) -> Value:
    if dim is None:
        dim = 0 if input.rank in (0, 1, 3) else 1  # torch's deprecated choice
    at = position(dim, input.rank)
    result = derive(input.dims, input).marked(
        *batch_hit(context, input, at, "softmax"), *_over_padding(context, input, at)
    )
    result.origin = ResultOf.SOFTMAX if context.name == "softmax" else None
    axes = input.dims[at]
    if not axes:
        return result
    mark = Normalised(context.site, axes[0], input.dims, "log" in context.name)
    for scores in input.all(Scores)[-1:] if context.name == "softmax" else ():
        result = result.marked(Weights(context.site, scores, mark), NormalisedAt(context.site, at - input.rank))
    # A sentence of one word, or a slice of one entry, has that size by chance.
    is_one_score = input.shape[at] == 1 and (axes[0].used_as is Role.FEATURE or axes[0].track.added_at)
    is_fixed = is_one_score and not mark.log and not axes[0].window and axes[0].role is not Role.TIME
    return result.marked(mark, AllOnes(context.site, mark)) if is_fixed else result.marked(mark)


@operation("sort argsort")
def sort(context: Context, input: Value, dim: Any = -1, descending: Any = False, **_: Any) -> Any:
    ordered = derive(map(unsliced, input.dims), input)
    ordered.marks = {key: mark for key, mark in ordered.marks.items() if not isinstance(mark, Ranking)}
    indices = ordered.view(ordered.dims, Change.DETACH).made_by(Created.SORT_INDICES)
    if input.rank == 1 and input.origin is Created.SORT_INDICES:
        inverses = [Ranking(context.site, each.sort, -each.times) for each in input.all(Ranking)]
        indices = indices.marked(*inverses) if descending is False else indices
    elif input.rank == 1 and (order := order_of(input.dims[0])):
        ranking = Ranking(context.site, Sort(context.site), 1)
        indices, ordered.layout = indices.marked(ranking), (in_order(ordered.dims[0], order.through(ranking.sort, 1)),)
    return indices if context.name == "argsort" else (ordered, indices)


@operation("topk")
def topk(context: Context, input: Value, k: Any, dim: int = -1, *_: Any, **__: Any) -> tuple[Value, Value]:
    at = position(dim, input.rank)
    top = derive((*input.dims[:at], fresh(as_size(k)), *input.dims[at + 1 :]), input, change=Change.SELECT)
    return top, top.view(top.dims, Change.DETACH)


@operation("multinomial")
def multinomial(context: Context, input: Value, num_samples: Any, *_: Any, **__: Any) -> Value:
    return derive((*input.dims[:-1], fresh(as_size(num_samples))), input, change=Change.DETACH)


@operation("glu diff")
def shorten(context: Context, input: Value, *args: Any, dim: int = -1, **_: Any) -> Value:
    given = args[context.name == "diff" :]
    at = position(given[0] if given else dim, input.rank)
    return derive((*input.dims[:at], resized(input.dims[at], None), *input.dims[at + 1 :]), input)
