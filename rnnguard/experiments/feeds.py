"""Where a step's data meets its weights, and how to change it there."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.values import Value
from rnnguard.experiments.recording.calls import named_arguments
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.runners.replay import Change, Step

_READERS = (Action.RECURRENCE, Action.ATTENTION, Action.LINEAR, Action.CONVOLUTION, Action.PACK)
_JOINING = ("cat", "concat", "concatenate")  # a step with the state, in a cell that is written by hand
LEAST_TURNS = 3  # of a loop over steps. Two are as likely two passes


@dataclass(frozen=True)
class Orientation:
    """Which of a feed's axes are taken for the samples and the steps."""

    batch: int
    time: int


@dataclass(eq=False)
class Feed:
    """A batch of sequences. Of ids, the vectors that they look up are changed, so that no id can become invalid."""

    call: RecordedCall
    slots: list[Slot]  # what is changed: the whole, or one part for each turn of a loop
    data: Tensor  # with three axes or more; ids have a last one of size 1
    value: Value | None
    padding_id: int | None = None  # of its table, or of its model's configuration

    @cached_property
    def symbols(self) -> Tensor:
        """The data, with ids in place of one-hot rows."""
        data = self.data
        return data.argmax(-1, keepdim=True) if data.is_floating_point() and is_one_hot(data) else data

    @property
    def has_ids(self) -> bool:
        return not self.symbols.is_floating_point()

    @property
    def orientations(self) -> list[Orientation]:
        if self.data.dim() > 3:  # such as patches or channels, of which we cannot tell the steps
            return []
        if self.call.action is Action.PACK:
            return [Orientation(0, 1) if self.call.args[2] else Orientation(1, 0)]
        return [Orientation(0, 2)] if self.call.action is Action.CONVOLUTION else [Orientation(0, 1), Orientation(1, 0)]

    def rows(self, orientation: Orientation) -> Tensor:
        """As (batch, time, the rest)."""
        symbols = self.data if orientation.time == 2 else self.symbols
        return symbols.movedim((orientation.batch, orientation.time), (0, 1))

    def change(self, orientation: Orientation, where: Tensor) -> Change:
        """`where` is (batch, time)."""
        mask = where.unsqueeze(-1).movedim((0, 1), (orientation.batch, orientation.time))
        return self.change_at(mask)

    def change_at(self, mask: Tensor) -> Change:
        """`mask` broadcasts to `data`."""
        if len(self.slots) == 1:
            return {self.slots[0]: noise_at(mask if len(self.slots[0].shape) >= mask.dim() else mask[0])}
        parts = zip(self.slots, mask.expand(*self.data.shape[:2], -1), strict=True)
        return {slot: noise_at(part.reshape(*slot.shape[:-1], -1)) for slot, part in parts}


def is_one_hot(data: Tensor) -> bool:
    return data.shape[-1] > 2 and bool(((data == 0) | (data == 1)).all() and (data.sum(-1) == 1).all())


def noise_at(mask: Tensor) -> Callable[[Tensor], Tensor]:
    def add(tensor: Tensor) -> Tensor:
        noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0), device="cpu").to(tensor)
        scale = float(tensor.nan_to_num(0, 0, 0).std()) or 1.0
        return tensor.clone().add_(noise.mul_(mask.to(tensor.device)), alpha=scale)

    return add


def feeds_of(step: Step) -> list[Feed]:
    found: dict[Slot, Feed] = {}
    turns: defaultdict[Hashable, dict[Slot, Feed]] = defaultdict(dict)
    for feed in filter(None, map(_feed_of, step.calls)):
        call, sizes = feed.call, feed.data.shape[:-1]
        given = feed.slots[0] if feed.slots[0].constant is not None else call.first
        if sum(size > 1 for size in sizes) > 1 or (call.action is Action.CONVOLUTION and len(sizes) == 2):
            if call.name not in _JOINING:
                found.setdefault(feed.slots[0], feed)
        elif given.whole and sizes.numel() > 1:
            turns[call.site, call.function, given.whole.base, feed.data.shape].setdefault(given, feed)
    joined = (_joined(list(parts.values())) for parts in turns.values() if len(parts) >= LEAST_TURNS)
    feeds = {feed.call: feed for feed in (*found.values(), *joined)}
    return [feeds[call] for call in step.calls if call in feeds]


def single_rows_of(step: Step) -> list[Feed]:
    """The first on each line. Each may be a batch of one sequence, or one step of a batch."""
    found: dict[Hashable, Feed] = {}
    for feed in filter(None, map(_feed_of, step.calls)):
        if feed.has_ids and feed.data.dim() == 2:
            feed = replace(feed, data=feed.data.unsqueeze(0))
        if feed.data.dim() == 3 and sum(size > 1 for size in feed.data.shape[:2]) == 1:
            found.setdefault(feed.call.site, feed)
    return list(found.values())


def _feed_of(call: RecordedCall) -> Feed | None:
    views = (each for each in call.inputs if each.whole and call.name in _JOINING)
    slot = next(views, call.first)
    data = slot.constant
    if data is None or slot.is_weight or not data.numel():
        return None
    if call.function is torch.nn.functional.embedding:
        padding_id = named_arguments(call.function, call.args, call.kwargs).get("padding_idx")
        if padding_id is None and call.lacks_mask:
            padding_id = call.lacks_mask.padding_id
        return Feed(call, [call.results[0]], data.unsqueeze(-1), slot.value, padding_id) if call.results else None
    # A mask, or a weight for each step, meets only what was computed. Images are no sequences.
    is_read = call.action is Action.LINEAR if data.dim() > 3 else call.action in _READERS or call.has_weights
    is_read |= call.name in _JOINING and data.dim() < 4
    return Feed(call, [slot], data, slot.value) if is_read and data.dim() > 1 and data.is_floating_point() else None


def _joined(turns: list[Feed]) -> Feed:
    """A loop gives the weights one view of the batch after another."""
    data = torch.stack([each.data.flatten(0, -2) for each in turns])
    return Feed(turns[0].call, [each.slots[0] for each in turns], data, None, turns[0].padding_id)
