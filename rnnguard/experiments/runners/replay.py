"""Making a step's recorded calls again, on copies, with some values changed."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from rnnguard.experiments.recording.calls import call_calmly, drops_out, named_arguments
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.recording.tape import writes_to
from rnnguard.runtime.interrupts import is_interrupt, undoing
from rnnguard.runtime.nested import replace_leaves, tensors_in
from rnnguard.runtime.silence import without_warnings
from rnnguard.runtime.torch_private import InferenceMode, without_saved_tensor_hooks

T = TypeVar("T")

# What to make of a slot's values. It must not write to them.
Change = Mapping[Slot, Callable[[Tensor], Tensor]]

MOST_NUMBERS = 1 << 27  # that a replay holds at a time: 512 MB

Widening = Mapping[torch.dtype, torch.dtype]

# Halves round so coarsely that an influence which cancels out would seem to remain.
SINGLE = dict.fromkeys((torch.float16, torch.bfloat16), torch.float32)
DOUBLE = dict.fromkeys((*SINGLE, torch.float32), torch.float64) | {torch.complex64: torch.complex128}

_memory = attrgetter("memory")
_OUR_MODULES = re.compile(r"(torch|rnnguard)\b")


class Step:
    """The calls that lead to some slots, in their order."""

    def __init__(self, calls: list[RecordedCall], ends: Iterable[Slot]) -> None:
        self.ends = dict.fromkeys(ends).keys()
        self.calls: list[RecordedCall] = []
        needed = set(map(_memory, self.ends))  # by memory, since a write through a view counts too
        for call in reversed(calls):
            if not needed.isdisjoint(map(_memory, call.outputs)):
                self.calls.append(call)
                needed.update(map(_memory, call.inputs))
        self.calls.reverse()
        self.statistics: dict[RecordedCall, tuple[Tensor, Tensor]] = {}  # of batch norm, in the unchanged replay

    @cached_property
    def makers(self) -> dict[Slot, RecordedCall]:
        return {slot: call for call in self.calls for slot in call.outputs}

    @cached_property
    def last_use(self) -> dict[Slot, RecordedCall]:
        return {slot: call for call in self.calls for slot in call.inputs + call.outputs}

    @cached_property
    def done_after(self) -> dict[RecordedCall, list[Slot]]:
        """The slots that a replay needs no longer."""
        done: dict[RecordedCall, list[Slot]] = {call: [] for call in self.calls}
        for slot in self.last_use.keys() - self.ends:
            done[self.last_use[slot]].append(slot)
        return done

    def holds_at_most(self, numbers: int) -> bool:
        return sum(slot.shape.numel() for slot in self.last_use) <= numbers or self.most_numbers <= numbers

    @cached_property
    def most_numbers(self) -> int:
        """That one replay holds at a time, besides the weights."""
        live: dict[int, set[Slot]] = {}
        sizes: dict[int, int] = {}
        now = most = 0
        for call in self.calls:
            slots = [slot for slot in (*call.inputs, *call.outputs) if not slot.weight]
            shared = {slot.memory for slot in call.inputs if slot.weight}
            for slot in slots:
                if slot.memory not in live:
                    now += sizes.setdefault(slot.memory, 0 if slot.memory in shared else slot.shape.numel())
                live.setdefault(slot.memory, set()).add(slot)
            most = max(most, now)
            for slot in slots:
                if self.last_use[slot] is call and slot.memory in live:
                    live[slot.memory].discard(slot)
                    if not live[slot.memory]:
                        del live[slot.memory]
                        now -= sizes[slot.memory]
        return most

    @cached_property
    def weights(self) -> list[Slot]:
        return list({slot: None for call in self.calls for slot in call.inputs if slot.is_weight})

    def makers_of(self, call: RecordedCall) -> list[RecordedCall]:
        return [self.makers[slot] for slot in call.inputs if slot in self.makers]

    @cached_property
    def of_data(self) -> set[Slot]:
        """What was computed from more than weights."""
        slots: set[Slot] = set()
        for call in self.calls:
            if not slots.isdisjoint(call.inputs) or any(
                slot.constant is not None and not slot.is_weight for slot in call.inputs
            ):
                slots.update(call.outputs)
        return slots

    @cached_property
    def before_weights(self) -> set[RecordedCall]:
        """The calls that take a weight, or whose results go on to meet one."""
        calls, needed = set[RecordedCall](), set[int]()
        for call in reversed(self.calls):
            if call.has_weights or not needed.isdisjoint(map(_memory, call.outputs)):
                calls.add(call)
                needed.update(map(_memory, call.inputs))
        return calls

    @property
    def gap(self) -> str | None:
        """Why a change may not get everywhere that it would in the real step."""
        call = next((call for call in self.calls for slot in call.inputs if slot.is_cut), None)
        return f"`{call.name}` at {call.site} is given a result of code that cannot be replayed" if call else None

    @property
    def is_as_it_ran(self) -> bool:
        """Whether an unchanged replay must give the real step's numbers."""
        weights = ((slot.weight(), slot.version) for slot in self.weights if slot.weight)
        is_updated = any(weight is not None and writes_to(weight) != version for weight, version in weights)
        return not is_updated and not any(drops_out(call.function, call.args, call.kwargs) for call in self.calls)


