"""Indexing, iterating, measuring and unpacking, whatever the value."""

from rnnguard.algebra.axes import Track, Window
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.values import Value
from rnnguard.lint.core import dicts, lists
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import (
    Array,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Obj,
    Range,
    Repeated,
    Returned,
    ShapeOf,
    Trait,
    Unknown,
    as_size,
    exact_items,
    plain,
    positions,
    some,
    unwrap,
    wrap,
)
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.libraries import arrays, loaders, networks
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import indexing, methods, shapes, unknowns


def item(machine: Machine, container: Obj, index: Obj, node: Node) -> Obj:
    index = plain(index)
    match container:
        case Value():
            return indexing.indexed(machine, container, index, node)
        case Array():
            return arrays.item(machine, container, index, node)
        case Unknown():
            return unknowns.entry(machine, container, index, node)
        case ShapeOf():
            return shapes.entry(machine, container, index, node)
        case Mapping():
            return dicts.get(machine, container, index, node)
        case Returned() if isinstance(index, tuple):
            return methods.misused(machine, "this index", node)
        case Instance() | LibraryObject():
            return _item_of_object(machine, container, index, node)
        case Items() | Range() | tuple():
            return _item_of_sequence(machine, container, index, node)
    return machine.unknown(node)


def _item_of_sequence(machine: Machine, sequence: Items | Range | tuple[Obj, ...], index: Obj, node: Node) -> Obj:
    items = iterate(machine, sequence, node)
    if not isinstance(index, slice):
        return lists.element(items, index)
    part = lists.part(items, index)
    if isinstance(sequence, Items) and index.step is None and (start := as_size(index.start or 0)) is not None:
        part.track = sequence.track = sequence.track or Track()
        part.window = Window(sequence.serial, start, machine.site(node))
    return part.items if isinstance(sequence, tuple) and part.is_exact else part


def _item_of_object(machine: Machine, obj: Instance | LibraryObject, index: Obj, node: Node) -> Obj:
    if getter := machine.method_of(obj, "__getitem__", node):
        return machine.call(getter, Call(node, (index,)))
    if (members := networks.members(obj)) is not None:
        return item(machine, members, index, node)
    return loaders.sample(machine, obj, index, node) if isinstance(obj, LibraryObject) else machine.unknown(node)


def set_item(machine: Machine, container: Obj, index: Obj, value: Obj, node: Node) -> None:
    index = plain(index)
    if isinstance(setter := machine.method_of(container, "__setitem__", node), Method):
        machine.call(setter, Call(node, (index, value)))
    match unwrap(networks.members(container) if isinstance(container, Instance | LibraryObject) else container):
        case Mapping() as mapping:
            dicts.put(machine, mapping, index, value)
        case Items() as items:
            lists.put(machine, items, index, value)
        case Value() as tensor:
            indexing.fill(machine, tensor, index, unwrap(value), node)
        case Unknown() as unknown if isinstance(index, str | int):
            machine.journal.store(unknown.children, index, value)


def forget(machine: Machine, container: Obj) -> None:
    if isinstance(container, Items):
        lists.forget(machine, container)
    elif isinstance(container, Mapping):
        dicts.forget(machine, container)


def iterate(machine: Machine, iterable: Obj, node: Node) -> Items:
    match iterable:
        case Items():
            return iterable
        case tuple():
            return Items(iterable)
        case Range():
            return positions(iterable)
        case Value():
            return indexing.entries(machine, iterable, 0, node)
        case Array():
            rows = indexing.entries(machine, iterable.value, 0, node)
            return rows.like(map(wrap, rows.items))
        case Mapping():
            return dicts.listed(iterable, "keys")
        case str():
            return Items([Unknown()], len(iterable)) if iterable else Items()
        case Instance() | LibraryObject() if items := _iterate_object(machine, iterable, node):
            return items
    entries = [machine.unknown_at((machine.frame.path, node, "entry"), node) for _ in range(2)]
    return Items(entries, length(machine, iterable, node) or new_symbol())


def _iterate_object(machine: Machine, obj: Instance | LibraryObject, node: Node) -> Items | None:
    if start := machine.method_of(obj, "__iter__", node):
        iterator = machine.call(start, Call(node))
        if advance := machine.method_of(iterator, "__next__", node):
            return some(*(machine.call(advance, Call(node)) for _ in range(2)))
        return iterator if isinstance(iterator, Items) else None
    if (members := networks.members(obj)) is not None:
        return iterate(machine, members, node)
    if isinstance(obj, LibraryObject) and obj.kind == "DataLoader":
        return loaders.batches(machine, obj, node)
    return some(*(item(machine, obj, new_symbol(), node) for _ in range(2)))


def length(machine: Machine, obj: Obj, node: Node) -> Size:
    obj = unwrap(obj)
    match obj:
        case Items():
            return obj.length
        case Range():
            return positions(obj).length
        case Mapping() if obj.is_exact:
            return len(obj.entries)
        case Mapping() if isinstance(others := obj.traits[Trait.UNLISTED], Unknown):
            return length(machine, others, node)
        case Value() | Unknown():
            return as_size(shapes.size_along(machine, obj, 0, node))
        case Instance() if measure := machine.method_of(obj, "__len__", node):
            return as_size(machine.call(measure, Call(node)))
        case Instance() | LibraryObject() if (members := networks.members(obj)) is not None:
            return length(machine, members, node)
        case LibraryObject():
            return as_size(obj.attributes.get("length"))
    return len(obj) if isinstance(obj, str | tuple) else None


def unpack(machine: Machine, value: Obj, count: int, star: int | None, node: Node) -> list[Obj]:
    """One value for each of `count` targets, of which one may be starred."""
    if isinstance(value, ShapeOf) and star is None:
        machine.need_rank(value.tensor, count, certain=True)
    if isinstance(value, Unknown) and star is None:
        return [machine.child(value, (at, count), node, keeps_rows=True) for at in range(count)]
    if isinstance(value, Value | Array) and star is None:
        return [item(machine, value, at, node) for at in range(count)]
    items = iterate(machine, value, node)
    parts = list(items.items)
    if isinstance(items, Repeated) and star is None:
        return parts * count
    if items.is_exact and star is None and len(parts) == count:
        return parts
    if items.is_exact and star is not None and len(parts) >= count - 1:
        end = len(parts) - (count - star - 1)
        return [*parts[:star], Items(parts[star:end]), *parts[end:]]
    return [machine.unknown_at((machine.frame.path, node, at), node) for at in range(count)]


def transposed(machine: Machine, rows: Items, node: Node) -> Obj:
    """`zip(*rows)`, for any number of rows."""
    samples = [exact_items(each) for each in rows.items]
    if None in samples or len({len(each or ()) for each in samples}) != 1:
        return machine.unknown(node)
    return tuple(rows.like(column) for column in zip(*filter(None, samples), strict=True))
