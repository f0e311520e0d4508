"""The parts of the standard library that settings and data pass through."""

from typing import TypeVar

from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.merging import typical
from rnnguard.lint.core.objects import (
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Obj,
    Partial,
    Unknown,
    all_of,
    as_size,
    exact_items,
    number,
    with_fields,
)
from rnnguard.lint.core.symbols import new_symbol, random_symbol

MAX_COPY_DEPTH = 6

K = TypeVar("K")


@models("argparse", "Namespace")
@models("types", "SimpleNamespace")
def _namespace(machine: Machine, call: Call, name: str) -> Obj:
    return Instance(None, dict(call.kwargs))


@models("dataclasses", "field")
def _field(machine: Machine, call: Call, name: str) -> Obj:
    make = call.get(None, "default_factory", None)
    return call.get(None, "default") if make is None else machine.call(make, Call(call.node))


@models("dataclasses", "asdict")
def _as_dict(machine: Machine, call: Call, name: str) -> Obj:
    return machine.attribute(call.get(0), "__dict__", call.node)


@models("collections", "namedtuple")
def _named_tuple(machine: Machine, call: Call, name: str) -> Obj:
    given = call.get(1, "field_names")
    fields = given.replace(",", " ").split() if isinstance(given, str) else all_of(str, exact_items(given) or ())
    if not fields:
        return Unknown()
    return Method(lambda _, made: with_fields(fields, [made.get(at, each) for at, each in enumerate(fields)]))


@models("collections", "deque")
def _deque(machine: Machine, call: Call, name: str) -> Obj:
    items = machine.iterate(call.get(0, "iterable", ()), call.node)
    is_bounded = call.get(1, "maxlen", None) is not None
    return Items(items.items, new_symbol() if is_bounded else items.contents.count_of_all, is_list=False)


@models("functools", "partial")
def _partial(machine: Machine, call: Call, name: str) -> Obj:
    return Unknown() if call.more_args or call.more_kwargs else Partial(call.get(0), call.args[1:], call.kwargs)


@models("copy", "copy deepcopy")
def _copy(machine: Machine, call: Call, name: str) -> Obj:
    def copied(obj: Obj, depth: int) -> Obj:
        def table(entries: dict[K, Obj]) -> dict[K, Obj]:
            return {key: copied(value, depth - 1) for key, value in entries.items()}

        machine.step()
        if not depth:
            return obj
        match obj:
            case Instance():
                return Instance(obj.cls, table(obj.attributes), table(obj.traits))
            case LibraryObject():
                return LibraryObject(obj.kind, table(obj.attributes), *obj.sites, traits=table(obj.traits))
            case Mapping():
                return Mapping(table(obj.entries), table(obj.traits))
            case Items():
                return obj.like((copied(each, depth - 1) for each in obj.items), obj.is_list)
        return obj

    return copied(call.get(0), MAX_COPY_DEPTH if name == "deepcopy" else 1)


@models("random", "randint randrange")
def _random_integer(machine: Machine, call: Call, name: str) -> Obj:
    return random_symbol()


@models("random", "random uniform gauss")
@models("math", "sqrt log exp sin cos pow log2 log10")
def _float(machine: Machine, call: Call, name: str) -> Obj:
    return number()


@models("random", "choice sample choices")
def _choose(machine: Machine, call: Call, name: str) -> Obj:
    items = machine.iterate(call.get(0), call.node)
    chosen = typical(items.items, looping=not items.is_exact)
    count = as_size(call.get(1 if name == "sample" else None, "k"))
    drawn = Items([chosen] * 2, count or new_symbol())
    drawn.drawn_at = machine.site(call.node)
    return chosen if name == "choice" else drawn
