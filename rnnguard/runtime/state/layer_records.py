"""What is remembered about each recurrent layer. Nothing is stored on the layer, which gets copied and pickled."""

import weakref
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from rnnguard.algebra.history import History
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.specs.layers import LAYERS, Layer, layer_of
from rnnguard.runtime.state.table import dtype_name
from rnnguard.runtime.torch_private import module_key, own_parameters, when_module_is_gone

RECURRENT = (nn.RNNBase, nn.RNNCellBase)
_SETTINGS = ("input_size", "hidden_size", "num_layers", "bidirectional", "batch_first", "proj_size")
LAYER_CLASSES = (*RECURRENT, *(getattr(nn, name) for name in ATTENTION))
MAX_SIGNATURES = 4096


class Passed(set[Hashable]):
    """The signatures that have passed a contract, and need not be checked again."""

    def add(self, signature: Hashable) -> None:
        if len(self) >= MAX_SIGNATURES:
            self.clear()
        super().add(signature)


@dataclass(eq=False)
class LayerRecord:
    """It is also the layer's identity."""

    likeness: Hashable  # the same for its copies, which are nothing new
    built: Site | None = None
    history: History = field(default_factory=History)
    last_state: weakref.ref[Any] | None = None  # the first tensor of the state that it was last given
    closer_looks: int = 0  # how often a loop was followed anew for its sake


class LayerRecords:
    def __init__(self) -> None:
        self._records: dict[int, LayerRecord] = {}
        self.packings: defaultdict[Site, History] = defaultdict(History)

    def of(self, module: nn.Module) -> LayerRecord:
        key = module_key(module)
        if (record := self._records.get(key)) is None:
            likeness: tuple[Any, ...] = type(module), *map(vars(module).get, _SETTINGS)
            record = self._records[key] = LayerRecord(likeness)
            when_module_is_gone(module, self._records.pop, key, None).atexit = False
        return record

    def settings(self, module: Any, callee: str | None = None, with_weights: bool = False) -> Layer:
        record = self.of(module)
        fallback = "RNN" if isinstance(module, nn.RNNBase) else "RNNCell"
        kind = next((name for name in LAYERS if isinstance(module, getattr(nn, name))), fallback)
        # Not by attribute: under a parametrization that would compute the weight, and perhaps draw random numbers.
        weight = next(iter(own_parameters(module).values()), None) if with_weights else None
        return layer_of(
            kind,
            lambda name: int(getattr(module, name)),
            lambda name: bool(getattr(module, name)),
            identity=record,
            dtype=None if weight is None else dtype_name(weight.dtype),
            device=None if weight is None else str(weight.device),
            built=record.built,
            callee=callee,
        )
