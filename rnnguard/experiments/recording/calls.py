"""Which of torch's functions may be replayed, and how: none may draw a random number, or write to a weight."""

import inspect
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rnnguard.algebra.experiments import Action

Function = Callable[..., Any]


class Treatment(Enum):
    REPLAYED = auto()
    CAST = auto()  # replayed, but only its first tensor gives values
    FIXED = auto()  # what it makes or writes to stays as it was in the real step
    IGNORED = auto()  # no values pass through it


_ACTIONS = {
    Action.LOOKUP: "embedding",
    Action.RECURRENCE: "lstm gru rnn_tanh rnn_relu",
    Action.CELL: "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
    Action.ATTENTION: "multi_head_attention_forward scaled_dot_product_attention",
    Action.SOFTMAX: "softmax",
    Action.PRODUCT: "matmul bmm baddbmm einsum mm rmatmul",
    Action.LINEAR: "linear",
    Action.CONVOLUTION: "conv1d conv2d",
    Action.SUM: "sum",
    Action.POOLING: "mean max amax min amin std var logsumexp max_pool1d avg_pool1d adaptive_max_pool1d "
    "adaptive_avg_pool1d",
    Action.INDEX: "getitem select gather index_select narrow take_along_dim",
    Action.PACK: "pack_padded_sequence",
    Action.UNPACK: "pad_packed_sequence",
}
_ACTION_OF = {name: action for action, names in _ACTIONS.items() for name in names.split()}

_IN_C = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType, MethodWrapperType)
_IN_PYTHON = {functional.__name__, torch.einsum.__module__, Tensor.split.__module__}
_VIEWING_ATTRIBUTES = {"data", "T", "mT", "H", "mH", "real", "imag"}
_NO_VALUES = {"size", "dim", "len", "numel", "stride", "is_floating_point", "is_contiguous", "item", "tolist", "new"}
_NO_VALUES |= {"backward", "requires_grad", "retain_grad", "register_hook", "record_stream", "share_memory"}
_CASTS = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_UNSAFE = {"set", "resize", "resize_as", "deepcopy", "setstate", "pin_memory", "module_load", "gumbel_softmax"}
DRAWING_NORMALLY = {"randn", "randn_like", "normal"}
COMPARING = {"gt", "ge", "lt", "le"}
_DRAWING_IDS = {"randint", "randint_like", "randperm", "multinomial", "random"}
_NARROWING = {"half", "bfloat16"}


@lru_cache(maxsize=4096)
def name_of(function: Any) -> str:
    """One name for the method, the operator, the in-place form and the function."""
    is_attribute = type(function) is MethodWrapperType and function.__name__ == "__get__"
    is_plain = type(function) in (*_IN_C, FunctionType)
    return getattr(function.__self__ if is_attribute else function, "__name__", "").strip("_") if is_plain else ""


@lru_cache(maxsize=4096)
def action_of(function: Any) -> Action:
    return _ACTION_OF.get(name_of(function), Action.OTHER)


@lru_cache(maxsize=4096)
def treatment_of(function: Any) -> Treatment:
    name = name_of(function)
    if type(function) is MethodWrapperType and function.__name__ == "__get__":
        return Treatment.REPLAYED if name in _VIEWING_ATTRIBUTES else Treatment.IGNORED
    if name in _NO_VALUES or name.startswith("new_") or name.endswith("_like"):
        return Treatment.IGNORED
    if not name or not _is_torchs_own(function) or name in _UNSAFE or (_draws(function) and not _calming(function)):
        return Treatment.FIXED
    return Treatment.CAST if name in _CASTS else Treatment.REPLAYED


def _is_torchs_own(function: Any) -> bool:
    """Not a collective, a custom operator, or a function of the user's that hands itself to the modes."""
    if type(function) is FunctionType:
        return function.__module__ in _IN_PYTHON
    module = getattr(function, "__module__", None) or "torch"
    return module.partition(".")[0] == "torch" and "distributed" not in module


