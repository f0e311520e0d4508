"""What is known of each live tensor. It is kept beside the tensors, never on them, and keeps none alive."""

import operator
import weakref
from collections.abc import Hashable
from functools import cache, lru_cache, partial
from types import EllipsisType, NoneType
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn

from rnnguard.algebra.axes import Dim, fresh, size_of
from rnnguard.algebra.origins import origin_of
from rnnguard.algebra.values import Other, Value
from rnnguard.runtime.nested import MAX_INDEX_ITEMS, items_of
from rnnguard.runtime.torch_private import is_transformed, untransformed

MAX_RECENT = 256

_PLAIN = {int, bool, float, complex, str, range, NoneType, EllipsisType, torch.dtype, torch.device}
# A subclass that defines one of these would run its own code when we look at it.
_READ = {"shape", "stride", "dim", "dtype", "device", "layout", "requires_grad", "is_nested", "__torch_dispatch__"}


@cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@lru_cache(maxsize=256)
def _is_ordinary_class(kind: type) -> bool:
    if not issubclass(kind, Tensor) or issubclass(kind, nn.UninitializedParameter | nn.UninitializedBuffer):
        return False
    own = (vars(each) for each in kind.__mro__ if each not in Tensor.__mro__)
    return all(_READ.isdisjoint(names) and "__getattribute__" not in names for names in own)


def is_ordinary(item: Any) -> TypeGuard[Tensor]:
    """Whether this is a tensor with plain sizes, which can be read without any effect."""
    kind: Any = type(item)
    return (kind is Tensor or _is_ordinary_class(kind)) and not item.is_nested and item.layout is torch.strided


class _Entry(weakref.ref):
    __slots__ = ("geometry", "value")
    geometry: object
    value: Value


class Table:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        # `Variable(x)` is unseen, and gives a new tensor on the same memory, often after `x` itself has gone.
        self._by_memory: dict[Hashable, Value] = {}

    def clear(self) -> None:
        self._entries.clear()
        self._by_memory.clear()

    def forget(self, *tensors: object) -> None:
        for tensor in tensors:
            self._entries.pop(id(tensor), None)

    def known(self, tensor: Any) -> Value | None:
        entry = self._entries.get(id(tensor))
        # An unseen `transpose_` or `resize_` shows in the geometry.
        if entry is not None and id(entry()) == id(tensor) and entry.geometry == (tensor.shape, tensor.stride()):
            return entry.value
        return None

    def value_of(self, tensor: Tensor) -> Value:
        if value := self.known(tensor):
            return value
        inner = untransformed(tensor)
        twin = self.known(inner) if inner is not tensor else self._by_memory.get(_memory_of(tensor))
        return self.label(tensor, twin or Value(None))

    def label(self, tensor: Tensor, value: Value) -> Value:
        """Record `value` for a tensor. The real shape has the last word on sizes."""
        if not is_ordinary(tensor):
            return Value(None, value.marks)
        shape = tensor.shape
        if value.layout is None or len(value.layout) != len(shape):
            layout = tuple(map(fresh, shape))
        else:
            layout = tuple(map(_sized, value.layout, shape))
        value = Value(layout, value.marks, value.origin, dtype_name(tensor.dtype))
        value.is_constant = not tensor.requires_grad
        if not isinstance(tensor, nn.Parameter):  # a weight's axes mean nothing here, and marks would stick to it
            self.share(tensor, value)
            if (memory := _memory_of(tensor)) is not None:
                self._by_memory.pop(memory, None)
                self._by_memory[memory] = value
                if len(self._by_memory) > MAX_RECENT:
                    self._by_memory.pop(next(iter(self._by_memory)), None)
        return value

    def share(self, tensor: Tensor, value: Value) -> None:
        """Record a value just as it is, for a tensor that it is known to fit."""
        # The callback runs no Python, where a Ctrl-C could land and be swallowed.
        entry = _Entry(tensor, partial(self._entries.pop, id(tensor)))
        entry.geometry, entry.value = (tensor.shape, tensor.stride()), value
        self._entries[id(tensor)] = entry

    def abstract(self, argument: Any) -> Any:
        """An operation's argument as the algebra takes it. No object of the user's gets through."""
        kind = type(argument)
        if kind in _PLAIN:
            return argument
        if issubclass(kind, Tensor):
            return self.value_of(argument)
        if kind is list and len(argument) > MAX_INDEX_ITEMS and type(argument[0]) in (int, float, list):
            return argument
        if (items := items_of(argument)) is not None:
            return (tuple if issubclass(kind, tuple) else list)(map(self.abstract, items))
        if kind is slice:
            return slice(*map(self._bound, (argument.start, argument.stop, argument.step)))
        if issubclass(kind, np.number):
            return argument.item()
        if kind in (np.ndarray, np.memmap):
            is_index = argument.ndim == 1 and argument.dtype.kind == "i"
            origin = origin_of(argument[:MAX_INDEX_ITEMS].tolist()) if is_index else None
            return Value(map(fresh, argument.shape), origin=origin, dtype=argument.dtype.name)
        return Other(kind.__name__)

    def _bound(self, bound: Any) -> Any:
        # On a GPU too: to cut the slice, torch has just waited for this number.
        return operator.index(bound) if type(bound) is Tensor else self.abstract(bound)


def _memory_of(tensor: Tensor) -> Hashable:
    if type(tensor) is not Tensor or not is_ordinary(tensor) or is_transformed(tensor) or not tensor.numel():
        return None
    return weakref.ref(tensor.untyped_storage()), tensor.storage_offset(), tensor.shape, tensor.stride()


def _sized(dim: Dim, size: int) -> Dim:
    expected = size_of(dim)
    if expected == size:
        return dim
    return (dim[0]._replace(size=size),) if expected is None and len(dim) == 1 else fresh(size)
