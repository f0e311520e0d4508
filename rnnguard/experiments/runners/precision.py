"""Taking rounding out of an experiment: it can hide a small influence, and it can pass for one."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.experiments.runners.replay import DOUBLE
from rnnguard.runtime.torch_private import OwnMode

_NARROWING = (Tensor.float, Tensor.half, Tensor.bfloat16)

# The constructor arguments that torch's dynamically quantized layers keep as attributes.
_SETTINGS = {
    *("in_features", "out_features", "input_size", "hidden_size", "num_layers", "bias", "batch_first"),
    *("bidirectional", "nonlinearity", "in_channels", "out_channels", "kernel_size", "stride", "padding"),
    *("dilation", "groups", "padding_mode"),
}


class DoublePrecision(OwnMode):
    """Every operation works in float64, on copies of narrower tensors. Use one for a single forward pass."""

    def __init__(self) -> None:
        super().__init__()
        # One copy of each, so that writes to it are seen again. The original is held to keep its id taken.
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func = Tensor.double if func in _NARROWING else func
        return func(*self._widened(args), **{name: self._widened(value) for name, value in (kwargs or {}).items()})

    def _widened(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._widened, value))
        if isinstance(value, torch.dtype):
            return DOUBLE.get(value, value)
        if not isinstance(value, Tensor) or value.dtype not in DOUBLE:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value.to(DOUBLE[value.dtype])
        return self._copies[id(value)][1]


def float_twins(model: nn.Module) -> dict[int, nn.Module]:
    """An ordinary layer for each quantized one whose scale comes from the whole batch, by the latter's id."""
    twins: dict[int, nn.Module] = {}
    for module in model.modules():
        package = type(module).__module__
        if package.startswith("torch.ao.nn.") and ".dynamic." in package and not list(module.parameters()):
            if hasattr(module, "get_weight") or hasattr(module, "weight"):  # and not a holder of packed weights
                twins[id(module)] = _dequantized(module)
        elif hasattr(module, "fake_quant_enabled") and hasattr(module, "observer_enabled"):
            twins[id(module)] = nn.Identity()
    return twins


def hides_dynamic_scale(model: nn.Module) -> bool:
    """Whether such a layer is inside TorchScript, where it cannot be replaced."""
    scripted = (module for module in model.modules() if isinstance(module, torch.jit.ScriptModule))
    graphs = (str(getattr(module, "inlined_graph", "")) for module in scripted)
    return any(re.search(r"quantized::\w+_dynamic|aten::quantized_(lstm|gru)", graph) for graph in graphs)


def _dequantized(layer: Any) -> nn.Module:
    kind = type(layer).__name__
    settings = {name: value for name, value in vars(layer).items() if name in _SETTINGS}
    if hasattr(layer, "get_weight"):
        weights = layer.get_weight() | layer.get_bias()
    else:
        weights = {"weight": layer.weight(), "bias": layer.bias()}
        settings["bias"] = weights["bias"] is not None
    if getattr(layer, "transposed", False):
        settings["output_padding"] = layer.output_padding
    twin = getattr(nn, kind.removesuffix("ReLU"))(**settings, device="meta")  # which draws no random numbers
    twin.load_state_dict({name: weights[name].detach().dequantize() for name in twin.state_dict()}, assign=True)
    return nn.Sequential(twin, nn.ReLU()) if kind.endswith("ReLU") else twin
