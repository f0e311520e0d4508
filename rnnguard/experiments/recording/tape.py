"""The recording of a step's torch calls.

It starts where data meets a weight, and follows floating-point values only. So masks, lengths, orders and ids are
constants, and stay as they were whatever a replay changes. It keeps no activation alive, and few weights.
"""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.site import Site
from rnnguard.experiments.recording.calls import (
    COMPARING,
    DRAWING_NORMALLY,
    Function,
    Treatment,
    action_of,
    draws_noise,
    name_of,
    treatment_of,
)
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot, Unrepeatable, UsedResult, Whole
from rnnguard.runtime.nested import items_of, tensors_in
from rnnguard.runtime.state.table import Table, is_ordinary
from rnnguard.runtime.torch_private import (
    base_of,
    is_computed,
    is_plain_parameter,
    is_trained,
    is_transformed,
    version_of,
)

MOST_CALLS = 20_000
MOST_COPIED = 256 << 20  # bytes of data, masks and buffers
MOST_HELD = 32 << 20  # bytes of weights, for experiments that have to wait

_CASTING = {"to", "type", "char", "byte", "short", "int", "long"}
_PLAIN = {int, bool, float, complex, str, range, NoneType, EllipsisType, torch.dtype, torch.device}
_PLAIN |= {torch.memory_format, torch.layout}


class _Foreign(Exception):
    """An argument whose use could run the program's own code."""


@dataclass(slots=True)
class Begun:
    """A call that is about to run."""

    tensors: list[Tensor]
    versions: list[int]
    call: RecordedCall | None  # None if it cannot be replayed
    draws: bool = False
    target: Any = None  # what it writes to, going by its name
    unrepeatable: Unrepeatable | None = None  # what it makes besides recorded values


def _can_hold(tensor: Tensor) -> bool:
    is_plain = (
        (type(tensor) is Tensor or is_plain_parameter(tensor)) and is_ordinary(tensor) and not is_transformed(tensor)
    )
    return is_plain and not (tensor.is_meta or tensor.is_quantized)


def _is_weight(tensor: Tensor) -> bool:
    return is_plain_parameter(tensor) or (type(tensor) is Tensor and is_trained(tensor))


def _is_dataset(args: tuple[Any, ...]) -> bool:
    """A list of more tensors than a step may have calls. Looking for a weight among them all would be slow."""
    return bool(args) and type(args[0]) in (list, tuple) and len(args[0]) > MOST_CALLS


def writes_to(tensor: Tensor) -> int:
    """Under `inference_mode`, torch counts no writes."""
    return 0 if tensor.is_inference() else version_of(tensor)


@lru_cache(maxsize=4096)
def _is_in_place(function: Function) -> bool:
    name = getattr(function, "__name__", "") if name_of(function) else ""
    is_operator = name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__")
    return is_operator or (name.endswith("_") and not name.endswith("__"))


