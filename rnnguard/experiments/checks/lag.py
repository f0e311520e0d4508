"""The prediction of a token sees the token just before it."""

from functools import partial

from torch import Tensor

from rnnguard.algebra.axes import factors
from rnnguard.algebra.experiments import Action, StepSkipped
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.targets import Match
from rnnguard.experiments.movement import noticeable
from rnnguard.experiments.places import culprit
from rnnguard.experiments.replayer import Replayer

_HORIZON = "it may be meant: each target is two steps ahead, as in a forecast"
_DRAFT_HEAD = "it may be meant: a head on a frozen model predicts the token after next, as for speculative decoding"
_ACROSS_STEPS = (Action.RECURRENCE, Action.CELL, Action.ATTENTION, Action.SOFTMAX, Action.CONVOLUTION)


def check_lag(replayer: Replayer, matches: list[list[Match]]) -> Conclusion | None:
    """`matches` has the readings of each set of targets. Beside another head, one that looks further ahead is meant."""
    found = [match for readings in matches for match in readings if match.shift and match.feed.has_ids]
    for match in (each for each in found if not _has_other_head(replayer, each)):
        if (start := match.start(replayer)) is None or not _lags(match, start, replayer).any():
            continue
        # A model of patches or blocks lags in some steps only.
        lagging = [replayer.confirmed(partial(_lags, match, at)) for at in (start, start + 1)]
        if not all(each.any() for each in lagging):
            continue
        if match.shift > 1 and not _shifts_again(match, replayer):
            return Conclusion("reach", "broken", _HORIZON)
        if _trains_only_a_head(match):
            return Conclusion("reach", "broken", _DRAFT_HEAD)
        loss, count = match.score.call, int(lagging[0].sum())
        return Conclusion.of("reach", StepSkipped(loss.site, culprit(loss), 0, count, start, match.shift > 1))
    return None


def _trains_only_a_head(match: Match) -> bool:
    calls = [call for call in match.targets.step.calls if call in match.targets.step.before_weights]
    last = max((at for at, call in enumerate(calls) if call.action in _ACROSS_STEPS), default=None)
    weights = (slot.original for call in calls[: (last or 0) + 1] for slot in call.inputs if slot.is_weight)
    return last is not None and not any(each is not None and each.requires_grad for each in weights)


def _has_other_head(replayer: Replayer, match: Match) -> bool:
    """With the same classes. Those of one loop that scores a step in each turn are one head."""
    others = (score for score in replayer.scores if score not in match.targets.scores)
    return any(score.classes == match.score.classes for score in others)


def _lags(match: Match, start: int, replayer: Replayer) -> Tensor:
    """The rows in which a change from `start` on first moves the prediction of the token after next."""
    movement = match.by_step(match.movement(replayer, start), replayer)
    moved, scored = noticeable(movement, movement), match.by_step(replayer.scored, replayer)
    if start + 2 >= moved.shape[1] or moved[:, : start + 2].any():
        return moved.new_zeros(1)
    return moved[:, start + 2] & scored[:, start + 1].bool()


def _shifts_again(match: Match, replayer: Replayer) -> bool:
    """A horizon is one shift by two. Here a shift by one shows in the code, and so the data had been shifted before."""
    batch, steps = match.numbers.shape
    predictions = match.targets.values.numel() // batch
    if predictions == steps and len(match.targets.scores) == 1:  # a library fills its labels up at the end
        scored = replayer.scored[replayer.span(match.score)]
        is_batch_first = bool((match.numbers[:, -1] - match.numbers[:, -2] == 1).any())
        if not (scored.view(batch, -1)[:, -1] if is_batch_first else scored[-batch:]).any():
            return True
    layouts = (slot.value.layout or () for slot in match.score.call.inputs if slot.value and not slot.is_weight)
    starts = (axis.window.start for layout in layouts for axis in factors(layout) if axis.window)
    return predictions == steps - 1 or 1 in starts
