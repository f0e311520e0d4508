"""Products and the layers around a recurrent one: linear, embedding, convolution, pooling."""

from typing import Any

from rnnguard.algebra.attention import Numbered
from rnnguard.algebra.axes import Dim, assert_role, factors, fresh, peers_of, resized, size_of, sole
from rnnguard.algebra.events import ConvolutionCall, LinearCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import Pooled, Tokens
from rnnguard.algebra.ops.aligning import best, broadcast, misaligned
from rnnguard.algebra.ops.attention import multiplied
from rnnguard.algebra.ops.creation import as_size
from rnnguard.algebra.ops.reductions import batch_hit, unweighted
from rnnguard.algebra.ops.registry import Context, dim_at, only_tensors, operation, unpacked
from rnnguard.algebra.origins import Created, ResultOf
from rnnguard.algebra.sizes import Size, equal
from rnnguard.algebra.values import Unfollowable, Value, derive


def _features(weight: Value, at: int) -> Dim:
    return fresh(weight.shape[at] if weight.layout else None, Role.FEATURE)


@operation("linear")
def linear(context: Context, input: Value, weight: Value, bias: Any = None) -> Value:
    if input.layout is None:
        return derive(None, input)
    if weight.layout and weight.rank == 1:
        return derive(input.dims[:-1], input, weight)
    result = derive((*input.dims[:-1], _features(weight, 0)), input, weight, change=Change.PRODUCT)
    result = result.made_by(ResultOf.LINEAR)
    return context.check(LinearCall(context.site, input), result) if dim_at(input, -1)[0].piece else result


@operation("bilinear")
def bilinear(context: Context, input1: Value, input2: Value, weight: Value, bias: Any = None) -> Value:
    return derive((*broadcast([input1.dims[:-1], input2.dims[:-1]]), _features(weight, 0)), input1, input2)


@operation("embedding")
def embedding(context: Context, input: Value, weight: Value, *_: Any, **__: Any) -> Value:
    if weight.dtype in ("int64", "int32"):
        input, weight = weight, input  # `torch.embedding` takes the weight first
    result = derive((*input.dims, _features(weight, -1)), input)
    counted = [axis for axis in factors(input.dims) if axis.track.counts] if input.origin is Created.ARANGE else []
    numbered = [Numbered(context.site, axis) for axis in counted]
    return result.marked(Tokens(context.site, input.origin is ResultOf.SLICE), *numbered)


@operation("one_hot")
def one_hot(context: Context, input: Value, num_classes: Any = -1) -> Value:
    classes = fresh(None if num_classes == -1 else as_size(num_classes), Role.FEATURE)
    return derive((*input.dims, classes), input).marked(Tokens(context.site))


def _contraction(summed: list[Dim]) -> Change:
    """A weighted sum over the steps, as in attention, leaves no step of its own."""
    is_over_time = any(axis.used_as is Role.TIME for dim in summed for axis in dim)
    return Change.PRODUCT | Change.SELECT if is_over_time else Change.PRODUCT


@operation("matmul mm bmm mv dot")
def matmul(context: Context, input: Value, other: Value) -> Value:
    left, right = input.dims, other.dims
    if not left or not right:
        raise Unfollowable
    if len(right) == 1:
        return derive(left[:-1], input, other, change=Change.SELECT)
    if len(left) == 1:
        return derive((*right[:-2], right[-1]), input, other, change=Change.SELECT)
    dims = (*broadcast([left[:-2], right[:-2]]), left[-2], right[-1])
    result = derive(dims, input, other, change=_contraction([left[-1], right[-2]]))
    result = result.marked(*unweighted(context, [left[-1], right[-2]], input, other))
    pairs = list(zip(left[-3::-1], right[-3::-1], strict=False))
    return multiplied(context, result.marked(*misaligned(context, input, other, pairs)), (input, other), [(-1,), (-2,)])


@operation("rmatmul")
def reflected_matmul(context: Context, input: Value, other: Value) -> Value:
    return matmul(context, other, input)


@operation("addmm baddbmm")
def add_product(context: Context, input: Any, first: Value, second: Value, **_: Any) -> Value:
    result = matmul(context, first, second)
    return derive(result.dims, result, input)


