"""One value that stands for two: after both arms of a branch, or after any number of turns of a loop."""

from functools import reduce
from typing import TypeVar

from rnnguard.algebra.axes import Dim, resized, size_of
from rnnguard.algebra.mark_base import Marks
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.ops.aligning import best
from rnnguard.algebra.sizes import equal
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core.objects import (
    Array,
    Constant,
    Contents,
    External,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    NamedFields,
    Obj,
    Unknown,
    first_axis,
    is_number,
    is_whole,
    plain,
    shortened,
    with_fields,
)
from rnnguard.lint.core.symbols import new_dim, new_symbol

MAX_NESTING = 4
ANY_RECURRENT = "Recurrent"  # the kind of a layer that is one of the three, and not known which
_RECURRENT = ("RNN", "GRU", "LSTM", ANY_RECURRENT)

K = TypeVar("K")


def merge(a: Obj, b: Obj, looping: bool = False, depth: int = 0) -> Obj:
    """What `a` and `b` agree on. In a loop, `b` is the later one and keeps its history."""
    if a is b:
        return a
    if is_whole(a) and is_whole(b) and not isinstance(a, bool):
        return b if plain(a) == plain(b) else new_symbol()
    if isinstance(a, (Value, Unknown)) and isinstance(b, (Value, Unknown)):
        return _tensors(a, b, looping)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b) and depth < MAX_NESTING:
        parts = [merge(x, y, looping, depth + 1) for x, y in zip(a, b, strict=True)]
        return (
            with_fields(b.fields, parts)
            if isinstance(b, NamedFields)
            else (type(b) if type(a) is type(b) else tuple)(parts)
        )
    if type(a) is type(b) and depth < MAX_NESTING:
        return _alike(a, b, looping, depth + 1)
    return Unknown(is_number=is_number(a) and is_number(b))


def typical(items: tuple[Obj, ...], looping: bool = True) -> Obj:
    """Any one of the items."""
    return reduce(lambda a, b: merge(a, b, looping), items) if items else Unknown()


def _alike(a: Obj, b: Obj, looping: bool, depth: int) -> Obj:
    def tables(one: dict[K, Obj], other: dict[K, Obj]) -> dict[K, Obj]:
        return {key: merge(one.get(key, value), value, looping, depth) for key, value in (one | other).items()}

    if isinstance(a, Constant | External) and a == b:
        return b
    if isinstance(a, Items) and isinstance(b, Items):
        return Items(*merge_contents(a.contents, b.contents, looping, depth), b.is_list)
    if isinstance(a, Array) and isinstance(b, Array):
        return Array(value) if isinstance(value := _tensors(a.value, b.value, looping), Value) else Unknown()
    if isinstance(a, Packed) and isinstance(b, Packed) and isinstance(data := _tensors(a.data, b.data, looping), Value):
        return Packed(data, a.batch_size if a.batch_size == b.batch_size else None)
    if isinstance(a, Mapping) and isinstance(b, Mapping) and _have_same_keys(a, b):
        return Mapping(tables(a.entries, b.entries), tables(a.traits, b.traits))
    if isinstance(a, Instance) and isinstance(b, Instance) and a.cls is b.cls:
        return Instance(a.cls, tables(a.attributes, b.attributes), tables(a.traits, b.traits))
    if isinstance(a, LibraryObject) and isinstance(b, LibraryObject) and (kind := _common_kind(a.kind, b.kind)):
        sites = (*(each for each in a.sites if each not in b.sites), *b.sites)
        return LibraryObject(kind, tables(a.attributes, b.attributes), *sites, traits=tables(a.traits, b.traits))
    if isinstance(a, External) and isinstance(b, External):
        kind = _common_kind(a.name.removeprefix("torch.nn."), b.name.removeprefix("torch.nn."))
        return External(f"torch.nn.{kind}") if kind else Unknown()
    return Unknown(is_number=isinstance(a, float))


def _have_same_keys(a: Mapping, b: Mapping) -> bool:
    return a.entries.keys() == b.entries.keys() and a.is_exact == b.is_exact


def _common_kind(a: str, b: str) -> str | None:
    if {a, b} == {"RNN", "GRU"}:
        return "GRU"  # they take and give the same shapes
    return a if a == b else ANY_RECURRENT if a in _RECURRENT and b in _RECURRENT else None


def merge_contents(a: Contents, b: Contents, looping: bool = False, depth: int = 1) -> Contents:
    if len(a.items) == len(b.items) and equal(a.length, b.length):
        pairs = zip(a.items, b.items, strict=True)
        return Contents(tuple(merge(x, y, looping, depth + 1) for x, y in pairs), a.count_of_all or b.count_of_all)
    if looping:
        return shortened(b.items or a.items, new_symbol())
    # Which entries there are is in doubt, so none may stand for the list.
    return Contents((Unknown(),), new_symbol()) if a.items and b.items else shortened(a.items + b.items, new_symbol())


def _tensors(a: Value | Unknown, b: Value | Unknown, looping: bool) -> Value | Unknown:
    marks = b.marks if looping else _shared(a.marks, b.marks)
    if isinstance(a, Value) and isinstance(b, Value) and a.rank == b.rank:
        if looping and a.shape == b.shape and a.dtype == b.dtype:
            return b
        dims = [_dims(x, y, looping) for x, y in zip(a.dims, b.dims, strict=True)]
        return Value(dims, marks, a.origin if a.origin == b.origin else None, a.dtype if a.dtype == b.dtype else None)
    result = Unknown()
    result.marks = {key: mark for key, mark in marks.items() if isinstance(mark, Reported)}
    one, other = first_axis(a), first_axis(b)
    if one and other and one.size == other.size and (one.track is other.track or (one.window and other.window)):
        result.rows = other
    if isinstance(a, Unknown) and isinstance(b, Unknown):
        result.lineage = a.lineage if a.lineage == b.lineage else None
        result.is_number, result.is_present = a.is_number and b.is_number, a.is_present and b.is_present
    return result


def _shared(a: Marks, b: Marks) -> Marks:
    return {key: mark for key, mark in (a | b).items() if (key in a and key in b) or isinstance(mark, Reported)}


def _dims(a: Dim, b: Dim, looping: bool) -> Dim:
    same_size = equal(size_of(a), size_of(b))
    if [axis.track for axis in a] == [axis.track for axis in b]:
        return b if a == b else resized(b, size_of(b) if same_size else new_symbol())
    roles = [[axis.role for axis in dim] for dim in (a, b)]
    if same_size and (looping or (roles[0] == roles[1] and all(roles[0]))):
        return best([b, a])
    return new_dim(size_of(b) if same_size else None)
