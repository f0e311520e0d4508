"""The recording of a step's torch calls.

It starts where data meets a weight, and follows floating-point values only. So masks, lengths, orders and ids are
constants, and stay as they were whatever a replay changes. It keeps no activation and no weight alive.
"""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.runtime.experiments.calls import Function, Treatment, action_of, name_of, treatment_of
from rnnguard.runtime.state.table import MAX_INDEX_ITEMS, Table, is_ordinary, items_of
from rnnguard.runtime.torch_private import base_of, is_trained, is_transformed, version_of

MOST_CALLS = 20_000
MOST_COPIED = 256 << 20  # bytes of data, masks and buffers

_PLAIN = {int, bool, float, complex, str, range, NoneType, EllipsisType, torch.dtype, torch.device}
_PLAIN |= {torch.memory_format, torch.layout}
_serials = count()


class Skip(Exception):
    """A step cannot be experimented on. The text completes "because ..."."""


class _Foreign(Exception):
    """An argument whose use could run the program's own code."""


@dataclass(frozen=True)
class Whole:
    """The batch that a constant is a view of, as each `x[:, t]` of a loop is."""

    value: Value
    stride: tuple[int, ...]  # the view's
    offset: int


@dataclass(eq=False, slots=True)
class Slot:
    """One tensor at one moment: a constant, a weight, or what a call made or wrote to."""

    shape: torch.Size
    memory: int = field(default_factory=_serials.__next__)  # equal for views of each other
    constant: Tensor | None = None  # a copy
    weight: weakref.ref[Tensor] | None = None  # in place of a copy
    is_weight: bool = False
    value: Value | None = None  # what tracing knew of a constant
    whole: Whole | None = None


@dataclass(eq=False, slots=True)
class Call:
    function: Function
    args: tuple[Any, ...]  # with a slot for each tensor
    kwargs: dict[str, Any]
    inputs: list[Slot]
    site: Site
    module: weakref.ref[nn.Module] | None  # the innermost that was running
    results: dict[int, Slot] = field(default_factory=dict)  # by their position among the result's tensors
    writes: dict[Slot, Slot] = field(default_factory=dict)  # an input, before and after

    @property
    def action(self) -> Action:
        return action_of(self.function)

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def outputs(self) -> list[Slot]:
        return [*self.writes.values(), *self.results.values()]

    @property
    def has_weights(self) -> bool:
        return any(slot.is_weight for slot in self.inputs)

    @property
    def first(self) -> Slot:
        return self.inputs[0]


@dataclass(slots=True)
class Begun:
    """A call that is about to run."""

    tensors: list[Tensor]
    versions: list[int]
    call: Call | None  # None if it cannot be replayed


def tensors_of(item: Any) -> Iterator[Tensor]:
    if issubclass(type(item), Tensor):
        yield item
    elif (items := items_of(item)) and (len(items) <= MAX_INDEX_ITEMS or issubclass(type(items[0]), Tensor)):
        for each in items:
            yield from tensors_of(each)


