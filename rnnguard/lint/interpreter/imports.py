"""Names: scopes, imports, and the top level of a linted module."""

import ast
import builtins
from functools import partial
from pathlib import Path

from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.core.machine import Frame, Machine
from rnnguard.lint.core.objects import MISSING, External, Imported, Missing, Module, Obj, Scope
from rnnguard.lint.project.sites import Node

MAX_IMPORT_DEPTH = 12
MAX_REPEATED_STEPS = 500  # a shorter top level that makes tensors is run again, with the ranks learnt since

_BUILTINS = {name: External(f"builtins.{name}") for name in dir(builtins)}
_SUBMODULES = ("torch.nn", "torch.nn.functional", "torch.nn.utils", "torch.utils", "numpy.random")


def lookup(machine: Machine, node: ast.Name) -> Obj:
    scope, name = machine.frame.scope, node.id
    while True:
        found = scope.names.get(name, MISSING)
        if type(found) is Imported or (found is MISSING and scope.starred):
            found = _in_scope(machine, scope, name, node)
        if found is not MISSING:
            return found
        if scope.parent is None:
            break
        scope = scope.parent
    if name in _BUILTINS:
        return _BUILTINS[name]
    scope.names[name] = machine.unknown_at(name, node, name)
    return scope.names[name]


def _in_scope(machine: Machine, scope: Scope, name: str, node: Node, depth: int = 0) -> Obj | Missing:
    found = scope.names.get(name, MISSING)
    if isinstance(found, Imported):
        return member(machine, found.module, found.name, node, depth + 1)
    for source in reversed(scope.starred) if found is MISSING and depth < MAX_IMPORT_DEPTH else ():
        machine.step()
        if isinstance(source, Module):
            found = _in_scope(machine, load(machine, source), name, node, depth + 1)
        elif (dotted := f"{source.name}.{name}") in HANDLERS or dotted in _SUBMODULES:
            found = External(dotted)
        if found is not MISSING:
            break
    return found


def member(machine: Machine, module: Module, name: str, node: Node, depth: int = 0) -> Obj:
    if depth < MAX_IMPORT_DEPTH:
        scope = load(machine, module)
        imports_itself = scope.names.get(name) == Imported(module, name)  # `from . import name` in a package
        if not imports_itself and (found := _in_scope(machine, scope, name, node, depth)) is not MISSING:
            return found
    if machine.project.has_module(f"{module.name}/{name}"):
        return module_named(machine, f"{module.name}/{name}")
    return machine.unknown(node, name=name)


def module_named(machine: Machine, name: str) -> Module:
    return machine.modules.setdefault(name, Module(name))


def load(machine: Machine, module: Module) -> Scope:
    if module.scope is None:
        path = machine.project.file_of(module.name)
        if path and path in machine.project.within_reach:
            return run_module(machine, module, path, module.name.rpartition("/")[2])
        module.scope = Scope()
    return module.scope


def run_module(machine: Machine, module: Module, path: Path, name: str) -> Scope:
    scope = module.scope = Scope()
    scope.names["__name__"] = name
    start, activity, steps_left = machine.journal.now(), machine.activity, machine.steps_left
    module.is_reusable = False
    machine.loaded.append(module)
    may_be_repeated = machine.may_be_repeated
    machine.may_be_repeated &= name == "__main__"  # later runs may keep what an import makes
    for unit, tree in machine.project.trees(path):
        with machine.conditions.set_aside():
            machine.inside(Frame(unit, scope, module.name), partial(_run_top_level, machine, tree))
    machine.may_be_repeated = may_be_repeated
    machine.journal.keep(start)  # a module stays imported, whichever branch first needed it
    is_costly = steps_left - machine.steps_left > MAX_REPEATED_STEPS
    module.is_reusable = name != "__main__" and (machine.activity == activity or is_costly)
    if module.is_reusable:
        machine.steps_left = steps_left  # paid once for all runs
    return scope


def _run_top_level(machine: Machine, tree: ast.Module) -> None:
    machine.grad = True
    machine.execute(tree.body)


def _module(machine: Machine, name: str, level: int = 0) -> Module | External:
    found = machine.project.resolve(machine.frame.unit.path, name, level)
    return module_named(machine, found) if found else External("." * level + name)


def run_import(machine: Machine, node: ast.Import) -> None:
    for alias in node.names:
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        machine.journal.store(machine.frame.scope.names, alias.asname or name, _module(machine, name))


def run_import_from(machine: Machine, node: ast.ImportFrom) -> None:
    module, scope = _module(machine, node.module or "", node.level), machine.frame.scope
    for alias in node.names:
        if alias.name == "*":
            scope.starred.append(module)
        elif isinstance(module, Module):
            machine.journal.store(scope.names, alias.asname or alias.name, Imported(module, alias.name))
        else:
            machine.journal.store(scope.names, alias.asname or alias.name, External(f"{module.name}.{alias.name}"))
