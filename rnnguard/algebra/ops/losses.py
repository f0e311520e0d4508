"""Losses and `backward()`: where predictions meet targets, and suspicions come due."""

from contextlib import suppress
from dataclasses import replace

from rnnguard.algebra.events import Backward, Compared, LossCall, LossKind
from rnnguard.algebra.evidence.usage import learn_from
from rnnguard.algebra.marking import Change
from rnnguard.algebra.marks import Attached, Reported
from rnnguard.algebra.ops.registry import Context
from rnnguard.algebra.values import Unfollowable, Value, derive

LOSSES: dict[str, LossKind] = {
    "cross_entropy": "classes",
    "nll_loss": "classes",
    "ctc_loss": "ctc",
    "mse_loss": "pointwise",
    "l1_loss": "pointwise",
    "smooth_l1_loss": "pointwise",
    "huber_loss": "pointwise",
    "binary_cross_entropy": "pointwise",
    "binary_cross_entropy_with_logits": "pointwise",
    "poisson_nll_loss": "pointwise",
    "kl_div": "pointwise",
}


def _is_faulty(context: Context, call: LossCall) -> bool:
    with suppress(Unfollowable):
        learn_from(call)
    return context.judge(call)


def score(context: Context, call: LossCall, reduced: bool = True) -> Value:
    """Judge a loss call, and give its result."""
    call.is_reduced = reduced
    faulty = _is_faulty(context, call)
    dims = () if reduced else None if call.input.layout is None or call.target.layout is None else call.rows[0]
    result = derive(dims, call.input, call.target, change=Change.SELECT | Change.LOSS)
    return result.marked(Reported(context.site)) if faulty else result


def backward(context: Context, call: Backward) -> None:
    """Whatever arithmetic led here was a loss."""
    reported = call.loss.all(Reported)
    for each in call.loss.all(Compared):
        if _is_faulty(context, replace(each.call, input=each.call.input.marked(*reported))):
            reported.append(Reported(each.site))
    context.judge(replace(call, loss=call.loss.marked(*reported)))
    for attached in call.loss.all(Attached):
        attached.freed_at = context.site
