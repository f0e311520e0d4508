"""Samples stay apart: no prediction may depend on two of them through attention or a recurrence.

Mixup, contrastive losses and statistics of the batch mix samples on purpose, so nothing else is blamed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.evidence.claims import Claim, Kind, Role, Strength
from rnnguard.algebra.experiments import Action, SamplesMet
from rnnguard.algebra.patterns.attention import WrittenAttention
from rnnguard.algebra.values import Value
from rnnguard.experiments import drawing
from rnnguard.experiments.blame import Trail, survey, trail
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.feeds import Feed, noise_at
from rnnguard.experiments.movement import noticeable
from rnnguard.experiments.places import culprit
from rnnguard.experiments.recording.slots import Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, Step

_LEAST_SAMPLES = 3


@dataclass(frozen=True)
class _Batch:
    size: int
    steps: int
    claim: Claim
    change: Callable[[int], Change]  # of one sample


def check_samples(replayer: Replayer, feeds: list[Feed]) -> Conclusion | None:
    batch = next(_batches(replayer.step, feeds), None)
    if batch is None:
        return None
    changes = [batch.change(batch.size - 2), batch.change(batch.size - 1)]
    reached: list[Tensor] = []

    def measure(replayer: Replayer) -> Tensor:
        first, second = map(replayer.movement, changes)
        reached[:] = noticeable(first, second), noticeable(second, first)
        return reached[0] & reached[1]

    if not (shared := replayer.confirmed(measure)).any():
        return Conclusion("samples", "held") if replayer.has_reacted else Conclusion.unreacting("samples")
    is_shared = survey(replayer.step, changes, lambda _, moved: bool((moved[0] & moved[1]).any()))
    way = trail(replayer.step, (score.prediction for score in replayer.scores), lambda slot: is_shared.get(slot, False))
    call = way.culprit if way else replayer.scores[0].call
    # A state goes one way, so one sample reaches all that its neighbour does, and more. Statistics go both ways.
    is_loop = (
        way and bool((reached[0] & ~shared).any()) != bool((reached[1] & ~shared).any()) and _recurs(way, replayer.step)
    )
    if not way or not (is_loop or _attends(way, replayer.step, batch)):
        return Conclusion("samples", "broken", f"it may be meant: they meet in `{call.name}` at {call.site}")
    counts = int(shared.sum()), int(replayer.scored.sum())
    outcome = SamplesMet(call.site, culprit(call), *counts, bool(is_loop), batch.claim.explain())
    outcome.draw = drawing.of_samples(replayer, batch.change, batch.size)
    return Conclusion.of("samples", outcome)


def _recurs(way: Trail, step: Step) -> bool:
    """Whether the call that joins the samples gets its own earlier result, through a weight, as a state does."""
    joining, states = way.culprit, set[Slot]()
    for call in step.calls[: step.calls.index(joining)]:
        if (call.site, call.function) == (joining.site, joining.function) or not states.isdisjoint(call.inputs):
            states.update(call.outputs)
    is_stepping = any(call.has_weights and len(call.outputs[0].shape) == 2 for call in way.calls)
    return joining.action is not Action.CELL and is_stepping and not states.isdisjoint(joining.inputs)


def _attends(way: Trail, step: Step, batch: _Batch) -> bool:
    """Scores between samples, for each step, that go on to weigh values. Between whole samples they are meant."""
    call, attention = way.culprit, WrittenAttention(step.makers_of)
    if call.action is Action.ATTENTION:
        return all(size > 1 for size in call.first.shape[:-1]) and len(call.first.shape) > 2
    softmax = next((each for each in way.calls if each.action is Action.SOFTMAX), None)
    if softmax is None or softmax.first.shape.numel() % (batch.size**2 * batch.steps):
        return False
    is_weighing = any(softmax in attention.softmaxes_weighed_by(each) for each in way.calls)
    return is_weighing and attention.scores_for(call, softmax)


def _batches(step: Step, feeds: list[Feed]) -> Iterator[_Batch]:
    for feed in feeds:
        if found := _batch_axis(feed.value):
            yield _of_feed(feed, *found)
    views: dict[Value, set[Slot]] = {}
    for call in step.calls:
        for slot in call.inputs:
            if slot.whole and slot.whole.value and slot.constant is not None and slot.constant.is_floating_point():
                views.setdefault(slot.whole.value, set()).add(slot)
    for whole, slots in views.items():
        if len(slots) > 1 and whole.rank == 3 and (found := _batch_axis(whole)):
            yield _of_views(whole, list(slots), *found)


def _batch_axis(value: Value | None) -> tuple[int, Claim] | None:
    """Only where the samples are known to be unrelated: the players of one game, or a set, are meant to meet."""
    for at, dim in enumerate((value and value.layout) or ()):
        claim = dim[0].evidence(Role.BATCH, Strength.USAGE) if len(dim) == 1 else None
        is_sure = claim and (claim.strength >= Strength.STRUCTURE or claim.kind is Kind.COUNTED)
        if claim and is_sure and claim.kind is not Kind.PADDING and _size(dim[0].size) >= _LEAST_SAMPLES:
            return at, claim
    return None


def _size(size: object) -> int:
    return size if isinstance(size, int) else 0


def _one_sample(shape: tuple[int, ...], axis: int, sample: int) -> Tensor:
    mask = torch.zeros(shape, dtype=torch.bool)
    mask.select(axis, sample).fill_(True)
    return mask


def _of_feed(feed: Feed, axis: int, claim: Claim) -> _Batch:
    shape = feed.data.shape
    return _Batch(
        shape[axis],
        shape[0 if axis else 1],
        claim,
        lambda sample: feed.change_at(_one_sample(shape, axis, sample)),
    )


def _of_views(whole: Value, slots: list[Slot], axis: int, claim: Claim) -> _Batch:
    """A loop that is written by hand gives the weights one view of the batch after another."""
    shape = tuple(map(_size, whole.shape))

    def change(sample: int) -> Change:
        mask = _one_sample(shape, axis, sample)
        views = ((slot, slot.whole) for slot in slots if slot.whole)
        return {slot: noise_at(mask.as_strided(slot.shape, view.stride, view.offset)) for slot, view in views}

    return _Batch(shape[axis], shape[0 if axis else 1], claim, change)
