"""Finding the tensors in a batch or a result, without running any method of the user's."""

import gc
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

MAX_DEPTH = 8
MAX_ITEMS = 4096  # of one container


def tensors_in(item: Any, depth: int = 0) -> Iterator[Tensor]:
    if issubclass(type(item), Tensor):
        yield item
    elif depth < MAX_DEPTH and type(item) is not PackedSequence:
        for part in islice(_parts(item, is_outermost=not depth), MAX_ITEMS):
            yield from tensors_in(part, depth + 1)


def _parts(item: Any, is_outermost: bool) -> Any:
    kind = type(item)
    if issubclass(kind, dict):
        return dict.values(item)
    if issubclass(kind, tuple | list):
        return (tuple if issubclass(kind, tuple) else list).__iter__(item)
    is_record = is_outermost or issubclass(kind, Mapping) or hasattr(kind, "__dataclass_fields__")
    return gc.get_referents(item) if is_record else ()  # its attributes, in slots or not
