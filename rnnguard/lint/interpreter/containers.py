"""Lists, tuples, dicts and strings: indexing, iterating and changing them."""

from contextlib import suppress

from rnnguard.algebra.axes import Track, Window
from rnnguard.algebra.sizes import Size, add, subtract
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine, Node
from rnnguard.lint.core.merging import merge, typical
from rnnguard.lint.core.objects import (
    BORN,
    MAX_ITEMS,
    MISSING,
    OTHERS,
    Array,
    Contents,
    External,
    Instance,
    Items,
    Mapping,
    Native,
    Obj,
    Range,
    Returned,
    ShapeOf,
    Unknown,
    as_size,
    exact_items,
    is_tuple,
    is_whole,
    number,
    plain,
    positions,
    shortened,
    some,
)
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.libraries import arrays, loaders, networks
from rnnguard.lint.tensors import indexing, methods, shapes, unknowns

ZIP = External("builtins.zip")
_KEYS = (str, int, type(None))
_STRING_METHODS = ("lower", "upper", "strip", "capitalize", "title", "startswith", "endswith", "split")


def item(machine: Machine, container: Obj, index: Obj, node: Node) -> Obj:
    index = plain(index)
    match container:
        case Value():
            return indexing.indexed(machine, container, index, node)
        case Array():
            return arrays.wrap(indexing.indexed(machine, container.value, index, node))
        case Unknown():
            return unknowns.entry(machine, container, index, node)
        case ShapeOf():
            return shapes.entry(machine, container, index, node)
        case Mapping():
            return _value(machine, container, index, MISSING, node)
        case Returned() if is_tuple(index):
            return methods.misused(machine, "this index", node)
        case Instance() if getter := machine.method_of(container, "__getitem__", node):
            return machine.call(getter, Call(node, (index,)))
        case Instance() | Native() if (members := networks.members(container)) is not None:
            return item(machine, members, index, node)
        case Native():
            return loaders.sample(machine, container, index, node)
        case Range():
            return _element(iterate(machine, container, node), index)
        case Items():
            found = _element(container, index)
            if isinstance(index, slice) and index.step is None and (start := as_size(index.start or 0)) is not None:
                found.track = container.track = container.track or Track()
                found.window = Window(container.state[BORN], start, machine.site(node))
            return found
        case tuple() if is_tuple(container):
            found = _element(Items(container), index)
            return found.items if isinstance(index, slice) and isinstance(found, Items) and found.is_exact else found
    return machine.unknown(node)


def _element(items: Items, index: Obj) -> Obj:
    if isinstance(index, slice):
        return _part(items, slice(*map(plain, (index.start, index.stop, index.step))))
    samples = items.items
    if isinstance(index, int) and -len(samples) <= index < len(samples) and (items.is_exact or index in (-1, 0, 1)):
        return samples[index]
    is_data = not any(isinstance(each, Native | Instance) for each in samples)
    return typical(samples, looping=is_data and not items.is_exact)


def _part(items: Items, part: slice) -> Obj:
    if all(isinstance(bound, int | None) for bound in (part.start, part.stop, part.step)) and part.step != 0:
        if items.is_exact:
            return Items(items.items[part])
        if isinstance(items.length, int) and 0 <= items.length < 2**62:
            return Items([_element(items, None)], len(range(items.length)[part]))
    start, stop = as_size(part.start or 0), as_size(part.stop)
    is_from_end = isinstance(stop, int) and stop < 0
    stop = items.length if part.stop is None else add(items.length, stop) if is_from_end else stop
    length = subtract(stop, start) if part.step is None and not (isinstance(start, int) and start < 0) else None
    return Items(
        [_element(items, None)], new_symbol() if length is None or (isinstance(length, int) and length < 1) else length
    )


def _value(machine: Machine, mapping: Mapping, key: Obj, default: Obj, node: Node) -> Obj:
    entries = mapping.entries
    if not isinstance(key, _KEYS):
        found = typical((*entries.values(), *(() if default is MISSING else (default,))), looping=False)
        return number() if isinstance(found, Unknown) and found.is_number else found
    if key in entries:
        return entries[key]
    if OTHERS not in entries:
        return machine.unknown(node) if default is MISSING else default
    others = entries[OTHERS]
    if isinstance(others, Unknown) and not others.is_number:
        return machine.child(others, key, node)
    return others if default is MISSING else merge(others, default)


