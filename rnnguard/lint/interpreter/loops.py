"""Loops. A short one is unrolled; a long one runs its first two turns, and then a turn that stands for the rest."""

import ast
from collections.abc import Callable

from rnnguard.algebra.sizes import Size, add, multiply, subtract
from rnnguard.lint.core.branches import either, either_block
from rnnguard.lint.core.machine import Changes, Exit, Machine, Moment
from rnnguard.lint.core.merging import merge
from rnnguard.lint.core.objects import MISSING, Contents, Items, Obj, Scope, Unknown, length_of, shortened, truth
from rnnguard.lint.core.symbols import new_symbol

Body = Callable[[Obj], Exit | None]
_Growth = dict[tuple[int, object], Size]


def repeat(machine: Machine, items: Items, body: Body) -> Exit | None:
    """Run `body` for the items. Gives the exit that ended the loop, if one did."""
    start, exits = machine.now(), machine.frame.doubtful_exits
    contents = items.contents
    growths: list[_Growth] = []
    ending = None
    activity, last = machine.activity, len(contents.items) - 1
    # Where no tensor is at work, one unknown sample stands for all; and in a doubtful branch, the last does.
    may_skip = contents.length is not None and all(isinstance(each, Unknown) for each in contents.items)
    for turn, item in enumerate(contents.items):
        if turn and (
            (may_skip and machine.activity == activity) or (machine.doubt and contents.length and turn < last)
        ):
            continue
        machine.step()
        before = machine.now()
        ending = _turn(machine, body, item, is_last=contents.length is not None and 0 < turn == last)
        if ending not in (None, Exit.CONTINUE):
            break
        ending = None
        if contents.length is not None:
            changes = machine.changes_since(before)
            growths.append(_growth(changes))
            if turn or not last or (may_skip and machine.activity == activity):
                _generalise(machine, changes)
    cut_short = machine.frame.doubtful_exits != exits
    if cut_short or contents.length is not None:
        _count(machine, start, growths, None if cut_short or ending else contents.length)
    return ending


def _turn(machine: Machine, body: Body, item: Obj, is_last: bool) -> Exit | None:
    frame = machine.frame
    outer, doubt, returned = frame.in_last_turn, machine.doubt, len(frame.returns)
    frame.in_last_turn = is_last
    ending = body(item)
    frame.in_last_turn = outer
    if not any(value is not None for value in frame.returns[returned:]):
        machine.doubt = doubt
    return ending


def _generalise(machine: Machine, changes: Changes) -> None:
    for table, key, before, after in changes.values():
        if before is not MISSING and after is not MISSING:
            machine.store(table, key, merge(before, after, looping=True))


def _growth(changes: Changes) -> _Growth:
    lists = {place: change for place, change in changes.items() if isinstance(change[3], Contents)}
    return {place: subtract(length_of(after), length_of(before)) for place, (_, _, before, after) in lists.items()}


def _count(machine: Machine, start: Moment, growths: list[_Growth], turns: Size) -> None:
    """A list that grew alike in each turn has a known length."""
    for place, (table, key, before, after) in machine.changes_since(start).items():
        if isinstance(after, Contents) and (steps := {growth.get(place, 0) for growth in growths}) != {0}:
            length = add(length_of(before), multiply(steps.pop(), turns)) if len(steps) == 1 else None
            machine.store(table, key, shortened(after.items, new_symbol() if length is None else length))


def _finish(machine: Machine, node: ast.For | ast.While, ending: Exit | None, exits: int) -> Exit | None:
    if ending is Exit.BREAK:
        return None
    if ending or not node.orelse:
        return ending
    if machine.frame.doubtful_exits != exits:
        return either_block(machine, lambda: machine.execute(node.orelse), lambda: None)
    return machine.execute(node.orelse)


def run_for(machine: Machine, node: ast.For) -> Exit | None:
    def body(item: Obj) -> Exit | None:
        machine.assign(node.target, item)
        return machine.execute(node.body)

    items, exits = machine.iterate(machine.evaluate(node.iter), node.iter), machine.frame.doubtful_exits
    return _finish(machine, node, repeat(machine, items, body), exits)


def run_while(machine: Machine, node: ast.While) -> Exit | None:
    def body(_: Obj) -> Exit | None:
        return Exit.BREAK if truth(machine.evaluate(node.test)) is False else machine.execute(node.body)

    if truth(machine.evaluate(node.test)) is False:
        return machine.execute(node.orelse)
    ending = repeat(machine, Items([None] * 3, new_symbol()), body)
    return _finish(machine, node, ending, -1)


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
