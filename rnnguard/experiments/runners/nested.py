"""The tensors inside the tuples, lists, mappings and dataclasses that models take and return."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

Leaf = Tensor | PackedSequence


def leaves(value: Any, path: str = "") -> dict[str, Leaf]:
    """Each tensor or packed sequence, under the code that reaches it: `output[1]['logits']`."""
    if isinstance(value, Leaf):
        return {path: value}
    children: Iterable[tuple[str, Any]] = ()
    if isinstance(value, Mapping):
        children = ((f"[{key!r}]", child) for key, child in value.items())
    elif isinstance(value, tuple | list):
        children = ((f"[{index}]", child) for index, child in enumerate(value))
    elif _is_record(value):
        children = ((f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value))
    return {name: leaf for step, child in children for name, leaf in leaves(child, path + step).items()}


def replace_leaves(value: Any, change: Callable[[Leaf], Leaf]) -> Any:
    """A copy of the structure with each leaf changed, in the order of `leaves`."""
    if isinstance(value, Leaf):
        return change(value)
    if not leaves(value):
        return value
    if isinstance(value, tuple | list):
        return rebuilt(value, [replace_leaves(child, change) for child in value])
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, MutableMapping) else {}
        for key, child in value.items():
            mapping[key] = replace_leaves(child, change)
        return mapping
    record = copy.copy(value)
    for field in dataclasses.fields(value):
        object.__setattr__(record, field.name, replace_leaves(getattr(value, field.name, None), change))
    return record


def rebuilt(sequence: tuple | list, items: list[Any]) -> Any:
    """A tuple, named tuple or list like `sequence`, of other items."""
    return getattr(type(sequence), "_make", type(sequence))(items)


def cloned(leaf: Leaf) -> Leaf:
    if isinstance(leaf, PackedSequence):
        return leaf._replace(data=leaf.data.detach().clone())
    return leaf.detach().clone()


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
