"""The replays of one step: which of its predictions count, and how far a change moves them."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from rnnguard.experiments.movement import Baseline
from rnnguard.experiments.predictions import Score
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import DOUBLE, SINGLE, Change, Replay, Step, Widening

_FROM_THE_REAL_LOSS = {"rel_tol": 0.05, "abs_tol": 0.01}  # which half precision may have rounded


class Replayer:
    """Predictions of all the scores are numbered together, in order.

    The replays are in single precision, where any difference counts. Only what is `confirmed` is more than rounding.
    """

    def __init__(self, whole: Step, scores: list[Score], real: Mapping[Slot, float] | None = None) -> None:
        self._whole, self.scores, self._real = whole, scores, real or {}
        # A changed replay stops short of the losses: on a GPU, one that is given a value out of range ends the process.
        self.step = Step(whole.calls, (score.prediction for score in scores))
        self.step.statistics = whole.statistics
        self.has_reacted = False  # to any change so far
        self._wider: Widening = SINGLE
        self._movements: dict[Hashable, Tensor] = {}

    @property
    def scored(self) -> Tensor:
        """For each prediction, whether the loss depends on it."""
        return self._unchanged[1]

    def span(self, score: Score) -> slice:
        return self._spans[score]

    @cached_property
    def _spans(self) -> dict[Score, slice]:
        ends = list(accumulate((len(each.values) for each in self._unchanged[0]), initial=0))
        return dict(zip(self.scores, map(slice, ends, ends[1:]), strict=True))

    def movement(self, change: Change) -> Tensor:
        """How far each prediction moves. It is 0 for one that is not scored."""
        pairs = zip(self._unchanged[0], self._sketches(change), strict=True)
        movement = torch.cat([before.movement(after).amax(1) for before, after in pairs]) * self.scored
        self.has_reacted |= bool(movement.any())
        return movement

    def remembered(self, key: Hashable, change: Callable[[], Change]) -> Tensor:
        """The movement by a change that several checks ask about."""
        if key not in self._movements:
            self._movements[key] = self.movement(change())
        return self._movements[key]

    def confirmed(self, measure: Callable[["Replayer"], Tensor]) -> Tensor:
        """If `measure` shows anything, measure again with rounding taken out and the noise known."""
        shown = measure(self)
        return measure(self._careful) if shown.any() else shown

    def values_at(self, slots: list[Slot]) -> dict[Slot, Tensor]:
        replay, values = Replay(self.step, {}, self._wider), dict[Slot, Tensor]()
        for call in self.step.calls:
            replay.run(call)
            values |= {slot: replay.value(slot).clone() for slot in call.outputs if slot in slots}
            replay.release(call)
        return values

    def _sketches(self, change: Change) -> list[Tensor]:
        replay = Replay(self.step, change, self._wider)
        for call in self.step.calls:
            replay.run(call)
            replay.release(call)
        return [score.sketch(replay.value(score.prediction)) for score in self.scores]

    @cached_property
    def _careful(self) -> "Replayer":
        """Double precision is beyond the reach of TF32 too. Some devices and kernels have none."""
        replayer = Replayer(self._whole, self.scores)
        replayer._wider = DOUBLE
        try:
            first = replayer._sketches({})
        except (Skip, TypeError):
            replayer._wider = SINGLE
            first = replayer._sketches({})
        pairs = zip(first, replayer._sketches({}), strict=True)
        baselines = [Baseline(values, [repeat], replayer._wider is DOUBLE) for values, repeat in pairs]
        if not all(baseline.is_repeatable for baseline in baselines):
            raise Skip("two unchanged replays differ too much")
        replayer._unchanged = baselines, self.scored
        return replayer

    @cached_property
    def _unchanged(self) -> tuple[list[Baseline], Tensor]:
        """The predictions, and those with a gradient: that covers `ignore_index`, masks and weights alike."""
        with torch.enable_grad():
            replay, leaves = self._replay_with_leaves()
            self._require_real_losses(replay)
            gradients = _gradients([replay.value(end) for end in self._whole.ends], leaves)
        scored = [
            score.by_prediction(each != 0).any(1).cpu() for score, each in zip(self.scores, gradients, strict=True)
        ]
        baselines = [Baseline(score.sketch(leaf), [], True) for score, leaf in zip(self.scores, leaves, strict=True)]
        return baselines, torch.cat(scored)

    def _replay_with_leaves(self) -> tuple[Replay, list[Tensor]]:
        replay, leaves = Replay(self._whole, {}), dict[Score, Tensor]()
        by_call: defaultdict[RecordedCall, list[Score]] = defaultdict(list)
        for score in self.scores:
            by_call[score.call].append(score)

        def make_leaf(score: Score) -> None:
            leaves[score] = replay.value(score.prediction).detach().requires_grad_()
            replay.values[score.prediction] = leaves[score].view_as(leaves[score])

        for call in self._whole.calls:
            # Only the loss's own gradient counts, so other calls go on with the plain predictions.
            taken = {each: replay.value(each.prediction) for each in by_call[call] if each.prediction in call.inputs}
            for score in taken:
                make_leaf(score)
            # Some kernels round otherwise under gradients, which would pass for a movement.
            is_of_loss = any(slot in replay.values and replay.values[slot].requires_grad for slot in call.inputs)
            with torch.set_grad_enabled(is_of_loss):
                replay.run(call)
            replay.values.update({score.prediction: held for score, held in taken.items()})
            for score in (each for each in by_call[call] if each not in taken):
                make_leaf(score)
                replay.values[score.prediction] = leaves[score].clone()  # which the loss may write to
            replay.release(call)
        return replay, [leaves[score] for score in self.scores]

    def _require_real_losses(self, replay: Replay) -> None:
        """Otherwise the recording is stale, or misses something."""
        for slot, real in self._real.items() if self._whole.is_as_it_ran else ():
            if math.isfinite(real) and not math.isclose(replay.value(slot).item(), real, **_FROM_THE_REAL_LOSS):
                raise Skip("an unchanged replay does not give the loss that the program got")


def _gradients(ends: list[Tensor], leaves: list[Tensor]) -> list[Tensor]:
    """Where there is no gradient to ask, as behind `detach` in an evaluation, every prediction counts."""
    totals = [end.sum().real.cpu() for end in ends if end.requires_grad]
    try:
        return list(torch.autograd.grad(torch.stack(totals).sum(), leaves, materialize_grads=True))
    except (RuntimeError, ValueError) as error:
        if totals and "memory" in str(error):
            raise
        return list(map(torch.ones_like, leaves))
