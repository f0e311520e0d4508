"""When lint knows enough of a call for a rule's silence to mean that the call is right."""

from rnnguard.algebra.events import Event, LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.sizes import all_equal, equal
from rnnguard.algebra.values import Value


def layout_is_shown(event: Event) -> bool:
    if not isinstance(event, LayerCall) or not event.padded or event.layer.batch_first is None:
        return False
    # What only a later use of the result bears out would look the same after a swap.
    taken = zip(event.time_and_batch, (Role.TIME, Role.BATCH), strict=True)
    return any(axis.evidence(role, Strength.NAMES) for dim, role in taken for axis in dim)


def width_fits(event: Event) -> bool:
    if not isinstance(event, LayerCall) or not isinstance(event.input, Value):
        return False
    return layout_is_shown(event) and equal(event.input.shape[-1], event.layer.input_size)


def state_fits(event: Event) -> bool:
    if not isinstance(event, LayerCall) or len(event.state_parts) != len(event.layer.state_widths):
        return False
    rows = () if event.layer.is_cell else (event.layer.state_rows,)
    fits = (all_equal(state.shape, (*rows, event.batch_size, width)) for _, state, width in event.state_parts)
    return layout_is_shown(event) and all(fits)


def logits_are_flat(event: Event) -> bool:
    return isinstance(event, LossCall) and not event.is_supposed and event.input.rank == 2
