"""Before generation is blamed for a difference: whether the whole pass really says what it should have given."""

from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.experiments.recording.calls import named_arguments
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot, Unrepeatable
from rnnguard.experiments.runners.replay import Widening
from rnnguard.experiments.stepwise.agreement import are_among, distances
from rnnguard.experiments.stepwise.flow import Flow
from rnnguard.experiments.stepwise.whole_pass import Histories, WholePass, with_other_end

_UNMOVED = 1e-6  # of a vector's length, in single precision too
_ROUNDING = {"round", "floor", "ceil", "trunc", "sign", "topk", "kthvalue"}
_MASKED = -1e4  # or less, in a mask that is added


def require_same_weights(whole: WholePass, generation: Flow) -> None:
    """A matrix that generation lacks may have been merged into another. A norm or a bias can only be forgotten."""
    added = generation.weights - whole.flow.weights
    # A frozen vector may be what a table was made from, which the whole pass found ready.
    if any(id(slot.original) in added and not _is_frozen_vector(slot) for slot in generation.step.weights):
        raise Skip("generation uses weights that the whole-sequence pass did not")
    lacked = whole.flow.weights - generation.weights
    for slot in whole.flow.step.weights:
        if len(slot.shape) > 1 and (slot.original is None or id(slot.original) in lacked):
            raise Skip("the whole-sequence pass uses weights that generation does not, as after merging them")


def _is_frozen_vector(slot: Slot) -> bool:
    return len(slot.shape) == 1 and slot.original is not None and not slot.original.requires_grad


def require_same_precision(whole: WholePass, generation: Flow) -> None:
    if _ways_to_round(generation) - _ways_to_round(whole.flow):
        raise Skip("only generation rounds, selects or overwrites its values, as a quantised cache does")


def _ways_to_round(flow: Flow) -> set[str]:
    slots = flow.step.last_use
    kinds = {
        "cast": any(slot.unrepeatable is Unrepeatable.ROUNDED for slot in slots),
        "eight bits": any(slot.dtype.itemsize == 1 and slot.dtype.is_floating_point for slot in slots),
        "comparison": any(slot.comparison for slot in slots),
        "a fixed number": any(map(_sets_a_number, flow.step.calls)),
    }
    return {*filter(kinds.get, kinds), *(call.name for call in flow.step.calls if call.name in _ROUNDING)}


def _sets_a_number(call: RecordedCall) -> bool:
    """As where one unit is held still in order to steer. Zeros and masks are part of any cache."""
    return call.name == "setitem" and type(number := call.args[-1]) in (int, float) and number != 0 and number > _MASKED


def has_new_table(call: RecordedCall, whole: WholePass) -> bool:
    """A wrong position takes another row of the same table. Positions that are rescaled make other numbers."""
    theirs = [(each, slot) for each, slot in _constants(whole.flow) if not _is_plain(slot)]
    tables = (slot for slot in call.inputs if slot.constant is not None and not slot.is_weight and not _is_plain(slot))
    return call.action is Action.OTHER and not all(_is_from(slot, theirs) for slot in tables)


def require_explained_constants(whole: WholePass, generation: Flow) -> None:
    """Whatever else either pass is given could make the difference."""
    data = {slot for stream in whole.streams for part in stream.parts for slot in (part.slot, _ids(part.call))}
    theirs = [(call, slot) for call, slot in _constants(whole.flow) if slot not in data]
    for call, slot in theirs:
        if (slot.unrepeatable is not None and slot not in whole.flow.step.makers) or slot.is_cut:
            kind = (
                "drawn at random"
                if slot.unrepeatable is Unrepeatable.DRAWN
                else "computed by code that cannot be replayed"
            )
            raise Skip(f"in the whole-sequence pass, `{call.name}` at {call.site} is given something {kind}")
    varied = [(call, slot) for call, slot in theirs if not _is_plain(slot)]
    places = {(call.site, call.function) for call, _ in varied}
    fed = {each.slot for each in whole.streams_for(generation.inputs)}
    buffers = {id(slot.original) for _, slot in theirs} - {id(None)}
    for call, slot in _constants(generation):
        if call.name == "batch_norm" and named_arguments(call.function, call.args, call.kwargs).get("training"):
            raise Skip(f"the batch norm at {call.site} is not in `eval()`")
        if slot in fed or call.action is Action.LOOKUP or id(slot.original) in buffers:
            continue
        is_known = _is_plain(slot) or (call.site, call.function) in places or _is_from(slot, varied)
        if not is_known or slot.unrepeatable is Unrepeatable.DRAWN or slot.is_cut:
            raise Skip(
                f"in generation, `{call.name}` at {call.site} is given numbers that the whole-sequence pass has not"
            )


def _ids(call: RecordedCall) -> Slot | None:
    return call.first if call.action is Action.LOOKUP else None


def _constants(flow: Flow) -> list[tuple[RecordedCall, Slot]]:
    calls = flow.step.calls
    return [(call, slot) for call in calls for slot in call.inputs if slot.constant is not None and not slot.is_weight]


def _is_plain(slot: Slot) -> bool:
    """Indexes, positions, masks, zeros and single numbers."""
    numbers = slot.constant
    if numbers is None or numbers.numel() <= 1 or not (numbers.is_floating_point() or numbers.is_complex()):
        return True
    return not numbers.is_complex() and bool(((numbers == numbers.round()) | (numbers <= _MASKED)).all())


def _is_from(slot: Slot, others: list[tuple[RecordedCall, Slot]]) -> bool:
    """As a row of a table of positions is."""
    tables = (other.constant for _, other in others if other.constant is not None)
    return slot.constant is not None and any(are_among(slot.constant, table, _UNMOVED) for table in tables)


def require_one_answer(whole: WholePass, histories: Histories, wider: Widening, tolerance: float) -> None:
    """Some prediction must follow on the whole history and nothing after it, and be the same in most rows."""
    predictions = whole.predictions(histories, wider)
    is_due = distances(predictions, whole.predictions(histories, wider, other_future=True)) <= _UNMOVED
    for stream, history in histories.items():
        if history[-1].any():
            others = whole.predictions(histories | {stream: with_other_end(history)}, wider)
            is_due &= distances(predictions, others) > _UNMOVED
    if whole.has_prefix:
        raise Skip("the first prediction of the whole-sequence pass reads several steps, as in a prefix")
    if not is_due.any():
        raise Skip("the whole-sequence pass has no prediction for just these steps, as where its source is longer")
    if _most_alike(predictions[is_due], tolerance) < 2:
        if max(stream.rows for stream in histories) == 1:
            raise Skip("the whole-sequence pass has one row only")
        raise Skip("the rows of the whole-sequence pass differ in more than their input, as in a state or a mask")


def _most_alike(vectors: Tensor, tolerance: float) -> int:
    counts = (int((distances(vectors, each) <= tolerance).sum()) for each in vectors[:: len(vectors) // 8 + 1])
    most = max(counts)
    return most if 2 * most > len(vectors) else 0
