"""Every value that a forward pass computes, in order, with the module and the line that computed it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rnnguard.algebra.site import Site
from rnnguard.probing.nested import leaves
from rnnguard.runtime.session import session

_SEQUENCE_KERNELS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


@dataclass(frozen=True)
class Snapshot:
    values: Tensor
    module: nn.Module
    site: Site
    is_final_state: bool  # of a recurrent layer: it has seen every step, by design


def plain_copy(tensor: Tensor) -> Tensor:
    """In a form that can be subtracted and compared."""
    if tensor.is_quantized:
        return tensor.dequantize()
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    return tensor.detach().to_dense().to(torch.bfloat16 if is_float8 else tensor.dtype, copy=True)


class Snapshots(TorchFunctionMode):
    """Use it inside a sandbox's trial, which takes its hooks off again."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        # Under keys that are equal for the same value in another pass.
        self.taken: dict[object, Snapshot] = {}
        self._visits: Counter[object] = Counter()
        self._running = [model]
        for module in model.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                module.register_forward_pre_hook(self._entering)
                module.register_forward_hook(self._leaving, always_call=True)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self._take(func, result, self._running[-1])
        return result

    def _entering(self, module: nn.Module, args: Any) -> None:
        self._running.append(module)

    def _leaving(self, module: nn.Module, args: Any, output: Any) -> None:
        self._running.pop()

    def _take(self, func: Callable[..., Any], result: Any, module: nn.Module) -> None:
        for index, tensor in enumerate(leaves(result).values()):
            if isinstance(tensor, Tensor) and tensor.layout is torch.strided and not tensor.is_nested:
                site = session.sites.user_site()
                place = (id(module), site, getattr(func, "__name__", ""), index)
                self._visits[place] += 1
                is_state = index > 0 and getattr(func, "__name__", "") in _SEQUENCE_KERNELS
                self.taken[place, self._visits[place]] = Snapshot(plain_copy(tensor), module, site, is_state)
