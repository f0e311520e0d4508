"""Finding and replacing the tensors in tuples, lists, mappings and dataclasses. No method of the user's runs."""

from collections import OrderedDict, UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import MappingProxyType, MemberDescriptorType, NoneType
from typing import Any

from torch import Tensor
from torch.nn import Parameter
from torch.nn.utils.rnn import PackedSequence

MAX_DEPTH = 8
MAX_INDEX_ITEMS = 64  # a longer sequence is plain data, unless its first item holds a tensor

Leaf = Tensor | PackedSequence
Steps = tuple[tuple[Any, Any], ...]  # each container on the way, and the key in it

_LEAVES = Tensor, PackedSequence
_TENSORS = {Tensor, Parameter}
_FLAT = frozenset((*_TENSORS, int, float, bool, NoneType))
_BASES = tuple, list, OrderedDict, dict, MappingProxyType


def tensors_in(value: Any, of_any_class: bool = False) -> Iterator[Tensor]:
    """Without those of packed sequences. With `of_any_class`, `value` itself may keep them as attributes."""
    kind = type(value)
    if kind is Tensor:
        return iter((value,))
    if kind is tuple and _FLAT.issuperset(map(type, value)):  # as are the arguments of most torch calls
        return iter([each for each in value if type(each) in _TENSORS])
    is_closed = of_any_class and _base_of(kind) is None and not issubclass(kind, Tensor)
    found = _find(_attributes(value) if is_closed else value, ())
    return (leaf for _, leaf in found if type(leaf) is not PackedSequence)


def named_leaves(value: Any, name: str = "") -> dict[str, Leaf]:
    """Each tensor or packed sequence, under the code that reaches it: `output[1]['logits']`."""
    return {name + "".join(_code(*step) for step in steps): leaf for steps, leaf in _find(value, ())}


def _find(value: Any, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    if issubclass(type(value), _LEAVES):
        yield steps, value
    elif len(steps) < MAX_DEPTH:
        for key, part in _parts(value, len(steps)):
            if type(part) is Tensor:
                yield (*steps, (value, key)), part
            else:
                yield from _find(part, (*steps, (value, key)))


def replace_leaves(value: Any, change: Callable[[Any], Any], leaves: tuple[type, ...] = _LEAVES, depth: int = 0) -> Any:
    """A copy with each leaf changed, in the order of `named_leaves`. What holds none is shared."""
    kind = type(value)
    if issubclass(kind, leaves):
        return change(value)
    if depth >= MAX_DEPTH or _base_of(kind) is None:
        return value
    old = dict(_parts(value, depth, leaves))
    new = {key: replace_leaves(part, change, leaves, depth + 1) for key, part in old.items()}
    changed = {id(old[key]): part for key, part in new.items() if part is not old[key]}
    return rebuilt(value, new, changed) if changed else value


def rebuilt(value: Any, parts: dict[Any, Any], changed: Mapping[int, Any]) -> Any:
    """A container like `value`, of other parts. `changed` has them by the old one's id, as attributes may repeat it."""
    kind = type(value)
    base = _base_of(kind)
    if kind is base or hasattr(kind, "n_sequence_fields"):  # such as the results of `torch.max`
        return kind(parts if issubclass(kind, Mapping) else list(parts.values()))
    copy = base.__new__(kind, parts.values()) if base is tuple else base.__new__(kind)
    if base is list:
        list.extend(copy, parts.values())
    for key, part in parts.items() if issubclass(base, dict) else ():
        base.__setitem__(copy, key, part)
    for name, part in _attributes(value).items():
        _set_attribute(copy, name, parts[name] if base is object else changed.get(id(part), part))
    return copy


def items_of(value: Any) -> list[Any] | None:
    """The items of a tuple or list."""
    base: Any = tuple if issubclass(type(value), tuple) else list if issubclass(type(value), list) else None
    return base and list(base.__iter__(value))


def cloned(leaf: Leaf) -> Leaf:
    if isinstance(leaf, PackedSequence):
        return leaf._replace(data=leaf.data.detach().clone())
    return leaf.detach().clone()


def _look_up_base(kind: type) -> Any:
    """The class whose methods may be used on such a container; `object` for one that keeps its parts as attributes."""
    is_record = issubclass(kind, Mapping) or hasattr(kind, "__dataclass_fields__")
    return next((base for base in _BASES if issubclass(kind, base)), object if is_record else None)


_base_of: Callable[[type], Any] = lru_cache(maxsize=256)(_look_up_base)


def _parts(value: Any, depth: int, leaves: tuple[type, ...] = _LEAVES) -> Iterable[tuple[Any, Any]]:
    base = _base_of(type(value))
    if base is None or base is object:
        return _attributes(value).items() if base else ()
    is_sequence = base is tuple or base is list
    if is_sequence and base.__len__(value) > MAX_INDEX_ITEMS:
        first = base.__getitem__(value, 0)
        if not issubclass(type(first), leaves) and not any(_find(first, ((None, None),) * (depth + 1))):
            return ()
    return enumerate(base.__iter__(value)) if is_sequence else base.items(value)


def _attributes(value: Any) -> dict[str, Any]:
    attributes = {}
    for name, slot in _slots(type(value)).items():
        with suppress(AttributeError):  # it is empty
            attributes[name] = slot.__get__(value)
    with suppress(AttributeError):
        attributes.update(dict.items(object.__getattribute__(value, "__dict__")))
    return attributes


def _set_attribute(value: Any, name: str, part: Any) -> None:
    if slot := _slots(type(value)).get(name):
        slot.__set__(value, part)
    else:
        object.__getattribute__(value, "__dict__")[name] = part


def _slots(kind: type) -> dict[str, Any]:
    members = (each for base in kind.__mro__ for each in vars(base).items())
    return {name: each for name, each in members if type(each) is MemberDescriptorType and name != "__dict__"}


def _code(container: Any, key: Any) -> str:
    if _base_of(type(container)) is not object:
        return f"[{key!r}]"
    return "" if issubclass(type(container), UserDict) and key == "data" else f".{key}"
