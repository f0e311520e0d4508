"""Python's built-in functions."""

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

from rnnguard.algebra.marks import AssumedRank, Pass
from rnnguard.algebra.sizes import Formula, Size, subtract
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core import dicts, lists
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.merging import typical
from rnnguard.lint.core.objects import (
    Array,
    Class,
    Constant,
    External,
    HasAttributes,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Obj,
    Range,
    Super,
    Unknown,
    as_size,
    bounded,
    exact_items,
    is_number,
    is_whole,
    number,
    plain,
    some,
    truth,
    unwrap,
)
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.libraries import networks, recurrent
from rnnguard.lint.tensors import shapes

_PLAIN_TYPES = (
    "tuple",
    "list",
    "dict",
    "str",
    "int",
    "float",
    "bool",
    "NoneType",
    "Tensor",
    "ndarray",
    "PackedSequence",
)
_STRING_METHODS = ("lower", "upper", "strip", "capitalize", "title", "startswith", "endswith", "split")
_ALIASES = {"Variable": "Tensor", "Tuple": "tuple", "List": "list", "Dict": "dict", "OrderedDict": "dict"}


def string_method(machine: Machine, text: str, call: Call, name: str) -> Obj:
    if name in _STRING_METHODS and all(isinstance(each, str) for each in call.args):
        with suppress(TypeError, ValueError):
            machine.step(len(text) // 256)
            result: str | bool | list[str] = getattr(text, name)(*call.args)
            return Items(result) if isinstance(result, list) else result
    return machine.unknown(call.node)


@models("builtins", "len")
def _len(machine: Machine, call: Call, name: str) -> Obj:
    obj = unwrap(call.get(0))
    if isinstance(obj, Value):
        shapes.read_names(machine, obj, call.node)
        return shapes.size_along(machine, obj, 0, call.node)
    size = machine.length(obj, call.node)
    return new_symbol() if size is None else size


@models("builtins", "range xrange")
@models("tqdm tqdm.auto tqdm.notebook", "trange")
def _range(machine: Machine, call: Call, name: str) -> Obj:
    bounds = [as_size(each) for each in call.args]
    if call.more_args or not 0 < len(bounds) <= 3:
        return some(new_symbol(), new_symbol())
    start, stop, step = ([0, *bounds] if len(bounds) == 1 else bounds)[:2] + (bounds[2:] or [1])
    return Range(start, stop, step)


@models("builtins", "list tuple iter")
@models("tqdm tqdm.auto tqdm.notebook tqdm.autonotebook", "tqdm")
def _collect(machine: Machine, call: Call, name: str) -> Obj:
    if name == "tqdm":
        return call.get(0, "iterable")
    items = machine.iterate(call.get(0, default=()), call.node)
    if name == "tuple" and items.is_exact:
        return items.items
    return items.like(items.items, is_list=name == "list")


@models("builtins", "set frozenset filter")
@models("itertools", "cycle islice")
def _subset(machine: Machine, call: Call, name: str) -> Obj:
    samples = machine.iterate(call.get(int(name == "filter")), call.node).items
    return some(*samples[:1] * 2) if name == "islice" else some(*samples[:3])


@models("builtins", "sorted reversed")
def _reorder(machine: Machine, call: Call, name: str) -> Obj:
    source = call.get(0)
    if name == "reversed" and isinstance(source, Value):
        return source
    if name == "reversed" and isinstance(source, Range) and source.step == 1:
        return Range(subtract(source.stop, 1), subtract(source.start, 1), -1)
    items = machine.iterate(source, call.node)
    return Items(items.items[::-1]) if name == "reversed" and items.is_exact else lists.reordered(items)


@models("builtins", "next")
def _next(machine: Machine, call: Call, name: str) -> Obj:
    if advance := machine.method_of(call.get(0), "__next__", call.node):
        return machine.call(advance, Call(call.node))
    items = machine.iterate(call.get(0), call.node)
    if items.is_exact and items.items:
        machine.journal.refill(items, Items(items.items[1:]).contents)
    return items.items[0] if items.items else Unknown()


@models("builtins", "enumerate")
def _enumerate(machine: Machine, call: Call, name: str) -> Obj:
    items, start = machine.iterate(call.get(0), call.node), plain(call.get(1, "start", 0))
    counted = len(items.items) if items.is_exact else 2 if len(items.items) > 2 else 1
    numbers = [
        start + at if at < counted and isinstance(start, int) else new_symbol("i") for at in range(len(items.items))
    ]
    return items.like(zip(numbers, items.items, strict=True), is_list=False)


@models("builtins", "zip")
def _zip(machine: Machine, call: Call, name: str) -> Obj:
    columns = [machine.iterate(each, call.node) for each in call.args]
    if call.more_args or not columns:
        return machine.unknown(call.node)
    if all(each.is_exact for each in columns) or not all(each.items for each in columns):
        return Items(zip(*(each.items for each in columns), strict=False), is_list=False)
    lengths = [each.length for each in columns]
    numbers = [each for each in lengths if isinstance(each, int)]
    length: Size = (
        min(numbers) if len(numbers) == len(lengths) else lengths[0] if len(set(lengths)) == 1 else new_symbol()
    )
    alike = len({(len(each.items), each.contents.count_of_all) for each in columns}) == 1
    # Beyond the first two, samples of different lists need not belong together.
    rows = [
        each.items if alike else [machine.item(each, at, call.node) for at in (0, 1, new_symbol())] for each in columns
    ]
    return Items(zip(*rows, strict=True), length, is_list=False)


@models("builtins", "map")
def _map(machine: Machine, call: Call, name: str) -> Obj:
    rows = _zip(machine, call.given(call.args[1:]), name)
    if not isinstance(rows, Items):
        return rows
    results = [machine.call(call.args[0], Call(call.node, exact_items(row) or ())) for row in rows.items]
    return rows.like(results, is_list=False)


@models("builtins", "dict")
@models("collections", "OrderedDict")
def _dict(machine: Machine, call: Call, name: str) -> Obj:
    result = Mapping({})
    dicts.method(machine, result, call, "update")
    return result


@models("builtins", "sum")
def _sum(machine: Machine, call: Call, name: str) -> Obj:
    items = machine.iterate(call.get(0), call.node)
    total = reduce(lambda a, b: machine.binary(ast.Add(), a, b, call.node), items.items, call.get(1, "", 0))
    if items.is_exact or isinstance(total, Value):
        return total
    return new_symbol() if is_whole(total) else number() if is_number(total) else machine.unknown(call.node)


@models("builtins", "min max")
def _extreme(machine: Machine, call: Call, name: str) -> Obj:
    items = Items(call.args) if len(call.args) > 1 else machine.iterate(call.get(0), call.node)
    values = tuple(map(plain, items.items))
    numbers = [each for each in values if isinstance(each, int | float)]
    if items.is_exact and not call.kwargs and 0 < len(numbers) == len(values):
        return (min if name == "min" else max)(numbers)
    return new_symbol() if any(map(is_whole, values)) else typical((*values, Unknown()), looping=False)


@models("builtins", "int float round abs bool str")
@models("math", "ceil floor")
def _convert(machine: Machine, call: Call, name: str) -> Obj:
    value = call.get(0)
    given = plain(value)
    if name == "bool":
        return Unknown() if truth(value) is None else truth(value)
    if name == "str":
        return str(given) if isinstance(given, int | str) else Unknown()
    if isinstance(given, int | float) and len(call.args) == 1:
        with suppress(ArithmeticError, ValueError):
            return bounded(_CONVERSIONS[name](given))
    if name == "abs" and isinstance(value, Value | Array):
        return value
    if name == "int" and isinstance(value, Formula | Unknown):
        return as_size(value)
    return new_symbol() if name in ("int", "ceil", "floor") else number()


_CONVERSIONS: dict[str, Callable[[float], float]] = {
    "int": int,
    "float": float,
    "round": round,
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
}


@models("builtins", "super")
def _super(machine: Machine, call: Call, name: str) -> Obj:
    function = machine.frame.function
    owner, instance = call.get(0, "", function and function.owner), call.get(1, "", machine.frame.receiver)
    return Super(owner, instance) if isinstance(owner, Class) and isinstance(instance, Instance) else Unknown()


@models("builtins", "getattr")
def _getattr(machine: Machine, call: Call, name: str) -> Obj:
    owner, wanted = call.get(0), call.get(1)
    if not isinstance(wanted, str):
        return recurrent.CHOSEN_BY_NAME if owner == External("torch.nn") else machine.unknown(call.node)
    if len(call.args) > 2 and not _has(owner, wanted):
        return Unknown(wanted)
    return machine.attribute(owner, wanted, call.node)


def _has(owner: Obj, name: Obj) -> bool:
    ancestry = owner.ancestry if isinstance(owner, Instance) else ()
    holders = [each for each in (owner, *ancestry) if isinstance(each, HasAttributes)]
    return isinstance(name, str) and any(name in each.attributes for each in holders)


@models("builtins", "hasattr")
def _hasattr(machine: Machine, call: Call, name: str) -> Obj:
    return _has(call.get(0), call.get(1)) or Unknown()


@models("builtins", "setattr")
def _setattr(machine: Machine, call: Call, name: str) -> None:
    machine.set_attribute(call.get(0), call.get(1), call.get(2), call.node)


@models("builtins", "vars")
def _vars(machine: Machine, call: Call, name: str) -> Obj:
    return machine.attribute(call.get(0), "__dict__", call.node)


@models("builtins", "slice")
def _slice(machine: Machine, call: Call, name: str) -> Obj:
    return slice(*call.args) if 0 < len(call.args) <= 3 and not call.more_args else Unknown()


def _type_name(obj: Obj) -> str | None:
    obj = plain(obj)
    if isinstance(obj, Constant):
        return type(obj).__name__
    if isinstance(obj, Items):
        return "list" if obj.is_list and obj.is_exact else None
    names: dict[type, str] = {Value: "Tensor", Array: "ndarray", Packed: "PackedSequence", Mapping: "dict"}
    return "tuple" if isinstance(obj, tuple) else names.get(type(obj))


@models("builtins", "type")
def _type(machine: Machine, call: Call, name: str) -> Obj:
    obj = call.get(0)
    if isinstance(obj, Instance) and obj.cls:
        return obj.cls
    if isinstance(obj, LibraryObject) and obj.kind in ("RNN", "GRU", "LSTM"):
        return External(f"torch.nn.{obj.kind}")
    found = _type_name(obj)
    if found == "Tensor":
        return External("torch.Tensor")
    return External(f"builtins.{found}") if found in ("tuple", "list", "dict", "str", "int") else Unknown()


@models("builtins", "isinstance")
@models("torch", "is_tensor")
def _isinstance(machine: Machine, call: Call, name: str) -> Obj:
    wanted = External("torch.Tensor") if name == "is_tensor" else call.get(1)
    answers = {_is_a(call.get(0), each) for each in exact_items(wanted) or (wanted,)}
    return True if True in answers else Unknown() if None in answers else False


def _is_a(obj: Obj, cls: Obj) -> bool | None:
    if isinstance(obj, Value) and obj.has(AssumedRank) and not obj.has(Pass):
        return None  # that it is a tensor was only assumed
    found = _type_name(obj)
    if isinstance(cls, Class):
        if isinstance(obj, Instance) and obj.cls:
            return cls in obj.cls.ancestry
        return False if isinstance(obj, Value | LibraryObject) else None
    if not isinstance(cls, External):
        return None
    name = cls.name.rpartition(".")[2]
    name = _ALIASES.get(name, name)
    if name in _PLAIN_TYPES and found:
        return found == name or (found, name) in (("bool", "int"), ("PackedSequence", "tuple"))
    if isinstance(obj, LibraryObject) and networks.is_specific(name) and networks.is_specific(obj.kind):
        return obj.kind == name
    return None
