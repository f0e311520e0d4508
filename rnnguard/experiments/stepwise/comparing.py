"""The check `stepwise`: a prediction of generation must be one that the whole pass makes for the same history."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.site import Site
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.fitting import fitted
from rnnguard.experiments.recording.slots import RecordedCall, Skip
from rnnguard.experiments.runners.replay import DOUBLE, MOST_NUMBERS, SINGLE, Step, Widening
from rnnguard.experiments.stepwise import controls
from rnnguard.experiments.stepwise.agreement import nearest, tolerance_for
from rnnguard.experiments.stepwise.dependence import Dependence
from rnnguard.experiments.stepwise.divergence import Divergence, Result
from rnnguard.experiments.stepwise.flow import Application, Flow, vectors
from rnnguard.experiments.stepwise.histories import fits, histories_for
from rnnguard.experiments.stepwise.whole_pass import Histories, WholePass

_SLIGHT = 0.01  # of the tolerance: more than rounding gives


@dataclass(frozen=True)
class _Prediction:
    head: RecordedCall
    index: int  # among its result's vectors


class Comparison:
    def __init__(self, whole: Step, generation: Flow, head: Application) -> None:
        self._flow, self._heads = generation, generation.calls_of(head)
        require_room(generation.step)
        self._whole = WholePass(fitted(whole), head, generation)
        self._tolerance = tolerance_for(whole, generation.step)
        self._replays: dict[bool, Dependence] = {}

    def conclude(self) -> Conclusion | None:
        """None for an evaluation that carries its state from one whole sequence to the next, as training may."""
        fed = list(self._whole.streams_for(self._flow.inputs).items())
        lengths = [each.shape[stream.time] / stream.steps for each, stream in fed if len(each.slot.shape) > 2]
        if len(lengths) == len(fed) > 1 and min(lengths[:-1]) >= 1:  # the last may be a rest
            return None
        controls.require_same_weights(self._whole, self._flow)
        for prediction in self._chosen():
            if self._differs(prediction) and (found := self._confirmed(prediction)):
                return found
        return Conclusion("stepwise", "held")

    def _differs(self, prediction: _Prediction, wider: Widening = SINGLE) -> bool:
        """An untrained model damps what happens inside, so a slight difference is looked for there too."""
        distance, histories = self._distance(prediction, wider)
        if not self._tolerance * _SLIGHT < distance <= self._tolerance:
            return distance > self._tolerance
        return self._divergence(prediction, histories, wider).first_new is not None

    def _divergence(self, prediction: _Prediction, histories: Histories, wider: Widening) -> Divergence:
        result = Result(prediction.head, self._vector(prediction, wider))
        return Divergence(self._whole, histories, self._dependence(wider), result, wider, self._tolerance)

    def _chosen(self) -> Iterator[_Prediction]:
        """A fault stays in the state, so the latest turn that the whole pass is long enough for shows the most."""
        for head in reversed(self._heads[1:]):
            predictions = _last_steps(head)
            if all(fits(next(self._histories(each, SINGLE))) for each in predictions):
                yield from dict.fromkeys([_last_steps(self._heads[1])[0], *predictions])
                return
        # The first turn may still show a fault, but it says nothing of what is carried on.
        yield from (each for each in _last_steps(self._heads[0]) if fits(next(self._histories(each, SINGLE))))
        raise Skip("its input is longer than that of the recorded whole-sequence pass")

    def _dependence(self, wider: Widening) -> Dependence:
        if (key := wider is DOUBLE) not in self._replays:
            self._replays = {key: Dependence(self._flow, wider)}
        return self._replays[key]

    def _vector(self, prediction: _Prediction, wider: Widening) -> Tensor:
        result = self._dependence(wider).value(prediction.head.outputs[0])
        with torch.enable_grad():
            return vectors(prediction.head, result)[prediction.index]

    def _histories(self, prediction: _Prediction, wider: Widening) -> Iterator[Histories]:
        return histories_for(self._vector(prediction, wider), self._dependence(wider), self._whole)

    def _distance(self, prediction: _Prediction, wider: Widening) -> tuple[float, Histories]:
        """From the whole pass, for the likeliest history, or for another that suits it."""
        vector, likeliest = self._vector(prediction, wider), None
        for histories in filter(fits, self._histories(prediction, wider)):
            distance = float(nearest(vector[None], self._whole.predictions(histories, wider)))
            if distance <= self._tolerance * _SLIGHT:
                return distance, histories
            if likeliest is None or distance <= self._tolerance < likeliest[0]:
                likeliest = distance, histories
        if likeliest is None:
            raise Skip("its predictions do not react to an input that the whole-sequence pass has room for")
        return likeliest

    def _confirmed(self, prediction: _Prediction) -> Conclusion | None:
        own = Flow(Step(self._flow.step.calls, prediction.head.outputs), self._flow.entrances)
        controls.require_same_weights(self._whole, own)  # the last weight may also be given an earlier layer's result
        controls.require_same_precision(self._whole, self._flow)
        controls.require_explained_constants(self._whole, self._flow)
        wider = SINGLE
        if 2 * _numbers(self._flow.step, with_weights=True) <= MOST_NUMBERS:
            with suppress(Skip, TypeError):  # some devices and kernels have no double precision
                self._distance(prediction, DOUBLE)
                wider = DOUBLE
        distance, histories = self._distance(prediction, wider)
        if distance <= self._tolerance * _SLIGHT:
            return None
        divergence = self._divergence(prediction, histories, wider)
        if distance <= self._tolerance and divergence.first_new is None:
            return None
        controls.require_one_answer(self._whole, histories, wider, min(self._tolerance, distance / 2))
        if distance > self._tolerance:  # a fault may hide steps of the history, and then it seems to start too early
            readings = (
                self._divergence(prediction, each, wider) for each in self._histories(prediction, wider) if fits(each)
            )
            divergence = max(readings, key=lambda each: each.calls_that_agree)
        outcome = divergence.locate(distance)
        if controls.has_new_table(divergence.blamed, self._whole):
            return Conclusion("stepwise", "broken", f"it may be meant: generation has another table at {outcome.site}")
        if switch := self._setting_that_differs(wider):
            return Conclusion("stepwise", "broken", f"it may be meant: even the first turn differs, at {switch}")
        return Conclusion.of("stepwise", outcome)

    def _setting_that_differs(self, wider: Widening) -> Site | None:
        """Nothing is carried into the first turn. If the same code gives other numbers there, a setting has changed."""
        for prediction in _last_steps(self._heads[0]):
            if fits(next(self._histories(prediction, wider))) and self._differs(prediction, wider):
                divergence = self._divergence(prediction, self._distance(prediction, wider)[1], wider)
                return divergence.blamed.site if divergence.is_same_code else None
        return None


def _last_steps(head: RecordedCall) -> list[_Prediction]:
    """Of the last, the first and the middle row, if the rows come first. If not, they will do all the same."""
    shape = head.outputs[0].shape
    count = len(vectors(head, torch.empty(shape, device="meta")))
    rows = shape[0] if len(shape) > 1 else 1
    indexes = ((row + 1) * (count // rows) - 1 for row in (rows - 1, 0, rows // 2))
    return [_Prediction(head, index) for index in dict.fromkeys(indexes)]


def _numbers(step: Step, with_weights: bool) -> int:
    """That a replay under gradients holds. Weights count where they must be copied."""
    slots = (slot for slot in step.last_use if with_weights or not slot.is_weight or slot.dtype in SINGLE)
    return sum(
        {slot.memory: slot.shape.numel() for slot in sorted(slots, key=lambda slot: slot.shape.numel())}.values()
    )


def require_room(generation: Step) -> None:
    if _numbers(generation, with_weights=False) > MOST_NUMBERS:
        raise Skip(f"a replay of generation would hold more than {MOST_NUMBERS >> 18} MB at once")
