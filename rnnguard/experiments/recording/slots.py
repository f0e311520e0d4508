"""What a recording is made of: calls, and the tensors that they take and make."""

import weakref
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.experiments.recording.calls import Function, action_of, name_of

_serials = count()


class Skip(Exception):
    """A step cannot be experimented on. The text completes "because ..."."""


@dataclass(frozen=True)
class Whole:
    """The batch that a constant is a view of, as each `x[:, t]` of a loop is."""

    base: int  # its address
    value: Value | None
    stride: tuple[int, ...]  # the view's
    offset: int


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


@dataclass(frozen=True)
class MaskLacked:
    """A library's model that takes an `attention_mask` was called without one."""

    model: str
    padding_id: int | None  # in its configuration


@dataclass(frozen=True)
class Use:
    """A result that the program went on to use."""

    slot: Slot
    site: Site
    value: Value | None
    real: float | None  # if it is one number
    is_final: bool  # if not, a later use takes its place


@dataclass(eq=False, slots=True)
class Call:
    function: Function
    args: tuple[Any, ...]  # with a slot for each tensor
    kwargs: dict[str, Any]
    inputs: list[Slot]
    site: Site
    module: weakref.ref[nn.Module] | None  # the innermost that was running
    has_gradients: bool = True
    lacks_mask: MaskLacked | None = None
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
