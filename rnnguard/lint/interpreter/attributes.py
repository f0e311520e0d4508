"""Reading and writing attributes."""

import math
from collections.abc import Callable
from typing import Any

from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core import dicts, lists
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.objects import (
    MISSING,
    Array,
    Class,
    External,
    Function,
    HasAttributes,
    Imported,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Missing,
    Module,
    NamedFields,
    Obj,
    Partial,
    Returned,
    Super,
    Trait,
    Unknown,
    defining_class,
    is_whole,
)
from rnnguard.lint.interpreter import imports
from rnnguard.lint.libraries import arrays, builtins, networks, options
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import methods
from rnnguard.lint.tensors.results import overwrite

_CONSTANTS = {"math.pi": math.pi, "numpy.pi": math.pi, "torch.pi": math.pi, "numpy.newaxis": None}


def read(machine: Machine, owner: Obj, name: str, node: Node) -> Obj:
    return _READERS.get(type(owner), _of_data)(machine, owner, name, node)


def _of_external(machine: Machine, owner: External, name: str, node: Node) -> Obj:
    dotted = f"{owner.name}.{name}"[-200:]
    return _CONSTANTS[dotted] if dotted in _CONSTANTS else External(dotted)


def _of_library_object(machine: Machine, owner: LibraryObject, name: str, node: Node) -> Obj:
    return options.attribute(owner, name) or networks.attribute(machine, owner, name, node)


def _of_class(machine: Machine, owner: Class, name: str, node: Node) -> Obj:
    found = _inherited(machine, owner.ancestry, name, owner, node)
    return machine.unknown(node, name=name) if found is MISSING else found


def _of_data(machine: Machine, owner: Obj, name: str, node: Node) -> Obj:
    match owner:
        case Items():
            return bound(lists.method, owner, name)
        case Mapping():
            return bound(dicts.method, owner, name)
        case str():
            return bound(builtins.string_method, owner, name)
        case Packed() if name == "data":
            return owner.data
        case NamedFields() if name in owner.fields:
            return owner[owner.fields.index(name)]
        case Returned() if methods.is_member(name):
            return methods.misused(machine, f"`.{name}`", node)
    if name in ("item", "long", "int", "tolist") and is_whole(owner):
        return Method(lambda *_: owner)  # an entry of an index tensor
    return machine.unknown(node, name=name)


def _of_super(machine: Machine, owner: Super, name: str, node: Node) -> Obj:
    ancestry = owner.instance.ancestry
    if owner.after not in ancestry:
        return machine.unknown(node, name=name)
    found = _inherited(machine, ancestry[ancestry.index(owner.after) + 1 :], name, owner.instance, node)
    found = networks.inherited(machine, owner.instance, name, node) if found is MISSING else found
    return machine.unknown(node) if found is MISSING else found


def _of_instance(machine: Machine, instance: Instance, name: str, node: Node) -> Obj:
    if name in instance.attributes:
        return instance.attributes[name]
    if name == "__dict__":
        return Mapping(instance.attributes, instance.traits)
    if name == "__class__" and instance.cls:
        return instance.cls
    if instance.cls:
        found = _inherited(machine, instance.cls.ancestry, name, instance, node)
        # An attribute that was set out of sight may hide the class's.
        if found is not MISSING and (Trait.UNLISTED not in instance.traits or isinstance(found, Partial)):
            return found
        if (found := networks.inherited(machine, instance, name, node)) is not MISSING:
            return found
    if name not in instance.guesses:
        instance.guesses[name] = machine.unknown(node, name=name)
    return instance.guesses[name]


def _inherited(
    machine: Machine, ancestry: list[Obj], name: str, receiver: Class | Instance, node: Node
) -> Obj | Missing:
    if (owner := defining_class(ancestry, name)) is None:
        return MISSING
    found = owner.attributes[name]
    if isinstance(found, Imported):
        return Unknown()
    if not isinstance(found, Function) or "staticmethod" in found.decorators:
        return found
    if "classmethod" in found.decorators:
        return Partial(found, (receiver.cls if isinstance(receiver, Instance) else receiver,), {})
    if isinstance(receiver, Class):
        return found
    if found.decorators.isdisjoint(("property", "cached_property")):
        return Partial(found, (receiver,), {})
    return machine.call(found, Call(node, (receiver,)))


_READERS: dict[type, Callable[[Machine, Any, str, Node], Obj]] = {
    External: _of_external,
    Instance: _of_instance,
    Value: methods.attribute,
    Unknown: methods.attribute_of_unknown,
    LibraryObject: _of_library_object,
    Array: arrays.attribute,
    Module: imports.member,
    Class: _of_class,
    Super: _of_super,
}


def write(machine: Machine, owner: Obj, name: Obj, value: Obj, node: Node) -> None:
    if isinstance(value, Unknown) and not value.name and isinstance(name, str):
        value.name = name
    if isinstance(owner, HasAttributes):
        if isinstance(name, str):
            machine.journal.store(owner.attributes, name, value)
        else:
            dicts.put(machine, Mapping(owner.attributes, owner.traits), name, value)
    elif isinstance(name, str) and isinstance(owner, Unknown):
        machine.journal.store(owner.children, name, value)
    elif isinstance(name, str) and isinstance(owner, Module):
        machine.journal.store(imports.load(machine, owner).names, name, value)
    elif isinstance(owner, Value) and name == "data":
        overwrite(machine, owner, value, node)
    elif isinstance(owner, Array) and name == "shape":
        machine.call(arrays.attribute(machine, owner, "resize", node), Call(node, (value,)))
