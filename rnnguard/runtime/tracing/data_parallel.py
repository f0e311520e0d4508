"""Carrying axes through `nn.DataParallel`, whose copies between devices no mode sees."""

from collections.abc import Callable
from typing import Any

from torch import nn

from rnnguard.algebra.axes import resized
from rnnguard.algebra.values import derive
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.nested import tensors_in
from rnnguard.runtime.session import session


def forward(original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return original(_Relay(args[0]) if session.policy.is_tracing else args[0], *args[1:], **kwargs)


class _Relay:
    """Stands in for the wrapper inside torch's own `forward`."""

    def __init__(self, wrapper: nn.DataParallel) -> None:
        self._wrapper = wrapper

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapper, name)

    def scatter(self, inputs: Any, kwargs: Any, devices: Any) -> Any:
        shares = self._wrapper.scatter(inputs, kwargs, devices)
        for share in zip(*shares, strict=False):
            isolated(self._carry, [(inputs, kwargs)], share)
        return shares

    def gather(self, outputs: Any, device: Any) -> Any:
        result = self._wrapper.gather(outputs, device)
        isolated(self._carry, outputs, result)
        return result

    def _carry(self, sources: list[Any], result: Any) -> None:
        for tensor, *parts in zip(tensors_in(result), *map(tensors_in, sources), strict=False):
            values = [session.table.value_of(part) for part in parts]
            dims = [
                resized(dim, None) if at == self._wrapper.dim else dim for at, dim in enumerate(values[0].layout or ())
            ]
            session.table.label(tensor, derive(dims, values))
