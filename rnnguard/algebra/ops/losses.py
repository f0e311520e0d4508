"""Losses and `backward()`: where predictions meet targets, and suspicions come due."""

from contextlib import suppress
from dataclasses import replace

from rnnguard.algebra.axes import Layout
from rnnguard.algebra.events import Backward, Compared, LossCall
from rnnguard.algebra.evidence.usage import learn_from
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import Attached, Reported
from rnnguard.algebra.ops.aligning import broadcast
from rnnguard.algebra.ops.registry import Context
from rnnguard.algebra.values import Unfollowable, Value, derive


def is_faulty(context: Context, call: LossCall) -> bool:
    with suppress(Unfollowable):
        learn_from(call)
    return context.judge(call)


def _scored_dims(call: LossCall) -> Layout | None:
    if call.is_reduced:
        return ()
    with suppress(Unfollowable):
        return broadcast(list(call.rows)) if call.kind == "pointwise" else call.rows[0]
    return None


def score(context: Context, call: LossCall) -> Value:
    """Judge a loss call, and give its result."""
    faulty = is_faulty(context, call)
    result = derive(_scored_dims(call), call.input, call.target, change=Change.SELECT | Change.LOSS)
    return result.marked(Reported(context.site)) if faulty else result


def backward(context: Context, call: Backward) -> None:
    """Whatever arithmetic led here was a loss."""
    reported = call.loss.all(Reported)
    for each in call.loss.all(Compared):
        if is_faulty(context, replace(each.call, input=each.call.input.marked(*reported))):
            reported.append(Reported(each.site))
    context.judge(replace(call, loss=call.loss.marked(*reported)))
    for attached in call.loss.all(Attached):
        attached.freed_at = context.site
