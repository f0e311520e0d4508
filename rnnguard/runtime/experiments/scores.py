"""A step's predictions, which of them its loss scores, and how far a change moves them."""

import inspect
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.runtime.experiments.replay import Change, Replay, Step
from rnnguard.runtime.experiments.tape import Call, Skip, Slot

MOST_NUMBERS = 1 << 27  # that a replay holds at a time: 512 MB
_KEPT_CLASSES = 32  # of each prediction; what moves one class's score moves them all
_ROUNDINGS = 16  # units in the last place
_NOTICEABLE = 1e-4  # of the movement from a change that is meant to count


@dataclass(frozen=True, eq=False)
class Score:
    """A call that compares predictions with targets."""

    call: Call
    prediction: Slot
    target: Tensor | None  # with one entry for each prediction
    class_axis: int | None = None

    @property
    def ignored(self) -> int | None:
        if self.call.name not in LOSSES:
            return None
        given = inspect.signature(self.call.function).bind(*self.call.args, **self.call.kwargs)
        given.apply_defaults()
        return given.arguments.get("ignore_index")

    def by_prediction(self, tensor: Tensor) -> Tensor:
        """As (predictions, classes)."""
        if self.class_axis is None:
            return tensor.reshape(-1, 1)
        return tensor.movedim(self.class_axis, -1).reshape(-1, tensor.shape[self.class_axis])

    def sketch(self, tensor: Tensor) -> Tensor:
        if self.class_axis is not None and (classes := tensor.shape[self.class_axis]) > _KEPT_CLASSES:
            tensor = tensor.narrow(self.class_axis, classes - _KEPT_CLASSES, _KEPT_CLASSES)
        return self.by_prediction(tensor.detach()).to("cpu", copy=True)


def scores_of(step: Step) -> list[Score]:
    """Torch's losses; without any, the comparisons with data that come after the last weight."""
    if losses := [score for call in step.calls if call.name in LOSSES and (score := _torchs(call, step))]:
        return losses
    last = max((at for at, call in enumerate(step.calls) if call.has_weights), default=0)
    return [score for call in step.calls[last + 1 :] if (score := _handwritten(call, step))][:1]


def _torchs(call: Call, step: Step) -> Score | None:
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
    fits = loss.kind != "ctc" and target.shape == (shape if axis is None else shape[:axis] + shape[axis + 1 :])
    return Score(call, prediction, target.constant.cpu() if fits and target.constant is not None else None, axis)


def _handwritten(call: Call, step: Step) -> Score | None:
    made = [slot for slot in call.inputs if slot in step.makers and slot.shape.numel()]
    given = [slot.constant for slot in call.inputs if slot.constant is not None]
    if len(made) != 1 or len(given) != 1:
        return None
    shape, target = made[0].shape, given[0]
    if call.name in ("sub", "rsub", "subtract") and target.shape == shape:
        return Score(call, made[0], target.cpu())
    if call.name == "gather" and target.shape == (*shape[:-1], 1):
        return Score(call, made[0], target[..., 0].cpu(), len(shape) - 1)
    return None


class Bench:
    """The replays of one step. Predictions of all its scores are numbered together, in order."""

    def __init__(self, whole: Step, scores: list[Score]) -> None:
        self._whole, self.scores = whole, scores
        # A changed replay stops short of the losses: on a GPU, one that is given a value out of range ends the process.
        self.step = Step(whole.calls, (score.prediction for score in scores))
        self.step.statistics = whole.statistics

    @property
    def scored(self) -> Tensor:
        """For each prediction, whether the loss depends on it."""
        return self._unchanged[1]

    def span(self, score: Score) -> slice:
        start = sum(len(each) for each in self._unchanged[0][: self.scores.index(score)])
        return slice(start, start + len(self._unchanged[0][self.scores.index(score)]))

    def movement(self, change: Change) -> Tensor:
        """How far each prediction moves. It is 0 for rounding, and for a prediction that is not scored."""
        unchanged, replay = self._unchanged[0], Replay(self.step, change)
        for call in self.step.calls:
            replay.run(call)
            replay.release(call)
        distances = []
        for score, before in zip(self.scores, unchanged, strict=True):
            distance = (score.sketch(replay.value(score.prediction)) - before).abs().nan_to_num(0, 0, 0)
            rounding = before.abs() * _ROUNDINGS * torch.finfo(before.dtype).eps
            distances.append((distance * (distance > rounding)).amax(1))
        return torch.cat(distances) * self.scored

    @cached_property
    def _unchanged(self) -> tuple[list[Tensor], Tensor]:
        """The predictions, and those with a gradient: that covers `ignore_index`, masks and weights alike."""
        if self._whole.most_numbers > MOST_NUMBERS:
            raise Skip(f"a replay would hold more than {MOST_NUMBERS >> 18} MB at once; a smaller batch can be checked")
        replay, by_call = Replay(self._whole, {}), {score.call: score for score in self.scores}
        leaves = []
        with torch.enable_grad():
            for call in self._whole.calls:
                if score := by_call.get(call):
                    held = replay.value(score.prediction)
                    leaves.append(held.detach().requires_grad_())
                    replay.values[score.prediction] = leaves[-1]
                replay.run(call)
                if score:
                    replay.values[score.prediction] = held
                replay.release(call)
            totals = [replay.value(end).sum().cpu() for end in self._whole.ends]
            loss = torch.stack(totals).sum()
            gradients = torch.autograd.grad(loss, leaves, materialize_grads=True) if loss.requires_grad else None
        scored = [
            score.by_prediction(gradient.abs() > 0).any(1).cpu()
            for score, gradient in zip(self.scores, gradients or map(torch.zeros_like, leaves), strict=True)
        ]
        return [score.sketch(leaf) for score, leaf in zip(self.scores, leaves, strict=True)], torch.cat(scored)


def noticeable(movement: Tensor, meant: Tensor) -> Tensor:
    """The predictions that moved by more than is left where an influence cancels out, as in a renormalised softmax."""
    reacting = meant[meant > 0]
    return movement > (reacting.median() if len(reacting) else movement.max()) * _NOTICEABLE