class Replay:
    """One pass over a step. The first must be without a change."""

    def __init__(self, step: Step, change: Change, wider: Widening = SINGLE) -> None:
        self._step, self._change, self._wider = step, change, wider
        self.values: dict[Slot, Tensor] = {}
        self._weights: set[int] = set()  # their addresses

    def run(self, call: RecordedCall) -> None:
        args, kwargs = tuple(map(self._thawed, call.args)), call.kwargs and self._thawed(call.kwargs)
        if call.writes and any(self.value(slot).untyped_storage().data_ptr() in self._weights for slot in call.writes):
            raise Skip("it writes to a weight on the way to its loss")
        try:
            if call.function is functional.batch_norm:
                result = self._normalise(call, named_arguments(call.function, args, kwargs))
            else:
                result = call_calmly(call.function, args, kwargs)
        except Exception as error:
            if is_interrupt(error):
                raise
            raise Skip(reason_for(error) or f"`{call.name}` at {call.site} could not be replayed") from error
        results = list(tensors_in(result))
        for before, after in call.writes.items():
            self.values[after] = written = self.value(before)
            if after in self._change:
                written.copy_(self._change[after](written))
        for position, slot in call.results.items():
            self.values[slot] = self._changed(slot, self._widened(results[position]))

    def release(self, call: RecordedCall) -> None:
        for slot in self._step.done_after[call]:
            self.values.pop(slot, None)

    def value(self, slot: Slot) -> Tensor:
        if slot.weight:
            return self._weight(slot.weight())
        if slot not in self.values and slot.constant is not None:
            self.values[slot] = self._changed(slot, self._widened(slot.constant.clone()))
        return self.values[slot]

    def _weight(self, weight: Tensor | None) -> Tensor:
        if weight is None or (weight.numel() and not weight.untyped_storage().nbytes()):
            raise Skip("its weights were freed or sharded after use")
        self._weights.add(weight.untyped_storage().data_ptr())
        return self._widened(weight.detach())

    def _changed(self, slot: Slot, tensor: Tensor) -> Tensor:
        return self._widened(self._change[slot](tensor)) if slot in self._change else tensor

    def _widened(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._wider[tensor.dtype]) if tensor.dtype in self._wider else tensor

    def _thawed(self, argument: Any) -> Any:
        kind = type(argument)
        if kind is Slot:
            return self.values[argument] if argument in self.values else self.value(argument)
        if kind is torch.dtype:
            return self._wider.get(argument, argument)
        return replace_leaves(argument, self._thawed, (Slot, torch.dtype))

    def _normalise(self, call: RecordedCall, named: dict[str, Any]) -> Tensor:
        """Batch norm mixes samples by design, so every replay uses the statistics of the unchanged one."""
        if named.get("training"):
            if call not in self._step.statistics:
                input = named["input"].detach()
                self._step.statistics[call] = torch.var_mean(input, [0, *range(2, input.dim())], correction=0)
            named["running_var"], named["running_mean"] = map(self._widened, self._step.statistics[call])
        named["training"] = False
        return functional.batch_norm(**named)


def reason_for(error: BaseException) -> str | None:
    """Why an experiment cannot be made, unless the error is a fault. Only CUDA's want of memory has its own class."""
    if isinstance(error, Skip):
        return str(error)
    is_said = isinstance(error, RuntimeError) and re.search("out of memory|allocate memory|bad_alloc", str(error))
    return "memory ran out" if is_said or isinstance(error, MemoryError | torch.OutOfMemoryError) else None


def quietly(work: Callable[[], T]) -> T:
    """Without gradients or autocast, without the program's hooks and checks of autograd, and without warnings."""
    anomaly = torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()

    def run() -> T:
        torch.set_anomaly_enabled(False, anomaly[1])
        torch.set_grad_enabled(False)
        for device in filter(torch.amp.is_autocast_available, ("cpu", "cuda", "mps", "xpu")):
            torch.set_autocast_enabled(device, False)
        return without_warnings(_OUR_MODULES, without_saved_tensor_hooks, work)

    with InferenceMode(False):
        return undoing(lambda: torch.set_anomaly_enabled(*anomaly), run)
