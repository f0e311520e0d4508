"""The abstract interpreter: the machine, joined to the code for each kind of syntax."""

import ast

from rnnguard.lint.core.machine import Exit, Machine
from rnnguard.lint.core.objects import Items, Obj
from rnnguard.lint.interpreter import attributes, calls, containers, expressions, operators, statements

# Importing these fills the table of library functions.
from rnnguard.lint.libraries import builtins, distributions, einops, stdlib, tables, torch_functions, torchtext  # noqa: F401
from rnnguard.lint.project.sites import Node


class Interpreter(Machine):
    call = calls.call
    attribute = attributes.read
    set_attribute = attributes.write
    binary = operators.binary
    length = containers.length
    item = containers.item
    assign = statements.assign

    def evaluate(self, node: ast.expr) -> Obj:
        self.steps_left -= 1  # the next statement or call checks the budget
        return expressions.HANDLERS[type(node)](self, node)

    def execute(self, block: list[ast.stmt]) -> Exit | None:
        for statement in block:
            self.step()
            if (handler := statements.HANDLERS.get(type(statement))) and (ending := handler(self, statement)):
                return ending
        return None

    def iterate(self, iterable: Obj, node: Node) -> Items:
        items = containers.iterate(self, iterable, node)
        self.step(len(items.items))
        return items


class InstrumentedInterpreter(Interpreter):
    """For a run with other settings, or one that notes the axes. It is slower."""

    def evaluate(self, node: ast.expr) -> Obj:
        result = super().evaluate(node)
        if self.choices.made:
            result = self.choices.applied(node, result)
        if self.project.axes_log and not isinstance(node, ast.Name):
            self.project.axes_log.note(self.site(node), result, replaces=not self.is_for_written_layers)
        if self.project.variables:
            self.project.variables.note(self.frame.unit, node, result)
        return result
