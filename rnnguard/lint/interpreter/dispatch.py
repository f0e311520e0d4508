"""The abstract interpreter: the machine, joined to the code for each kind of syntax."""

import ast

from rnnguard.lint.core.machine import Call, Exit, Machine, Node
from rnnguard.lint.core.objects import Items, Obj, Unknown
from rnnguard.lint.interpreter import (
    attributes,
    calls,
    containers,
    expressions,
    statements,
)
from rnnguard.lint.libraries import (
    arrays,  # noqa: F401
    builtins,  # noqa: F401
    declarations,  # noqa: F401
    distributions,  # noqa: F401
    einops,  # noqa: F401
    loaders,  # noqa: F401
    losses,  # noqa: F401
    networks,  # noqa: F401
    recurrent,  # noqa: F401
    stdlib,  # noqa: F401
    torch_functions,  # noqa: F401
)


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> Obj:
        self.steps_left -= 1  # the next statement or call checks the budget
        handler = expressions.HANDLERS.get(type(node))
        return handler(self, node) if handler else Unknown()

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

    def item(self, container: Obj, index: Obj, node: Node) -> Obj:
        return containers.item(self, container, index, node)

    def iterate(self, iterable: Obj, node: Node) -> Items:
        items = containers.iterate(self, iterable, node)
        self.step(len(items.items))
        return items

    def assign(self, target: ast.expr, value: Obj) -> None:
        statements.assign(self, target, value)