def iterate(machine: Machine, iterable: Obj, node: Node) -> Items:
    match iterable:
        case Items():
            return iterable
        case Range():
            return positions(iterable)
        case Value():
            return indexing.entries(machine, iterable, 0, node)
        case Array():
            rows = indexing.entries(machine, iterable.value, 0, node)
            return Items(map(arrays.wrap, rows.items), rows.contents.length)
        case Mapping():
            return _listed(iterable, "keys")
        case str():
            return Items([Unknown()], len(iterable)) if iterable else Items()
        case Instance() if start := machine.method_of(iterable, "__iter__", node):
            iterator = machine.call(start, Call(node))
            if isinstance(iterator, Items):
                return iterator
            if advance := machine.method_of(iterator, "__next__", node):
                return some(*(machine.call(advance, Call(node)) for _ in range(2)))
        case Instance() | Native() if (members := networks.members(iterable)) is not None:
            return iterate(machine, members, node)
        case Native() if iterable.kind == "DataLoader":
            return loaders.batches(machine, iterable, node)
        case Instance() | Native():
            return some(*(item(machine, iterable, new_symbol(), node) for _ in range(2)))
        case tuple() if is_tuple(iterable):
            return Items(iterable)
    entries = [machine.unknown_at((machine.frame.path, node, "entry"), node) for _ in range(2)]
    return Items(entries, length(machine, iterable, node) or new_symbol())


def length(machine: Machine, obj: Obj, node: Node) -> Size:
    match obj:
        case Items():
            return obj.length
        case Range():
            return positions(obj).length
        case Mapping() if OTHERS not in obj.entries:
            return len(obj.entries)
        case Mapping() if isinstance(others := obj.entries[OTHERS], Unknown):
            return length(machine, others, node)
        case Value() | Array() | Unknown():
            return as_size(shapes.size_along(machine, obj.value if isinstance(obj, Array) else obj, 0, node))
        case Instance() if measure := machine.method_of(obj, "__len__", node):
            return as_size(machine.call(measure, Call(node)))
        case Instance() | Native() if (members := networks.members(obj)) is not None:
            return length(machine, members, node)
        case Native():
            return as_size(obj.attributes.get("length"))
    return len(obj) if isinstance(obj, str) or is_tuple(obj) else None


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
    return tuple(Items(column, rows.length) for column in zip(*filter(None, samples), strict=True))


def append(machine: Machine, items: Items, value: Obj) -> None:
    extend(machine, items, Items([value]))


def extend(machine: Machine, items: Items, more: Items) -> None:
    machine.store(items.state, "contents", joined(items, more))


def joined(first: Items, second: Items) -> Contents:
    total = None if first.is_exact and second.is_exact else add(first.length, second.length) or new_symbol()
    return shortened(first.items + second.items, total)


def forget(machine: Machine, container: Obj) -> None:
    """It was changed in a way that is not followed."""
    if isinstance(container, Items):
        machine.store(container.state, "contents", Contents((_element(container, None),), new_symbol()))
    elif isinstance(container, Mapping):
        put(machine, container, Unknown(), Unknown())


def put(machine: Machine, mapping: Mapping, key: Obj, value: Obj) -> None:
    entries, key = mapping.entries, plain(key)
    if isinstance(key, _KEYS) and (key in entries or len(entries) < 4 * MAX_ITEMS):
        machine.store(entries, key, value)
        return
    machine.step(len(entries))
    for name, held in list(entries.items()):
        # An unknown key may be that of a setting, but hardly that of a layer.
        if name is not OTHERS and not isinstance(held, Native | Instance):
            machine.store(entries, name, merge(held, value))
    machine.store(entries, OTHERS, merge(entries.get(OTHERS, MISSING), number() if is_whole(value) else value))


def update(machine: Machine, mapping: Mapping, source: Obj, node: Node) -> None:
    if isinstance(source, Mapping):
        pairs = sorted(source.entries.items(), key=lambda pair: pair[0] is not OTHERS)
    else:
        items = iterate(machine, source, node)
        pairs = [pair if is_tuple(pair) and len(pair) == 2 else (Unknown(), Unknown()) for pair in items.items]
        pairs = pairs if items.is_exact else [(Unknown(), value) for _, value in pairs]
    for key, value in pairs:
        put(machine, mapping, key, value)


