"""Steps of the input that the model goes through, and that have no path to any prediction.

A memory that fades has a path, however little gets along it. So the steps are filled with NaN, which does not fade.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.experiments import Action, StepsUnread, Unread
from rnnguard.experiments.blame import survey
from rnnguard.experiments.feeds import Feed, Orientation
from rnnguard.experiments.places import culprit, is_fixed_index
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, Replay, Step

_LEAST_STEPS = 4
_MOST_FEEDS = 2
_RECURRING = (Action.RECURRENCE, Action.CELL)
_ATTENDING = (Action.ATTENTION, Action.SOFTMAX)


def unread_steps(replayer: Replayer, feeds: list[Feed]) -> StepsUnread | None:
    picks = [call for call in replayer.step.calls if _drops_most(call)]
    if not picks or all(score.target is None for score in replayer.scores):  # a test may differentiate any one step
        return None
    return _first_unread(replayer, feeds, picks)


def heads_after_picks(calls: list[RecordedCall]) -> list[RecordedCall]:
    """The calls with a weight that a module gives one part of its sequences."""
    picked: set[Slot] = set()
    heads = []
    for call in calls:
        if call.has_weights:
            heads += [call] * (not picked.isdisjoint(call.inputs))
        elif (call.module and _drops_most(call)) or not picked.isdisjoint(call.inputs):
            picked.update(call.outputs)
    return heads


def last_step_alone(replayer: Replayer, feeds: list[Feed]) -> StepsUnread | None:
    """This needs no targets. If that axis is not time but the batch, all other samples are lost, which is as wrong."""
    picks = [call for call in replayer.step.calls if call.module and _drops_most(call)]
    found = _first_unread(replayer, feeds, picks)
    return found if found and found.which is Unread.BUT_THE_LAST else None


def _first_unread(replayer: Replayer, feeds: list[Feed], picks: list[RecordedCall]) -> StepsUnread | None:
    """Where another input is read, this one may only ask for an answer, as a decoder's first token does."""
    feeds = [feed for feed in feeds if feed.orientations and _orientations(feed)][:_MOST_FEEDS]
    if any(_is_read_late(replayer, feed) for feed in feeds):
        return None
    found = (_unread(replayer, feed, orientation, picks) for feed in feeds for orientation in _orientations(feed))
    return next(filter(None, found), None)


def _drops_most(call: RecordedCall) -> bool:
    is_index = call.action is Action.INDEX and len(call.first.shape) > 2 and bool(call.results)
    return is_index and call.outputs[0].shape.numel() * 2 <= call.first.shape.numel() and is_fixed_index(call)


def _orientations(feed: Feed) -> list[Orientation]:
    """The turns of a loop are its steps."""
    ways = [Orientation(1, 0)] if len(feed.slots) > 1 else feed.orientations
    layout = (feed.value and feed.value.layout) or ()
    batches = [at for at, dim in enumerate(layout) if dim and dim[0].evidence(Role.BATCH, Strength.USAGE)]
    return [each for each in ways if feed.data.shape[each.time] >= _LEAST_STEPS and each.time not in batches]


def _is_read_late(replayer: Replayer, feed: Feed) -> bool:
    """The one replay that a correct model needs. Whichever axis is time, this is its second half but the last step."""
    where = torch.ones(
        (*feed.data.shape[:2], feed.data.shape[2] if feed.orientations[0].time == 2 else 1), dtype=torch.bool
    )
    for axis in (each.time for each in _orientations(feed)):
        where.narrow(axis, 0, where.shape[axis] // 2).fill_(False)
        where.select(axis, -1).fill_(False)
    return bool(replayer.movement(feed.change_at(where)).any())


def _unread(replayer: Replayer, feed: Feed, orientation: Orientation, picks: list[RecordedCall]) -> StepsUnread | None:
    rows = feed.rows(orientation)
    for kind, steps in _stretches(replayer.step, rows.shape[1]):
        where = torch.zeros(rows.shape[:2], dtype=torch.bool)
        where[:, steps] = True
        change = feed.change(orientation, where)
        if not _has_content(rows[:, steps]) or replayer.confirmed(partial(Replayer.movement, change=change)).any():
            continue
        pick = _dropping(replayer.step, change, picks)
        if pick is None and kind is not Unread.LATER_HALF:
            pick = _before_the_mask(replayer, feed, orientation, change, picks)
        if pick:
            counts = int(where[0].sum()), rows.shape[1]
            return StepsUnread(pick.site, culprit(pick), 0, int(replayer.scored.sum()), kind, *counts, feed.call.site)
    return None


def _stretches(step: Step, steps: int) -> Iterator[tuple[Unread, slice]]:
    """A window ends at the last step, and may be as short as that one step, unless the model was built to remember."""
    yield Unread.ALL, slice(None)
    yield Unread.BUT_THE_FIRST, slice(1, None)
    if any(call.action in (*_RECURRING, Action.ATTENTION) for call in step.calls):
        yield Unread.BUT_THE_LAST, slice(-1)
    yield Unread.LATER_HALF, slice(steps // 2, None)


def _has_content(rows: Tensor) -> bool:
    """Padding is rightly left unread."""
    return bool((rows != rows[:, -1:]).any(-1).float().mean() > 0.25)


def _dropping(step: Step, change: Change, picks: list[RecordedCall]) -> RecordedCall | None:
    """The last index that is given NaN and gives none, if none gets to a prediction."""
    replay, found = Replay(step, {slot: partial(_spoiled, change, slot) for slot in change}), None
    try:
        for call in step.calls:
            replay.run(call)
            if call in picks and _has_nan(replay.value(call.first)) and not _has_nan(replay.value(call.outputs[0])):
                found = call
            replay.release(call)
    except Skip:  # a few functions refuse NaN
        return None
    return None if any(_has_nan(replay.value(end)) for end in step.ends) else found


def _spoiled(change: Change, slot: Slot, tensor: Tensor) -> Tensor:
    return tensor.masked_fill(change[slot](tensor) != tensor, torch.nan)


def _has_nan(tensor: Tensor) -> bool:
    return bool(tensor.isnan().any())


def _before_the_mask(
    replayer: Replayer, feed: Feed, orientation: Orientation, change: Change, picks: list[RecordedCall]
) -> RecordedCall | None:
    """NaN gets through a weight of zero. Attention is causal if the first step reaches the rest, and they not it."""
    actions = {call.action for call in replayer.step.calls}
    if actions.isdisjoint(_ATTENDING) or not actions.isdisjoint(_RECURRING) or len(feed.slots) > 1:
        return None
    first = torch.zeros(feed.rows(orientation).shape[:2], dtype=torch.bool)
    first[:, 0] = True
    changes = [change, feed.change(orientation, first)]
    shares = survey(replayer.step, changes, lambda _, moved: [float(each.float().mean()) for each in moved])
    reached = (pick for pick in reversed(picks) if min(shares.get(pick.first, [0])) > 0.5)
    return next((pick for pick in reached if not shares[pick.outputs[0]][0]), None)
