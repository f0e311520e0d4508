"""What a recording is made of: calls, and the tensors that they take and make."""

import weakref
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.experiments.recording.calls import Function, action_of, name_of

_serials = count()
_is_weight = attrgetter("is_weight")


class Skip(Exception):
    """A step cannot be experimented on. The text completes "because ..."."""


@dataclass(frozen=True)
class Whole:
    """The batch that a constant is a view of, as each `x[:, t]` of a loop is."""

    base: int  # its address
    value: Value | None
    stride: tuple[int, ...]  # the view's
    offset: int


class Unrepeatable(IntEnum):
    """Why a constant would be another for other data, or at another time."""

    COMPUTED = 1  # from a recorded value, as the choice of an expert is
    ROUNDED = 2  # to integers, from a recorded value
    DRAWN = 3


@dataclass(eq=False, slots=True)
class Slot:
    """One tensor at one moment: a constant, a weight, or what a call made or wrote to."""

    shape: torch.Size
    dtype: torch.dtype
    memory: int = field(default_factory=_serials.__next__)  # equal for views of each other
    constant: Tensor | None = None  # a copy
    weight: weakref.ref[Tensor] | None = None  # in place of a copy
    is_weight: bool = False
    value: Value | None = None  # what tracing knew of a constant
    whole: Whole | None = None
    source: weakref.ref[Tensor] | None = None  # of a constant
    version: int = 0  # of a weight
    is_drawn: bool = False  # from a normal distribution
    is_cut: bool = False  # a constant that was computed from weights, by something that is not on the tape
    unrepeatable: Unrepeatable | None = None
    comparison: "RecordedCall | None" = None  # that made this mask

    @property
    def original(self) -> Tensor | None:
        """The program's own tensor for a weight or a constant, if it is still there."""
        reference = self.weight or self.source
        return reference() if reference else None


@dataclass(frozen=True)
class MaskLacked:
    """A library's model that takes an `attention_mask` was called without one."""

    model: str
    padding_id: int | None  # in its configuration


@dataclass(frozen=True)
class UsedResult:
    """A result that the program went on to use."""

    slot: Slot
    site: Site
    value: Value | None
    real: float | None  # if it is one number
    is_final: bool  # if not, a later use takes its place


@dataclass(eq=False, slots=True)
class RecordedCall:
    function: Function
    args: tuple[Any, ...]  # with a slot for each tensor
    kwargs: dict[str, Any]
    inputs: list[Slot]
    site: Site
    module: weakref.ref[nn.Module] | None  # the innermost that was running
    has_gradients: bool = True
    in_method: Site | None = None  # if `site` is in a plain function, the line of the module that called it
    lacks_mask: MaskLacked | None = None
    results: dict[int, Slot] = field(default_factory=dict)  # by their position among the result's tensors
    writes: dict[Slot, Slot] = field(default_factory=dict)  # an input, before and after
    # These follow from the above.
    name: str = field(init=False)
    action: Action = field(init=False)
    outputs: list[Slot] = field(init=False)
    has_weights: bool = field(init=False)
    module_class: str = field(init=False)  # the module may be gone by the time of a finding

    def __post_init__(self) -> None:
        self.name, self.action = name_of(self.function), action_of(self.function)
        self.outputs = [*self.writes.values(), *self.results.values()]
        module = self.module() if self.module else None
        self.module_class = "" if module is None else type(module).__name__
        self.has_weights = any(map(_is_weight, self.inputs))

    @property
    def first(self) -> Slot:
        return self.inputs[0]
