"""Axes that the user declares: jaxtyping annotations, `rnnguard.axes` and `guard(inputs=...)`."""

import ast

from rnnguard.algebra.events import Misdescribed
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.given import describe
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.specs.declarations import Bound, declaration, due_size, settle, spread
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Function, Instance, LibraryObject, Obj, Returned, Trait, Unknown
from rnnguard.lint.core.symbols import new_dim, new_symbol
from rnnguard.lint.project import shape_notes
from rnnguard.lint.project.sites import Node

_ARRAY_TYPES = ("Float", "Int", "UInt", "Bool", "Shaped", "Num", "Real", "Inexact", "Integer", "BFloat", "Complex")
_ENFORCING = ("contract", "jaxtyped")


def _axis_text(annotation: ast.expr | None) -> str | None:
    match annotation:
        case ast.Subscript(value=kind, slice=ast.Tuple(elts=[array, ast.Constant(value=str(text))])):
            if name_of(kind).rstrip("0123456789") not in _ARRAY_TYPES:
                return None
            if name_of(array).lower().endswith(("tensor", "array", "parameter")):
                return text
            # The array may be another annotation, whose axes follow these.
            whole = f"{text} {_axis_text(array) or '...'}"
            return whole if whole.count("...") + whole.count("*") < 2 else None
    return None


def enter(machine: Machine, function: Function) -> Bound:
    bound: Bound = {}
    signature, names = function.node.args, machine.frame.scope.names
    for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs):
        if text := _axis_text(parameter.annotation):
            subject = f"argument `{parameter.arg}` of `{function.name}`"
            enforced = not function.decorators.isdisjoint(_ENFORCING)
            names[parameter.arg] = _declared(machine, names[parameter.arg], text, subject, parameter, bound, enforced)
    if isinstance(function.node, ast.FunctionDef):
        for name, roles in shape_notes.of_parameters(machine.frame.unit, function.node).items():
            described(machine, names.get(name), roles, function.node.body[0])
    return bound


def described(machine: Machine, value: Obj, roles: shape_notes.Roles, node: Node) -> None:
    if isinstance(value, Returned):
        value = value[0] if Role.TIME in roles else None  # it may describe the state instead
    machine.need_rank(value, len(roles), certain=False)
    if not isinstance(value, Value) or value.layout is None or machine.is_conditional:
        return
    if source := describe(value, roles, machine.site(node)):
        machine.judge(Misdescribed(source.site, source, machine.site(node)))


def leave(machine: Machine, function: Function, bound: Bound, result: Obj) -> Obj:
    node = function.node
    if not isinstance(node, ast.FunctionDef) or not node.returns or not (text := _axis_text(node.returns)):
        return result
    enforced = not function.decorators.isdisjoint(_ENFORCING)
    return _declared(machine, result, text, f"the result of `{node.name}`", node.returns, bound, enforced)


def annotated(machine: Machine, value: Obj, annotation: ast.expr) -> Obj:
    text = _axis_text(annotation)
    return _declared(machine, value, text, "this value", annotation, {}, enforced=False) if text else value


@models("rnnguard", "axes")
def _axes(machine: Machine, call: Call, name: str) -> Obj:
    value, text = call.get(0, "tensor"), call.get(1, "names")
    if not isinstance(text, str):
        return value
    return _declared(machine, value, text, "this value", call.node, {}, enforced=True)


@models("rnnguard", "guard unguard")
def _guard(machine: Machine, call: Call, name: str) -> Obj:
    model = call.get(0, "model")
    if isinstance(model, Instance | LibraryObject):
        machine.journal.store(model.traits, Trait.INPUT_AXES, call.get(1, "inputs", None))
    return model


def guarded_input(machine: Machine, model: Instance | LibraryObject, call: Call) -> None:
    if isinstance(text := model.traits.get(Trait.INPUT_AXES), str):
        _declared(machine, call.get(0), text, "the model's input", call.node, {}, enforced=True)


def _declared(machine: Machine, value: Obj, text: str, subject: str, node: Node, bound: Bound, enforced: bool) -> Obj:
    """An annotation that nothing enforces is evidence, but breaking it is no finding."""
    words, site = text.split()[:32], machine.site(node)
    if isinstance(value, Unknown) and spread(words, len(words) + 1) is None:
        machine.need_rank(value, len(words), certain=True)
        value = Value([new_dim(due_size(word, bound) or new_symbol(word)) for word in words], value.marks)
    if not isinstance(value, Value) or machine.is_conditional:
        return value
    event = declaration(site, subject, words, value, bound)
    return settle(event, value, lambda event: enforced and machine.judge(event), site)
