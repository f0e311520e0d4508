"""Calls of linear layers, norms and convolutions that PyTorch has rejected."""

from types import FrameType
from typing import Any

import torch
from torch import nn

from rnnguard.algebra.events import WidthCall
from rnnguard.algebra.specs.widths import WIDTHS, Width
from rnnguard.runtime import judging
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.sites import SourceSite
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import is_module_call

_BY_FUNCTION = {width.function: width for width in WIDTHS.values()}
_PRODUCT = Width("matmul", "the product with a weight", "")
_BY_CLASS = {getattr(nn, name): width for name, width in WIDTHS.items()}


def examine_call(frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception) -> None:
    """In a traced step, which also shows the functional forms."""
    if is_recording_a_graph() or _is_inside_attention(frame):
        return
    site, caller = session.sites.user_site(frame), _layer_frame(frame)
    if caller:
        examine_layer(caller, _direct_site(caller) or site, error)
    elif len(args) > 1 and is_ordinary(args[0]) and (found := _of_function(name, args, kwargs)):
        _judge(site, found[0].noun, found[0]._replace(setting=""), args[0], found[1], error)


def examine_layer(frame: FrameType, site: SourceSite, error: Exception) -> None:
    """For any frame that the error has passed through. It needs no tracing."""
    if not (width := _width_at(frame)):
        return
    module, input = frame.f_locals["self"], frame.f_locals.get("input", frame.f_locals.get("x"))
    due = vars(module).get(width.setting)
    due = due[-1] if type(due) is tuple and due else due
    if type(due) is int and due and is_ordinary(input):
        name = f"`{site.callee}`" if site.callee else width.noun
        _judge(site, name, width, input, due, error)


def _width_at(frame: FrameType) -> Width | None:
    """If this is the `forward` of one of torch's own layers."""
    if frame.f_code.co_name != "forward" or not str(frame.f_globals.get("__name__")).startswith("torch.nn.modules."):
        return None
    return next((_BY_CLASS[each] for each in type(frame.f_locals.get("self")).__mro__ if each in _BY_CLASS), None)


def _layer_frame(frame: FrameType) -> FrameType | None:
    """A convolution calls torch from a method of its own."""
    return next((each for each in (frame, frame.f_back) if each and _width_at(each)), None)


def _is_inside_attention(frame: FrameType) -> bool:
    """Then the attention layer's own contract explains the error."""
    return session.thread.is_attending and not session.sites.is_users(frame)


def _direct_site(layer: FrameType) -> SourceSite | None:
    """The user's call of this very layer, and not of a container that holds it."""
    frame, calls = layer.f_back, 0
    while frame and frame.f_globals.get("__name__") == nn.Module.__module__:
        calls += is_module_call(frame)
        frame = frame.f_back
    return session.sites.user_site(frame) if frame and calls and session.sites.is_users(frame) else None


def _of_function(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Width, int] | None:
    """The layer that a call stands for, and the size that its weight is for."""
    second = args[1]
    if name in ("layer_norm", "rms_norm") and type(second) in (tuple, list, torch.Size) and second:
        return _BY_FUNCTION[name], second[-1]
    if not is_ordinary(second) or second.dim() < 2:
        return None
    if name in ("matmul", "mm") and type(second) is nn.Parameter:
        return _PRODUCT, second.shape[-2]
    groups = args[6] if len(args) > 6 else kwargs.get("groups", 1)
    if name in _BY_FUNCTION and name.startswith(("linear", "conv")) and type(groups) is int:
        return _BY_FUNCTION[name], second.shape[0] if "transpose" in name else second.shape[1] * groups
    return None


def _judge(site: SourceSite, name: str, width: Width, input: Any, due: int, error: Exception) -> None:
    judging.judge(WidthCall(site, name, width, session.table.value_of(input), due), error)
