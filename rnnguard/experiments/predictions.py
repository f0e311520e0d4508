"""What a step's model hands on. A loss that we know says it best, but none needs to be known."""

import inspect
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.runners.replay import Step

_KEPT_CLASSES = 32  # of each prediction, besides the mean and the largest of them all


@dataclass(frozen=True, eq=False)
class Score:
    """Predictions, with the call that takes or makes them."""

    call: RecordedCall
    prediction: Slot
    target: Tensor | None  # with one entry for each prediction
    class_axis: int | None = None

    @classmethod
    def of_rows(cls, call: RecordedCall, prediction: Slot) -> "Score":
        rank = len(prediction.shape)
        return cls(call, prediction, None, rank - 1 if rank > 1 else None)

    @property
    def ignored(self) -> int | None:
        if self.call.name not in LOSSES:
            return None
        given = inspect.signature(self.call.function).bind(*self.call.args, **self.call.kwargs)
        given.apply_defaults()
        return given.arguments.get("ignore_index")

    @property
    def classes(self) -> int | None:
        return None if self.class_axis is None else self.prediction.shape[self.class_axis]

    def by_prediction(self, tensor: Tensor) -> Tensor:
        """As (predictions, classes)."""
        if self.class_axis is None:
            return tensor.reshape(-1, 1)
        return tensor.movedim(self.class_axis, -1).reshape(-1, tensor.shape[self.class_axis])

    def sketch(self, tensor: Tensor) -> Tensor:
        tensor, axis = tensor.detach(), self.class_axis
        if axis is not None and (classes := tensor.shape[axis]) > _KEPT_CLASSES:
            kept = tensor.narrow(axis, classes - _KEPT_CLASSES, _KEPT_CLASSES)
            tensor = torch.cat([kept, tensor.mean(axis, keepdim=True), tensor.real.amax(axis, keepdim=True)], axis)
        return self.by_prediction(tensor).to("cpu", copy=True)


def scores_of(step: Step) -> list[Score]:
    """Beside a comparison with targets, other terms of a loss are taken for regularisers, which see every step."""
    losses = [score for call in step.calls if call.name in LOSSES and (score := _of_torchs_loss(call, step))]
    for call in [score.call for score in losses if LOSSES[score.call.name].kind == "pointwise"]:  # of two results
        made = [slot for slot in dict.fromkeys(call.inputs) if slot in step.makers and slot in step.of_data]
        losses += [Score(call, slot, None) for slot in made[1:2] if slot.shape == made[0].shape]
    return losses or _comparisons(step) or _terms(step)


def _of_torchs_loss(call: RecordedCall, step: Step) -> Score | None:
    loss = LOSSES[call.name]
    given = dict(zip(loss.parameters, call.args, strict=False)) | call.kwargs
    prediction, target = (given.get(side) for side in loss.sides)
    if loss.kind == "pointwise" and prediction not in step.makers:
        prediction, target = target, prediction
    if not isinstance(prediction, Slot) or not isinstance(target, Slot):
        return None
    if prediction not in step.makers or not (shape := prediction.shape) or not shape.numel():
        return None
    axis = {"classes": min(1, len(shape) - 1), "ctc": len(shape) - 1}.get(loss.kind)
    classes = len(shape) - 1 if axis is None else axis
    if target.shape == shape and target.constant is not None and _is_distribution(target.constant, classes):
        return Score(call, prediction, target.constant.argmax(classes).cpu(), classes)
    fits = loss.kind != "ctc" and target.shape == (shape if axis is None else shape[:axis] + shape[axis + 1 :])
    return Score(call, prediction, target.constant.cpu() if fits and target.constant is not None else None, axis)


def _is_distribution(data: Tensor, axis: int) -> bool:
    """Such as smoothed labels, whose rows are zero where they are not scored."""
    totals = data.sum(axis, dtype=torch.float32)
    return data.shape[axis] > 2 and bool(
        (data >= 0).all() and totals.any() and ((totals - 1).abs() * totals < 0.01).all()
    )


def _comparisons(step: Step) -> list[Score]:
    """Where data joins what has been through its last weight, with one entry for each result."""
    scores, compared = [], set[int]()
    for call in step.calls:
        is_after = any(slot.memory in compared for slot in call.inputs)
        score = None if is_after or call in step.before_weights else _comparison(call, step)
        scores += [score] if score else []
        if is_after or score:
            compared.update(slot.memory for slot in call.outputs)
    return scores


def _comparison(call: RecordedCall, step: Step) -> Score | None:
    result = call.results.get(0)
    if result is None or result.shape.numel() < 2 or result not in step.of_data:
        return None
    given = (slot.constant for slot in call.inputs if slot.constant is not None and not slot.is_weight)
    for data in reversed([each.cpu() for each in given if each.dtype != torch.bool]):
        if call.name == "mul" and data.shape == result.shape and _is_distribution(data, -1):
            return Score(call, result, data.argmax(-1), data.dim() - 1)
        is_compared = call.action is Action.INDEX or call.name in ("sub", "rsub", "subtract")
        if is_compared and data.numel() == result.shape.numel():
            return Score(call, result, data.reshape(result.shape))
    return None


def _terms(step: Step) -> list[Score]:
    """The last values before the loss is one number; without a loss, what the program goes on to use."""
    scores, seen, waiting = [], set[Slot](), list(step.ends)
    while waiting:
        slot = waiting.pop()
        if slot not in seen and slot in step.makers and slot in step.of_data:
            seen.add(slot)
            if slot.shape.numel() > 1:
                scores.append(Score.of_rows(step.makers[slot], slot))
            else:
                waiting += step.makers[slot].inputs
    return sorted(scores, key=lambda score: score.prediction.memory)
