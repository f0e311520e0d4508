"""Reading and changing dicts."""

from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.merging import merge, typical
from rnnguard.lint.core.objects import (
    MAX_ITEMS,
    MISSING,
    Instance,
    Items,
    Key,
    LibraryObject,
    Mapping,
    Missing,
    Obj,
    Trait,
    Unknown,
    is_whole,
    number,
    plain,
)
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.sites import Node


def get(machine: Machine, mapping: Mapping, key: Obj, node: Node, default: Obj | Missing = MISSING) -> Obj:
    if not isinstance(key, Key):
        found = typical((*(value for _, value in mapping.pairs), *(() if default is MISSING else (default,))), False)
        return number() if isinstance(found, Unknown) and found.is_number else found
    if key in mapping.entries:
        return mapping.entries[key]
    if mapping.is_exact:
        return machine.unknown(node) if default is MISSING else default
    others = mapping.traits[Trait.UNLISTED]
    if isinstance(others, Unknown) and not others.is_number:
        return machine.child(others, key, node)
    return others if default is MISSING else merge(others, default)


def listed(mapping: Mapping, what: str) -> Items:
    parts = [pair if what == "items" else pair[what == "values"] for pair in mapping.pairs]
    return Items(parts, None if mapping.is_exact else new_symbol())


def put(machine: Machine, mapping: Mapping, key: Obj, value: Obj) -> None:
    entries, key = mapping.entries, plain(key)
    if isinstance(key, Key) and (key in entries or len(entries) < 4 * MAX_ITEMS):
        machine.journal.store(entries, key, value)
        return
    machine.step(len(entries))
    for name, held in list(entries.items()):
        # An unknown key may be that of a setting, but hardly that of a layer.
        if not isinstance(held, LibraryObject | Instance):
            machine.journal.store(entries, name, merge(held, value))
    value = number() if is_whole(value) else value
    machine.journal.store(mapping.traits, Trait.UNLISTED, merge(mapping.traits.get(Trait.UNLISTED, value), value))


def forget(machine: Machine, mapping: Mapping) -> None:
    """It was changed in a way that is not followed."""
    put(machine, mapping, Unknown(), Unknown())


def update(machine: Machine, mapping: Mapping, source: Obj, node: Node) -> None:
    if isinstance(source, Mapping):
        for key, value in sorted(source.pairs, key=lambda pair: isinstance(pair[0], Key)):
            put(machine, mapping, key, value)
        return
    items = machine.iterate(source, node)
    for pair in items.items:
        key, value = pair if isinstance(pair, tuple) and len(pair) == 2 else (Unknown(), Unknown())
        put(machine, mapping, key if items.is_exact else Unknown(), value)


def method(machine: Machine, mapping: Mapping, call: Call, name: str) -> Obj:
    key = plain(call.get(0))
    if name in ("keys", "values", "items"):
        return listed(mapping, name)
    if name in ("get", "pop", "setdefault"):
        found = get(machine, mapping, key, call.node, call.get(1, "default", None))
        if name == "setdefault":
            put(machine, mapping, key, found)
        elif name == "pop" and isinstance(key, Key):
            machine.journal.store(mapping.entries, key, MISSING)
        return found
    if name == "copy":
        return Mapping(dict(mapping.entries), dict(mapping.traits))
    if name == "update":
        for source in (*call.args, Mapping(call.kwargs), *([Unknown()] if call.more_kwargs else [])):
            update(machine, mapping, source, call.node)
        return None
    forget(machine, mapping)
    return machine.unknown(call.node)
