"""Statements and assignment. A statement that is not here has no effect."""

import ast
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from rnnguard.algebra.events import ResultDiscarded
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.ops.discarding import discard
from rnnguard.algebra.patterns.discarding import Effect, discards_in
from rnnguard.algebra.sizes import all_equal
from rnnguard.algebra.values import Value
from rnnguard.lint.core import lists
from rnnguard.lint.core.branches import either_block
from rnnguard.lint.core.machine import Exit, Machine
from rnnguard.lint.core.objects import (
    Class,
    Function,
    Items,
    LibraryObject,
    Obj,
    Returned,
    Scope,
    Unknown,
    plain,
    truth,
    unwrap,
)
from rnnguard.lint.interpreter import alternatives, attributes, calls, containers, imports, loops, operators
from rnnguard.lint.libraries import declarations
from rnnguard.lint.project import shape_notes
from rnnguard.lint.project.syntax import dump, remembered


def assign(machine: Machine, target: ast.expr, value: Obj) -> None:
    if machine.project.variables:
        machine.project.variables.note(machine.frame.unit, target, value)
    if isinstance(target, ast.Name):
        _bind(machine, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.write(machine, machine.evaluate(target.value), target.attr, value, target)
    elif isinstance(target, ast.Subscript):
        containers.set_item(machine, machine.evaluate(target.value), machine.evaluate(target.slice), value, target)
    elif isinstance(target, ast.Starred):
        assign(machine, target.value, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        kinds = list(map(type, target.elts))
        star = kinds.index(ast.Starred) if ast.Starred in kinds else None
        for each, part in zip(target.elts, containers.unpack(machine, value, len(kinds), star, target), strict=True):
            assign(machine, each, part)


def _bind(machine: Machine, name: str, value: Obj) -> None:
    if isinstance(value, Unknown) and not value.name:
        value.name = name
    scope = machine.frame.scope
    if machine.frame.may_be_undone or name in scope.outer:
        machine.journal.store(scope.outer.get(name, scope).names, name, value)
    else:
        scope.names[name] = value


def _assignment(machine: Machine, node: ast.Assign) -> None:
    machine.frame.assignment = node
    value = machine.evaluate(node.value)
    if isinstance(value, Value | Unknown | Returned) and (roles := shape_notes.of_result(machine.frame.unit, node)):
        declarations.described(machine, value, roles, node)
    for target in node.targets:
        assign(machine, target, value)


def _annotated(machine: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        machine.frame.assignment = node
        assign(machine, node.target, declarations.annotated(machine, machine.evaluate(node.value), node.annotation))


def _augmented(machine: Machine, node: ast.AugAssign) -> None:
    left, right = machine.evaluate(node.target), machine.evaluate(node.value)
    if isinstance(left, Items) and isinstance(node.op, ast.Add):
        lists.extend(machine, left, machine.iterate(right, node))
        return
    result = operators.binary(machine, node.op, left, right, node)
    if isinstance(before := unwrap(left), Value) and isinstance(after := unwrap(result), Value):
        after.dtype = before.dtype  # in place, nothing is widened
    assign(machine, node.target, result)


def _expression(machine: Machine, node: ast.Expr) -> None:
    result = machine.evaluate(node.value)
    if isinstance(result, Value) and isinstance(node.value, ast.Call) and name_of(node.value.func)[-1:] != "_":
        _discard(machine, node, result)


def _discard(machine: Machine, node: ast.Expr, result: Value) -> None:
    unit = machine.frame.unit
    trees = (tree for each, tree in machine.project.trees(unit.path) if each is unit)
    found = next((each for tree in trees for each in discards_in(tree).values() if each.statement is node), None)
    if not found or not isinstance(subject := machine.evaluate(found.subject), Value):
        return
    context = machine.context(found.name, found.call)
    with machine.conditions.set_aside():  # it is a mistake whenever it runs
        marks = discard(context, ResultDiscarded(context.site, found, subject, result))
    subject.marks = subject.marked(*marks).marks
    if found.effect is Effect.SIZES and all_equal(subject.shape, result.shape):
        machine.project.idle_reshapes.add(found.call)


def _if(machine: Machine, node: ast.If) -> Exit | None:
    test = truth(machine.evaluate(node.test))
    alternatives.at_branch(machine, node, test)
    if test is None:
        return either_block(machine, node, lambda: machine.execute(node.body), lambda: machine.execute(node.orelse))
    return machine.execute(node.body if test else node.orelse)


def _match(machine: Machine, node: ast.Match) -> Exit | None:
    subject = machine.evaluate(node.subject)

    def run(at: int) -> Exit | None:
        if at == len(node.cases):
            return None
        case = node.cases[at]
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                _bind(machine, name, Unknown())
        matches = None if case.guard else _matches(machine, case.pattern, subject)
        if matches is None:
            return either_block(machine, node, lambda: machine.execute(case.body), lambda: run(at + 1))
        return machine.execute(case.body) if matches else run(at + 1)

    return run(0)


def _matches(machine: Machine, pattern: ast.pattern, subject: Obj) -> bool | None:
    match pattern:
        case ast.MatchAs(pattern=None):
            return True
        case ast.MatchValue(value=value):
            return operators.same(plain(subject), machine.evaluate(value))
    return None


def _return(machine: Machine, node: ast.Return) -> Exit:
    machine.frame.returns.append(machine.evaluate(node.value) if node.value else None)
    return Exit.RETURN


def _assert(machine: Machine, node: ast.Assert) -> Exit | None:
    # A failed check of a setting means that the program is never run like this.
    return Exit.RAISE if truth(machine.evaluate(node.test)) is False and machine.frame.function else None


def _try(machine: Machine, node: ast.Try) -> Exit | None:
    catches = any(handler.type is None or "Interrupt" not in dump(handler.type) for handler in node.handlers)
    machine.handlers += catches
    ending = machine.execute(node.body)
    machine.handlers -= catches
    if ending is Exit.RAISE and node.handlers:
        ending = machine.execute(node.handlers[0].body)
    elif ending is None:
        ending = machine.execute(node.orelse)
    return machine.execute(node.finalbody) or ending


def _with(machine: Machine, node: ast.With) -> Exit | None:
    grad, expects_error = machine.grad, False
    for item in node.items:
        manager = machine.evaluate(item.context_expr)
        if isinstance(manager, LibraryObject) and manager.kind == "grad_mode":
            machine.grad = manager.attributes["enabled"] is True
        expects_error = expects_error or _expects_error(item)
        if item.optional_vars:
            assign(machine, item.optional_vars, Unknown())
    with machine.conditions.supposed() if expects_error else nullcontext():
        ending = machine.execute(node.body)
    machine.grad = grad
    return None if expects_error else ending


@remembered
def _expects_error(item: ast.withitem) -> bool:
    """As `pytest.raises` and `assertWarns` do."""
    callees = (name_of(each.func).lower() for each in ast.walk(item) if isinstance(each, ast.Call))
    return any("raises" in name or "warns" in name for name in callees)


def _function(machine: Machine, node: ast.FunctionDef) -> None:
    _bind(machine, node.name, calls.decorate(machine, calls.define(machine, node), node))


def _class(machine: Machine, node: ast.ClassDef) -> None:
    bases = [machine.evaluate(base) for base in node.bases]
    frame = machine.frame
    outer, body = frame.scope, Scope(frame.scope)
    frame.scope = body
    try:
        machine.execute(node.body)
    finally:
        frame.scope = outer
    cls = Class(node, frame.unit, bases, body.names)
    for method in body.names.values():
        if isinstance(method, Function) and method.scope is body:
            method.scope, method.owner = outer, cls  # a method does not see its class's names
    decorated = any("dataclass" in dump(each) for each in node.decorator_list)
    cls.is_record = decorated or any(base in calls.RECORDS for base in cls.ancestry)
    _bind(machine, node.name, cls)


def _outer_names(machine: Machine, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        scope = machine.frame.scope
        while scope.parent:
            scope = scope.parent
            if isinstance(node, ast.Nonlocal) and name in scope.names:
                break
        machine.frame.scope.outer[name] = scope


def _delete(machine: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            containers.forget(machine, machine.evaluate(target.value))
        elif isinstance(target, ast.Name | ast.Attribute):
            assign(machine, target, Unknown())


HANDLERS: dict[type, Callable[[Machine, Any], Exit | None]] = {
    ast.Assign: _assignment,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Expr: _expression,
    ast.If: _if,
    ast.Match: _match,
    ast.For: loops.run_for,
    ast.While: loops.run_while,
    ast.Return: _return,
    ast.Raise: lambda machine, node: Exit.RAISE,
    ast.Break: lambda machine, node: Exit.BREAK,
    ast.Continue: lambda machine, node: Exit.CONTINUE,
    ast.Assert: _assert,
    ast.Try: _try,
    ast.With: _with,
    ast.FunctionDef: _function,
    ast.ClassDef: _class,
    ast.Import: imports.run_import,
    ast.ImportFrom: imports.run_import_from,
    ast.Global: _outer_names,
    ast.Nonlocal: _outer_names,
    ast.Delete: _delete,
}
