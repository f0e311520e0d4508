"""A result that is thrown away."""

from rnnguard.algebra.events import ResultDiscarded
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.ops.registry import Context
from rnnguard.algebra.patterns.discarding import Effect


def discard(context: Context, event: ResultDiscarded) -> list[Reported]:
    """Judge it, and give the marks for the tensor that was left as it was. Other values alone mislead no rule."""
    is_faulty = context.judge(event)
    return [Reported(context.site)] if is_faulty and event.discard.effect is not Effect.VALUES else []
