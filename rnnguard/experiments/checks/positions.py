"""Positions that are counted from the first column, in a batch that is padded on the left.

A recording has frozen the amount of padding. One more step of it would give each real step the next position.
"""

from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.experiments.checks.padded import PaddedSteps, tokenizer_of
from rnnguard.experiments.feeds import Feed
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Replay, Step


def counting_the_padding(
    replayer: Replayer, feed: Feed, padding: PaddedSteps, fills: Collection[float]
) -> tuple[RecordedCall, Tensor] | None:
    """The call that adds such positions, and the predictions that move with them."""
    if not padding.is_left or padding.mask.any(1).all() or len(feed.slots) > 1 or feed.orientations[0].time == 2:
        return None
    time = padding.orientation.time - len(feed.slots[0].shape)
    for call, slot in _added(replayer.step, feed):
        if len(slot.shape) < -time or slot.shape[time] != padding.mask.shape[1]:
            continue
        source = Step(replayer.step.calls, [slot])
        # With a fixed width, as in a recommender, they count from the end and are right.
        is_as_wide_as_needed = padding.fill in fills or tokenizer_of(feed) or _has_spare_rows(source, slot.shape[time])
        if is_as_wide_as_needed and _is_by_column(_value(source, slot), padding):
            change = {slot: lambda table: table.roll(-1, time)}
            moved = replayer.confirmed(lambda each: each.movement(change)) > 0  # noqa: B023
            return (call, moved) if moved.any() else None
    return None


def _added(step: Step, feed: Feed) -> Iterator[tuple[RecordedCall, Slot]]:
    """What is added to the feed's vectors, and does not come from them."""
    reached = set(feed.slots)
    for call in step.calls:
        if reached.isdisjoint(call.inputs):
            continue
        if call.action not in (Action.OTHER, Action.LINEAR):
            return  # steps have met
        if call.name in ("add", "iadd") and call.outputs[0].shape[:-1] == feed.slots[0].shape[:-1]:
            yield from ((call, slot) for slot in call.inputs if slot not in reached and not slot.weight)
        reached.update(call.outputs)


def _has_spare_rows(source: Step, steps: int) -> bool:
    """A table may have one row more than its sequences have steps, for the padding."""
    return any(len(slot.shape) > 1 and max(slot.shape[:-1]) > steps + 1 for slot in source.weights)


def _value(source: Step, slot: Slot) -> Tensor:
    replay = Replay(source, {})
    for call in source.calls:
        replay.run(call)
    return replay.value(slot)


def _is_by_column(table: Tensor, padding: PaddedSteps) -> bool:
    """Whether each real step gets what the full row gets in that column, and no two neighbours get the same."""
    if table.dim() > 3:
        return False
    way, mask = padding.orientation, padding.mask.to(table.device)
    rows = table[(None,) * (3 - table.dim())].movedim((way.batch, way.time), (0, 1)).expand(*mask.shape, -1)
    full = rows[int(mask.sum(1).argmin())]
    return bool(((rows == full).all(-1) | mask).all() and torch.diff(full, dim=0).any(-1).all())
