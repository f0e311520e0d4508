"""Running both arms of a branch whose condition is unknown."""

from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from rnnguard.lint.core.conditions import Arm, Remark
from rnnguard.lint.core.journal import EntryChanges, ListChanges
from rnnguard.lint.core.machine import Exit, Machine
from rnnguard.lint.core.merging import merge, merge_contents
from rnnguard.lint.core.objects import MISSING, Obj, Unknown
from rnnguard.lint.project.sites import Node

Result = TypeVar("Result")


class _ArmResult(NamedTuple, Generic[Result]):
    result: Result
    entries: EntryChanges
    lists: ListChanges
    remarks: list[Remark]


def either(machine: Machine, node: Node, first: Callable[[], Obj], second: Callable[[], Obj]) -> Obj:
    """What two expressions agree on."""
    one, other = _run(machine, node, first, second)
    return _agreed(machine, node, None, one.result, other.result)


def either_block(
    machine: Machine, node: Node, first: Callable[[], Exit | None], second: Callable[[], Exit | None]
) -> Exit | None:
    frame, returned = machine.frame, len(machine.frame.returns)
    outcomes = _run(machine, node, first, second)
    exits = {each.result for each in outcomes}
    if len(exits) <= 1:
        return exits.pop() if exits else Exit.RAISE
    frame.possible_exits += Exit.BREAK in exits or Exit.RETURN in exits
    # The rest of the function is the other arm. In a last turn, this may be how the loop passes over a short batch.
    if frame.has_returned_since(returned) or frame.in_last_turn:
        going_on = [remark for each in outcomes if each.result is not Exit.RETURN for remark in each.remarks]
        gone = [remark for each in outcomes if each.result is Exit.RETURN for remark in each.remarks]
        machine.conditions.enter(Arm(going_on, gone))
    return None if None in exits else Exit.CONTINUE if Exit.CONTINUE in exits else Exit.BREAK


def _run(machine: Machine, node: Node, *arms: Callable[[], Result]) -> list[_ArmResult[Result]]:
    """The arms that do not raise. Afterwards, variables hold what those agree on."""
    start, machine.frame.may_be_undone = machine.journal.now(), True
    outcomes = []
    for arm in arms:
        with machine.conditions.supposed() as remarks:
            result = arm()
        entries, lists = machine.journal.undo(start)
        if result is not Exit.RAISE:
            outcomes.append(_ArmResult(result, entries, lists, remarks))
    machine.conditions.note_shared(*(each.remarks for each in outcomes))
    _join(machine, node, outcomes)
    return outcomes


def _agreed(machine: Machine, node: Node, name: Hashable, one: Obj, other: Obj) -> Obj:
    """Tensors of different ranks may yet share their rows. Then later use can show which rank it is."""
    result = merge(one, other)
    if one is not other and isinstance(result, Unknown) and result.rows and not result.lineage:
        return machine.unknown_at((machine.frame.path, node, name), node, "", result.marks, result.rows)
    return result


def _join(machine: Machine, node: Node, outcomes: list[_ArmResult[Result]]) -> None:
    local = machine.frame.scope.names
    for place, change in {k: v for each in outcomes for k, v in each.entries.items()}.items():
        arms = [each.entries for each in outcomes if each.result is not Exit.RETURN or change.table is not local]
        held = [entries[place].after if place in entries else change.before for entries in arms]
        # A program that reads what only one arm has set has taken that arm.
        values = [each for each in held if each is not MISSING]
        if held:
            agreed = _agreed(machine, node, change.key, values[0], values[-1]) if values else MISSING
            machine.journal.store(change.table, change.key, agreed)
    for items in {items: None for each in outcomes for items in each.lists}:
        lists = [each.lists for each in outcomes]
        contents = [changed[items].after if items in changed else items.contents for changed in lists]
        machine.journal.refill(items, merge_contents(contents[0], contents[-1]))
