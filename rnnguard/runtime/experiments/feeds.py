"""Where a step's data meets its weights, and how to change it there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.values import Value
from rnnguard.runtime.experiments.calls import named_arguments
from rnnguard.runtime.experiments.replay import Change, Step
from rnnguard.runtime.experiments.tape import Call, Slot

_READERS = (Action.RECURRENCE, Action.ATTENTION, Action.LINEAR, Action.CONVOLUTION, Action.PACK)


@dataclass(frozen=True)
class Reading:
    """Which of a feed's axes are taken for the samples and the steps."""

    batch: int
    time: int


@dataclass(eq=False)
class Feed:
    """A batch of sequences. Of ids, the vectors that they look up are changed, so that no id can become invalid."""

    call: Call
    slot: Slot  # what is changed, with three axes
    data: Tensor  # the same, or ids with a last axis of one
    value: Value | None
    padding_id: int | None = None

    @cached_property
    def symbols(self) -> Tensor:
        """The data, with ids in place of one-hot rows."""
        data = self.data
        is_one_hot = data.shape[-1] > 2 and bool(((data == 0) | (data == 1)).all() and (data.sum(-1) == 1).all())
        return data.argmax(-1, keepdim=True) if data.is_floating_point() and is_one_hot else data

    @property
    def has_ids(self) -> bool:
        return not self.symbols.is_floating_point()

    @property
    def readings(self) -> list[Reading]:
        if self.call.action is Action.PACK:
            return [Reading(0, 1) if self.call.args[2] else Reading(1, 0)]
        return [Reading(0, 2)] if self.call.action is Action.CONVOLUTION else [Reading(0, 1), Reading(1, 0)]

    def rows(self, reading: Reading) -> Tensor:
        """As (batch, time, the rest)."""
        symbols = self.data if reading.time == 2 else self.symbols
        return symbols.movedim((reading.batch, reading.time), (0, 1))

    def change(self, reading: Reading, where: Tensor) -> Change:
        """`where` is (batch, time)."""
        mask = where.unsqueeze(-1).movedim((0, 1), (reading.batch, reading.time))
        return {self.slot: noise_at(mask)}


def noise_at(mask: Tensor) -> Callable[[Tensor], Tensor]:
    def add(tensor: Tensor) -> Tensor:
        noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0), device="cpu").to(tensor)
        scale = float(tensor.nan_to_num(0, 0, 0).std()) or 1.0
        return tensor.clone().add_(noise.mul_(mask.to(tensor.device)), alpha=scale)

    return add


def feeds_of(step: Step) -> list[Feed]:
    found: dict[Slot, Feed] = {}
    for feed in _candidates(step):
        if min(feed.data.shape[:2]) > 1 or feed.call.action is Action.CONVOLUTION:
            found.setdefault(feed.slot, feed)
    return list(found.values())


def _candidates(step: Step) -> Iterator[Feed]:
    for call in step.calls:
        slot, data = call.first, call.first.constant
        if data is None or slot.is_weight or not data.numel():
            continue
        if call.action is Action.LOOKUP and data.dim() == 2 and call.function is torch.nn.functional.embedding:
            padding_id = named_arguments(call.function, call.args, call.kwargs).get("padding_idx")
            yield Feed(call, call.results[0], data.unsqueeze(-1), slot.value, padding_id)
        elif data.dim() == 3 and data.is_floating_point() and _reads_data(call):
            yield Feed(call, slot, data, slot.value)


def _reads_data(call: Call) -> bool:
    """A mask, or a weight for each step, meets only what was computed."""
    return call.action in _READERS or call.has_weights
