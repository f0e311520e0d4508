"""Axes that the user declares: jaxtyping annotations, `rnnguard.axes` and `guard(inputs=...)`."""

import ast

from rnnguard.algebra.events import Declaration
from rnnguard.algebra.evidence.given import declare, declared_roles, spread
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.sizes import Size, differ, show, show_shape
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Function, Instance, Native, Obj, Trait, Unknown
from rnnguard.lint.core.symbols import new_dim, new_symbol
from rnnguard.lint.project.sites import Node

Bound = dict[str, Size]  # the sizes that one call's annotations have fixed

_ARRAY_TYPES = ("Float", "Int", "UInt", "Bool", "Shaped", "Num", "Real", "Inexact", "Integer", "BFloat", "Complex")
_ENFORCING = ("contract", "jaxtyped")


def _axis_text(annotation: ast.expr | None) -> str | None:
    match annotation:
        case ast.Subscript(value=kind, slice=ast.Tuple(elts=[_, ast.Constant(value=str(text))])):
            return text if name_of(kind).rstrip("0123456789") in _ARRAY_TYPES else None
    return None


def enter(machine: Machine, function: Function) -> Bound:
    bound: Bound = {}
    signature, names = function.node.args, machine.frame.scope.names
    for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs):
        if text := _axis_text(parameter.annotation):
            subject = f"argument `{parameter.arg}` of `{function.name}`"
            enforced = not function.decorators.isdisjoint(_ENFORCING)
            names[parameter.arg] = _declared(machine, names[parameter.arg], text, subject, parameter, bound, enforced)
    return bound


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
    value, text = call.get(0), call.get(1)
    if not isinstance(text, str):
        return value
    return _declared(machine, value, text, "this value", call.node, {}, enforced=True)


@models("rnnguard", "guard unguard")
def _guard(machine: Machine, call: Call, name: str) -> Obj:
    model = call.get(0, "model")
    if isinstance(model, Instance | Native):
        machine.journal.store(model.traits, Trait.INPUT_AXES, call.get(None, "inputs", None))
    return model


def guarded_input(machine: Machine, model: Instance | Native, call: Call) -> None:
    if isinstance(text := model.traits.get(Trait.INPUT_AXES), str):
        _declared(machine, call.get(0), text, "the model's input", call.node, {}, enforced=True)


def _declared(machine: Machine, value: Obj, text: str, subject: str, node: Node, bound: Bound, enforced: bool) -> Obj:
    """An annotation that nothing enforces is evidence, but breaking it is no finding."""
    words, site = text.split()[:32], machine.site(node)
    if isinstance(value, Unknown) and spread(words, len(words) + 1) is None:
        machine.need_rank(value, len(words), certain=True)
        value = Value([new_dim(_due(word, bound) or new_symbol(word)) for word in words], value.marks)
    if not isinstance(value, Value) or machine.is_conditional:
        return value
    fitted = spread(words, value.rank)
    so_far = ", ".join(f"{name}={show(size)}" for name, size in bound.items())
    fits, due = fitted is not None, tuple(_due(word, bound) for word in fitted or ())
    for word, size in zip(fitted or (), value.shape, strict=False):
        fits = fits and not differ(_due(word, bound), size)
        if word.isidentifier() and not word.startswith("_"):
            bound.setdefault(word, size)
    roles = declared_roles(fitted or [])
    violation = None if fits else f"has shape {show_shape(value.shape)}"
    if enforced and machine.judge(Declaration(site, subject, text, value, roles, violation, so_far, due)):
        return value.marked(Reported(site))
    if fits:
        declare(value, roles, text, site)
    return value


def _due(word: str, bound: Bound) -> Size:
    return int(word) if word.isdecimal() and len(word) < 12 else bound.get(word)
