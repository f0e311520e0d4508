"""`for`, `while` and comprehensions."""

import ast
from collections.abc import Callable

from rnnguard.lint.core.branches import either, either_block
from rnnguard.lint.core.machine import Exit, Machine
from rnnguard.lint.core.objects import Items, Obj, Scope, truth
from rnnguard.lint.core.repeating import repeat
from rnnguard.lint.core.symbols import new_symbol


def _finish(machine: Machine, node: ast.For | ast.While, ending: Exit | None, may_have_left: bool) -> Exit | None:
    if ending is Exit.BREAK:
        return None
    if ending or not node.orelse:
        return ending
    if may_have_left:
        return either_block(machine, lambda: machine.execute(node.orelse), lambda: None)
    return machine.execute(node.orelse)


def run_for(machine: Machine, node: ast.For) -> Exit | None:
    def body(item: Obj) -> Exit | None:
        machine.assign(node.target, item)
        return machine.execute(node.body)

    items, exits = machine.iterate(machine.evaluate(node.iter), node.iter), machine.frame.possible_exits
    ending = repeat(machine, items, body)
    return _finish(machine, node, ending, machine.frame.possible_exits != exits)


def run_while(machine: Machine, node: ast.While) -> Exit | None:
    def body(_: Obj) -> Exit | None:
        return Exit.BREAK if truth(machine.evaluate(node.test)) is False else machine.execute(node.body)

    if truth(machine.evaluate(node.test)) is False:
        return machine.execute(node.orelse)
    ending = repeat(machine, Items([None] * 3, new_symbol()), body)
    return _finish(machine, node, ending, may_have_left=True)


def comprehend(machine: Machine, clauses: list[ast.comprehension], produce: Callable[[], None]) -> None:
    def run(rest: list[ast.comprehension]) -> None:
        if not rest:
            return produce()

        def body(item: Obj) -> None:
            machine.assign(rest[0].target, item)
            tests = [truth(machine.evaluate(test)) for test in rest[0].ifs]
            if None in tests and False not in tests:
                either(machine, lambda: run(rest[1:]), lambda: None)
            elif False not in tests:
                run(rest[1:])

        repeat(machine, machine.iterate(machine.evaluate(rest[0].iter), rest[0].iter), body)

    frame = machine.frame
    outer, frame.scope = frame.scope, Scope(frame.scope)
    try:
        run(clauses)
    finally:
        frame.scope = outer
