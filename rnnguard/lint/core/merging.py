"""One value that stands for two: after both arms of a branch, or after any number of turns of a loop."""

from functools import reduce

from rnnguard.algebra.axes import Dim, resized, size_of
from rnnguard.algebra.marks import Marks, Reported
from rnnguard.algebra.ops.aligning import best
from rnnguard.algebra.sizes import Formula, equal
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core.objects import (
    CONSTANTS,
    MISSING,
    Array,
    Contents,
    External,
    Instance,
    Items,
    Mapping,
    Native,
    Obj,
    Row,
    Table,
    Unknown,
    is_number,
    is_tuple,
    is_whole,
    length_of,
    plain,
    row,
    shortened,
)
from rnnguard.lint.core.symbols import new_dim, new_symbol

MAX_NESTING = 4
RECURRENT = ("RNN", "GRU", "LSTM", "Recurrent")  # the last is any of the others


def merge(a: Obj, b: Obj, looping: bool = False, depth: int = 0) -> Obj:
    """What `a` and `b` agree on. In a loop, `b` is the later one and keeps its history."""
    if a is b or b is MISSING:
        return a
    if a is MISSING:
        return b  # a program that reads it has set it
    if is_whole(a) and is_whole(b) and not isinstance(a, bool):
        return b if plain(a) == plain(b) else new_symbol()
    if isinstance(a, Value | Unknown) and isinstance(b, Value | Unknown):
        return _tensors(a, b, looping)
    if is_tuple(a) and is_tuple(b) and len(a) == len(b) and depth < MAX_NESTING:
        parts = [merge(x, y, looping, depth + 1) for x, y in zip(a, b, strict=True)]
        return row(b.fields, parts) if isinstance(b, Row) else (type(b) if type(a) is type(b) else tuple)(parts)
    if type(a) is type(b) and (depth < MAX_NESTING or type(a) is Contents):
        return _alike(a, b, looping, depth + 1)
    return Unknown(is_number=is_number(a) and is_number(b))


def typical(items: tuple[Obj, ...], looping: bool = True) -> Obj:
    """Any one of the items."""
    return reduce(lambda a, b: merge(a, b, looping), items) if items else Unknown()


def _alike(a: Obj, b: Obj, looping: bool, depth: int) -> Obj:
    if isinstance(a, (*CONSTANTS, External, Formula)) and a == b:
        return b
    if isinstance(a, Contents):
        return _contents(a, b, looping, depth)
    if isinstance(a, Items):
        contents = _contents(a.contents, b.contents, looping, depth)
        return Items(contents.items, contents.length, b.kind)
    if isinstance(a, Array) and isinstance(value := _tensors(a.value, b.value, looping), Value):
        return Array(value)
    if isinstance(a, Packed) and isinstance(value := _tensors(a.data, b.data, looping), Value):
        return Packed(value, a.batch_size if a.batch_size == b.batch_size else None)
    if isinstance(a, Mapping) and a.entries.keys() == b.entries.keys():
        return Mapping(_tables(a.entries, b.entries, looping, depth))
    if isinstance(a, Instance) and a.cls is b.cls:
        return Instance(a.cls, _tables(a.attributes, b.attributes, looping, depth))
    if isinstance(a, Native) and (kind := _common_kind(a.kind, b.kind)):
        return Native(kind, _tables(a.attributes, b.attributes, looping, depth), b.built, a.stands_for | b.stands_for)
    if isinstance(a, External):
        kinds = [each.name.removeprefix("torch.nn.") for each in (a, b)]
        if kind := _common_kind(*kinds):
            return External(f"torch.nn.{kind}")
    return Unknown(is_number=isinstance(a, float))


def _common_kind(a: str, b: str) -> str | None:
    if {a, b} == {"RNN", "GRU"}:
        return "GRU"  # they take and give the same shapes
    return a if a == b else "Recurrent" if a in RECURRENT and b in RECURRENT else None


def _tables(a: Table, b: Table, looping: bool, depth: int) -> Table:
    return {key: merge(a.get(key, MISSING), b.get(key, MISSING), looping, depth) for key in a | b}


def _contents(a: Contents, b: Contents, looping: bool, depth: int) -> Contents:
    if len(a.items) == len(b.items) and equal(length_of(a), length_of(b)):
        pairs = zip(a.items, b.items, strict=True)
        return Contents(tuple(merge(x, y, looping, depth + 1) for x, y in pairs), a.length or b.length)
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
