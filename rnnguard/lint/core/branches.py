"""Running both arms of a branch whose condition is unknown."""

from collections.abc import Callable

from rnnguard.lint.core.machine import Changes, Exit, Machine
from rnnguard.lint.core.merging import merge
from rnnguard.lint.core.objects import Obj

Arm = Callable[[], Obj]


def either(machine: Machine, *arms: Arm) -> list[Obj]:
    """Each arm's result. Afterwards, variables hold what the arms agree on."""
    start, doubt = machine.now(), machine.doubt
    results: list[Obj] = []
    outcomes: list[Changes] = []
    for arm in arms:
        machine.doubt = doubt + 1
        results.append(arm())
        outcomes.append(machine.changes_since(start))
        machine.undo(start)
    machine.doubt = doubt
    local = machine.frame.scope.names
    for place, (table, key, before, _) in {k: v for changes in outcomes for k, v in changes.items()}.items():
        values = [
            changes[place][3] if place in changes else before
            for result, changes in zip(results, outcomes, strict=True)
            if result is not Exit.RAISE and not (result is Exit.RETURN and table is local)
        ]
        if values:
            machine.store(table, key, merge(values[0], values[-1]))
    return results


def either_block(machine: Machine, first: Arm, second: Arm) -> Exit | None:
    returned = len(machine.frame.returns)
    exits = [each for each in either(machine, first, second) if each is not Exit.RAISE]
    if len(set(exits)) <= 1:
        return exits[0] if exits else Exit.RAISE
    machine.frame.doubtful_exits += Exit.BREAK in exits or Exit.RETURN in exits
    if any(value is not None for value in machine.frame.returns[returned:]):
        machine.doubt += 1  # the rest of the function is the other arm
    elif machine.frame.in_last_turn:
        machine.doubt += 1  # this may be how the loop passes over its short last batch
    return None if None in exits else Exit.CONTINUE if Exit.CONTINUE in exits else Exit.BREAK
