"""The abstract interpreter: the machine, joined to the code for each kind of syntax."""

import ast

from rnnguard.algebra.sizes import Size
from rnnguard.lint.core.machine import Call, Exit, Machine
from rnnguard.lint.core.objects import Items, Obj, Unknown
from rnnguard.lint.interpreter import attributes, calls, containers, expressions, operators, statements

# Importing these fills the table of library functions.
from rnnguard.lint.libraries import builtins, distributions, einops, stdlib, tables, torch_functions, torchtext  # noqa: F401
from rnnguard.lint.project.sites import Node


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> Obj:
        self.steps_left -= 1  # the next statement or call checks the budget
        handler = expressions.HANDLERS.get(type(node))
        result = handler(self, node) if handler else Unknown()
        if self.choices.made:
            result = self.choices.applied(node, result)
        if self.project.axes_log and not isinstance(node, ast.Name):
            self.project.axes_log.note(self.site(node), result)
        return result

    def execute(self, block: list[ast.stmt]) -> Exit | None:
        for statement in block:
            self.step()
            if ending := statements.execute(self, statement):
                return ending
        return None

    def call(self, function: Obj, call: Call) -> Obj:
        self.step()
        return calls.call(self, function, call)

    def attribute(self, owner: Obj, name: str, node: Node) -> Obj:
        return attributes.read(self, owner, name, node)

    def set_attribute(self, owner: Obj, name: Obj, value: Obj, node: Node) -> None:
        attributes.write(self, owner, name, value, node)

    def binary(self, op: ast.operator, left: Obj, right: Obj, node: Node) -> Obj:
        return operators.binary(self, op, left, right, node)

    def length(self, obj: Obj, node: Node) -> Size:
        return containers.length(self, obj, node)

    def item(self, container: Obj, index: Obj, node: Node) -> Obj:
        return containers.item(self, container, index, node)

    def iterate(self, iterable: Obj, node: Node) -> Items:
        items = containers.iterate(self, iterable, node)
        self.step(len(items.items))
        return items

    def assign(self, target: ast.expr, value: Obj) -> None:
        statements.assign(self, target, value)
