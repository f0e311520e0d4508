"""Operations that work entry by entry, with broadcasting."""

from typing import Any

from rnnguard.algebra.attention import Scores
from rnnguard.algebra.axes import holds, in_order, unsliced
from rnnguard.algebra.events import Compared, LossCall, Metric
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import Attached, Pass, Reported, SigmoidTaken, Tokens
from rnnguard.algebra.ops.aligning import broadcast, misaligned
from rnnguard.algebra.ops.editing import note_edit
from rnnguard.algebra.ops.losses import is_faulty
from rnnguard.algebra.ops.positions import positions_added
from rnnguard.algebra.ops.registry import Context, only_tensors, operation
from rnnguard.algebra.origins import Created, Padding, ResultOf
from rnnguard.algebra.padding import Contact, MaskApplied, MetPadding, Padded, mask_made
from rnnguard.algebra.sizes import all_equal, is_many
from rnnguard.algebra.values import Unfollowable, Value, derive, values_in

_NO_WEIGHT = -1000  # a score that a softmax turns into zero
_WRITING_ENTRIES = ("scatter", "scatter_add", "scatter_reduce", "index_fill", "index_add", "index_copy", "index_put")


@operation(
    "abs absolute neg negative pos positive sign sgn exp exp2 expm1 log log2 log10 log1p sqrt rsqrt square reciprocal "
    "sin cos tan asin acos atan sinh cosh tanh erf erfc lgamma digamma floor ceil round trunc frac angle conj real "
    "imag logit logsigmoid log_sigmoid relu relu6 leaky_relu prelu rrelu elu selu celu gelu silu mish "
    "softplus softsign hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink threshold nan_to_num isnan "
    "isinf isfinite invert logical_not bitwise_not dropout dropout1d dropout2d dropout3d alpha_dropout "
    "feature_alpha_dropout bernoulli layer_norm rms_norm batch_norm group_norm instance_norm normalize cumsum cumprod "
    "logcumsumexp tril triu fill zero uniform sigmoid expit " + " ".join(_WRITING_ENTRIES)
)
def keep_axes(context: Context, input: Value, *args: Any, **kwargs: Any) -> Value:
    """Other tensors, such as weights or an index, have no say in the result's axes."""
    result = derive(input.layout, input, args, list(kwargs.values()))
    if context.name in ("fill", "zero", "uniform", *_WRITING_ENTRIES):
        note_edit(input)
        result.layout = input.layout and tuple(in_order(dim, None) for dim in input.dims)
    if context.name in ("tril", "triu"):
        for scores in input.all(Scores):
            scores.may_be_masked = True
    if context.name in ("sigmoid", "expit"):
        return result.marked(SigmoidTaken(context.site)).made_by(ResultOf.SIGMOID)
    return result


@operation(
    "add sub subtract rsub mul multiply div divide true_divide truediv floor_divide floordiv mod remainder fmod pow "
    "float_power maximum minimum fmax fmin atan2 hypot logaddexp xlogy lerp addcmul addcdiv where masked_fill clamp "
    "clip clamp_min clamp_max copy"
)
def arithmetic(context: Context, *args: Any, **kwargs: Any) -> Value:
    values = only_tensors(list(values_in(args, list(kwargs.values()))))
    is_scaled = "div" in context.name and values[0].has(Scores)
    if not is_scaled and not _leaves_padding(context, args, values[0]):
        for value in values:
            note_edit(value, spared=_unmaskable(context, value, values))
    if len(values) == 1:
        if context.name == "where" and len(args) + len(kwargs) == 1:
            raise Unfollowable  # the positions of the true entries
        return derive(values[0].layout, values[0])
    dims = broadcast([value.dims for value in values])
    # With entries blanked out, it is no longer the plain shift of another tensor.
    result = derive(
        map(unsliced, dims) if context.name in ("masked_fill", "where") else dims, values, change=Change.MIX
    )
    left, right = values[:2]
    result = _as_in_attention(context, result, left, right, args)
    if not left.marks and not right.marks:
        return result
    if context.name in ("sub", "subtract", "rsub", "mul", "multiply") and (loss := _as_loss(context, left, right)):
        result = result.marked(Compared(context.site, loss))
    suspicions = misaligned(context, left, right, list(zip(left.dims[::-1], right.dims[::-1], strict=False)))
    return result.marked(*suspicions) if suspicions else result