def _target_of(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args and (_is_in_place(function) or kwargs.get("inplace") is True) else kwargs.get("out")


def _was_written(tensor: Tensor, begun: Begun, at: int) -> bool:
    return tensor is begun.target if tensor.is_inference() else version_of(tensor) != begun.versions[at]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Tape:
    def __init__(self, table: Table, is_late: bool = False) -> None:
        self.calls: list[RecordedCall] = []
        self.use: UsedResult | None = None
        self.has_chosen = False  # a token, which may have been fed back
        self._held: dict[int, Tensor] = {}
        self._held_bytes = 0
        self.has_pick = False  # a module has taken a part of a batch of sequences
        self.is_late = is_late  # it may have begun in the middle of a training step
        self.takes_evaluation = True  # or else a line of the recording starts only under gradients
        self.has_gradients = False  # in any call
        self.gap: str | None = None  # why something is missing from it
        # Once an evaluation has been examined, its tape may be kept for the next few turns of generation.
        self.is_for_generation = False
        self.may_generate = False  # a short generation is checked after the model, with its buffers, may be gone
        self.awaits_use = True
        self.turns = self._calls_at_turn = 0
        self._table = table
        self._unrepeatable: dict[int, tuple[weakref.ref[Tensor], Unrepeatable]] = {}
        self._compared: dict[int, tuple[weakref.ref[Tensor], int, RecordedCall]] = {}
        self._drawn: dict[int, weakref.ref[Tensor]] = {}
        self._made: dict[int, tuple[weakref.ref[Tensor], Slot]] = {}
        self._given: dict[int, tuple[weakref.ref[Tensor], Hashable, Slot]] = {}
        self._of_weights: set[int] = set()  # their memories
        self._written: set[int] = set()  # the addresses of buffers
        self._copied = 0
        self._follows_integers = False

    def follow(self, tensor: Tensor) -> Slot:
        """Record all that is computed from this input, whatever its dtype, so that a replay may exchange it."""
        self._follows_integers = True
        return self._note(tensor, self._constant(tensor))

    def note_use(self, use: UsedResult) -> None:
        """Its experiments may have to wait, as for a `backward()`. A test's small model may be gone by then."""
        self._hold(self.calls)
        self.use = use

    def _hold(self, calls: list[RecordedCall], buffers_too: bool = False) -> None:
        for slot in (slot for call in calls for slot in call.inputs if slot.is_weight or buffers_too):
            if (tensor := slot.original) is not None and id(tensor) not in self._held:
                self._held_bytes += tensor.nbytes
                self._held[id(tensor)] = tensor
        if self._held_bytes > MOST_HELD:
            self._held.clear()

    def keep_for_generation(self) -> "Tape":
        self.is_for_generation = self.takes_evaluation = self.may_generate = True
        self.awaits_use = self.has_chosen = False
        self.use = self.gap = None
        return self

    def count_turn(self) -> None:
        """At each use of a result. It is another turn if the model has run since the last."""
        self.turns += any(call.has_weights for call in self.calls[self._calls_at_turn :])
        self._calls_at_turn = len(self.calls)

    def take_for(self, tensor: Tensor, stand_in: Tensor) -> None:
        """The program goes on with a tensor that has the values of a recorded one."""
        if slot := self.slot_of(stand_in):
            self._note(tensor, slot)

    def slot_of(self, tensor: Any) -> Slot | None:
        """If a recorded call made it."""
        entry = self._made.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def begin(
        self,
        function: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        place: Callable[[], tuple[Site, nn.Module | None, Site | None]],
    ) -> Begun | None:
        if not self._made and (not self.is_open or _is_dataset(args)):
            return None
        treatment = treatment_of(function)
        if draws_noise(function) and (treatment is Treatment.IGNORED or not any(map(self._is_known, args))):
            return Begun([], [], None, name_of(function) in DRAWING_NORMALLY, unrepeatable=Unrepeatable.DRAWN)
        tensors = list(tensors_in((*args, *kwargs.values())))
        made = list(map(self.slot_of, tensors))
        counted = 1 if treatment is Treatment.CAST else None
        if not any(made[:counted]) and not self._starts_a_line(function, tensors[:counted]):
            return self._inheriting(tensors, _target_of(function, args, kwargs)) if self._unrepeatable else None
        held = tensors if all(made) else list(filter(_can_hold, tensors))
        begun = Begun(held, list(map(writes_to, held)), None, False, _target_of(function, args, kwargs))
        begun.unrepeatable = Unrepeatable.DRAWN if draws_noise(function) else Unrepeatable.COMPUTED
        if treatment is Treatment.FIXED or len(held) < len(tensors):
            return begun
        if len(self.calls) >= MOST_CALLS:
            raise Skip(f"it makes more than {MOST_CALLS:,} torch calls")
        slots = {id(tensor): slot or self._slot(tensor) for tensor, slot in zip(tensors, made, strict=True)}
        try:
            given = tuple([slots.get(id(each)) or self._frozen(each, slots) for each in args])
            named = kwargs and {name: self._frozen(each, slots) for name, each in kwargs.items()}
        except _Foreign:
            return begun
        site, module, in_method = place()
        owner, inputs = None if module is None else weakref.ref(module), list(map(slots.__getitem__, map(id, tensors)))
        begun.call = RecordedCall(function, given, named or {}, inputs, site, owner, torch.is_grad_enabled(), in_method)
        return begun

    def _is_known(self, argument: Any) -> bool:
        return bool(self.slot_of(argument)) or (issubclass(type(argument), Tensor) and _is_weight(argument))

    def _why_unrepeatable(self, tensor: Tensor) -> Unrepeatable | None:
        entry = self._unrepeatable.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def _inheriting(self, tensors: list[Tensor], target: Any) -> Begun | None:
        why = max(filter(None, map(self._why_unrepeatable, tensors)), default=None)
        return Begun([], [], None, target=target, unrepeatable=why) if why else None

    def _note_unrepeatable(self, begun: Begun, result: Any) -> None:
        for tensor in tensors_in((result, begun.target)):
            if begun.unrepeatable and not _is_weight(tensor):
                self._unrepeatable[id(tensor)] = weakref.ref(tensor), begun.unrepeatable

    def finish(self, begun: Begun, result: Any) -> None:
        call, tensors = begun.call, begun.tensors
        if begun.draws:
            self._drawn.update({id(tensor): weakref.ref(tensor) for tensor in tensors_in(result)})
        if call is None:
            self._note_unrepeatable(begun, result)
        may_have_written = begun.target is not None or list(map(writes_to, tensors)) != begun.versions
        written = [at for at, each in enumerate(tensors) if _was_written(each, begun, at)] if may_have_written else []
        if call and call.action is Action.LOOKUP:
            written = []  # its `max_norm` is left out of a replay
        if call is None or (written and any(call.inputs[at].memory in self._of_weights for at in written)):
            for at in written:
                self._made.pop(id(tensors[at]), None)
            return
        for at in {call.inputs[at]: at for at in written}.values() if written else ():
            after = Slot(tensors[at].shape, tensors[at].dtype, call.inputs[at].memory)
            self._written.update([_address(tensors[at])] * (call.inputs[at].constant is not None))
            call.writes[call.inputs[at]] = self._note(tensors[at], after) if self._is_followed(tensors[at]) else after
        self._add(call, begun, result)

    def _add(self, call: RecordedCall, begun: Begun, result: Any) -> None:
        sharing = dict(zip(map(_address, begun.tensors), call.inputs, strict=True))
        for position, tensor in enumerate(tensors_in(result)):
            if _can_hold(tensor) and self._is_followed(tensor) and not _is_weight(tensor):
                slot = call.results[position] = self._note(tensor, Slot(tensor.shape, tensor.dtype))
                if (viewed := sharing.get(_address(tensor))) and tensor.numel():
                    slot.memory = viewed.memory
            else:
                if call.name in _CASTING and tensor.dtype is not torch.bool:
                    begun.unrepeatable = Unrepeatable.ROUNDED
                self._note_unrepeatable(begun, tensor)
                if call.name in COMPARING:
                    self._compared[id(tensor)] = weakref.ref(tensor), writes_to(tensor), call
        if call.results or call.writes:
            call.outputs = [*call.writes.values(), *call.results.values()]
            self.calls.append(call)
            if call.has_weights and (self.has_pick or self.may_generate):
                self._hold([call], buffers_too=self.may_generate)
            elif not self.has_pick and call.action is Action.INDEX and call.module and len(call.first.shape) > 2:
                self.has_pick = True  # it is examined even if nothing uses the result
                self._hold(self.calls)
            if call.has_gradients and not self.has_gradients:
                self.has_gradients = any(tensor.requires_grad for tensor in tensors_in(result))

    def _starts_a_line(self, function: Function, tensors: list[Tensor]) -> bool:
        return self.is_open and (any(map(_is_weight, tensors)) or action_of(function) is Action.PACK)

    @property
    def is_open(self) -> bool:
        """Whether a call could start a new line of the recording."""
        return self.takes_evaluation or torch.is_grad_enabled()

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
            return self.slot_of(argument) or self._slot(argument)
        if kind is slice:
            bounds = argument.start, argument.stop, argument.step
            return slice(*(int(each) if type(each) is Tensor else self._frozen(each, slots) for each in bounds))
        if kind is np.ndarray and argument.dtype.kind in "biuf":
            return argument.copy()
        if (items := items_of(argument)) is None:
            raise _Foreign
        return (tuple if issubclass(kind, tuple) else list)(self._frozen(each, slots) for each in items)

    def _slot(self, tensor: Tensor) -> Slot:
        if (is_computed(tensor) or _address(tensor) in self._written) and (slot := self._alias_of(tensor)):
            return slot
        # `module.to(...)` gives a parameter new data, and leaves its version.
        known, version = self._given.get(id(tensor)), (writes_to(tensor), _address(tensor))
        if known and known[0]() is tensor and known[1] == version and not tensor.is_inference():
            return known[2]
        # Vectors are copied: kernels write to running statistics without saying so, and those can be parameters.
        # So is a frozen matrix while there is room, since it may be a copy that is gone before `backward()`.
        has_room = not tensor.requires_grad and self._copied + tensor.nbytes <= MOST_COPIED // 8
        if _is_weight(tensor) and tensor.dim() > 1 and not has_room:
            slot = Slot(tensor.shape, tensor.dtype, weight=weakref.ref(tensor), version=writes_to(tensor))
        else:
            slot = self._constant(tensor)
        slot.is_weight = _is_weight(tensor)
        if slot.is_weight:
            self._of_weights.add(slot.memory)
        self._given[id(tensor)] = weakref.ref(tensor), version, slot
        return slot

    def _alias_of(self, tensor: Tensor) -> Slot | None:
        """A hook on the backward pass wraps a tensor in a new object, and a buffer may be filled through a view."""
        geometry = tensor.data_ptr(), tensor.shape, tensor.stride()
        for reference, slot in reversed(self._made.values()):
            made = reference()
            if made is not None and (made.data_ptr(), made.shape, made.stride()) == geometry:
                return slot
        return None

    def _constant(self, tensor: Tensor) -> Slot:
        self._copied += tensor.nbytes
        if self._copied > MOST_COPIED:
            raise Skip(f"its data, masks and buffers take more than {MOST_COPIED >> 20} MB")
        slot = Slot(tensor.shape, tensor.dtype, constant=tensor.detach().clone(), value=self._table.known(tensor))
        slot.source, slot.is_cut = weakref.ref(tensor), is_computed(tensor)
        slot.is_drawn = id(tensor) in self._drawn and self._drawn[id(tensor)]() is tensor
        slot.unrepeatable = self._why_unrepeatable(tensor)
        if (entry := self._compared.get(id(tensor))) and entry[0]() is tensor and entry[1] == writes_to(tensor):
            slot.comparison = entry[2]
        base = base_of(tensor)
        if base is not None:
            value = self._table.known(base) if base.is_contiguous() else None
            slot.whole = Whole(
                _address(tensor), value, tensor.stride(), int(tensor.storage_offset() - base.storage_offset())
            )
        return slot
