"""The settings of a recurrent layer, and the shapes that follow from them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, multiply

_CELL = {"input_size": ..., "hidden_size": ...}
_REST = {"bias": True, "batch_first": False, "dropout": 0.0, "bidirectional": False, "proj_size": 0}
_STACK = {**_CELL, "num_layers": 1, **_REST}

# Each class of `torch.nn`, with its parameters in order, and their defaults; `...` where there is none.
LAYERS: dict[str, dict[str, Any]] = {
    "RNN": {**_CELL, "num_layers": 1, "nonlinearity": "tanh", **_REST},
    "GRU": _STACK,
    "LSTM": _STACK,
    **dict.fromkeys(("RNNCell", "GRUCell", "LSTMCell"), _CELL),
}


@dataclass(frozen=True)
class Layer:
    """A setting that is `None` is unknown, and nothing is concluded from it."""

    identity: Hashable
    kind: str  # "RNN", "GRU" or "LSTM"; for attention, the name that torch has for it
    input_size: Size
    hidden_size: Size
    is_cell: bool = False
    num_layers: Size = 1
    bidirectional: bool | None = False
    batch_first: bool | None = False
    proj_size: Size = 0
    dtype: str | None = None
    device: str | None = None
    built: Site | None = None
    callee: str | None = None  # how the user's line refers to it, as in `self.lstm`

    @property
    def class_name(self) -> str:
        return self.kind + ("Cell" if self.is_cell else "")

    @property
    def name(self) -> str:
        return f"`{self.callee}`" if self.callee else f"the {self.class_name}"

    @property
    def directions(self) -> Size:
        return None if self.bidirectional is None else 1 + self.bidirectional

    @property
    def state_rows(self) -> Size:
        return multiply(self.num_layers, self.directions)

    @property
    def state_widths(self) -> tuple[Size, ...]:
        """The last axis of h, and for an LSTM of c."""
        h = self.hidden_size if self.proj_size == 0 else self.proj_size
        return (h, self.hidden_size) if self.kind == "LSTM" else (h,)

    @property
    def batched_rank(self) -> int:
        return 2 if self.is_cell else 3

    @property
    def expects(self) -> str:
        if self.is_cell:
            return "(batch, feature)"
        return "(batch, time, feature)" if self.batch_first else "(time, batch, feature)"


def layer_of(class_name: str, size: Callable[[str], Size], flag: Callable[[str], bool | None], **details: Any) -> Layer:
    """`size` and `flag` read one of the layer's settings, by the name of its parameter."""
    kind: Any = class_name.removesuffix("Cell")
    details |= {name: size(name) for name in ("input_size", "hidden_size")}
    if kind == class_name:
        details |= {name: size(name) for name in ("num_layers", "proj_size")}
        details |= {name: flag(name) for name in ("bidirectional", "batch_first")}
    return Layer(kind=kind, is_cell=kind != class_name, **details)