def set_item(machine: Machine, container: Obj, index: Obj, value: Obj, node: Node) -> None:
    index = plain(index)
    if isinstance(container, Instance | Native):
        container = networks.members(container)
    if isinstance(container, Mapping):
        put(machine, container, index, value)
    elif isinstance(container, Value | Array):
        indexing.fill(machine, arrays.unwrap(container), index, arrays.unwrap(value), node)
    elif isinstance(container, Unknown) and isinstance(index, str | int):
        machine.store(container.children, index, value)
    elif isinstance(container, Items) and isinstance(index, slice):
        machine.store(container.state, "contents", some().contents)
    elif isinstance(container, Items):
        items = list(container.items)
        if container.is_exact and isinstance(index, int) and -len(items) <= index < len(items):
            items[index] = value
        else:
            items = [merge(each, value, looping=True) for each in items]
        machine.store(container.state, "contents", Contents(tuple(items), container.contents.length))


def _listed(mapping: Mapping, what: str) -> Items:
    pairs = [(Unknown() if key is OTHERS else key, value) for key, value in mapping.entries.items()]
    listed = [pair if what == "items" else pair[what == "values"] for pair in pairs]
    return Items(listed, new_symbol() if OTHERS in mapping.entries else None)


def method(machine: Machine, call: Call, name: str) -> Obj:
    receiver = call.args[0]
    if isinstance(receiver, Mapping):
        return _dict_method(machine, receiver, call, name)
    if isinstance(receiver, Items):
        return _list_method(machine, receiver, call, name)
    if name in _STRING_METHODS and all(isinstance(each, str) for each in call.args):
        with suppress(TypeError, ValueError):
            machine.step(len(receiver) // 256)
            result = getattr(receiver, name)(*call.args[1:])
            return Items(result) if isinstance(result, list) else result
    return machine.unknown(call.node)


def _list_method(machine: Machine, items: Items, call: Call, name: str) -> Obj:
    if name == "append":
        append(machine, items, call.get(1))
    elif name == "extend":
        extend(machine, items, iterate(machine, call.get(1), call.node))
    elif name == "copy":
        return Items(items.items, items.contents.length)
    elif name == "clear":
        machine.store(items.state, "contents", Contents(()))
    elif name == "reverse" and items.is_exact:
        machine.store(items.state, "contents", Contents(items.items[::-1]))
    elif name in ("sort", "reverse"):
        machine.store(items.state, "contents", reordered(items).contents)
    elif name in ("index", "count"):
        return new_symbol()
    elif name == "insert" and len(call.args) == 3:
        at, grown = plain(call.args[1]), Items(*joined(items, Items([call.args[2]])))
        if items.is_exact and isinstance(at, int):
            grown = Items((*items.items[:at], call.args[2], *items.items[at:]))
        machine.store(
            items.state, "contents", (grown if items.is_exact and isinstance(at, int) else reordered(grown)).contents
        )
    else:
        if name in ("add", "appendleft"):
            append(machine, items, call.args[-1])
        forget(machine, items)
        return _element(items, None) if name.startswith("pop") else Unknown()
    return None


def reordered(items: Items) -> Items:
    return Items([_element(items, None)] * min(len(items.items), 2), items.length if items.items else None)


def _dict_method(machine: Machine, mapping: Mapping, call: Call, name: str) -> Obj:
    key = plain(call.get(1))
    if name in ("keys", "values", "items"):
        return _listed(mapping, name)
    if name in ("get", "pop", "setdefault"):
        found = _value(machine, mapping, key, call.get(2, "default", None), call.node)
        if name == "setdefault":
            put(machine, mapping, key, found)
        elif name == "pop" and isinstance(key, _KEYS):
            machine.store(mapping.entries, key, MISSING)
        return found
    if name == "copy":
        return Mapping(dict(mapping.entries))
    if name == "update":
        for source in (*call.args[1:], Mapping(call.kwargs), *([Unknown()] if call.more_kwargs else [])):
            update(machine, mapping, source, call.node)
        return None
    forget(machine, mapping)
    return machine.unknown(call.node)
