"""Reading and changing lists."""

from rnnguard.algebra.sizes import add, subtract
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.merging import merge, typical
from rnnguard.lint.core.objects import (
    Contents,
    Instance,
    Items,
    LibraryObject,
    Obj,
    Unknown,
    as_size,
    plain,
    shortened,
    some,
)
from rnnguard.lint.core.symbols import new_symbol


def element(items: Items, index: Obj = None) -> Obj:
    samples = items.items
    if isinstance(index, int) and -len(samples) <= index < len(samples) and (items.is_exact or index in (-1, 0, 1)):
        return samples[index]
    is_data = not any(isinstance(each, LibraryObject | Instance) for each in samples)
    return typical(samples, looping=is_data and not items.is_exact)


def part(items: Items, cut: slice) -> Items:
    cut = slice(*map(plain, (cut.start, cut.stop, cut.step)))
    if all(isinstance(bound, int | None) for bound in (cut.start, cut.stop, cut.step)) and cut.step != 0:
        if items.is_exact:
            return Items(items.items[cut])
        if isinstance(items.length, int) and 0 <= items.length < 2**62:
            return Items([element(items)], len(range(items.length)[cut]))
    start, stop = as_size(cut.start or 0), as_size(cut.stop)
    is_from_end = isinstance(stop, int) and stop < 0
    stop = items.length if cut.stop is None else add(items.length, stop) if is_from_end else stop
    length = subtract(stop, start) if cut.step is None and not (isinstance(start, int) and start < 0) else None
    is_settled = length is not None and not (isinstance(length, int) and length < 1)
    return Items([element(items)], length if is_settled else new_symbol())


def joined(first: Items, second: Items) -> Contents:
    total = None if first.is_exact and second.is_exact else add(first.length, second.length) or new_symbol()
    return shortened(first.items + second.items, total)


def reordered(items: Items) -> Items:
    return Items([element(items)] * min(len(items.items), 2), items.length if items.items else None)


def append(machine: Machine, items: Items, value: Obj) -> None:
    extend(machine, items, Items([value]))


def extend(machine: Machine, items: Items, more: Items) -> None:
    machine.journal.refill(items, joined(items, more))


def forget(machine: Machine, items: Items) -> None:
    """It was changed in a way that is not followed."""
    machine.journal.refill(items, some(element(items)).contents)


def put(machine: Machine, items: Items, index: Obj, value: Obj) -> None:
    samples = list(items.items)
    if items.is_exact and isinstance(index, int) and -len(samples) <= index < len(samples):
        samples[index] = value
    else:
        samples = [merge(each, value, looping=True) for each in samples]
    machine.journal.refill(items, (some() if isinstance(index, slice) else items.like(samples)).contents)


def method(machine: Machine, items: Items, call: Call, name: str) -> Obj:
    if name == "append":
        append(machine, items, call.get(0))
    elif name == "extend":
        extend(machine, items, machine.iterate(call.get(0), call.node))
    elif name == "copy":
        return items.like(items.items)
    elif name in ("sort", "reverse"):
        machine.journal.refill(items, reordered(items).contents)
        items.drawn_at = None
    elif name in ("index", "count"):
        return new_symbol()
    elif name == "insert":
        machine.journal.refill(items, _inserted(items, plain(call.get(0)), call.get(1)).contents)
    else:
        if name in ("add", "appendleft"):
            append(machine, items, call.get(0))
        forget(machine, items)
        return element(items) if name.startswith("pop") else Unknown()
    return None


def _inserted(items: Items, at: Obj, value: Obj) -> Items:
    if items.is_exact and isinstance(at, int):
        return Items((*items.items[:at], value, *items.items[at:]))
    return reordered(Items(*joined(items, Items([value]))))
