"""Defining and calling functions and classes."""

import ast
import re
from collections.abc import Callable, Hashable
from typing import Any

from rnnguard.algebra.axes import resized
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.core.machine import (
    MAX_REPEATED_STEPS,
    Call,
    Counters,
    Exit,
    Frame,
    Machine,
    Method,
    NoLayerReached,
    Shortcut,
)
from rnnguard.lint.core.merging import typical
from rnnguard.lint.core.objects import (
    MISSING,
    Class,
    External,
    Function,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Obj,
    Partial,
    Scope,
    Table,
    Unknown,
    some,
    truth,
    unlisted,
    with_fields,
)
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.interpreter import containers
from rnnguard.lint.libraries import declarations, language_models, lightning, networks, vision
from rnnguard.lint.project.syntax import dump, remembered
from rnnguard.lint.tensors import methods

MAX_CALL_DEPTH = 24
MAX_RECURSION = 2
MAX_CONDITIONS = 2  # around a call
MAX_IDLE_STEPS = 3000
MAX_CONDITIONAL_STEPS = 400  # a call that may never be made seldom gives a finding
# Those that a setting picks, or a table that is out of sight.
_KEEPS_AXES = re.compile(
    r"(?:\w+_)?(?:act|activation|nonlinearity|dropout|drop_path|norm|layernorm)(?:_?fn|_func\w*)?\d?"
)
NAMED_TUPLE = External("typing.NamedTuple")
RECORDS = (NAMED_TUPLE, External("pydantic.BaseModel"))


