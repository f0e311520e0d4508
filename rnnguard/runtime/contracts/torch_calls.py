"""The contracts of torch's own layers and losses: jaxtyping annotations, built from their settings."""

from functools import lru_cache
from typing import Any

from jaxtyping import Inexact, Int64, Shaped, UInt8, jaxtyped
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.specs.losses import Loss
from rnnguard.runtime.contracts.annotations import conforms
from rnnguard.runtime.nested import items_of


@lru_cache(maxsize=1024)
def _annotation(dtype: Any, *axes: object) -> Any:
    return dtype[Tensor, " ".join(str(axis) for axis in axes if axis != "")]


def _all_conform(*pairs: tuple[object, Any]) -> bool:
    with jaxtyped("context"):
        return all(conforms(value, annotation) for value, annotation in pairs)


def layer_accepts(layer: Layer, input: object, state: object) -> bool:
    batch: object
    if isinstance(input, PackedSequence) and not layer.is_cell:
        batch, steps, input = int(input.batch_sizes[0]), ["rows"], input.data
    else:
        batch = "batch" if isinstance(input, Tensor) and input.dim() == layer.batched_rank else ""
        steps = [batch] if layer.is_cell else [batch, "time"] if layer.batch_first else ["time", batch]
    sequence = input, _annotation(Inexact, *steps, layer.input_size)
    if state is None:
        return _all_conform(sequence)
    rows = "" if layer.is_cell else layer.state_rows
    h, *c = (_annotation(Inexact, rows, batch, width) for width in layer.state_widths)
    state = tuple(parts) if (parts := items_of(state)) is not None else state
    return _all_conform(sequence, (state, tuple[h, c[0]] if c else h))  # type: ignore[valid-type]


def attention_accepts(layer: Layer, heads: int, given: dict[str, Any]) -> bool:
    spec, pairs = ATTENTION[layer.kind], []
    batch = "batch" if given[spec.query].dim() == 3 else ""
    for look in spec.attentions:
        for name, width in ((look.query, layer.input_size), (look.key, "_")):
            steps = [batch, name] if layer.batch_first else [name, batch]
            pairs.append((given.get(name), _annotation(Inexact, *steps, width)))
        if (mask := given.get(look.padding_mask)) is not None:
            pairs.append((mask, _annotation(Shaped, batch, look.key)))
        if (mask := given.get(look.mask)) is not None:
            rows = (f"batch*{heads}" if batch else heads) if isinstance(mask, Tensor) and mask.dim() == 3 else ""
            pairs.append((mask, _annotation(Shaped, rows, look.query, look.key)))
    return _all_conform(*pairs)


def loss_accepts(loss: Loss, input: Tensor, target: Tensor) -> bool:
    if loss.operands != "input target":
        return True  # lengths or weights decide, and PyTorch checks those
    if loss.kind == "pointwise" or target.is_floating_point():
        same = _annotation(Shaped, "*shape")
        return _all_conform((input, same), (target, same))
    batch = "batch" if input.dim() > 1 else ""
    indices = _annotation(UInt8 if target.element_size() == 1 else Int64, batch, "*steps")
    return _all_conform((input, _annotation(Inexact, batch, "classes", "*steps")), (target, indices))
