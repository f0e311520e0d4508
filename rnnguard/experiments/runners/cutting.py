"""The same step for its first few rows, where all would take too much memory, or for the first few steps of an input.

Each call is tried on tensors without data. Its result must shrink by just the share that was dropped; a wrong guess at
an operand's axis fails that. A step that cannot be followed like this is not cut.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from math import prod
from typing import Any

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.experiments.recording.calls import Function, call_calmly
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import SINGLE, Step
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.nested import replace_leaves, tensors_in

_RESHAPING = {"view", "reshape", "view_as", "reshape_as", "flatten", "unflatten"}
_MOVING = {"to", "cpu", "cuda", "type", "type_as"}  # which a tensor without data cannot
_EXPANDING = {"expand", "expand_as", "broadcast_to"}
_INDEXING = re.compile("index|scatter|put|take|setitem|bag|repeat_interleave|ctc")
_MOST_GUESSES = 32  # for one call


@dataclass(frozen=True)
class _Rows:
    """Where a tensor has what is cut: as the middle factor of one axis."""

    axis: int
    outer: int = 1
    inner: int = 1


_Places = tuple[_Rows, ...]


class Cutter:
    """`seeds` are the inputs, each with its axis. Unlike samples, steps may meet each other, as in attention."""

    def __init__(self, step: Step, seeds: dict[Slot, int], kept: int, are_steps: bool = False) -> None:
        self._step, self._kept, self._are_steps = step, kept, are_steps
        self._all = next(slot.shape[axis] for slot, axis in seeds.items())
        self._calls: list[RecordedCall] = []
        self._rows: dict[Slot, _Places] = {
            slot: (_Rows(axis),) for slot, axis in seeds.items() if slot.shape[axis] == self._all
        }
        self.new = {slot: self._cut_constant(slot, rows) for slot, rows in self._rows.items()}

    def cut(self) -> Step:
        for call in self._step.calls:
            if self._rows.keys().isdisjoint(call.inputs):
                self._calls.append(call)
            elif call.name in _MOVING and call.first in self._rows:
                self._add(call, {}, dict.fromkeys(call.outputs, self._rows[call.first]))
            elif call.name in _RESHAPING | _EXPANDING and call.first in self._rows and not _is_cast(call):
                self._reshape(call)
            else:
                self._guess(call)
        return Step(self._calls, (self.new.get(end, end) for end in self._step.ends))

    def _reshape(self, call: RecordedCall) -> None:
        function: Function
        (result,), given = call.results.values(), self._rows[call.first]
        if call.name in _EXPANDING:
            added = len(result.shape) - len(call.first.shape)
            rows, function = tuple(replace(each, axis=each.axis + added) for each in given), Tensor.expand
        else:
            rows = tuple(self._after(prod(call.first.shape[: each.axis]) * each.outer, call) for each in given)
            function = Tensor.reshape
        if len({each.axis for each in rows}) < len(rows):
            raise self._uncuttable(call)
        new, first = self._note(result, rows), self.new[call.first]
        self._calls.append(
            replace(call, function=function, args=(first, new.shape), kwargs={}, inputs=[first], results={0: new})
        )

    def _after(self, before: int, call: RecordedCall) -> _Rows:
        """Where the batch is in a reshape's result, given how many blocks come before it."""
        shape = call.results[0].shape
        for axis, size in enumerate(shape):
            outer, rest = divmod(before, prod(shape[:axis]))
            if outer and not rest and size % (outer * self._all) == 0:
                return _Rows(axis, outer, size // (outer * self._all))
        raise self._uncuttable(call)

    def _guess(self, call: RecordedCall) -> None:
        known = [(slot.shape[rows.axis], rows) for slot in call.inputs for rows in self._rows.get(slot, ())]
        layouts = {self._all: _Rows(0), **dict(known)}
        others = list(dict.fromkeys(slot for slot in call.inputs if slot not in self._rows and not slot.is_weight))
        for choice in islice(product(*(self._choices(slot, layouts) for slot in others)), _MOST_GUESSES):
            guessed = {slot: rows for slot, rows in zip(others, choice, strict=True) if rows}
            results = self._results(call, self._rows | guessed, layouts)
            if results is not None and self._has_safe_indexes(call, guessed):
                self._add(call, guessed, results)
                return
        raise self._uncuttable(call)

    def _choices(self, slot: Slot, layouts: dict[int, _Rows]) -> Iterator[_Places]:
        possible = [replace(layouts[size], axis=axis) for axis, size in enumerate(slot.shape) if size in layouts]
        for count in range(3 if self._are_steps else 2):
            yield from combinations(possible, count)

    def _results(
        self, call: RecordedCall, cut: dict[Slot, _Places], layouts: dict[int, _Rows]
    ) -> dict[Slot, _Places] | None:
        """Where the results have the batch, if the call works on operands that are cut like this."""
        stand_ins = {
            slot: torch.empty(
                self._shape(slot, cut.get(slot, ())), dtype=SINGLE.get(slot.dtype, slot.dtype), device="meta"
            )
            for slot in call.inputs
        }
        try:
            made = list(
                tensors_in(call_calmly(call.function, _with(call.args, stand_ins), _with(call.kwargs, stand_ins)))
            )
        except Exception as error:
            if is_interrupt(error):
                raise
            return None
        found = {after: cut[before] for before, after in call.writes.items() if before in cut}
        for position, slot in call.results.items():
            choices = (rows for rows in self._choices(slot, layouts) if self._shape(slot, rows) == made[position].shape)
            may_sum_up = self._are_steps or slot.shape.numel() == 1 or call.action in (Action.SUM, Action.POOLING)
            if (rows := next(choices, None)) is None or not (rows or may_sum_up):
                return None
            found.update({slot: rows} if rows else {})
        is_lost = any(before not in self._rows and before.constant is None for before in call.writes)
        return None if is_lost or not all(before in cut for before in call.writes) else found

    def _has_safe_indexes(self, call: RecordedCall, guessed: dict[Slot, _Places]) -> bool:
        """None may point at a row that is gone: on a GPU that ends the process."""
        indexes = [slot for slot in call.inputs if slot.dtype in (torch.int32, torch.int64)]
        if not indexes or not (call.action in (Action.INDEX, Action.PACK) or _INDEXING.search(call.name)):
            return True
        places = self._rows.get(call.first, ())
        rows = places[0] if len(places) == 1 else None
        if call.name == "gather" and rows and len(call.args) > 1:
            return call.args[1] % len(call.first.shape) != rows.axis
        if call.name != "getitem" or rows is None or rows.axis or rows.outer > 1 or type(call.args[1]) is not tuple:
            return False
        first = call.args[1][0]
        numbers = (
            first.constant.cpu() if type(first) is Slot and first in guessed and first.constant is not None else None
        )
        return first == slice(None) or (numbers is not None and torch.equal(numbers, torch.arange(len(numbers))))

    def _add(self, call: RecordedCall, guessed: dict[Slot, _Places], results: dict[Slot, _Places]) -> None:
        new = {slot: self.new[slot] for slot in call.inputs if slot in self.new}
        for slot, rows in guessed.items():
            new[slot] = (
                self._cut_constant(slot, rows) if slot.constant is not None else self._cut_result(slot, rows, call)
            )
        made = {slot: self._note(slot, rows) for slot, rows in results.items()}
        self._calls.append(
            replace(
                call,
                args=_with(call.args, new),
                kwargs=_with(call.kwargs, new),
                inputs=_with(call.inputs, new),
                results=_with(call.results, made),
                writes={new[before]: made[after] for before, after in call.writes.items()},
            )
        )

    def _cut_constant(self, slot: Slot, rows: _Places) -> Slot:
        assert slot.constant is not None
        constant = _first_rows(slot.constant, rows, self._all, self._kept)
        return replace(slot, shape=constant.shape, constant=constant, whole=None)

    def _cut_result(self, slot: Slot, rows: _Places, call: RecordedCall) -> Slot:
        """Such as positions that were expanded to the size of the batch."""
        new = Slot(self._shape(slot, rows), slot.dtype)
        args = slot, rows, self._all, self._kept
        self._calls.append(RecordedCall(_first_rows, args, {}, [slot], call.site, call.module, results={0: new}))
        return new

    def _note(self, slot: Slot, rows: _Places) -> Slot:
        self._rows[slot], self.new[slot] = rows, replace(slot, shape=self._shape(slot, rows))
        return self.new[slot]

    def _shape(self, slot: Slot, rows: _Places) -> torch.Size:
        axes = {each.axis for each in rows}
        return torch.Size(size // self._all * self._kept if at in axes else size for at, size in enumerate(slot.shape))

    def _uncuttable(self, call: RecordedCall) -> Skip:
        return Skip(
            f"`{call.name}` at {call.site} could not be cut down to a few {'steps' if self._are_steps else 'rows'}"
        )


def _first_rows(tensor: Tensor, places: _Places, count: int, kept: int) -> Tensor:
    for rows in places:
        factored = tensor.unflatten(rows.axis, (rows.outer, count, rows.inner))
        tensor = factored.narrow(rows.axis + 1, 0, kept).flatten(rows.axis, rows.axis + 2)
    return tensor


def _is_cast(call: RecordedCall) -> bool:
    return call.outputs[0].dtype != call.first.dtype


def _with(argument: Any, others: dict[Slot, Any]) -> Any:
    return replace_leaves(argument, lambda slot: others.get(slot, slot), (Slot,))
