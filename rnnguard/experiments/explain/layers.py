"""What goes into and comes out of each module that runs, with named axes."""

import sys
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.nn.utils.rnn import PackedSequence

from rnnguard.algebra.axes import Layout, Track, role_name
from rnnguard.algebra.evidence.claims import Role
from rnnguard.report.explanation import Explanation, Row
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.nested import Leaf, named_leaves
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import RECURRENT
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import module_call, remove_global_hooks

_GATES = {
    (nn.LSTM, nn.LSTMCell): ("input", "forget", "cell", "output"),
    (nn.GRU, nn.GRUCell): ("reset", "update", "new"),
}
_FINAL_OF = {"input": "output", "h_0": "h_n", "c_0": "c_n"}
_MOST_TENSORS = 6  # shown of one call's inputs, or of its outputs
MOST_ROWS = 500  # a program may build a new module at every step


class _Call:
    """The first call of one module."""

    def __init__(self, module: nn.Module, name: str, depth: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.row = Row(name, type(module).__name__, depth, (), _count(module.parameters()), _gates(module))
        self.tensors = _inputs(module, args, kwargs)
        self.returned = False

    def finish(self, output: Any) -> None:
        self.returned = True
        self.tensors |= _outputs(self.module, output)
        self.row = replace(self.row, parameters=_count(self.module.parameters()))  # a lazy layer's exist only now


class LayerLog:
    """Notes each module that this thread calls. Axes have names only inside a watch."""

    def __init__(self) -> None:
        self._calls: dict[int, _Call] = {}  # by the module's id, since a dataclass cannot be hashed
        self._running: list[nn.Module] = []
        self._names: dict[int, tuple[str, nn.Module]] = {}
        self._undescribed: list[_Call] = []
        self._is_complete = True
        self._filter: object = None

    def __enter__(self) -> "LayerLog":
        self._thread, self._audience = threading.get_ident(), session.watches
        warnings.filterwarnings("ignore", r"Using `torch.compile\(module\)` when there are global hooks")
        self._filter = warnings.filters[0]
        register_module_forward_pre_hook(self._entering)
        register_module_forward_hook(self._leaving, always_call=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
        isolated(self._describe)

    def detach(self) -> None:
        remove_global_hooks(self._entering, self._leaving)
        with suppress(ValueError):  # not `catch_warnings`, which would also undo the program's own filters
            warnings.filters.remove(self._filter)  # type: ignore[attr-defined]

    def explanation(self) -> Explanation:
        return Explanation(tuple(call.row for call in self._calls.values()), is_complete=self._is_complete)

    def _is_elsewhere(self) -> bool:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return True
        return threading.get_ident() != self._thread or session.watches is not self._audience

    def _entering(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        if self._is_elsewhere():
            return
        isolated(self._begin, module, args, sys._getframe(1))
        self._running.append(module)

    def _begin(self, module: nn.Module, args: tuple[Any, ...], frame: FrameType) -> None:
        if call := self._calls.get(id(module)):
            call.row = replace(call.row, calls=call.row.calls + 1)
        elif len(self._calls) < MOST_ROWS:
            kwargs = module_call(frame)[2]  # a global hook is not given them
            call = self._calls[id(module)] = _Call(module, self._name(module), len(self._running), args, kwargs)
            self._undescribed.append(call)
        else:
            self._is_complete = False

    def _leaving(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if self._is_elsewhere() or not self._running or self._running[-1] is not module:
            return
        self._running.pop()
        if (call := self._calls.get(id(module))) and not call.returned:
            isolated(call.finish, output)
        if not self._running:
            isolated(self._describe)

    def _name(self, module: nn.Module) -> str:
        if id(module) not in self._names:
            self._names = {id(each): (name, each) for name, each in module.named_modules()} | self._names
        return self._names[id(module)][0]

    def _describe(self) -> None:
        """Left until the outermost call returns, because a later line may be what names an earlier tensor's axes."""
        calls, self._undescribed = self._undescribed, []
        roles = _roles(calls)
        for call in calls:
            shapes = tuple((label, _shape(leaf, roles)) for label, leaf in call.tensors.items())
            call.row, call.tensors = replace(call.row, tensors=shapes), {}


def _inputs(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Leaf]:
    found = named_leaves(args[0] if len(args) == 1 else args, "input")
    found |= {label: leaf for name, value in kwargs.items() for label, leaf in named_leaves(value, name).items()}
    if _has_torchs_forward(module):
        first = sorted(found, key=lambda label: label.startswith("hx"))
        return dict(zip(("input", "h_0", "c_0"), map(found.__getitem__, first), strict=False))
    return dict(list(found.items())[:_MOST_TENSORS])


def _outputs(module: nn.Module, output: Any) -> dict[str, Leaf]:
    found = named_leaves(output, "output")
    if _has_torchs_forward(module):
        labels = ("h_n", "c_n") if isinstance(module, nn.RNNCellBase) else ("output", "h_n", "c_n")
        return dict(zip(labels, found.values(), strict=False))
    return dict(list(found.items())[:_MOST_TENSORS])


def _has_torchs_forward(module: nn.Module) -> bool:
    """A subclass's own may take and return anything."""
    return isinstance(module, RECURRENT) and type(module).forward.__module__ == nn.LSTM.__module__


def _dims(leaf: Leaf | None) -> Layout:
    value = session.table.known(leaf) if isinstance(leaf, Tensor) and is_ordinary(leaf) else None
    return value.dims if value else ()


def _roles(calls: list[_Call]) -> dict[Track, Role]:
    """For naming the axes that nothing was known of until a layer read them."""
    dims = [dim for call in calls for leaf in call.tensors.values() for dim in _dims(leaf)]
    pairs = list(zip(dims, dims, strict=True))
    for call in calls:
        for first, final in _FINAL_OF.items() if _has_torchs_forward(call.module) else ():
            pairs += zip(_dims(call.tensors.get(first)), _dims(call.tensors.get(final)), strict=False)
    roles: dict[Track, Role] = {}
    for dim, named in pairs:
        if len(dim) == len(named) == 1 and named[0].role:
            roles.setdefault(dim[0].track, named[0].role)
    return roles


def _shape(leaf: Leaf, roles: dict[Track, Role]) -> str:
    if isinstance(leaf, PackedSequence):
        features = "".join(f", feature={size}" for size in leaf.data.shape[1:])
        return f"packed (batch={int(leaf.batch_sizes[0])}, time<={len(leaf.batch_sizes)}{features})"
    if leaf.is_nested:
        return "nested"
    names = _names(_dims(leaf), roles)
    sizes = (f"{name}={size}" if name else str(size) for name, size in zip_longest(names, leaf.shape))
    return f"({', '.join(sizes)})"


def _names(dims: Layout, roles: dict[Track, Role]) -> list[str | None]:
    """A tensor has one batch and one time. Where a layer took another axis for it, the best evidence keeps the name."""
    names = [role_name(dim) or (roles.get(dim[0].track) if len(dim) == 1 else None) for dim in dims]
    for role in (Role.BATCH, Role.TIME):
        claims = {at: dims[at][0].evidence(role) for at, name in enumerate(names) if name == role}
        ranks = {at: (claim.strength if claim else 0, dims[at][0].role is role) for at, claim in claims.items()}
        for at in sorted(ranks, key=ranks.__getitem__, reverse=True)[1:]:
            names[at] = None
    return names


def _count(parameters: Iterable[nn.Parameter]) -> int:
    return sum(parameter.numel() for parameter in parameters if not nn.parameter.is_lazy(parameter))


def _gates(module: nn.Module) -> tuple[tuple[str, int], ...]:
    """Each gate's parameters, over all layers and directions."""
    gates = next((names for kinds, names in _GATES.items() if isinstance(module, kinds)), ())
    if not gates:
        return ()
    named = dict(module.named_parameters())
    gated = _count(tensor for name, tensor in named.items() if "_ih" in name or "_hh" in name)
    projection = _count(tensor for name, tensor in named.items() if "weight_hr" in name)
    parts = tuple((f"{gate} gate", gated // len(gates)) for gate in gates)
    return (*parts, ("projection", projection)) if projection else parts