def define(machine: Machine, node: ast.FunctionDef | ast.Lambda) -> Function:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(positional[::-1], signature.defaults[::-1], strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    defaults: Table = {parameter.arg: machine.evaluate(default) for parameter, default in pairs if default}
    return Function(node, machine.frame.unit, machine.frame.scope, defaults)


def decorate(machine: Machine, function: Function, node: ast.FunctionDef) -> Obj:
    """The user's own decorators are applied. A library's is taken to leave the arguments as they are."""
    result: Obj = function
    for decorator in reversed(node.decorator_list):
        function.decorators.add(name_of(decorator.func if isinstance(decorator, ast.Call) else decorator))
        if isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter"):
            return machine.evaluate(decorator.value)
        if isinstance(wrapper := machine.evaluate(decorator), Function):
            wrapped = machine.call(wrapper, Call(decorator, (result,)))
            result = wrapped if isinstance(wrapped, Function) else result
    return result


def call(machine: Machine, function: Obj, call: Call) -> Obj:
    machine.step()
    return _CALLERS.get(type(function), _out_of_sight)(machine, function, call)


def _of_partial(machine: Machine, partial: Partial, call: Call) -> Obj:
    return machine.call(partial.function, call.given(partial.args + call.args, partial.kwargs | call.kwargs))


def _of_library(machine: Machine, function: External, call: Call) -> Obj:
    if handler := HANDLERS.get(function.name):
        return handler(machine, call, function.name.rpartition(".")[2])
    for family in (vision, language_models):
        if family.builds(function.name):
            return family.build(machine, call)
    return _out_of_sight(machine, function, call)


def _out_of_sight(machine: Machine, function: Obj, call: Call) -> Obj:
    name = name_of(call.node.func) if isinstance(call.node, ast.Call) else ""
    if name == "fit":
        lightning.fit(machine, call)
    if name == "prepare" and any(isinstance(each, Instance | LibraryObject) for each in call.args):
        machine.default_dtypes = False
        return call.args if len(call.args) > 1 else call.args[0]  # as Accelerate does
    if len(call.args) == 1 and not call.kwargs and isinstance(function, Unknown) and _KEEPS_AXES.fullmatch(name):
        return _entrywise(machine, call)
    return _unfollowed(machine, call)


def _entrywise(machine: Machine, call: Call) -> Obj:
    """Some activations halve the width."""
    result = methods.operate(machine, "relu", call) if isinstance(call.args[0], Value | Unknown) else Unknown()
    if isinstance(result, Value) and result.rank and result.dims[-1][0].used_as is Role.FEATURE:
        result.layout = (*result.dims[:-1], resized(result.dims[-1], new_symbol()))
    return result


def _unfollowed(machine: Machine, call: Call) -> Obj:
    for argument in (*call.args, *call.kwargs.values()):
        if isinstance(argument, (Items, Mapping)) and truth(argument) is False:
            containers.forget(machine, argument)  # it is there to be filled
    return machine.unknown(call.node, *call.args)


def _left_out(machine: Machine, call: Call, shortcut: Shortcut) -> Obj:
    machine.leave_out(call.node, shortcut)
    return _unfollowed(machine, call)


def _attempt(machine: Machine, function: Function, call: Call) -> Obj:
    recursion = [frame.function and frame.function.node for frame in machine.frames].count(function.node)
    key = function.node, machine.is_conditional
    if recursion >= MAX_RECURSION:
        return _unfollowed(machine, call)
    if len(machine.frames) > MAX_CALL_DEPTH:
        return _left_out(machine, call, Shortcut.DEEP_CALL)
    if key in machine.project.idle:
        return _left_out(machine, call, Shortcut.LONG_HELPER)
    costs = machine.costs[_work(machine, function, call)] if machine.model_depth < 2 else []
    is_repeat = machine.frame.is_skimming or (len(costs) > 1 and sum(costs) > MAX_REPEATED_STEPS)
    machine.layer_calls += is_repeat
    if is_repeat or machine.conditions.depth > MAX_CONDITIONS:
        return _left_out(machine, call, Shortcut.REPEATED_CALL)
    _give_up_if_idle(machine)
    start, steps_left, layer_calls = machine.journal.now(), machine.steps_left, machine.layer_calls
    try:
        result = _run(machine, function, call)
        if machine.layer_calls > layer_calls or _is_meant_to_run_layer(machine, function, result):
            costs.append(steps_left - machine.steps_left)
        return result
    except NoLayerReached as idle:
        if idle.args[0] is not function:
            raise
        machine.project.idle.add(key)
        for change in machine.journal.entries_since(start).values():
            machine.journal.store(change.table, change.key, Unknown())
        for items in machine.journal.lists_since(start):
            machine.journal.refill(items, some().contents)
        return _left_out(machine, call, Shortcut.LONG_HELPER)


def _work(machine: Machine, function: Function, call: Call) -> Hashable:
    """Calls with the same key do the same again: a model's from one line, or a function's with the same kinds."""
    given = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, (Instance, Class, str))]
    kinds = (each.cls if isinstance(each, Instance) else each for each in given)
    return function.node, machine.is_conditional, machine.model_depth and call.node, *kinds


def _give_up_if_idle(machine: Machine) -> None:
    for frame in reversed(machine.frames):
        steps_left, layer_events, is_conditional = frame.at_entry
        if frame.function is None:
            return
        if is_conditional and steps_left - machine.steps_left > MAX_CONDITIONAL_STEPS:
            raise NoLayerReached(frame.function)
        is_idle = layer_events == machine.layer_events and steps_left - machine.steps_left > MAX_IDLE_STEPS
        if is_idle and not _leads_to_layer(machine, frame.function):
            raise NoLayerReached(frame.function)


def _is_meant_to_run_layer(machine: Machine, function: Function, result: Obj) -> bool:
    """A model's `forward`, or a routine such as `train`, as opposed to what builds a model or its data."""
    is_task = function.name == "forward" if function.owner else result is None
    return is_task and _leads_to_layer(machine, function)


def _leads_to_layer(machine: Machine, function: Function) -> bool:
    name = function.owner.node.name if function.owner else function.name
    return name in machine.project.leading_names.get(function.unit.path, ())


def _run(machine: Machine, function: Function, call: Call) -> Obj:
    machine.project.interrupt()
    node = function.node
    machine.entered.add(node)
    if not machine.is_conditional:
        machine.reached.add(node)
    frame = Frame(function.unit, Scope(function.scope), hash((machine.frame.path, call.node)), function)
    frame.at_entry = Counters(machine.steps_left, machine.layer_events, machine.is_conditional)
    frame.in_costly_loop = machine.frame.in_costly_loop
    frame.receiver = call.args[0] if call.args else None
    return machine.inside(frame, lambda: _run_body(machine, function, call))