@operation("einsum")
def einsum(context: Context, equation: str, *operands: Any) -> Value:
    values = only_tensors(unpacked(operands))
    inputs, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(values):
        raise Unfollowable
    by_letter: dict[str, list[Dim]] = {}
    ellipses = []
    for term, value in zip(terms, values, strict=True):
        before, dots, behind = term.partition(".")
        end = value.rank - len(behind)
        if end < len(before) or (end > len(before) and not dots):
            raise Unfollowable
        ellipses.append(value.dims[len(before) : end])
        for letter, dim in zip(before + behind, value.dims[: len(before)] + value.dims[end:], strict=True):
            by_letter.setdefault(letter, []).append(dim)
    if not arrow:
        output = "." + "".join(sorted(letter for letter, dims in by_letter.items() if len(dims) == 1))
    if not set(output) <= {".", *by_letter}:
        raise Unfollowable
    dims = [dim for letter in output for dim in (broadcast(ellipses) if letter == "." else [best(by_letter[letter])])]
    pairs = [(found[0], found[-1]) for found in by_letter.values()]
    summed = [dim for letter, found in by_letter.items() if letter not in output for dim in found]
    result = derive(dims, values, change=Change.PERMUTE | _contraction(summed))
    result = result.marked(*unweighted(context, summed, *values))
    lost = [
        tuple(-at for at, letter in enumerate(term.rpartition(".")[2][::-1], 1) if letter not in output)
        for term in terms
    ]
    return multiplied(context, result.marked(*misaligned(context, values[0], values[-1], pairs)), values, lost)


def _slide(context: Context, input: Value, channels: Dim | None, sizes: list[Size]) -> Value:
    """A window slides over the last `len(sizes)` dimensions; the one before them holds the channels."""
    lead = input.rank - len(sizes) - 1
    if lead not in (0, 1):
        raise Unfollowable
    slid = map(resized, input.dims[lead + 1 :], sizes)
    result = derive((*input.dims[:lead], channels or input.dims[lead], *slid), input, change=Change.SELECT)
    return context.check(ConvolutionCall(context.site, input), result) if lead else result


def _spatial_rank(context: Context) -> int:
    return next(int(letter) for letter in context.name if letter.isdigit())


@operation("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def convolution(context: Context, input: Value, weight: Value, *_: Any, **__: Any) -> Value:
    spatial = _spatial_rank(context)
    is_pointwise = weight.layout and all(size == 1 for size in weight.shape[2:])  # then any layout will do
    axis, *more = dim_at(input, 0)
    if not is_pointwise and input.rank == spatial + 2 and not (more or axis.used_as or axis.track.added_at):
        assert_role(axis, Claim(Role.BATCH, Kind.CONVOLUTION, context.site, peers_of(input.dims)))
    channels = fresh(None, Role.FEATURE) if "transpose" in context.name else _features(weight, 0)
    return _slide(context, input, channels, [None] * spatial)


@operation("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d lp_pool1d lp_pool2d")
def pool(context: Context, input: Value, *args: Any, return_indices: bool = False, **options: Any) -> Value:
    if return_indices:
        raise Unfollowable
    spatial, kernel = _spatial_rank(context), options.get("kernel_size", args[0] if args else None)
    kernels = kernel if isinstance(kernel, tuple | list) else [kernel] * spatial
    is_plain = len(args) < 3 and not options.get("padding") and "lp" not in context.name and len(kernels) == spatial
    wholes = [is_plain and equal(as_size(kernels[at]), size_of(dim_at(input, at))) for at in range(-spatial, 0)]
    return _pooled(context, input, [1 if is_whole else None for is_whole in wholes])


def _pooled(context: Context, input: Value, sizes: list[Size]) -> Value:
    """A window that covers all of one axis reduces it, as `mean` or `max` would."""
    result = _slide(context, input, None, sizes)
    places = [at for at, size in enumerate(sizes, input.rank - len(sizes)) if size == 1 and sole(input.dims[at])]
    if len(places) != 1:
        return result
    (at,) = places
    dims = (*result.dims[:at], fresh(1), *result.dims[at + 1 :])
    return result.view(dims).marked(Pooled(context.site, input.dims[at][0]), *batch_hit(context, input, at, "pooling"))


@operation(
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
)
def adaptive_pool(context: Context, input: Value, output_size: Any, return_indices: bool = False) -> Value:
    if return_indices:
        raise Unfollowable
    sizes = output_size if isinstance(output_size, tuple | list) else [output_size] * _spatial_rank(context)
    return _pooled(context, input, [as_size(size) for size in sizes])


@operation("interpolate")
def interpolate(context: Context, input: Value, *_: Any, **__: Any) -> Value:
    return _slide(context, input, None, [None] * (input.rank - 2))
