"""What a value was computed from. A gradient is exactly zero where nothing flows, wherever rows were moved to."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from rnnguard.experiments.recording.calls import named_arguments
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import Change, Replay, Step, Widening, reason_for
from rnnguard.experiments.stepwise.flow import Flow, Input
from rnnguard.runtime.interrupts import is_interrupt

_DETACHING = {"detach", "data"}


class PresentReplay(Replay):
    """As the model would run now, in `eval()`: with today's weights, and the running statistics of batch norm."""

    def __init__(self, step: Step, change: Change, wider: Widening) -> None:
        super().__init__(step, change, wider)
        self._present: dict[int, Tensor] = {}

    def value(self, slot: Slot) -> Tensor:
        if not slot.is_weight:
            return super().value(slot)
        if (weight := slot.original) is None and slot.constant is None:
            raise Skip("the whole-sequence pass used weights that are gone")
        if id(weight) not in self._present:  # a widened copy is made once, since gradients keep it alive
            self._present[id(weight)] = self._weight(weight)
        return self._present[id(weight)]

    def _normalise(self, call: RecordedCall, named: dict[str, Any]) -> Tensor:
        recorded = named_arguments(call.function, call.args, call.kwargs)
        for name in ("running_mean", "running_var"):
            if recorded[name] is None or (statistics := recorded[name].original) is None:
                raise Skip(f"the batch norm at {call.site} keeps no statistics")
            named[name] = self._widened(statistics.detach())
        return call.function(**named | {"training": False})


class Dependence:
    """One replay under gradients, of which every value is kept."""

    def __init__(self, flow: Flow, wider: Widening) -> None:
        self.flow = flow
        self._written = {slot.memory for call in flow.step.calls for slot in call.writes}
        self._replay = PresentReplay(flow.step, {}, wider)
        self._made: dict[Slot, Tensor] = {}
        self._given: dict[Slot, Tensor] = {}  # a gradient ends at an input, also at one that was fed back
        inputs = {each.slot for each in flow.inputs}
        with torch.enable_grad():
            for slot in (each for each in inputs if each.constant is not None):
                self._start_at(slot)
            for call in flow.step.calls:
                self._run(call)
                for slot in inputs.intersection(call.outputs):
                    self._start_at(slot)

    def _start_at(self, slot: Slot) -> None:
        self._made.setdefault(slot, self._replay.value(slot))
        self._given[slot] = self._replay.value(slot).detach().requires_grad_()
        self._replay.values[slot] = self._given[slot].clone()

    def given(self, input: Input) -> Tensor:
        return self._given[input.slot].detach()

    def _run(self, call: RecordedCall) -> None:
        """Autograd refuses a tensor that is written to after its use, as a cache is. So such calls get copies."""
        values = self._replay.values
        if call.name in _DETACHING and not call.first.is_weight:
            values.update(dict.fromkeys(call.outputs, self._replay.value(call.first)))
            return
        target = call.kwargs.get("out", call.first) if call.writes else None
        copied = self._written - {slot.memory for slot in call.results.values() if not call.writes}
        read = {slot: self._replay.value(slot) for slot in call.inputs if slot.memory in copied and slot is not target}
        values.update({slot: tensor.clone() for slot, tensor in read.items()})
        self._replay.run(call)
        values.update(read)
        values.update({after: read[before] for before, after in call.writes.items() if before in read})  # other views
        given = {slot.memory for slot in call.inputs}
        for slot in call.results.values():
            if slot.memory in self._written and slot.memory not in given:
                self._made[slot], values[slot] = values[slot], values[slot].clone()

    def value(self, slot: Slot) -> Tensor:
        return self._made[slot] if slot in self._made else self._replay.value(slot)

    def is_kept(self, slot: Slot) -> bool:
        """Whether its value is still as it was made."""
        return slot in self._made or slot.memory not in self._written

    def reached(self, entries: Tensor, slots: Iterable[Slot]) -> dict[Slot, Tensor]:
        """For each slot, which of its entries these were computed from. Take them under `torch.enable_grad`."""
        return {slot: mask for slot, mask in self._connected(entries, slots).items() if mask.any()}

    def fed_before(self, entries: Tensor) -> list[Input]:
        """Also the inputs that were masked or sliced away, but not those of a pass that began afresh."""
        connected = self._connected(entries, (each.slot for each in self.flow.inputs))
        return [each for each in self.flow.inputs if each.slot in connected]

    def _connected(self, entries: Tensor, slots: Iterable[Slot]) -> dict[Slot, Tensor]:
        values = {slot: self._given[slot] if slot in self._given else self.value(slot) for slot in slots}
        asked = [slot for slot, value in values.items() if value.requires_grad]
        if not entries.requires_grad or not asked:
            return {}
        # A plain sum would be constant behind a softmax or a norm.
        weighting = torch.linspace(1, 2, entries.numel(), device=entries.device).square().view(entries.shape)
        try:
            gradients = torch.autograd.grad(
                entries, [values[slot] for slot in asked], weighting.to(entries), retain_graph=True, allow_unused=True
            )
        except Exception as error:
            if is_interrupt(error):
                raise
            raise Skip(
                reason_for(error) or "it has a call without a gradient, so its rows cannot be followed"
            ) from None
        return {slot: each.nan_to_num(0) != 0 for slot, each in zip(asked, gradients, strict=True) if each is not None}

    def inputs_of(self, entries: Tensor) -> dict[Input, Tensor]:
        """In the order in which they were fed, each with the cells of its grid that count."""
        reached = self.reached(entries, (each.slot for each in self.flow.inputs))
        first_readers = {each.slot: each for each in reversed(self.flow.inputs)}
        inputs = (each for each in self.flow.inputs if each.slot in reached and first_readers[each.slot] is each)
        return {each: each.as_grid(reached[each.slot]).any(-1).cpu() for each in inputs}
