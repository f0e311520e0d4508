"""Expressions. Syntax that is not here stands for an unknown value."""

import ast
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from rnnguard.lint.core import dicts, lists
from rnnguard.lint.core.branches import either
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import (
    MAX_INTEGER,
    MAX_ITEMS,
    External,
    Items,
    Mapping,
    Module,
    Obj,
    Table,
    Unknown,
    bounded,
    number,
    plain,
    some,
    truth,
    unlisted,
)
from rnnguard.lint.interpreter import alternatives, calls, containers, imports, operators
from rnnguard.lint.interpreter.loops import comprehend


def _constant(machine: Machine, node: ast.Constant) -> Obj:
    value = node.value
    return number() if isinstance(value, complex) or (type(value) is int and value > MAX_INTEGER) else value


def _display(machine: Machine, node: ast.Tuple | ast.List | ast.Set) -> Obj:
    if len(node.elts) > MAX_ITEMS and not any(isinstance(each, ast.Starred) for each in node.elts):
        return Items([machine.evaluate(each) for each in (*node.elts[:2], node.elts[-1])], len(node.elts))
    values: list[Obj] = []
    for element in node.elts:
        if not isinstance(element, ast.Starred):
            values.append(machine.evaluate(element))
        elif (items := machine.iterate(machine.evaluate(element.value), element)).is_exact:
            values += items.items
        else:
            return Unknown()
    if isinstance(node, ast.Tuple) and len(values) <= MAX_ITEMS:
        return tuple(values)
    return Items(values, is_list=not isinstance(node, ast.Set))


def _dict(machine: Machine, node: ast.Dict) -> Obj:
    result = Mapping({}, unlisted(len(node.keys) > MAX_ITEMS))
    for key, value in zip(node.keys[:MAX_ITEMS], node.values, strict=False):
        if key is None:
            dicts.update(machine, result, machine.evaluate(value), node)
        else:
            dicts.put(machine, result, machine.evaluate(key), machine.evaluate(value))
    return result


def _comprehension(machine: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> Obj:
    result = Items(is_list=not isinstance(node, ast.GeneratorExp))
    comprehend(machine, node.generators, lambda: lists.append(machine, result, machine.evaluate(node.elt)))
    return some(*result.items[:3]) if isinstance(node, ast.SetComp) else result


def _dict_comprehension(machine: Machine, node: ast.DictComp) -> Obj:
    pairs = Items()
    key, value = node.key, node.value
    comprehend(
        machine,
        node.generators,
        lambda: lists.append(machine, pairs, (machine.evaluate(key), machine.evaluate(value))),
    )
    result = Mapping({})
    dicts.update(machine, result, pairs, node)
    return result


def _conditional(machine: Machine, node: ast.IfExp) -> Obj:
    test = truth(machine.evaluate(node.test))
    alternatives.at_branch(machine, node, test)
    if test is None:
        return either(machine, node, lambda: machine.evaluate(node.body), lambda: machine.evaluate(node.orelse))
    return machine.evaluate(node.body if test else node.orelse)


def _boolean(machine: Machine, node: ast.BoolOp) -> Obj:
    decisive, in_doubt = isinstance(node.op, ast.Or), False
    for operand in node.values:
        with machine.conditions.supposed() if in_doubt else nullcontext():
            value = machine.evaluate(operand)
        if truth(value) is decisive:
            return value if not in_doubt or isinstance(value, bool) else Unknown()
        in_doubt = in_doubt or (truth(value) is None and operand is not node.values[-1])
    return Unknown() if in_doubt else value


def _comparison(machine: Machine, node: ast.Compare) -> Obj:
    operands = [machine.evaluate(each) for each in (node.left, *node.comparators)]
    results = [operators.compare(machine, op, operands[at], operands[at + 1], node) for at, op in enumerate(node.ops)]
    if len(results) == 1:
        return results[0]
    truths = set(map(truth, results))
    return False if False in truths else Unknown() if None in truths else True


def _call(machine: Machine, node: ast.Call) -> Obj:
    machine.callees.add(node.func)
    function = machine.evaluate(node.func)
    args: tuple[Obj, ...] = ()
    kwargs: Table = {}
    more_args = more_kwargs = False
    starred = None
    for argument in node.args:
        if type(argument) is not ast.Starred:
            value = machine.evaluate(argument)
            args += () if more_args else (value,)
            continue
        items = machine.iterate(machine.evaluate(argument.value), argument)
        if function == External("builtins.zip") and len(node.args) == 1 and not items.is_exact:
            return containers.transposed(machine, items, node)
        starred = items if argument is node.args[-1] and not more_args else None
        more_args = more_args or not items.is_exact
        args += () if more_args else items.items
    for keyword in node.keywords:
        value = machine.evaluate(keyword.value)
        if keyword.arg:
            kwargs[keyword.arg] = value
        elif isinstance(value, Mapping):
            kwargs |= {name: each for name, each in value.entries.items() if isinstance(name, str)}
        more_kwargs |= not (keyword.arg or (isinstance(value, Mapping) and value.is_exact))
    machine.called[node] = function
    if 1 < len(args) == len(node.args) and type(args[0]) is Module and function == External("builtins.getattr"):
        alternatives.at_lookup(machine, args[0], node.args[1], args[1])
    return machine.call(function, Call(node, args, kwargs, more_args, more_kwargs, starred))


def _formatted(machine: Machine, node: ast.JoinedStr) -> Obj:
    """Attribute names are often built this way."""
    words = []
    for part in node.values:
        value = plain(machine.evaluate(part.value if isinstance(part, ast.FormattedValue) else part))
        is_simple = not isinstance(part, ast.FormattedValue) or (part.conversion < 0 and not part.format_spec)
        words.append(str(value) if is_simple and isinstance(value, int | str) else None)
    return Unknown() if None in words else bounded("".join(filter(None, words)))


def _named(machine: Machine, node: ast.NamedExpr) -> Obj:
    value = machine.evaluate(node.value)
    machine.assign(node.target, value)
    return value


def _yield(machine: Machine, node: ast.Yield | ast.YieldFrom) -> Obj:
    value = machine.evaluate(node.value) if node.value else None
    if (yields := machine.frame.yields) is not None:
        more = machine.iterate(value, node) if isinstance(node, ast.YieldFrom) else Items([value])
        lists.extend(machine, yields, more)
    return Unknown()


def _subscript(machine: Machine, node: ast.Subscript) -> Obj:
    container, index = machine.evaluate(node.value), machine.evaluate(node.slice)
    if isinstance(container, Mapping):
        alternatives.at_lookup(machine, container, node.slice, index)
    return machine.item(container, index, node)


def _slice(machine: Machine, node: ast.Slice) -> slice:
    return slice(*[machine.evaluate(part) if part else None for part in (node.lower, node.upper, node.step)])


HANDLERS: dict[type, Callable[[Machine, Any], Obj]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), lambda m, node: Unknown()),
    ast.Constant: _constant,
    ast.Name: imports.lookup,
    ast.Attribute: lambda m, node: m.attribute(m.evaluate(node.value), node.attr, node),
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Set: _display,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _dict_comprehension,
    ast.IfExp: _conditional,
    ast.BoolOp: _boolean,
    ast.Compare: _comparison,
    ast.BinOp: lambda m, node: operators.binary(m, node.op, m.evaluate(node.left), m.evaluate(node.right), node),
    ast.UnaryOp: lambda m, node: operators.unary(m, node.op, m.evaluate(node.operand), node),
    ast.Call: _call,
    ast.JoinedStr: _formatted,
    ast.Lambda: calls.define,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
