"""A recurrence that is written out: a loop makes a state from the last one and the next entry of an axis."""

from collections.abc import Iterator
from typing import cast

from rnnguard.algebra.axes import Dim, holds, sole
from rnnguard.algebra.events import LoopStep
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import Attached, Pass, Pick, Reported, Start
from rnnguard.algebra.records import record
from rnnguard.algebra.sizes import subtract
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.specs.uses import LayerUse
from rnnguard.algebra.values import Value
from rnnguard.lint.core.journal import Moment
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import MISSING, exact_items
from rnnguard.lint.project.sites import Node, NodeSite
from rnnguard.lint.tensors import attention

_WRITTEN = "the recurrence that is written out"
_TRANSFORMS = ("linear", "matmul", "mm", "bmm", "addmm", "einsum", "tanh", "sigmoid")


@record
class _Entry(Mark):
    """Made from one entry of an axis. Unlike its `Pick`, this outlasts a `cat` with the state."""

    pick: Pick
    lost_by = Change.UNKNOWN


@record
class _Carried(Mark):
    """What a variable held after a loop's first turn."""

    entries: list[_Entry]
    is_transformed: bool = False  # as a state is, and a running sum or a growing result is not

    @property
    def key(self) -> int:
        return self.serial


States = dict[str, list[_Carried]]  # by variable


def note_entry(machine: Machine, result: Value, node: Node) -> Value:
    if not machine.project.has_written_cell:
        return result
    site = machine.site(node)
    entries = [_Entry(site, each) for each in result.all(Pick) if each.site == site]
    return result.marked(*entries) if entries else result


def note_use(machine: Machine, name: str, call: Call) -> None:
    if machine.project.has_written_cell and (name in _TRANSFORMS or (name == "mul" and len(call.tensors) == 2)):
        for carried in (each for value in call.tensors for each in value.all(_Carried)):
            carried.is_transformed = True


def _changed(machine: Machine, turn: Moment) -> Iterator[tuple[str, Value]]:
    for _, name, _, after in machine.journal.entries_since(turn).values():
        parts = () if after is MISSING else exact_items(after) or (after,)
        yield from ((str(name), each) for each in parts if isinstance(each, Value))


def after_turn(machine: Machine, number: int, turn: Moment, node: Node, states: States) -> None:
    """`states` lasts as long as the loop."""
    if number == 0 and machine.project.has_written_cell:
        states |= _after_first_turn(machine, turn, node)
    elif number == 1 and states:
        _after_second_turn(machine, turn, states)


def _after_first_turn(machine: Machine, turn: Moment, node: Node) -> States:
    """Mark what may be a state."""
    states: States = {}
    for name, value in _changed(machine, turn):
        is_own = not any(each.serial > turn.serial for each in value.all(Pass))  # torch's layers see to their loops
        if is_own and (entries := [each for each in value.all(_Entry) if each.serial > turn.serial]):
            states.setdefault(name, []).append(mark := _Carried(machine.site(node), entries))
            value.marks = value.marked(mark).marks
    return states


def _after_second_turn(machine: Machine, turn: Moment, states: States) -> None:
    """A variable is a state if it was made from itself."""
    found: list[Mark] = []
    for name, value in _changed(machine, turn):
        before = (each for each in states.get(name, ()) if each.is_transformed and each.key in value.marks)
        if pick := next((each for carried in before for each in _next_entries(carried, value)), None):
            found = found or _judged(machine, name, value, pick)
    for _, value in _changed(machine, turn):
        is_made = found and any(mark.key in value.marks for marks in states.values() for mark in marks)
        value.marks = {key: mark for key, mark in value.marks.items() if not isinstance(mark, _Carried)}
        if is_made and isinstance(walk := found[0], Pass):
            value.marks = value.marked(*found).marks
            value.layout = tuple(
                _as_batch(dim) if walk.batch and holds([dim], walk.batch[0]) else dim for dim in value.dims
            )


def _next_entries(carried: _Carried, value: Value) -> Iterator[Pick]:
    for now in (each.pick for each in value.all(_Entry)):
        if now.axis.role not in (Role.FEATURE, Role.LAYERS) and not holds(value.dims, now.axis):
            alike = (each.pick for each in carried.entries if each.pick.axis.track is now.axis.track)
            yield from (now for last in alike if subtract(now.index, last.index) in (1, -1))


def _judged(machine: Machine, name: str, state: Value, pick: Pick) -> list[Mark]:
    beside = [dim for dim in pick.layout[:-1] if pick.axis not in dim]
    batch = beside[0] if beside and sole(beside[0]) else ()
    layer = Layer(pick.site, "RNN", None, None, is_cell=True, callee=name)
    source = Value(pick.layout, {pick.key: pick})
    walk = Pass(pick.site, layer, source, (pick.axis,), batch, Start.CARRIED, History(), pick.site)
    is_faulty = machine.judge(LoopStep(pick.site, walk, state))
    machine.layer_events += 1
    attention.count(machine, LayerUse(_WRITTEN, walk, is_faulty), (), cast(NodeSite, pick.site))
    return [walk, Attached(pick.site, layer), *([Reported(pick.site)] if is_faulty else [])]


def _as_batch(dim: Dim) -> Dim:
    return tuple(axis._replace(used_as=Role.BATCH) for axis in dim)