def _run_body(machine: Machine, function: Function, call: Call) -> Obj:
    frame, node = machine.frame, function.node
    frame.scope.names = _bind(machine, function, call)
    if isinstance(node, ast.Lambda):
        return machine.evaluate(node.body)
    contract = declarations.enter(machine, function)
    if variables := machine.project.variables:
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            variables.note(frame.unit, parameter, frame.scope.names[parameter.arg])
    machine.grad = machine.grad and function.decorators.isdisjoint(("no_grad", "inference_mode"))
    frame.yields = Items(is_list=False) if _is_generator(node) else None
    ending = machine.execute(node.body)
    if frame.yields is not None:
        return frame.yields
    if ending is Exit.RAISE and not frame.returns:
        return machine.unknown(call.node)
    result = typical((*frame.returns, *([None] if ending is None else [])), looping=False)
    return declarations.leave(machine, function, contract, result)


@remembered
def _is_generator(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            pending += ast.iter_child_nodes(node)
    return False


def _bind(machine: Machine, function: Function, call: Call) -> Table:
    signature = function.node.args
    positional = [*signature.posonlyargs, *signature.args]
    names: Table = {}
    for at, parameter in enumerate([*positional, *signature.kwonlyargs]):
        name, is_positional = parameter.arg, at < len(positional)
        value = call.args[at] if is_positional and at < len(call.args) else call.kwargs.get(name, MISSING)
        if value is MISSING and not (call.more_kwargs or (call.more_args and is_positional)):
            value = function.defaults.get(name, MISSING)
        if value is MISSING:
            value = machine.unknown(parameter, name=name)
            if isinstance(value, Unknown):
                value.is_present = name not in function.defaults and not _may_be_none(parameter)
        names[name] = value
    rest: Table = {name: value for name, value in call.kwargs.items() if name not in names}
    is_entry = call.node is function.node  # with no caller in sight, there could be any further arguments
    if signature.vararg:
        names[signature.vararg.arg] = some() if call.more_args or is_entry else call.args[len(positional) :]
    if signature.kwarg:
        names[signature.kwarg.arg] = Mapping(rest, unlisted(call.more_kwargs or is_entry))
    return names


def _may_be_none(parameter: ast.arg) -> bool:
    written = dump(parameter.annotation) if parameter.annotation else ""
    return "Optional" in written or "value=None" in written


def _instantiate(machine: Machine, cls: Class, call: Call) -> Obj:
    instance = Instance(cls, {})
    machine.instances.append(instance)
    if initialiser := machine.method_of(instance, "__init__", call.node):
        machine.call(initialiser, call)
    elif cls.is_record:
        return _record(machine, instance, cls, call)
    else:
        networks.initialise_base(machine, instance, call, "__init__")
    return instance


def _record(machine: Machine, instance: Instance, cls: Class, call: Call) -> Obj:
    bodies = [each.node.body for each in reversed(cls.ancestry) if isinstance(each, Class)]
    fields = dict.fromkeys(name_of(each.target) for body in bodies for each in body if isinstance(each, ast.AnnAssign))
    values = [call.get(at, name, machine.attribute(cls, name, call.node)) for at, name in enumerate(fields)]
    if NAMED_TUPLE in cls.ancestry:
        return with_fields(fields, values)
    instance.attributes.update(zip(fields, values, strict=True))
    if finish := machine.method_of(instance, "__post_init__", call.node):
        machine.call(finish, Call(call.node))
    return instance


_CALLERS: dict[type, Callable[[Machine, Any, Call], Obj]] = {
    Function: _attempt,
    Partial: _of_partial,
    Method: lambda machine, method, call: method.run(machine, call),
    External: _of_library,
    Class: _instantiate,
    Instance: networks.forward,
    LibraryObject: networks.forward,
}
