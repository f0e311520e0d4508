"""The call at which a change first reaches what it must not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from rnnguard.experiments.movement import Baseline, noticeable
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import DOUBLE, MOST_NUMBERS, SINGLE, Change, Replay, Step, Widening

Seen = TypeVar("Seen")

_FAINTER = 0.01  # a leak may be so much fainter where it starts than in the predictions


def moved(before: Tensor, afters: list[Tensor], is_exact: bool) -> list[Tensor]:
    """For each of `afters`, the entries that noticeably differ."""
    differ = [
        before.shape == after.shape and bool(before.numel()) and not torch.equal(before, after) for after in afters
    ]
    baseline = Baseline(before, [], is_exact) if any(differ) else None
    movements = (
        baseline.movement(after) if baseline and each else None for after, each in zip(afters, differ, strict=True)
    )
    return [
        torch.zeros_like(before, dtype=torch.bool) if each is None else noticeable(each, each * _FAINTER)
        for each in movements
    ]


def survey(
    step: Step,
    changes: Sequence[Change],
    look: Callable[[Tensor, list[Tensor]], Seen],
) -> dict[Slot, Seen]:
    """`look` at each value that a change can reach, and at the entries that each change moved in it.

    The replays run side by side, so that no value has to be kept.
    """
    numbers = step.most_numbers + sum(slot.shape.numel() for slot in step.weights)
    if numbers * 2 * (len(changes) + 1) <= MOST_NUMBERS:
        with suppress(Skip, TypeError):  # some devices and kernels have no double precision
            return _survey(step, changes, look, DOUBLE)
    return _survey(step, changes, look, SINGLE)


def _survey(
    step: Step, changes: Sequence[Change], look: Callable[[Tensor, list[Tensor]], Seen], wider: Widening
) -> dict[Slot, Seen]:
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
                seen[slot] = look(before, moved(before, [other.value(slot) for other in others], wider is DOUBLE))
        for replay in replays:
            replay.release(call)
    return seen


@dataclass(frozen=True)
class Trail:
    """The values in which the change is astray, and through which it gets to the end, in the order of their making."""

    slots: list[Slot]
    calls: list[RecordedCall]

    @property
    def culprit(self) -> RecordedCall:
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


@dataclass(frozen=True)
class Division:
    """How the steps of one sample lie along an axis."""

    own: int  # places that only the kept steps reach
    reached: int  # by the hidden steps
    can_move: bool  # the border does, when only the farthest of the hidden steps is changed


def divisions(kept: Tensor, hidden: Tensor, farthest: Tensor | None = None) -> Iterator[Division]:
    """The ways in which a tensor still has places for some steps that the others do not reach.

    The arguments are the entries that those steps moved. The layout need not be known: along an axis of steps, the
    two lie on either side of a border.
    """
    for axis in range(kept.dim()):
        reached = along(hidden, axis)
        own, other = (mask.nonzero().flatten().tolist() for mask in (along(kept, axis) & ~reached, reached))
        is_aside = own and (own[-1] < other[0] or own[0] > other[-1])
        if is_aside:
            yield Division(len(own), len(other), farthest is None or not torch.equal(along(farthest, axis), reached))
