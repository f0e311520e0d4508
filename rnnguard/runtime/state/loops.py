"""Loops inside a traced step. Their later turns tell nothing new, and so are not followed again."""

from collections.abc import Hashable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.turns import for_later_turns, layout_in_any_turn
from rnnguard.algebra.values import Value
from rnnguard.runtime.nested import MAX_INDEX_ITEMS
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.table import Table, is_ordinary

MODEL_TURNS = 4  # of a loop in a model, after which a call with like arguments gets the labels that it got before
DATA_TURNS = 128  # of a loop on plain data, after which its calls are passed over

_PLAIN = {int, bool, float, str, range, NoneType, EllipsisType, torch.dtype, torch.device, torch.Size}
_INDEXING = {"getitem", "setitem", "select"}


class _NotComparable(Exception):
    pass


class Loops:
    """For one batch, or one run of traced calls."""

    def __init__(self, table: Table) -> None:
        self.has_repeated = False
        self.numbers_read: dict[int, Pass] = {}  # off the results of a layer's step, since the last lookup
        self._table = table
        self._stretch = object()  # stands for the run of operations on plain data that is under way
        self._turns: dict[Hashable, int] = {}
        self._labels: dict[Hashable, list[tuple[Value, Hashable]]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._number_of: dict[Value, int] = {}

    def end_data_loops(self) -> None:
        """The next loop on plain data is followed from its start, even if it is the same code."""
        self._stretch = object()

    def count_data_turn(self, caller: Caller) -> int:
        """How often this line has now run with no part of a model in between."""
        caller.turns = caller.turns + 1 if caller.stretch is self._stretch else 1
        caller.stretch = self._stretch
        return caller.turns

    def passes_over(self, caller: Caller) -> bool:
        return caller.turns > DATA_TURNS and caller.stretch is self._stretch

    def count_model_turn(self, place: Hashable) -> bool:
        """True once enough turns have been followed there."""
        turns = self._turns[place] = self._turns.get(place, 0) + 1
        return turns >= MODEL_TURNS

    def key_of_call(self, site: Site, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Hashable:
        """Equal for calls that differ only in their turn. None where there is no telling."""
        try:
            if name in _INDEXING:
                at = len(args) - 1 if name == "select" else 1
                args = *args[:at], _any_entry(args[at]), *args[at + 1 :]
            key = site, name, *map(self._key, args)
            return (key, *kwargs, *map(self._key, kwargs.values())) if kwargs else key
        except _NotComparable:
            return None

    def key_of_layer_call(self, place: Hashable, input: Tensor, states: list[Tensor]) -> Hashable:
        """For a layer that is stepped along a sequence, whose input may be new data at each turn."""
        values = list(map(self._table.known, states))
        if not values or None in values:
            return None
        given = self._table.known(input)
        return place, input.shape, frozenset(given.marks if given else ()), *map(self._number, values)  # type: ignore[arg-type]

    def repeat(self, key: Hashable, results: Sequence[Any]) -> bool:
        """Label the results as in an earlier turn, if there was one with this key and these sizes."""
        labels = self._labels.get(key)
        if labels is None or len(labels) != len(results):
            return False
        for tensor, (value, shape) in zip(results, labels, strict=True):
            if type(tensor) is not Tensor or not is_ordinary(tensor) or tensor.shape != shape:
                return False
            self._table.share(tensor, value)
        self.has_repeated = True
        return True

    def remember(self, key: Hashable, results: Sequence[Any]) -> None:
        labels = [self._table.known(each) for each in results]
        if key is not None and labels and None not in labels:
            self._labels[key] = [(for_later_turns(each), each.shape) for each in labels if each]

    def _key(self, argument: Any) -> Hashable:
        kind = type(argument)
        if kind is Tensor:
            if (value := self._table.known(argument)) is None:
                raise _NotComparable
            return Tensor, self._number_of.get(value) or self._number(value)
        if kind in _PLAIN:
            return argument
        if kind is nn.Parameter:
            return argument.shape
        if kind is slice:
            return slice, self._key(argument.start), self._key(argument.stop), self._key(argument.step)
        if kind in (tuple, list) and len(argument) <= MAX_INDEX_ITEMS:
            return kind, *map(self._key, argument)
        raise _NotComparable

    def _number(self, value: Value) -> int:
        """The same for two turns' tensors that no rule could tell apart."""
        if (number := self._number_of.get(value)) is None:
            traits = layout_in_any_turn(value), frozenset(value.marks), value.origin, value.dtype, value.is_constant
            number = self._number_of[value] = self._numbers.setdefault(traits, len(self._numbers) + 1)
        return number


def _any_entry(index: Any) -> Any:
    """An index without its choice of one entry, as in `x[:, t]` or `x[:, t : t + 1]`. The last entries are special."""
    kind = type(index)
    if kind is tuple:
        return tuple(map(_any_entry, index))
    if kind is slice and type(index.start) is type(index.stop) is int and index.start + 1 == index.stop > 0:
        return "one entry, with its axis"
    return "one entry" if kind is int and index >= 0 else index
