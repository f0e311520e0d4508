"""Loops. A short one is unrolled; a long one runs its first two turns, and then a turn that stands for the rest."""

import ast
from collections.abc import Callable

from rnnguard.algebra.sizes import Size, add, multiply, subtract
from rnnguard.lint.core.branches import either, either_block
from rnnguard.lint.core.journal import Moment
from rnnguard.lint.core.machine import MAX_REPEATED_STEPS, Exit, Machine, Shortcut
from rnnguard.lint.core.merging import merge, merge_contents
from rnnguard.lint.core.objects import MISSING, Instance, Items, Obj, Scope, Unknown, shortened, some, truth
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import recurrence

Body = Callable[[Obj], Exit | None]
_Growth = dict[Items, Size]


def _repeat(machine: Machine, node: Node, items: Items, body: Body) -> Exit | None:
    """Run `body` for the items. Gives the exit that ended the loop, if one did."""
    start, exits = machine.journal.now(), machine.frame.possible_exits
    machine.frame.may_be_undone = True
    samples, turns = items.contents
    growths: list[_Growth] = []
    ending = None
    states: recurrence.States = {}
    layer_calls = machine.layer_calls
    activity, steps_left, last = machine.activity, machine.steps_left, len(samples) - 1
    # Where no tensor is at work, one unknown sample stands for all.
    may_skip = turns is not None and all(isinstance(each, Unknown) for each in samples)
    for turn, item in enumerate(samples):
        is_costly = turns is not None and steps_left - machine.steps_left > MAX_REPEATED_STEPS
        last_will_do = machine.is_conditional or (is_costly and machine.layer_calls == layer_calls)
        if turn and may_skip and machine.activity == activity:
            continue
        if turn and last_will_do and turns and turn < last:
            machine.leave_out(node, Shortcut.SECOND_TURN)
            continue
        machine.step()
        before = machine.journal.now()
        ending = _turn(machine, body, item, is_costly, is_last=turns is not None and 0 < turn == last)
        if ending not in (None, Exit.CONTINUE):
            break
        ending = None
        recurrence.after_turn(machine, turn, before, node, states)
        if turns is not None:
            lists = machine.journal.lists_since(before)
            growths.append({each: subtract(new.length, old.length) for each, (old, new) in lists.items()})
            if turn or not last or (may_skip and machine.activity == activity) or machine.will_be_repeated:
                _generalise(machine, before)
            if machine.will_be_repeated:
                break
    cut_short = machine.frame.possible_exits != exits
    if cut_short or turns is not None:
        _count(machine, start, growths, None if cut_short or ending else turns)
    _pass_on_drawing(machine, start, items)
    return ending


def _read_or_skim(machine: Machine, node: ast.For | ast.While, items: Callable[[], Items], body: Body) -> Exit | None:
    """A loop over batches that carries no state shows nothing new when a costly loop around it comes round again."""
    frame = machine.frame
    if machine.model_depth:
        return _repeat(machine, node, items(), body)
    classes = frozenset(each.cls for each in frame.scope.names.values() if isinstance(each, Instance))
    work = frame.path, node, machine.is_conditional, classes
    if frame.in_costly_loop and work in machine.loops_read:
        machine.leave_out(node, Shortcut.REPEATED_LOOP)
        was_skimming, frame.is_skimming = frame.is_skimming, True
        ending = _repeat(machine, node, some(), body)
        frame.is_skimming = was_skimming
        return ending
    model_calls, carried_states = machine.model_calls, machine.carried_states
    ending = _repeat(machine, node, items(), body)
    if machine.model_calls > model_calls and machine.carried_states == carried_states:
        machine.loops_read.add(work)
    return ending


def _pass_on_drawing(machine: Machine, start: Moment, items: Items) -> None:
    """To the lists that got one entry for each item."""
    for grown, (before, after) in machine.journal.lists_since(start).items() if items.drawn_at else ():
        if before.length == 0 and after.length == items.length:
            grown.drawn_at = items.drawn_at


def _turn(machine: Machine, body: Body, item: Obj, is_costly: bool, is_last: bool) -> Exit | None:
    frame = machine.frame
    outer, depth, returned = (frame.in_costly_loop, frame.in_last_turn), machine.conditions.depth, len(frame.returns)
    frame.in_costly_loop, frame.in_last_turn = frame.in_costly_loop or is_costly, is_last
    ending = body(item)
    frame.in_costly_loop, frame.in_last_turn = outer
    if not frame.has_returned_since(returned):
        machine.conditions.leave(depth)
    return ending


def _generalise(machine: Machine, turn: Moment) -> None:
    for table, key, before, after in machine.journal.entries_since(turn).values():
        if before is not after and before is not MISSING and after is not MISSING:
            machine.journal.store(table, key, merge(before, after, looping=True))
    for items, change in machine.journal.lists_since(turn).items():
        machine.journal.refill(items, merge_contents(change.before, change.after, looping=True))


def _count(machine: Machine, start: Moment, growths: list[_Growth], turns: Size) -> None:
    """A list that grew alike in each turn has a known length."""
    for items, (before, after) in machine.journal.lists_since(start).items():
        if (steps := {growth.get(items, 0) for growth in growths}) != {0}:
            length = add(before.length, multiply(steps.pop(), turns)) if len(steps) == 1 else None
            machine.journal.refill(items, shortened(after.items, new_symbol() if length is None else length))


def _finish(machine: Machine, node: ast.For | ast.While, ending: Exit | None) -> Exit | None:
    if ending is None and node.orelse:
        return either_block(machine, node, lambda: machine.execute(node.orelse), lambda: None)
    return None if ending is Exit.BREAK else ending


def run_for(machine: Machine, node: ast.For) -> Exit | None:
    def body(item: Obj) -> Exit | None:
        machine.assign(node.target, item)
        return machine.execute(node.body)

    ending = _read_or_skim(machine, node, lambda: machine.iterate(machine.evaluate(node.iter), node.iter), body)
    return _finish(machine, node, ending)


def run_while(machine: Machine, node: ast.While) -> Exit | None:
    def body(_: Obj) -> Exit | None:
        return Exit.BREAK if truth(machine.evaluate(node.test)) is False else machine.execute(node.body)

    if truth(machine.evaluate(node.test)) is False:
        return machine.execute(node.orelse)
    return _finish(machine, node, _read_or_skim(machine, node, lambda: some(None, None, None), body))


def comprehend(machine: Machine, clauses: list[ast.comprehension], produce: Callable[[], None]) -> None:
    def run(rest: list[ast.comprehension]) -> None:
        if not rest:
            return produce()

        def body(item: Obj) -> None:
            machine.assign(rest[0].target, item)
            tests = [truth(machine.evaluate(test)) for test in rest[0].ifs]
            if None in tests and False not in tests:
                either(machine, rest[0].iter, lambda: run(rest[1:]), lambda: None)
            elif False not in tests:
                run(rest[1:])

        _repeat(machine, rest[0].iter, machine.iterate(machine.evaluate(rest[0].iter), rest[0].iter), body)

    frame = machine.frame
    outer, frame.scope = frame.scope, Scope(frame.scope)
    try:
        run(clauses)
    finally:
        frame.scope = outer
