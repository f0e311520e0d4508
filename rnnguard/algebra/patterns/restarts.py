"""A loop that steps a layer along a sequence, and gives it the same state at each turn.

Several calls from one state are also how candidates are scored and beams are extended. Those calls stand side by side.
In a loop along time, each one follows on from the last: its input is made from that one's output, or is the next step.
"""

import ast

from rnnguard.algebra.axes import Axis, holds
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.history import Link, Restart, Step
from rnnguard.algebra.marks import Drawn, Pass, Pick
from rnnguard.algebra.sizes import Formula, subtract
from rnnguard.algebra.values import Value, values_in

_STEP_NAMES = {"t", "step", "time", "timestep", "time_step", "ts"}


def link_of(call: LayerCall) -> tuple[Link, Axis | None] | None:
    """How a call follows on from the last, if its input does and its state does not; and the axis that it walks."""
    last, input = call.history.last_step, call.padded
    if not last or not input or not call.is_step_from_a_state:
        return None
    if any(_comes_from(part, call, last) for part in values_in(call.state)):
        return None
    if _comes_from(input, call, last):
        return Link.FED_BACK, None
    for pick in reversed(input.all(Pick)):
        if _is_next(pick, last) and not holds([call.time_and_batch[1]], pick.axis):
            return Link.NEXT_STEP if is_step(pick) else Link.NEXT_ENTRY, pick.axis
    return (Link.DRAWN, None) if any(each.source == last.serial for each in input.all(Drawn)) else None


def _comes_from(value: Value, call: LayerCall, last: Step) -> bool:
    return any(each.layer.identity == call.layer.identity and each.serial >= last.serial for each in value.all(Pass))


def _is_next(pick: Pick, last: Step) -> bool:
    gaps = (subtract(pick.index, index) for axis, index in last.picks if axis.track is pick.axis.track)
    return any(gap in (1, -1) or isinstance(gap, Formula) for gap in gaps)


def is_step(pick: Pick) -> bool:
    """Whether the entry is one of time, by the axis or by the name of the index."""
    if pick.axis.role:
        return pick.axis.role is Role.TIME
    node = pick.site.node
    names = ast.walk(node.slice) if isinstance(node, ast.Subscript) else ()
    return any(isinstance(each, ast.Name) and each.id in _STEP_NAMES for each in names)


def note_restart(call: LayerCall) -> None:
    """Before the call is judged."""
    before, found = call.history.restart, link_of(call) if call.state_numbers is not None else None
    turns = before.turns + 1 if before and before.state_numbers == call.state_numbers else 1
    call.history.restart = Restart(call.site, call.state_numbers, turns, *found) if found else None


def note_step(call: LayerCall, this: Pass) -> None:
    picks = tuple((each.axis, each.index) for each in this.input.all(Pick))
    call.history.last_step = Step(this.serial, picks) if call.is_step_from_a_state else None
