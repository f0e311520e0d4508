"""Samples stay apart: no prediction may depend on two of them through attention or a recurrence.

Mixup, contrastive losses and statistics of the batch mix samples on purpose, so nothing else is blamed.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.evidence.claims import Claim, Kind, Role, Strength
from rnnguard.algebra.experiments import Action, SamplesMet
from rnnguard.algebra.values import Value
from rnnguard.runtime.experiments.blame import SCORES_TO_SOFTMAX, Trail, survey, trail
from rnnguard.runtime.experiments.feeds import Feed, noise_at
from rnnguard.runtime.experiments.places import culprit
from rnnguard.runtime.experiments.replay import Change, Step
from rnnguard.runtime.experiments.scores import Bench, noticeable
from rnnguard.runtime.experiments.tape import Slot

_LEAST_SAMPLES = 3


@dataclass(frozen=True)
class _Batch:
    size: int
    steps: int
    claim: Claim
    change: Callable[[int], Change]  # of one sample


def samples_met(bench: Bench, feeds: list[Feed]) -> SamplesMet | None:
    batch = next(_batches(bench.step, feeds), None)
    if batch is None:
        return None
    repeats = Counter((call.site, call.function) for call in bench.step.calls)
    # A loop over the batch axis makes a call once for each sample; the first may have nothing to record.
    loops = {place for place, times in repeats.items() if {times % batch.size, (times + 1) % batch.size} & {0}}
    if not loops and not any(call.action in (Action.ATTENTION, Action.SOFTMAX) for call in bench.step.calls):
        return None
    changes = [batch.change(batch.size - 2), batch.change(batch.size - 1)]
    first, second = map(bench.movement, changes)
    shared = noticeable(first, second) & noticeable(second, first)
    if not shared.any():
        return None
    is_shared = survey(bench.step, changes, lambda _, moved: bool((moved[0] & moved[1]).any()))
    way = trail(bench.step, (score.prediction for score in bench.scores), lambda slot: is_shared.get(slot, False))
    if way is None:
        return None
    call = way.culprit
    # A state goes one way, so one sample reaches all that its neighbour does, and more. Statistics go both ways.
    is_one_way = bool((noticeable(first, second) & ~shared).any()) != bool((noticeable(second, first) & ~shared).any())
    is_loop = is_one_way and (call.site, call.function) in loops and _recurs(way)
    if not is_loop and not _attends(way, bench.step, batch):
        return None
    counts = int(shared.sum()), int(bench.scored.sum())
    return SamplesMet(call.site, culprit(call), *counts, is_loop, batch.claim.explain())


def _recurs(way: Trail) -> bool:
    """Whether what the samples made together goes through a weight inside the loop, as a state does."""
    stepping = [call for call in way.calls if call.action is Action.CELL or call.has_weights]
    return way.culprit.action is not Action.CELL and any(len(call.outputs[0].shape) == 2 for call in stepping)


def _attends(way: Trail, step: Step, batch: _Batch) -> bool:
    """Scores between samples, for each step, that go on to weigh values. Between whole samples they are meant."""
    call = way.culprit
    if call.action is Action.ATTENTION:
        return all(size > 1 for size in call.first.shape[:-1]) and len(call.first.shape) > 2
    softmax = next((each for each in way.calls if each.action is Action.SOFTMAX), None)
    if (
        call.action is not Action.PRODUCT
        or softmax is None
        or softmax.first.shape.numel() % (batch.size**2 * batch.steps)
    ):
        return False
    weighing = (each for each in way.calls if each.action is Action.PRODUCT)
    is_near = call in step.sources(softmax, SCORES_TO_SOFTMAX)
    return is_near and any(softmax in step.sources(each, SCORES_TO_SOFTMAX) for each in weighing)


def _batches(step: Step, feeds: list[Feed]) -> Iterator[_Batch]:
    for feed in feeds:
        if found := _batch_axis(feed.value):
            yield _of_feed(feed, *found)
    views: dict[Value, set[Slot]] = {}
    for call in step.calls:
        for slot in call.inputs:
            if slot.whole and slot.constant is not None and slot.constant.is_floating_point():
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
        lambda sample: {feed.slot: noise_at(_one_sample(shape, axis, sample))},
    )


def _of_views(whole: Value, slots: list[Slot], axis: int, claim: Claim) -> _Batch:
    """A loop that is written by hand gives the weights one view of the batch after another."""
    shape = tuple(map(_size, whole.shape))

    def change(sample: int) -> Change:
        mask = _one_sample(shape, axis, sample)
        views = ((slot, slot.whole) for slot in slots if slot.whole)
        return {slot: noise_at(mask.as_strided(slot.shape, view.stride, view.offset)) for slot, view in views}

    return _Batch(shape[axis], shape[0 if axis else 1], claim, change)
