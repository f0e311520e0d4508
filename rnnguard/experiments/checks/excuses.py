"""Ways to the answer that may be meant. One is an excuse only if holding it still ends the leak."""

from collections import Counter
from collections.abc import Iterator

from rnnguard.algebra.experiments import Action
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.runners.replay import Step

SUMMARY = "a summary of the whole sequence, as in an autoencoder"
_SUMMING_UP = (Action.INDEX, Action.POOLING, Action.SUM, Action.PRODUCT)


def excuses(step: Step) -> Iterator[tuple[str, list[Slot]]]:
    """Each completes "the answer gets through only by ...", and comes with the values that it is about."""
    found = {
        SUMMARY: list(_summaries(step)),
        "a latent that is drawn at random, as in a variational model": list(_latents(step)),
        "statistics that the model keeps of its batches": list(_statistics(step)),
    }
    return ((reason, slots) for reason, slots in found.items() if slots)


def _summaries(step: Step) -> Iterator[Slot]:
    pieces = _pieces(step)
    picks = Counter(call.first for call in step.calls if call.action is Action.INDEX)
    for call in step.calls:
        if call.action is Action.RECURRENCE:
            yield from (slot for position, slot in call.results.items() if position)
        elif call.name == "multi_head_attention_forward" and call.inputs[1] is not call.first:
            yield from call.outputs  # of another sequence's memory
        elif call.action in _SUMMING_UP and call in step.before_weights and not _picks_rows(call):
            is_one_of_many = call.action is Action.INDEX and picks[call.first] > 1
            fewer_axes = (slot for slot in call.outputs if _rank(slot) < 3 <= max(map(_rank, call.inputs)))
            yield from () if is_one_of_many else (slot for slot in fewer_axes if slot not in pieces)


def _pieces(step: Step) -> set[Slot]:
    """What is put together again without meeting a weight, as the steps of a loop are."""
    pieces: set[Slot] = set()
    for call in reversed(step.calls):
        if call.name in ("stack", "setitem") or (not call.has_weights and not pieces.isdisjoint(call.outputs)):
            pieces.update(call.inputs)
    return pieces


def _picks_rows(call: RecordedCall) -> bool:
    """As `out[mask]` does: a row for each step that counts."""
    masks = (each.constant for each in call.inputs if each.constant is not None)
    return call.action is Action.INDEX and any(not mask.is_floating_point() and mask.dim() > 1 for mask in masks)


def _rank(slot: Slot) -> int:
    return sum(size > 1 for size in slot.shape)


def _latents(step: Step) -> Iterator[Slot]:
    """A mean, plus noise whose scale the model has chosen."""
    scaled, data = set[Slot](), {slot for call in step.calls if call.has_weights for slot in call.inputs}
    for call in step.calls:
        has_noise = any(slot.is_drawn and slot not in data for slot in call.inputs)
        is_scaling = has_noise and any(slot in step.of_data for slot in call.inputs)
        if (is_scaling and call.name == "addcmul") or not scaled.isdisjoint(call.inputs):
            yield from call.outputs
        elif is_scaling and call.name == "mul":
            scaled.update(call.outputs)


def _statistics(step: Step) -> Iterator[Slot]:
    """Written without gradients in a training step, to a tensor that outlives it."""
    is_training = any(call.has_gradients for call in step.calls)
    for call in step.calls if is_training else ():
        if not call.has_gradients:
            yield from (after for before, after in call.writes.items() if before.source and before.source() is not None)
