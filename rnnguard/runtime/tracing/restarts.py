"""What shows, besides the marks, that a loop starts each turn from the same state."""

import weakref
from typing import Any

from torch import Tensor

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.marks import Drawn, Pass
from rnnguard.algebra.patterns.restarts import link_of
from rnnguard.algebra.site import Site
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import LayerRecord
from rnnguard.runtime.tracing import samples

MAX_CLOSER_LOOKS = 16  # for each layer


def note_state(record: LayerRecord, states: list[Tensor]) -> None:
    """A tensor that is the state twice in a row is worth following turn by turn."""
    if states and record.last_state and record.last_state() is states[0] and session.loops.has_repeated:
        _follow_next_turns(record)
    record.last_state = weakref.ref(states[0]) if states else None


def read_state(record: LayerRecord, call: LayerCall, given: list[Tensor], returned: list[Tensor]) -> None:
    """Only where the marks say that it does not come from the call before, so a correct loop never waits for this."""
    if given and returned and link_of(call):
        numbers = samples.numbers_of(given[0], call.site)
        is_settled = numbers is None or numbers == samples.numbers_of(returned[-len(given)], call.site)
        call.state_numbers = None if is_settled else numbers
        _follow_next_turns(record)


def _follow_next_turns(record: LayerRecord) -> None:
    if record.closer_looks < MAX_CLOSER_LOOKS:
        record.closer_looks += 1
        session.forget_loops()


def note_number(tensor: Any, number: int) -> None:
    """As by `scores.argmax().item()`, which takes a token out of torch's sight."""
    value = session.table.known(tensor)
    for source in value.all(Pass)[-1:] if value else ():
        if source.history.last_step and len(session.loops.numbers_read) < 2:
            session.loops.numbers_read[number] = source


def note_lookup(ids: Tensor, result: Tensor, site: Site) -> None:
    """If one number was read, and that is now looked up, the loop feeds its choice back."""
    (number, source), *others = session.loops.numbers_read.items()
    session.loops.numbers_read.clear()
    if not others and ids.numel() == 1 and samples.numbers_of(ids, site) == (number, number):
        session.table.label(result, session.table.value_of(result).marked(Drawn(site, source.serial)))
