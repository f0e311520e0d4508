"""torch's attention layers, where they run a fused kernel that no mode may see.

The program gets the kernel's result. The tape gets the same computation written out, if that gives the same numbers.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rnnguard.experiments.recording import recorder
from rnnguard.experiments.recording.tape import Tape
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.nested import tensors_in

_GAP = "in `eval()` without gradients, torch's attention layers run a kernel that cannot be replayed"
_TOLERANCE = 1e-2  # the kernels round in their own way, also in half precision


def may_run(forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Some of torch's own conditions. If one fails, the mode changes nothing."""
    module, given = args[0], _arguments(forward, args, kwargs)
    if isinstance(module, nn.MultiheadAttention):
        return module.batch_first and given.get("query") is given.get("key")
    if isinstance(module, nn.TransformerEncoder):
        return given.get("mask") is None and given.get("src_key_padding_mask") is not None
    return bool(getattr(module.self_attn, "batch_first", True))


def record(tape: Tape, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    module, real = args[0], list(tensors_in(result))
    # No code of the user's may run twice.
    is_torchs_own = all(type(each).__module__.startswith("torch.nn.modules.") for each in module.modules())
    try:
        given = _arguments(forward, args, kwargs)
        made = list(tensors_in(_WrittenOut(tape).run(module, given, real[0]))) if is_torchs_own else []
        is_same = len(made) == len(real) and all(map(_are_close, made, real))
    except Exception as error:
        if is_interrupt(error):
            raise
        is_same = False
    if is_same:
        for tensor, stand_in in zip(real, made, strict=True):
            tape.take_for(tensor, stand_in)
    else:
        tape.gap = _GAP


def _arguments(forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(inspect.signature(forward).parameters, args, strict=False)) | kwargs


def _are_close(made: Tensor, real: Tensor) -> bool:
    return made.shape == real.shape and torch.allclose(made, real, _TOLERANCE, _TOLERANCE, equal_nan=True)


class _WrittenOut:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def run(self, module: Any, given: dict[str, Any], real: Tensor) -> Any:
        if isinstance(module, nn.MultiheadAttention):
            names = "key_padding_mask", "need_weights", "attn_mask", "average_attn_weights"
            return self._attend(module, given["query"], **{name: given[name] for name in names if name in given})
        x, padding = given["src"], given.get("src_key_padding_mask")
        if isinstance(module, nn.TransformerEncoderLayer):
            return self._encode(module, x, given.get("src_mask"), padding)
        for layer in module.layers:
            x = self._encode(layer, x, None, padding)
        zeroed = self._call(Tensor.masked_fill, x, given["src_key_padding_mask"].bool().unsqueeze(-1), 0)
        zeroed = self._normalise(module.norm, zeroed)
        return zeroed if _are_close(zeroed, real) else self._normalise(module.norm, x)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        begun = recorder.begin(self._tape, sys._getframe(), function, args, kwargs)
        result = function(*args, **kwargs)
        if begun:
            recorder.finish(self._tape, begun, result)
        return result

    def _attend(self, layer: Any, x: Tensor, **options: Any) -> tuple[Tensor, Tensor | None]:
        x, sizes = self._call(Tensor.transpose, x, 0, 1), (layer.embed_dim, layer.num_heads)
        inner = layer.in_proj_weight, layer.in_proj_bias, layer.bias_k, layer.bias_v, layer.add_zero_attn
        settings = *sizes, *inner, 0.0, layer.out_proj.weight, layer.out_proj.bias
        y, weights = self._call(functional.multi_head_attention_forward, x, x, x, *settings, training=False, **options)
        return self._call(Tensor.transpose, y, 0, 1), weights

    def _encode(self, layer: Any, x: Tensor, mask: Tensor | None, padding: Tensor | None) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self._attend(layer.self_attn, x, attn_mask=mask, key_padding_mask=padding, need_weights=False)[0]

        def feed_forward(x: Tensor) -> Tensor:
            x = self._call(functional.linear, x, layer.linear1.weight, layer.linear1.bias)
            x = self._call(functional.relu if layer.activation_relu_or_gelu == 1 else functional.gelu, x)
            return self._call(functional.linear, x, layer.linear2.weight, layer.linear2.bias)

        for norm, block in ((layer.norm1, attend), (layer.norm2, feed_forward)):
            x = self._call(Tensor.add, x, block(self._normalise(norm, x) if layer.norm_first else x))
            x = x if layer.norm_first else self._normalise(norm, x)
        return x

    def _normalise(self, norm: Any, x: Tensor) -> Tensor:
        if norm is None:
            return x
        return self._call(functional.layer_norm, x, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
