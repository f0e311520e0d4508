"""Counting the updates of the weights, whether an optimizer makes them or the program itself."""

import weakref
from typing import Any

from torch import Tensor

from rnnguard.runtime.torch_private import LIST_WRITERS, is_trained

_DATA: Any = Tensor.data
_WRITES = ("add_", "sub_", "addcdiv_", "addcmul_", "copy_", "__iadd__", "__isub__", "__setitem__")
_WRITERS = {getattr(Tensor, name) for name in _WRITES} | {_DATA.__set__}
_ALIASES = {Tensor.detach, _DATA.__get__}
FOLLOWED = _WRITERS | _ALIASES | LIST_WRITERS


class Updates:
    def __init__(self) -> None:
        self.is_due = False  # there are gradients that no update has used
        self.is_awaited = False  # and it may be made by hand, which only the mode can see
        self.was_in_backward = False  # an optimizer has stepped in the backward pass under way
        self._was_by_hand = self._has_been_by_hand = self._has_optimizer = False
        self._alias: weakref.ref[Tensor] | None = None  # the last `weight.data`

    def note_gradients(self) -> None:
        self.is_due, self._was_by_hand = True, False
        self.is_awaited = self._has_been_by_hand or not self._has_optimizer

    def note_module_call(self) -> None:
        """Gradients may be wanted for their own sake, so the mode does not wait for ever."""
        self.is_awaited &= self._has_been_by_hand

    def note_optimizer_step(self) -> bool:
        """Whether this is another update. It is not if it completes one, as after weight decay written by hand."""
        is_another = not self._was_by_hand
        self.is_due = self.is_awaited = self.was_in_backward = self._was_by_hand = False
        self._has_optimizer = True
        return is_another

    def note_call(self, func: Any, target: Any, result: Any) -> bool:
        """Whether this call, one of those `FOLLOWED`, began an update."""
        target = target[0] if type(target) in (list, tuple) and target else target
        is_weight = issubclass(type(target), Tensor) and is_trained(target)
        if func in _ALIASES:
            self._alias = weakref.ref(result) if is_weight else self._alias
        elif is_weight or (self._alias and self._alias() is target):
            self.is_due = self.is_awaited = False
            self._was_by_hand = self._has_been_by_hand = True
            return True
        return False
