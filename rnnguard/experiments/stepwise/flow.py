"""Where a recorded step applies its weights, and where its data comes in. Neither needs a layout."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import prod

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.runners.replay import Step

Weights = frozenset[int]  # by id
Application = tuple[str, Weights]  # a function, and the weights that it applies to data

_NONE: Weights = frozenset()
_TAKING_A_STATE = Action.RECURRENCE, Action.CELL


def vectors(call: RecordedCall, tensor: Tensor) -> Tensor:
    """A call's input or result, with one row for each step of each sample."""
    tensor = tensor.movedim(1, -1) if call.action is Action.CONVOLUTION and tensor.dim() > 2 else tensor
    return tensor.reshape(-1, tensor.shape[-1] if tensor.dim() else 1)


@dataclass(frozen=True, eq=False)
class Input:
    """Data that one call gives to a weight. Of ids, it is the vectors that they look up."""

    call: RecordedCall
    slot: Slot
    weights: Weights
    reaches: Weights  # all that it goes on to meet, which tells an encoder's input from a decoder's

    @property
    def ids(self) -> Tensor | None:
        return self.call.first.constant if self.call.action is Action.LOOKUP else None

    @property
    def has_time_last(self) -> bool:
        return self.call.action is Action.CONVOLUTION and len(self.slot.shape) == 3

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """As a grid of vectors. Its two axes are the samples and the steps, in either order."""
        shape = self.slot.shape
        if self.has_time_last:
            return shape[0], shape[2], shape[1]
        leading = shape[:1] if self.call.action is Action.CONVOLUTION else shape[:-1][:2]
        first, second, *_ = (*leading, 1, 1)
        return first, second, prod(shape[len(leading) :])

    def as_grid(self, tensor: Tensor) -> Tensor:
        return tensor.transpose(1, 2) if self.has_time_last else tensor.reshape(self.shape)

    def from_grid(self, grid: Tensor) -> Tensor:
        return (grid.transpose(1, 2) if self.has_time_last else grid.reshape(self.slot.shape)).contiguous()

    @property
    def symbols(self) -> Tensor:
        """The grid as the program made it: ids, or numbers."""
        given = self.ids if self.ids is not None else self.slot.constant
        assert given is not None
        return given.reshape(*self.shape[:2], -1) if self.ids is not None else self.as_grid(given)

    @property
    def counts_steps(self) -> bool | None:
        """Whether its ids are positions, or the distances between them. None if there are too few to tell."""
        if self.ids is None or max((ids := self.symbols[..., 0]).shape) < 3:
            return None
        gaps = (each.diff() for each in (ids, ids.T) if len(each[0]) > 2)
        counts = any(bool((each == 1).all(1).any() or (each == -1).all()) for each in gaps)
        return counts or (min(ids.shape) > 2 and torch.equal(ids[1:, 1:], ids[:-1, :-1]) and bool(ids.diff().any()))


class Flow:
    """At the `entrances`, where another pass takes its data, a forecast that is fed back is data too."""

    def __init__(self, step: Step, entrances: Collection[Application] = ()) -> None:
        self.step, self.entrances = step, entrances
        self.applications: dict[RecordedCall, Application] = {}
        self._of_weights: dict[Slot, Weights] = {}  # what is computed from no data
        for slot in step.weights:
            weight = slot.original
            self._of_weights[slot] = frozenset({id(slot if weight is None else weight)})
        for call in step.calls:
            self._add(call)
        self.weights: Weights = _NONE.union(*(weights for _, weights in self.applications.values()))

    def _add(self, call: RecordedCall) -> None:
        weights = _NONE.union(*(self._of_weights.get(slot, _NONE) for slot in call.inputs))
        others = [slot for slot in call.inputs if slot not in self._of_weights]
        if not weights or not call.outputs:
            return
        # A weight may be masked or scaled before it is used.
        is_prepared = call.action is Action.OTHER and call.name != "addmm" and call.outputs[0].shape in _shapes(call)
        if not others or (is_prepared and all(slot.constant is not None for slot in others)):
            self._of_weights.update(dict.fromkeys(call.outputs, weights))
        else:
            self.applications[call] = call.name, weights

    @cached_property
    def inputs(self) -> list[Input]:
        found: list[Input] = []
        reaches: dict[int, Weights] = {}  # by memory
        for call in reversed(self.step.calls):
            own = self.applications[call][1] if call in self.applications else _NONE
            later = _joined([own, *(reaches.get(slot.memory, _NONE) for slot in call.outputs)])
            for slot in call.inputs:
                reaches[slot.memory] = _joined([later, reaches.get(slot.memory, _NONE)])
            if (own or call.action is Action.PACK) and (data := self._data_of(call)):
                found.append(Input(call, data, own, later))
        return found[::-1]

    @cached_property
    def data(self) -> list[Input]:
        """The inputs but those of a table of positions. A few tokens may count by chance."""
        votes: Counter[Weights] = Counter()
        for each in self.inputs:
            votes[each.weights] += {True: 1, False: -1, None: 0}[each.counts_steps]
        return [each for each in self.inputs if votes[each.weights] <= 0]

    @property
    def taking_data(self) -> set[Application]:
        """What is only ever given data. A cell's weights may also be given a first state, but then later ones."""
        given = {each.call for each in self.inputs}
        return set(self.applications.values()) - {each for call, each in self.applications.items() if call not in given}

    def _data_of(self, call: RecordedCall) -> Slot | None:
        others = [slot for slot in call.inputs if slot not in self._of_weights]
        if call.action is not Action.LOOKUP and self.applications.get(call) in self.entrances:
            return others[0]
        if others[0].constant is None or not others[0].shape.numel():
            return None
        if call.action is Action.LOOKUP:
            return call.results.get(0)
        is_alone = call.action in _TAKING_A_STATE or all(slot.constant is not None for slot in others)
        return others[0] if is_alone and others[0].dtype.is_floating_point else None

    def calls_of(self, application: Application) -> list[RecordedCall]:
        return [call for call, each in self.applications.items() if each == application]


def _shapes(call: RecordedCall) -> list[torch.Size]:
    return [slot.shape for slot in call.inputs if slot.constant is None or slot.is_weight]


def _joined(sets: list[Weights]) -> Weights:
    """Most calls add nothing, and then share one set."""
    largest = max(sets, key=len)
    return largest if all(each is largest or each <= largest for each in sets) else largest.union(*sets)
