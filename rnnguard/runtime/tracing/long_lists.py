"""A long list of which only some tensors were followed. When it is joined, those stand for all."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from rnnguard.algebra.axes import Dim, resized, size_of
from rnnguard.algebra.values import Value
from rnnguard.runtime.session import session
from rnnguard.runtime.state.loops import DATA_TURNS
from rnnguard.runtime.state.table import is_ordinary


@dataclass(frozen=True)
class Excerpt:
    whole: list[Tensor]
    parts: list[Tensor]

    def instead(self, argument: Any) -> Any:
        return self.parts if argument is self.whole else argument

    def extended(self, joined: Value, result: Tensor) -> Value:
        """From what the parts were joined to, what all of them were."""
        return joined.view(map(self._extended, joined.layout or (), result.shape))

    def _extended(self, dim: Dim, size: int) -> Dim:
        if size_of(dim) == size:
            return dim
        if len(dim) > 1 and dim[0].size == len(self.parts):  # equal parts, end to end
            return dim[0].resized(len(self.whole)), *dim[1:]
        return resized(dim, size)


def excerpt_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Excerpt | None:
    whole: Any = args[0] if args else next(iter(kwargs.values()), None)
    if type(whole) not in (list, tuple) or len(whole) <= DATA_TURNS or not is_ordinary(whole[0]):
        return None
    known = session.table.known
    if known(whole[0]) and known(whole[-1]):
        return None
    session.loops.end_data_loops()
    end = whole[:DATA_TURNS] if known(whole[0]) else whole[-DATA_TURNS:]
    return Excerpt(whole, list(filter(known, end)) or end)
