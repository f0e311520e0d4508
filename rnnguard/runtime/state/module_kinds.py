"""Telling a module that is new from a mere copy of one that has run."""

import weakref
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from types import NoneType
from typing import Any

from torch import nn

from rnnguard.runtime.state.sites import MAX_REMEMBERED
from rnnguard.runtime.torch_private import has_buffers, own_parameters

MOST_STEPS = 16  # that bring a new module of one class. After that, the class stands for all of its modules

_PLAIN = {int, bool, float, str, NoneType}
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


class ModuleKinds(dict[int, object]):
    """By the id of each module that has run, what it has in common with its copies."""

    def __init__(self) -> None:
        self._kinds: dict[Hashable, object] = {}
        self._references: list[weakref.ref] = []
        self._steps: defaultdict[type, set[int]] = defaultdict(set)

    def add(self, module: nn.Module, step: int) -> bool:
        """True if it holds more than can be compared, and so may differ from others of its kind."""
        steps = self._steps[type(module)]
        if len(steps) >= MOST_STEPS or len(self._references) > MAX_REMEMBERED:
            return False
        steps.add(step)
        settings = _settings_of(module)
        description: Any = type(module), settings, tuple(each.shape for each in _plain_parameters(module))
        self[id(module)] = self._kinds.setdefault(description, object())
        # The callback runs no Python, where a Ctrl-C could land and be swallowed.
        self._references.append(weakref.ref(module, partial(self.pop, id(module))))
        return settings is None


def _plain_parameters(module: nn.Module) -> list[Any]:
    return [each for each in own_parameters(module).values() if type(each) is nn.Parameter]


def _settings_of(module: nn.Module) -> Hashable:
    """Its attributes, unless some are not plain values. Private ones of torch's classes follow from the rest."""
    attributes, is_torchs = vars(module), type(module).__module__.startswith("torch.nn.")
    names = [name for name in attributes if name not in _OF_EVERY_MODULE and not (is_torchs and name[0] == "_")]
    values = tuple(map(attributes.get, names))
    is_plain = all(type(each) in _PLAIN or (type(each) is tuple and set(map(type, each)) <= _PLAIN) for each in values)
    return values if is_plain and (is_torchs or not has_buffers(module)) else None
