"""Where generation parts from the whole pass: after the last weight that agrees, and before the first that does not."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, StepsDiffer
from rnnguard.algebra.site import Site
from rnnguard.experiments.places import culprit
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import Step, Widening
from rnnguard.experiments.stepwise.agreement import are_among, nearest
from rnnguard.experiments.stepwise.dependence import Dependence
from rnnguard.experiments.stepwise.flow import Application, Flow, Input, vectors
from rnnguard.experiments.stepwise.histories import Cells, is_padded, whole_rows
from rnnguard.experiments.stepwise.whole_pass import Histories, Stream, WholePass, count_cells, with_other_end

_FINER = 0.01  # single numbers lie close together, so they must match more exactly than vectors
_COPYING = {"reshape", "contiguous", "flatten", "clone", "dropout"}

Vectors = dict[Application, list[Tensor]]


class Result(NamedTuple):
    """One vector of generation."""

    call: RecordedCall
    vector: Tensor
    steps: int | None = None  # that it may depend on, if its call has results for the steps before it too


class Divergence:
    """For one prediction that differs, under one reading of its history."""

    def __init__(
        self,
        whole: WholePass,
        histories: Histories,
        generation: Dependence,
        prediction: Result,
        wider: Widening,
        tolerance: float,
    ) -> None:
        self._whole, self._histories, self._generation, self._wider = whole, histories, generation, wider
        self._flow, self._prediction, self._tolerance = generation.flow, prediction, tolerance
        results = (call.outputs[0] for call in self._flow.step.calls)
        self._counted = generation.reached(prediction.vector, filter(generation.is_kept, results))

    def locate(self, distance: float) -> StepsDiffer:
        call, vector, _ = self._first_difference
        between, cells = _since_last_weight(call, self._flow, self._whole.flow), self._generation.inputs_of(vector)
        is_of_source = all(self._streams.get(each) in (None, *self._whole.sources) for each in cells)
        if is_of_source and self._whole.is_cut_for(self._histories):
            raise Skip("the whole-sequence pass was recorded for a source of another length")
        if _has_attention(between):
            self._require_no_window(cells)
        blamed = self.blamed
        twin = self._whole.flow.calls_of(self._flow.applications[call])[0]
        theirs = self._twins(blamed) or [_maker(twin, self._whole.flow.step.calls)]
        return StepsDiffer(
            _line(blamed),
            culprit(blamed),
            culprit(call),
            call.site,
            _line(theirs[0]),
            self._step_of(cells),
            distance,
            is_causal=bool(blamed.kwargs.get("is_causal")),
        )

    @cached_property
    def first_new(self) -> Result | None:
        """The first result of a weight that the whole pass gives for no step."""
        return self._first_outside(self._theirs, self._flow.applications, slice(None))

    @property
    def calls_that_agree(self) -> tuple[int, int]:
        """Up to the first weight that differs, and up to the call that is blamed for it."""
        return self._flow.step.calls.index(self._first_difference.call), self._flow.step.calls.index(self.blamed)

    @cached_property
    def blamed(self) -> RecordedCall:
        between = _since_last_weight(self._first_difference.call, self._flow, self._whole.flow)
        return self._first_shared_line(between) or _maker(between[-1], between)

    @property
    def is_same_code(self) -> bool:
        """For a first turn: one pass at most has lines of its own, and no cache, mask or padding is to blame."""
        call, vector, steps = self._first_difference
        twin = self._whole.flow.calls_of(self._flow.applications[call])[0]
        of_ids = (each for stream, each in self._histories.items() if stream.parts[0].ids is not None)
        if (call.site.node and call.site != twin.site) or any(map(is_padded, of_ids)):
            return False
        fed = {each: stream for each, stream in self._streams.items() if stream not in self._whole.sources}
        seen, in_all = (
            {each: mask for each, mask in self._generation.inputs_of(end).items() if each in fed}
            for end in (vector, self._prediction.vector)
        )
        if (steps and count_cells(seen) > steps * len(seen)) or count_cells(whole_rows(in_all, fed)) > count_cells(
            in_all
        ):
            return False
        ours, theirs = (
            {_expression(each): each for each in _since_last_weight(end, flow, other) if not _is_view(each)}
            for end, flow, other in ((call, self._flow, self._whole.flow), (twin, self._whole.flow, self._flow))
        )
        added = [each for key, each in ours.items() if key not in theirs]
        is_caching = any(each.writes or each.name == "cat" for each in added) and _has_attention(ours.values())
        return not is_caching and not (added and theirs.keys() - ours.keys())

    @cached_property
    def _first_difference(self) -> Result:
        found = filter(None, (self.first_new, self._first_stale(), self._prediction))
        return min(found, key=lambda each: self._flow.step.calls.index(each.call))

    def _first_stale(self) -> Result | None:
        """In the last turn, a vector that the whole pass gives for another step is wrong too."""
        applications, head = self._flow.applications, self._prediction.call
        before = reversed(list(takewhile(lambda call: call is not head, applications)))
        turn = list(takewhile(lambda call: applications[call] != applications[head], before))[::-1]
        fed_back = (stream for stream in self._histories if stream not in self._whole.sources)
        other = self._vectors(self._histories | {each: with_other_end(self._histories[each]) for each in fed_back})
        latest = {key: moved for key, results in self._theirs.items() if (moved := _moved(results, other[key]))}
        return self._first_outside(latest, {applications[call]: call for call in turn}.values(), slice(-1, None))

    @cached_property
    def _theirs(self) -> Vectors:
        return self._vectors(self._histories)

    def _vectors(self, histories: Histories) -> Vectors:
        applications, found = self._whole.flow.applications, defaultdict(list)
        for call, result in self._whole.run(histories, applications, self._wider).items():
            found[applications[call]].append(vectors(call, result))
        return dict(found)

    def _first_outside(self, theirs: Vectors, calls: Iterable[RecordedCall], steps: slice) -> Result | None:
        for call in calls:
            application, counted = self._flow.applications[call], self._counted.get(call.outputs[0])
            if application in theirs and counted is not None:
                with torch.enable_grad():
                    own = vectors(call, self._generation.value(call.outputs[0]))[vectors(call, counted).any(1)][steps]
                    gaps = torch.stack([nearest(own, each).cpu() for each in theirs[application]]).amin(0)
                    if (differing := (gaps > self._tolerance).nonzero()).numel():
                        at = int(differing[0])
                        return Result(call, own[at], at + 1 if len(own) > 1 else None)
        return None

    def _twins(self, call: RecordedCall) -> list[RecordedCall]:
        """The same expression in the whole pass."""
        calls = self._whole.flow.step.calls
        return [each for each in calls if (each.site, each.function) == (call.site, call.function)]

    def _first_shared_line(self, between: list[RecordedCall]) -> RecordedCall | None:
        """Of the expressions that both passes run, the first that gives numbers which the whole pass does not."""
        twins = {call: self._twins(call) for call in between[:-1] if call.outputs[0] in self._counted}
        theirs = self._whole.run(self._histories, {each for calls in twins.values() for each in calls}, self._wider)
        for call, calls in twins.items():
            own = self._generation.value(call.outputs[0])[self._counted[call.outputs[0]]]
            numbers = [theirs[each].flatten().cpu() for each in calls]
            if numbers and not are_among(own, torch.cat(numbers), self._tolerance * _FINER):
                return call
        return None

    @cached_property
    def _streams(self) -> dict[Input, Stream]:
        return self._whole.streams_for(self._generation.fed_before(self._prediction.vector))

    def _require_no_window(self, cells: Cells) -> None:
        """Attention to the latest few steps only is a choice. To leave out padding is not."""
        streams = self._streams
        counted = {each: mask for each, mask in cells.items() if each in streams}
        if not counted:
            return
        stream = streams[list(counted)[-1]]
        rows = {each: mask for each, mask in whole_rows(counted, streams).items() if streams[each] is stream}
        is_seen = torch.cat([counted.get(each, ~mask & mask)[mask] for each, mask in rows.items()])
        unseen = torch.cat([each.as_grid(self._generation.given(each)).cpu()[mask] for each, mask in rows.items()])[
            ~is_seen
        ]
        is_padding = len(unseen) > 1 and bool((unseen == unseen[0]).all())
        if len(unseen) and not is_padding and len(is_seen) > 2 and is_seen[-2:].all():
            raise Skip("generation attends to a window of the latest steps")

    def _step_of(self, cells: Cells) -> int:
        """Counted from 0, along the input that was fed last."""
        counted = {each: mask for each, mask in cells.items() if each in self._streams}
        if not counted:
            return 0
        stream, rows = self._streams[list(counted)[-1]], whole_rows(counted, self._streams)
        return count_cells({each: mask for each, mask in rows.items() if self._streams[each] is stream}) - 1


def _since_last_weight(call: RecordedCall, flow: Flow, other: Flow) -> list[RecordedCall]:
    """That both passes apply."""
    theirs, calls = set(other.applications.values()), flow.step.calls
    unshared = [each for each in calls[: calls.index(call)] if flow.applications.get(each) not in theirs]
    return [*Step(unshared, call.inputs).calls, call]


def _has_attention(calls: Iterable[RecordedCall]) -> bool:
    return any(call.action in (Action.ATTENTION, Action.SOFTMAX) for call in calls)


def _expression(call: RecordedCall) -> Hashable:
    """Inside a library, every call has the user's line."""
    return call.site if call.site.node else None, call.name


def _is_view(call: RecordedCall) -> bool:
    return not call.writes and _memories(call.outputs) <= _memories(call.inputs)


def _maker(call: RecordedCall, earlier: list[RecordedCall]) -> RecordedCall:
    """What computed a weight's input. A recurrent layer's may be right, and its state wrong."""
    given, maker = _memories(call.inputs), call
    for each in reversed(earlier) if call.action not in (Action.RECURRENCE, Action.CELL) else ():
        if not (given.isdisjoint(_memories(each.outputs)) or each.has_weights or _is_view(each)):
            given, maker = _memories(each.inputs), each
            if each.name not in _COPYING:
                break
    return maker


def _memories(slots: list[Slot]) -> set[int]:
    return {slot.memory for slot in slots}


def _moved(results: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    moved = (each[(each != other).any(1)] for each, other in zip(results, others, strict=True))
    return [each for each in moved if len(each)]


def _line(call: RecordedCall) -> Site:
    """A plain function that both passes share does what its arguments say, so its caller is named."""
    return call.in_method or call.site
