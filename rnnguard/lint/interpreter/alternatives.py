"""Finding the choices that would lead to a model which this run passes by, or only perhaps comes to."""

import ast
import re
from typing import NamedTuple

from rnnguard.algebra.evidence.names import name_of
from rnnguard.lint.core.choices import ANY_OTHER, Choice, setting_name
from rnnguard.lint.core.machine import Machine
from rnnguard.lint.core.objects import Class, Constant, Function, Instance, Mapping, Module, Obj, Unknown
from rnnguard.lint.interpreter import imports
from rnnguard.lint.project.syntax import remembered, unparse, walk
from rnnguard.rules.repairs.calls import EXCHANGES

_LAYERS = ("RNN", "GRU", "LSTM")
# Such a setting goes with data of the other layout.
_ABOUT_LAYOUT = re.compile("first|major|layout|transpose", re.IGNORECASE)


class _Uses(NamedTuple):
    layers: frozenset[ast.AST]  # the calls that build one
    names: dict[str, tuple[ast.Name, ast.AST]]  # what is called, or passed to a call, by its first word


def at_branch(machine: Machine, node: ast.If | ast.IfExp, outcome: bool | None) -> None:
    if machine.project.every_way and (machine.model_depth or _moves_axes(node)):
        _offer_both_ways(machine, node, outcome)
    elif outcome is None and machine.model_depth and _moves_axes(node) and not _ABOUT_LAYOUT.search(unparse(node.test)):
        for wanted, goal in ((True, node), (False, node.test)):
            if (wanted or node.orelse) and (choices := _settle(machine, node.test, wanted)):
                machine.choices.offer(choices, {goal})
    for wanted in (True, False):
        if wanted is not outcome and (wanted or node.orelse) and (goals := _goals(machine, _uses(node, wanted))):
            choices = _settle(machine, node.test, wanted)
            if choices is None and outcome is None:
                choices = [Choice(node.test, wanted)]
            if choices and not _ABOUT_LAYOUT.search(unparse(node.test)):
                machine.choices.offer(choices, goals)


def _offer_both_ways(machine: Machine, node: ast.If | ast.IfExp, outcome: bool | None) -> None:
    """An edit must suit every way through a model, and every layout that its data is given."""
    for wanted, goal in ((True, node), (False, node.test)):
        if wanted is outcome and not machine.is_conditional:
            machine.reached.add(goal)
        elif wanted is not outcome:
            choices = _settle(machine, node.test, wanted)
            is_flag = isinstance(getattr(node.test, "operand", node.test), ast.Name | ast.Attribute)
            if choices or outcome is None or (is_flag and not _ABOUT_LAYOUT.search(unparse(node.test))):
                machine.choices.offer(choices or [Choice(node.test, wanted)], {goal})


@remembered
def _moves_axes(branch: ast.If | ast.IfExp) -> bool:
    return any(isinstance(each, ast.Attribute) and each.attr in EXCHANGES for each in walk(branch))


def at_lookup(machine: Machine, table: Obj, key: ast.expr, current: Obj) -> None:
    """As in `MODELS[args.kind]` and `getattr(models, args.kind)`."""
    if not isinstance(current, str | Unknown) or not (name := setting_name(_unconverted(key))):
        return
    entries = table.entries if isinstance(table, Mapping) else {}
    if isinstance(table, Module) and (path := machine.project.file_of(table.name)):
        entries = {
            each: imports.member(machine, table, each, key) for each in machine.project.leading_names.get(path, ())
        }
    for value, entry in entries.items():
        if isinstance(value, str) and value != current and (goal := _definition(machine, entry)):
            machine.choices.offer([Choice(name, value, current if isinstance(current, str) else None)], {goal})


def layers_in(branch: ast.If, arm: bool) -> frozenset[ast.AST]:
    return _uses(branch, arm).layers


@remembered
def _uses(branch: ast.If | ast.IfExp, arm: bool) -> _Uses:
    code = branch.body if arm else branch.orelse
    parts = code if isinstance(code, list) else [code]
    calls = [node for part in parts for node in walk(part) if isinstance(node, ast.Call)]
    used = [*(each for call in calls for each in (call.func, *call.args)), *(getattr(p, "value", p) for p in parts)]
    names = {first.id: (first, each) for each in used if (first := _first_word(each))}
    return _Uses(frozenset(call for call in calls if _builds_layer(call)), names)


def _builds_layer(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Attribute) and call.func.attr in _LAYERS and name_of(call.func.value) == "nn"


def _first_word(node: ast.AST) -> ast.Name | None:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def _goals(machine: Machine, uses: _Uses) -> set[ast.AST]:
    goals, leading = set(uses.layers), machine.project.leading_names.get(machine.frame.unit.path, {})
    for word, (first, node) in uses.names.items():
        found = imports.lookup(machine, first) if word in leading else machine.frame.scope.names.get(word)
        if isinstance(found, Module) and isinstance(node, ast.Attribute):
            found = imports.member(machine, found, node.attr, node)
        if word in leading and isinstance(found, Unknown) and word[0].isupper():
            goals.add(node)  # a class that the arm itself imports
        elif found is not machine.frame.receiver and (goal := _definition(machine, found)):
            goals.add(goal)
    return goals


def _definition(machine: Machine, obj: Obj) -> ast.AST | None:
    """That of a class, its instance or a function, if it can lead to a layer."""
    code = obj.cls if isinstance(obj, Instance) else obj
    if not isinstance(code, (Class, Function)) or isinstance(code.node, ast.Lambda):
        return None
    return code.node if code.node.name in machine.project.leading_names.get(code.unit.path, ()) else None


def _settle(machine: Machine, test: ast.expr, wanted: bool) -> list[Choice] | None:
    """The settings that give a test this outcome."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _settle(machine, operand, not wanted)
        case ast.BoolOp(op=op, values=operands):
            parts = [_settle(machine, each, wanted) for each in operands]
            if isinstance(op, ast.Or) == wanted:
                return next(filter(None, parts), None)
            return None if None in parts else [choice for part in parts for choice in part or ()]
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _settle_comparison(machine, left, op, right, wanted)
    return _choose(machine, test, wanted)


def _settle_comparison(
    machine: Machine, left: ast.expr, op: ast.cmpop, right: ast.expr, wanted: bool
) -> list[Choice] | None:
    setting, other = (right, left) if isinstance(left, ast.Constant) else (left, right)
    other = other.elts[0] if isinstance(other, ast.Tuple | ast.List | ast.Set) and other.elts else other
    if not isinstance(other, ast.Constant) or not isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Is):
        return None
    matches = wanted != isinstance(op, ast.NotEq | ast.NotIn)
    if isinstance(other.value, bool):
        return _choose(machine, setting, other.value == matches)
    if isinstance(other.value, str) or (isinstance(other.value, int) and matches):
        return _choose(machine, _unconverted(setting), other.value if matches else ANY_OTHER)
    return None


def _unconverted(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(func=ast.Attribute(value=text, attr="lower" | "upper" | "strip")):
            return _unconverted(text)
    return node


def _choose(machine: Machine, setting: ast.expr, value: Constant) -> list[Choice] | None:
    if (name := setting_name(setting)) in ("", "__name__"):
        return None
    with machine.conditions.supposed():
        current = machine.evaluate(setting)
    if isinstance(current, str) and isinstance(value, str):
        return [Choice(name, value, current)]
    # A known flag may be a copy of another, which would then disagree with it. An option is the original.
    is_free = isinstance(current, Unknown) or (isinstance(current, Constant) and name in machine.project.options)
    return [Choice(name, value)] if is_free else None