def _can_hold(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and is_ordinary(tensor) and not is_transformed(tensor)
    return is_plain and not (tensor.is_meta or tensor.is_quantized or tensor.is_inference())


def _is_weight(tensor: Tensor) -> bool:
    return type(tensor) is nn.Parameter or (type(tensor) is Tensor and is_trained(tensor))


def _is_dataset(args: tuple[Any, ...]) -> bool:
    """A list of more tensors than a step may have calls. Looking for a weight among them all would be slow."""
    return bool(args) and type(args[0]) in (list, tuple) and len(args[0]) > MOST_CALLS


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Tape:
    def __init__(self, table: Table, is_training: bool = True) -> None:
        self.calls: list[Call] = []
        self._table, self._is_training = table, is_training
        self._made: dict[int, tuple[weakref.ref[Tensor], Slot]] = {}
        self._given: dict[int, tuple[weakref.ref[Tensor], int, Slot]] = {}
        self._of_weights: set[int] = set()  # their memories
        self._copied = 0
        self._follows_integers = False

    def follow(self, tensor: Tensor) -> Slot:
        """Record all that is computed from this input, whatever its dtype, so that a replay may exchange it."""
        self._follows_integers = True
        return self._note(tensor, self._constant(tensor))

    def slot_of(self, tensor: Any) -> Slot | None:
        """If a recorded call made it."""
        entry = self._made.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def begin(
        self,
        function: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        place: Callable[[], tuple[Site, nn.Module | None]],
    ) -> Begun | None:
        if not self._made and (not self.is_open or _is_dataset(args)):
            return None
        treatment = treatment_of(function)
        tensors = [tensor for each in (*args, *kwargs.values()) for tensor in tensors_of(each)]
        if not self._concerns(function, tensors[:1] if treatment is Treatment.CAST else tensors):
            return None
        held = list(filter(_can_hold, tensors))
        begun = Begun(held, list(map(version_of, held)), None)
        if treatment is Treatment.FIXED or len(held) < len(tensors):
            return begun
        if len(self.calls) >= MOST_CALLS:
            raise Skip(f"it makes more than {MOST_CALLS:,} torch calls")
        slots = {id(tensor): self._slot(tensor) for tensor in tensors}
        try:
            given, named = self._frozen(args, slots), {name: self._frozen(each, slots) for name, each in kwargs.items()}
        except _Foreign:
            return begun
        site, module = place()
        owner = None if module is None else weakref.ref(module)
        begun.call = Call(function, given, named, [slots[id(tensor)] for tensor in tensors], site, owner)
        return begun

    def finish(self, begun: Begun, result: Any) -> None:
        call, tensors = begun.call, begun.tensors
        written = [at for at, tensor in enumerate(tensors) if version_of(tensor) != begun.versions[at]]
        if call and call.action is Action.LOOKUP:
            written = []  # its `max_norm` is left out of a replay
        if call is None or any(call.inputs[at].memory in self._of_weights for at in written):
            for at in written:
                self._made.pop(id(tensors[at]), None)
            return
        for at in {call.inputs[at]: at for at in written}.values():
            after = Slot(tensors[at].shape, call.inputs[at].memory)
            call.writes[call.inputs[at]] = self._note(tensors[at], after) if self._is_followed(tensors[at]) else after
        memories = {_address(tensor): slot.memory for tensor, slot in zip(tensors, call.inputs, strict=True)}
        for position, tensor in enumerate(tensors_of(result)):
            if _can_hold(tensor) and self._is_followed(tensor) and not _is_weight(tensor):
                memory = memories.get(_address(tensor)) if tensor.numel() else None
                slot = Slot(tensor.shape) if memory is None else Slot(tensor.shape, memory)
                call.results[position] = self._note(tensor, slot)
        if call.results or call.writes:
            self.calls.append(call)

    def _concerns(self, function: Function, tensors: list[Tensor]) -> bool:
        if any(map(self.slot_of, tensors)):
            return True
        return self.is_open and (any(map(_is_weight, tensors)) or action_of(function) is Action.PACK)

    @property
    def is_open(self) -> bool:
        """Whether a call could start a new line of the recording."""
        return torch.is_grad_enabled() or not self._is_training

    def _is_followed(self, tensor: Tensor) -> bool:
        return self._follows_integers or tensor.is_floating_point() or tensor.is_complex()

    def _note(self, tensor: Tensor, slot: Slot) -> Slot:
        self._made[id(tensor)] = weakref.ref(tensor), slot
        return slot

    def _frozen(self, argument: Any, slots: dict[int, Slot]) -> Any:
        if slot := slots.get(id(argument)):
            return slot
        kind = type(argument)
        if kind in _PLAIN or issubclass(kind, np.number | np.bool_):
            return argument
        if issubclass(kind, Tensor) and _can_hold(argument):
            return self._slot(argument)
        if kind is slice:
            bounds = argument.start, argument.stop, argument.step
            return slice(*(int(each) if type(each) is Tensor else self._frozen(each, slots) for each in bounds))
        if kind is np.ndarray and argument.dtype.kind in "biuf":
            return argument.copy()
        if (items := items_of(argument)) is None:
            raise _Foreign
        return (tuple if issubclass(kind, tuple) else list)(self._frozen(each, slots) for each in items)

    def _slot(self, tensor: Tensor) -> Slot:
        if slot := self.slot_of(tensor):
            return slot
        known, version = self._given.get(id(tensor)), version_of(tensor)
        if known and known[0]() is tensor and known[1] == version:
            return known[2]
        # Vectors are copied: kernels write to running statistics without saying so, and those can be parameters.
        is_shared = _is_weight(tensor) and tensor.dim() > 1
        slot = Slot(tensor.shape, weight=weakref.ref(tensor)) if is_shared else self._constant(tensor)
        slot.is_weight = _is_weight(tensor)
        if slot.is_weight:
            self._of_weights.add(slot.memory)
        self._given[id(tensor)] = weakref.ref(tensor), version, slot
        return slot

    def _constant(self, tensor: Tensor) -> Slot:
        self._copied += tensor.nbytes
        if self._copied > MOST_COPIED:
            raise Skip(f"its data, masks and buffers take more than {MOST_COPIED >> 20} MB")
        slot = Slot(tensor.shape, constant=tensor.detach().clone(), value=self._table.known(tensor))
        base = base_of(tensor)
        if base is not None and base.is_contiguous() and (value := self._table.known(base)):
            slot.whole = Whole(value, tensor.stride(), int(tensor.storage_offset() - base.storage_offset()))
        return slot
