"""The parts of the standard library that settings and data pass through."""

from typing import TypeVar

from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.merging import typical
from rnnguard.lint.core.objects import (
    External,
    Instance,
    Items,
    Mapping,
    Native,
    Obj,
    Partial,
    Unknown,
    all_of,
    as_size,
    exact_items,
    number,
    row,
)
from rnnguard.lint.core.symbols import new_symbol, random_symbol

MAX_COPY_DEPTH = 6

K = TypeVar("K")


@models("argparse", "ArgumentParser")
def _parser(machine: Machine, call: Call, name: str) -> Obj:
    return Native("ArgumentParser", {}, machine.site(call.node))


def attribute(owner: Native, name: str) -> Method | None:
    return bound(_parser_method, owner, name) if owner.kind == "ArgumentParser" else None


def _parser_method(machine: Machine, parser: Native, call: Call, name: str) -> Obj:
    """A program is judged with the defaults of its options."""
    if name == "add_argument" and (flags := all_of(str, call.args)):
        flag = next((each for each in flags if each.startswith("--")), flags[0])
        key = call.get(None, "dest", flag.lstrip("-").replace("-", "_"))
        if isinstance(key, str):
            machine.journal.store(parser.attributes, key, _default(call, key))
    elif name == "set_defaults":
        for option, value in call.kwargs.items():
            machine.journal.store(parser.attributes, option, value)
    elif name in ("parse_args", "parse_known_args"):
        given = exact_items(call.get(0, "args", None) or ())
        options = Instance(None, dict(parser.attributes) if given == () else {})
        return options if name == "parse_args" else (options, Unknown())
    return parser if name.endswith("_group") else Unknown()


def _default(call: Call, key: str) -> Obj:
    action = call.get(None, "action", "")
    implied = {"store_true": False, "store_false": True}.get(action if isinstance(action, str) else "")
    default = call.get(None, "default", implied)
    converted = isinstance(default, str) and call.get(None, "type", External("builtins.str")) != External(
        "builtins.str"
    )
    return Unknown(key) if default is None or converted else default


@models("argparse", "Namespace")
@models("types", "SimpleNamespace")
def _namespace(machine: Machine, call: Call, name: str) -> Obj:
    return Instance(None, dict(call.kwargs))


@models("collections", "namedtuple")
def _named_tuple(machine: Machine, call: Call, name: str) -> Obj:
    given = call.get(1, "field_names")
    fields = given.replace(",", " ").split() if isinstance(given, str) else all_of(str, exact_items(given) or ())
    if not fields:
        return Unknown()
    return Method(lambda _, made: row(fields, [made.get(at, each) for at, each in enumerate(fields)]))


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
            case Native():
                return Native(obj.kind, table(obj.attributes), *obj.sites, traits=table(obj.traits))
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
    return chosen if name == "choice" else Items([chosen] * 2, count or new_symbol())
