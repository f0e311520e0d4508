"""The call at which a change first reaches what it must not."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from rnnguard.runtime.experiments.replay import SINGLE, Change, Replay, Step
from rnnguard.runtime.experiments.tape import Call, Slot

Seen = TypeVar("Seen")

SCORES_TO_SOFTMAX = 6  # calls between the parts of an attention that is written by hand

_ROUNDINGS = 64  # units in the last place that the calls before may have added up to
_TRIMMED = 2  # steps that a start or end token adds to the time axis, or a shift takes from it
_FAINT = 1e-5  # of the largest movement in the same tensor


def moved(before: Tensor, after: Tensor) -> Tensor:
    """The entries that differ by more than rounding. What is not a number proves nothing."""
    if before.shape != after.shape or not before.numel():
        return torch.zeros_like(before, dtype=torch.bool)
    if not (before.is_floating_point() or before.is_complex()):
        return before != after
    distance = (after - before).abs().nan_to_num_(0, 0, 0)
    return distance > (before.abs() * (_ROUNDINGS * torch.finfo(before.dtype).eps)).clamp_(min=distance.max() * _FAINT)


def survey(
    step: Step,
    changes: Sequence[Change],
    look: Callable[[Tensor, list[Tensor]], Seen],
    wider: Mapping[torch.dtype, torch.dtype] = SINGLE,
) -> dict[Slot, Seen]:
    """`look` at each value that a change can reach, and at the entries that each change moved in it.

    The replays run side by side, so that no value has to be kept.
    """
    unchanged, *others = replays = [Replay(step, change, wider) for change in ({}, *changes)]
    reached = {slot.memory for change in changes for slot in change}
    seen: dict[Slot, Seen] = {}
    for call in step.calls:
        given = [slot for slot in call.inputs if slot.constant is not None and slot not in seen]
        for replay in replays:
            replay.run(call)
        if any(slot.memory in reached for slot in call.inputs):
            reached.update(slot.memory for slot in call.outputs)
        for slot in (*given, *call.outputs):
            if slot.memory in reached:
                before = unchanged.value(slot)
                seen[slot] = look(before, [moved(before, other.value(slot)) for other in others])
        for replay in replays:
            replay.release(call)
    return seen


@dataclass(frozen=True)
class Trail:
    """The values in which the change is astray, and through which it gets to the end, in the order of their making."""

    slots: list[Slot]
    calls: list[Call]

    @property
    def culprit(self) -> Call:
        return self.calls[0]

    def only(self, is_kept: Callable[[Slot], bool]) -> "Trail | None":
        kept = [at for at, slot in enumerate(self.slots) if is_kept(slot)]
        return Trail([self.slots[at] for at in kept], [self.calls[at] for at in kept]) if kept else None

    @property
    def position(self) -> int:
        """Which of the culprit's results it is."""
        return next((at for at, slot in self.culprit.results.items() if slot is self.slots[0]), 0)


def trail(step: Step, ends: Iterable[Slot], is_astray: Callable[[Slot], bool]) -> Trail | None:
    """Walk back from the ends. What went astray and was then put right, as scores are by a mask, is not on the way."""
    found: set[Slot] = set()
    waiting = list(ends)
    while waiting:
        slot = waiting.pop()
        if slot not in found and slot in step.makers and is_astray(slot):
            found.add(slot)
            waiting += step.makers[slot].inputs
    slots = [slot for slot in step.makers if slot in found]
    return Trail(slots, [step.makers[slot] for slot in slots]) if slots else None


def along(mask: Tensor, axis: int) -> Tensor:
    """The indexes along an axis at which any entry is set."""
    return mask.movedim(axis, 0).reshape(mask.shape[axis], -1).any(dim=1)


def keeps_steps_apart(kept: Tensor, hidden: Tensor, counts: Collection[int], steps: int) -> bool:
    """Whether a tensor still has a place for some steps of one sample that its other steps do not reach.

    `kept` are the entries that some of the `steps` moved, and `hidden` those that the rest did. The layout need not be
    known: along some axis, one of `counts` of the former must lie on one side of the latter.
    """
    if not kept.any() or not hidden.any():
        return True
    sizes = dict(enumerate(kept.shape))
    likely = {axis: size for axis, size in sizes.items() if abs(size - steps) <= _TRIMMED and kept.dim() > 2}
    for axis, size in (likely or sizes).items():
        reached = along(hidden, axis)
        own, other = (mask.nonzero().flatten().tolist() for mask in (along(kept, axis) & ~reached, reached))
        is_aside = own and (own[-1] < other[0] or own[0] > other[-1]) and _is_even(own)
        # Where the axis was cut, lengthened or folded, the number of steps may differ by as much.
        is_all = any(abs(len(own) - count) <= abs(size - steps) for count in counts)
        if is_aside and is_all and (size == steps or _is_even(own + other)):
            return True
    return False


def _is_even(indexes: list[int]) -> bool:
    return len({after - before for before, after in pairwise(sorted(indexes))}) <= 1