def _unmaskable(context: Context, value: Value, operands: list[Value]) -> list[Padded]:
    """A factor masks no step if it is the same for all of them, or is the weights of a softmax, or they are summed."""
    if context.name not in ("mul", "multiply") or len(operands) != 2 or not (paddings := value.all(Padded)):
        return []
    if any(each.origin is ResultOf.FINAL_STATE for each in operands):
        return []
    other = operands[value is operands[0]]

    def is_spared(padded: Padded) -> bool:
        at = next((at for at in range(-value.rank, 0) if holds([value.dims[at]], padded.time)), None)
        if at is None:
            return any(each.padded is padded and each.contact is Contact.POOLING for each in value.all(MetPadding))
        is_weighing = any(each.origin is ResultOf.SOFTMAX for each in operands) and other.has(Pass)
        return other.rank < -at or other.shape[at] == 1 or is_weighing

    return list(filter(is_spared, paddings))


def _as_in_attention(context: Context, result: Value, left: Value, right: Value, args: tuple[Any, ...]) -> Value:
    """A sum may add positions, and a fill may hide scores."""
    if context.name == "add" and (
        tables := positions_added(context, left, right) or positions_added(context, right, left)
    ):
        return result.marked(*tables)
    is_hiding = context.name == "masked_fill" and isinstance(args[-1], int | float) and args[-1] <= _NO_WEIGHT
    if is_hiding and right.origin is Padding.TRUE_AT_CONTENT and left.has(Tokens):
        return context.check(MaskApplied(context.site, right, True, "`masked_fill`"), result)
    return result


def _leaves_padding(context: Context, args: tuple[Any, ...], first: Value) -> bool:
    """A positional encoding, a residual or a scale is no mask."""
    if first.origin is ResultOf.FINAL_STATE:
        return False
    if context.name == "add" and first.layout:
        return first.dims[-1][0].used_as is Role.FEATURE and is_many(first.shape[-1])
    return context.name in ("mul", "div", "truediv") and any(isinstance(each, int | float) for each in args)


def _as_loss(context: Context, left: Value, right: Value) -> LossCall | None:
    """A prediction minus, or times, something that has no gradient from any layer."""
    left_learns, right_learns = (value.has(Attached) and not value.is_constant for value in (left, right))
    if left_learns == right_learns:
        return None
    prediction, target = (left, right) if left_learns else (right, left)
    if not target.rank or target.origin is Created.ARANGE:
        return None
    name = "product" if context.name.startswith("mul") else "difference"
    loss = LossCall(context.site, name, "pointwise", prediction, target, rejected=False, handwritten=True)
    loss.is_target_first = right_learns
    return loss


@operation(
    "eq ne lt le gt ge greater less isclose and or xor logical_and logical_or logical_xor bitwise_and bitwise_or"
)
def compare(context: Context, *args: Any, **kwargs: Any) -> Value:
    values = list(values_in(args, list(kwargs.values())))
    result = derive(broadcast([value.dims for value in values]), values, change=Change.DETACH)
    if context.name in ("eq", "ne") and len(values) == 2 and values[0].has(Pass) != values[1].has(Pass):
        prediction, labels = values if values[0].has(Pass) else values[::-1]
        if all_equal(prediction.shape, labels.shape):
            metric = Metric(
                context.site, "comparison", "pointwise", prediction, labels, rejected=False, handwritten=True
            )
            result = result.marked(Reported(context.site)) if is_faulty(context, metric) else result
    result.dtype, result.origin = "bool", mask_made(context.name, *args) if len(args) == 2 else None
    return result