def _draws(function: Any) -> bool:
    if "dropout" in function.__name__ or function.__name__.startswith("fractional_max_pool"):
        return True
    operator = None if function.__name__.startswith("__") else getattr(torch.ops.aten, function.__name__, None)
    overloads = operator.overloads() if operator else ()
    return any(torch.Tag.nondeterministic_seeded in getattr(operator, each).tags for each in overloads)


@lru_cache(maxsize=4096)
def draws_noise(function: Any) -> bool:
    """As for a mask or a latent. Ids that are drawn are data."""
    name = name_of(function)
    return bool(name) and name not in _DRAWING_IDS and action_of(function) is Action.OTHER and _draws(function)


def _undropped(input: Tensor, *_: Any, inplace: bool = False, **__: Any) -> Tensor:
    return input if inplace else input.clone()


def _recur(function: Function, *args: Any) -> Any:
    at = 6 if is_packed(args) else 5  # the rate of dropout, and then whether it trains
    return function(*args[:at], 0.0, False, *args[at + 2 :])


def is_packed(args: tuple[Any, ...]) -> bool:
    """Of a recurrent kernel's two signatures, only the packed one has the weights in fourth place."""
    return isinstance(args[3], list | tuple)


def _attend(function: Function, *args: Any, **kwargs: Any) -> Any:
    return function(*args[:4], 0.0, *args[5:], **kwargs) if len(args) > 4 else function(*args, **kwargs | _NO_DROPOUT)


_NO_DROPOUT = {"dropout_p": 0.0}


def _setting(**settings: Any) -> Function:
    def call(function: Function, *args: Any, **kwargs: Any) -> Any:
        return function(**named_arguments(function, args, kwargs) | settings)

    return call


def named_arguments(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """For a function that is written in Python."""
    return dict(zip(_parameters(function), args, strict=False)) | kwargs


@lru_cache(maxsize=64)
def _parameters(function: Function) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _view(function: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Without dropout another kernel may have run, which lays its result out otherwise."""
    is_cast = "dtype" in kwargs or any(isinstance(each, torch.dtype) for each in args)
    return function(tensor, *args, **kwargs) if is_cast else tensor.reshape(*args, *kwargs.values())


_CALMED: dict[Any, Function] = {
    functional.scaled_dot_product_attention: _attend,
    functional.multi_head_attention_forward: _setting(**_NO_DROPOUT),
    functional.embedding: _setting(max_norm=None),
    functional.embedding_bag: _setting(max_norm=None),
    Tensor.view: _view,
}


@lru_cache(maxsize=4096)
def _calming(function: Any) -> Function | None:
    name = name_of(function)
    if "dropout" in name and name != "native_dropout":
        is_in_place = function.__name__.endswith("_")
        return lambda _, *args, **kwargs: _undropped(*args, **{"inplace": is_in_place} | kwargs)
    if name in _NARROWING:
        return lambda _, tensor, **kwargs: tensor
    return _recur if action_of(function) is Action.RECURRENCE else _CALMED.get(function)


def drops_out(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the real call may have dropped something, so that a replay gives other numbers."""
    if action_of(function) is Action.RECURRENCE:
        at = 6 if is_packed(args) else 5
        return bool(args[at] and args[at + 1])
    if function is functional.scaled_dot_product_attention:
        return bool(args[4] if len(args) > 4 else kwargs.get("dropout_p"))
    if "dropout" not in name_of(function) and function is not functional.multi_head_attention_forward:
        return False
    named = named_arguments(function, args, kwargs) if type(function) is FunctionType else {}
    return bool(named.get("p", named.get("dropout_p", True)) and named.get("training", True))


def call_calmly(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make the call without its dropout, and without its effect on a weight."""
    if kwargs and (out := kwargs.get("out")) is not None:  # which autograd refuses
        result = call_calmly(function, args, {name: each for name, each in kwargs.items() if name != "out"})
        return out.copy_(result) if isinstance(out, Tensor) else result
    calming = _calming(function)
    return calming(function, *args, **kwargs) if calming else function(*args, **kwargs)
