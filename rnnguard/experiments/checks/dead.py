"""Matrices that take part in a step and get a gradient of exactly zero.

The program's own gradients show them, at no cost. Only one that stays so for some steps is followed by a replay.
"""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, WeightDead
from rnnguard.experiments.blame import survey
from rnnguard.experiments.feeds import noise_at
from rnnguard.experiments.places import culprit, is_bidirectional, is_fixed_index, module_of
from rnnguard.experiments.predictions import scores_of
from rnnguard.experiments.recording.calls import is_packed
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.runners import replay
from rnnguard.experiments.runners.replay import Step

_STEPS = 3  # one batch may be odd, as with a single key to attend to
_SETTLED = -1
_ROUNDING = {"round", "floor", "ceil", "trunc", "sign", "sgn"}
# These lose a change for any data. A product, a mask or a hinge may only do so for now, or for these batches.
_NORMALISING = {"softmax", "log_softmax", "layer_norm", "group_norm", "instance_norm", "scaled_dot_product_attention"}


@dataclass(frozen=True)
class Suspect:
    """The weights of one call, or of one layer and direction of a recurrence."""

    call: RecordedCall
    matrix: Tensor
    part: str  # as in "layer 1"; empty for the whole call


class DeadWeights:
    """`steps` has, by the number of each matrix, how many steps it has been without a gradient."""

    def __init__(self, step: Step, steps: MutableMapping[int, int], number_of: Callable[[Tensor], int]) -> None:
        self._step = step
        dead, live = dict[int, Suspect](), set[int]()
        for suspect, slots in _groups(step):
            if (number := number_of(suspect.matrix)) in dead or number in live:
                continue
            if steps.get(number) == _SETTLED or any(map(_has_gradient, slots)):
                live.add(number)
            else:
                dead[number] = suspect
        steps.update(dict.fromkeys(live, _SETTLED))
        dead = dead if live else {}  # the batch is empty, or the loss is at its least
        steps.update({number: steps.get(number, 0) + 1 for number in dead})
        self.sure = [suspect for number, suspect in dead.items() if steps[number] >= _STEPS]
        steps.update({number: _SETTLED for number in dead if steps[number] >= _STEPS})
        self.wants_next_step = len(self.sure) < len(dead)

    def outcome(self) -> WeightDead | None:
        """For the last of them, since whatever leads only to a dead weight is dead too."""
        suspect = self.sure[-1]
        is_partly_dead = suspect.part and any(map(_has_gradient, suspect.call.inputs))
        cause = self._left_out(suspect) if is_partly_dead else _where_lost(self._step, suspect.call)
        if cause is None:
            return None
        module = module_of(suspect.call)
        layer = f"`{type(module).__name__ if module else suspect.call.name}`"
        name = f"{suspect.part} of {layer}" if is_partly_dead else layer
        return WeightDead(cause.site, culprit(cause), 0, 0, name, suspect.call.site, _STEPS)

    def _left_out(self, suspect: Suspect) -> RecordedCall | None:
        """The index that takes a recurrence's other layers or directions."""
        reached = set(suspect.call.outputs)
        for call in self._step.calls:
            if not reached.isdisjoint(call.inputs) and not call.has_weights:
                if call.action is Action.INDEX:
                    return call if is_fixed_index(call) else None
                reached.update(call.outputs)
        return None


def _has_gradient(slot: Slot) -> bool:
    weight = slot.original if slot.is_weight else None
    gradient = weight.grad if weight is not None and weight.is_leaf else None
    return gradient is not None and (type(gradient) is not Tensor or gradient.is_sparse or bool(gradient.any()))


def _groups(step: Step) -> Iterator[tuple[Suspect, list[Slot]]]:
    """Where another weight of its group has a gradient, a matrix only gets zeros, as a state's does in a first step."""
    for call in step.calls:
        weights = [slot for slot in call.inputs if slot.is_weight] if call.has_weights and call.has_gradients else []
        for part, slots in _parts(call, weights) if weights else ():
            matrix = next((slot.original for slot in slots if slot.weight), None)
            if matrix is not None and matrix.is_leaf and matrix.grad is not None:
                yield Suspect(call, matrix, part), slots


def _parts(call: RecordedCall, weights: list[Slot]) -> Iterator[tuple[str, list[Slot]]]:
    if call.action is not Action.RECURRENCE:
        yield "", weights
        return
    at = 3 if is_packed(call.args) else 2
    given, layers = call.args[at], call.args[at + 2]
    directions = ("the forward direction", "the backward direction") if is_bidirectional(call) else ("",)
    size = len(given) // (layers * len(directions))
    for index in range(layers * len(directions)):
        layer, direction = divmod(index, len(directions))
        words = directions[direction], f"layer {layer}" * (layers > 1)
        yield " in ".join(filter(None, words)), given[index * size : (index + 1) * size]


def _where_lost(whole: Step, call: RecordedCall) -> RecordedCall | None:
    """The last call that a change to this one's results gets to, if that is where every such change must end."""
    change = {slot: noise_at(torch.ones((), dtype=torch.bool)) for slot in call.results.values()}
    step = Step(whole.calls, (score.prediction for score in scores_of(whole)))
    if not step.holds_at_most(replay.MOST_NUMBERS):
        return None
    try:
        moved = survey(step, [change], lambda _, moved: bool(moved[0].any()))
    except Exception as error:
        if not replay.reason_for(error):
            raise
        return None
    reached = [each for each in step.calls if any(map(moved.get, each.inputs))]
    if rounding := next((each for each in reached if each.name in _ROUNDING), None):
        return rounding
    if not reached or any(map(moved.get, step.ends)):
        return None
    last = reached[-1]
    return last if last.name in _NORMALISING or (last.action is Action.INDEX and is_fixed_index(last)) else None
