"""A recorded pass over whole sequences, as an oracle: what it gives when every row holds one history."""

from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from rnnguard.experiments.feeds import noise_at
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.cutting import Cutter
from rnnguard.experiments.runners.replay import SINGLE, Step, Widening
from rnnguard.experiments.stepwise.dependence import Dependence, PresentReplay
from rnnguard.experiments.stepwise.flow import Application, Flow, Input, vectors


@dataclass(eq=False)
class Stream:
    """One input of the whole pass, such as a decoder's tokens. A loop feeds it in several parts."""

    parts: list[Input] = field(default_factory=list)
    time: int = 1  # the axis of each part's grid

    @property
    def rows(self) -> int:
        return self.parts[0].shape[1 - self.time]

    @property
    def start(self) -> int:
        """Past the steps of zeros that every row begins with."""
        first = self.parts[0]
        if first.ids is not None or len(self.parts) > 1:
            return 0
        is_filled = first.symbols.movedim(self.time, 0).flatten(1).any(1)
        return int(is_filled.int().argmax())

    @property
    def steps(self) -> int:
        return sum(part.shape[self.time] for part in self.parts)


Histories = dict[Stream, Tensor]  # each as (steps, features)


class WholePass:
    def __init__(self, step: Step, head: Application, generation: Flow) -> None:
        self.head = head
        self.flow = Flow(Step(_with_comparisons(step), (call.outputs[0] for call in Flow(step).calls_of(head))))
        self.heads = self.flow.calls_of(head)
        self._buffers = _shared_buffers(self.flow.step, generation.step)
        dependence = Dependence(self.flow, SINGLE)
        with torch.enable_grad():
            first, last = (vectors(call, dependence.value(call.outputs[0])) for call in (self.heads[0], self.heads[-1]))
            # The last row may end in padding that was zeroed.
            cells = max((dependence.inputs_of(last[at]) for at in (-1, len(last) // 2)), key=count_cells)
            opening = dependence.inputs_of(first[0])
        self.streams = _streams(self.flow.data or self.flow.inputs[:1], cells)
        ahead = [
            each for each in self.streams if sum(int(opening[part].sum()) for part in each.parts if part in opening) > 1
        ]
        # An encoder's input, which is read whole. A prefix's length, though, is the training batch's own.
        self.sources = ahead if len(ahead) < len(self.streams) else []
        self.has_prefix = not self.sources and any(each.parts[0].ids is not None for each in ahead)
        self._cuts: dict[tuple[Stream, int], tuple[Step, dict[Slot, Slot]]] = {}

    def streams_for(self, inputs: list[Input]) -> dict[Input, Stream]:
        """For those of generation's inputs that are data."""
        return {each: stream for each in inputs if (stream := self._stream_for(each))}

    def _stream_for(self, given: Input) -> Stream | None:
        fitting = [
            stream
            for stream in self.streams
            if (part := stream.parts[0]).shape[2] == given.shape[2]
            and (part.ids is None) == (given.ids is None)
            and (part.weights & given.weights or not (part.weights and given.weights))
        ]
        return min(fitting, key=lambda stream: len(stream.parts[0].reaches ^ given.reaches), default=None)

    def run(
        self, histories: Histories, wanted: Collection[RecordedCall], wider: Widening, other_future: bool = False
    ) -> dict[RecordedCall, Tensor]:
        """The first result of each wanted call. After the history, the steps are those of the recorded batch."""
        step, new = self._for_source(histories)
        change: dict[Slot, Callable[[Tensor], Tensor]] = dict(self._buffers)
        for stream, history in histories.items():
            at = -stream.start
            for part in (replace(each, slot=new[each.slot]) if each.slot in new else each for each in stream.parts):
                change[part.slot] = partial(_filled, part, stream.time, history, at, other_future)
                at += part.shape[stream.time]
        calls = {new.get(call.outputs[0], call.outputs[0]): call for call in wanted}
        replay, results = PresentReplay(step, change, wider), {}
        for call in step.calls:
            replay.run(call)
            if call.outputs[0] in calls:
                results[calls[call.outputs[0]]] = replay.value(call.outputs[0]).clone()
            replay.release(call)
        return results

    def is_cut_for(self, histories: Histories) -> bool:
        return self._for_source(histories)[0] is not self.flow.step

    def _for_source(self, histories: Histories) -> tuple[Step, dict[Slot, Slot]]:
        """Cut down to the length of generation's source, with the slots that have changed."""
        short = (
            each for each in self.sources if len(each.parts) == 1 and 0 < len(histories.get(each, ())) < each.steps
        )
        if (source := next(short, None)) is None:
            return self.flow.step, {}
        key, part = (source, len(histories[source])), source.parts[0]
        if key not in self._cuts:
            self._cuts[key] = self.flow.step, {}  # a row may still be padded to just that length
            seed = {part.slot if part.ids is None else part.call.first: 2 if part.has_time_last else source.time}
            with suppress(Skip):
                cutter = Cutter(self.flow.step, seed, key[1], are_steps=True)
                self._cuts[key] = cutter.cut(), cutter.new
        return self._cuts[key]

    def predictions(self, histories: Histories, wider: Widening, other_future: bool = False) -> Tensor:
        results = self.run(histories, set(self.heads), wider, other_future)
        return torch.cat([vectors(call, result) for call, result in results.items()])


def _with_comparisons(step: Step) -> list[RecordedCall]:
    """A mask such as `x > 0` is a constant of the recording, but must follow the history."""
    calls, made = [], set[Slot]()
    for call in step.calls:
        for slot, comparison in (
            (each, each.comparison) for each in call.inputs if each.comparison and each not in made
        ):
            if all(each in made or each.constant is not None or each.is_weight for each in comparison.inputs):
                calls.append(replace(comparison, results={0: slot}))
                made.add(slot)
        calls.append(call)
        made.update(call.outputs)
    return calls


def _filled(part: Input, time: int, history: Tensor, at: int, other_future: bool, tensor: Tensor) -> Tensor:
    """`at` is the step of the history with which this part begins."""
    grid = part.as_grid(tensor).movedim(time, 0).clone()
    first, piece = max(-at, 0), history[max(at, 0) : max(at + len(grid), 0)]
    if other_future:
        grid[first:] = _perturbed(grid[first:])
    grid[first : first + len(piece)] = piece.unsqueeze(1).to(grid)
    return part.from_grid(grid.movedim(0, time))


def with_other_end(history: Tensor) -> Tensor:
    return torch.cat([history[:-1], _perturbed(history)[-1:]])


def _perturbed(tensor: Tensor) -> Tensor:
    return noise_at(torch.ones((), dtype=torch.bool))(tensor).nan_to_num_(1.0)


def count_cells(cells: dict[Input, Tensor]) -> int:
    return sum(int(each.sum()) for each in cells.values())


def _streams(data: list[Input], cells: dict[Input, Tensor]) -> list[Stream]:
    """Positions and the like are part of the pass, and not of its data: generation must come to the same by itself."""
    found: dict[Hashable, Stream] = {}
    for each in {each.slot: each for each in reversed(data)}.values():
        key = each.weights, each.shape, each.call.site if 1 in each.shape[:2] else each.slot
        found.setdefault(key, Stream()).parts.insert(0, each)
    streams = [stream for stream in reversed(found.values()) if _finds_time(stream, cells)]
    if not streams:
        raise Skip("the whole-sequence pass does not keep its rows apart")
    rows = max(streams, key=lambda stream: (stream.rows > 1, stream.parts[0].ids is not None, stream.steps)).rows
    return [stream for stream in streams if stream.rows == rows]


def _finds_time(stream: Stream, cells: dict[Input, Tensor]) -> bool:
    """One prediction depends on several steps of one row."""
    counted = [cells[part] for part in stream.parts if part in cells]
    if not counted:
        return False
    along = [int(counted[0].any(1 - axis).sum()) for axis in (0, 1)]
    first, second, _ = stream.parts[0].shape
    stream.time = int(along[1] > 1 or (along[0] == 1 and (first > 1 or second == 1)))
    return min(along) == 1


def _shared_buffers(whole: Step, generation: Step) -> dict[Slot, Callable[[Tensor], Tensor]]:
    """A buffer that both passes read, such as a running mean, may have changed since the recording."""

    def unwritten(step: Step) -> dict[int, Slot]:
        written = {slot.memory for call in step.calls for slot in call.writes}
        constants = (slot for slot in step.last_use if slot.constant is not None and not slot.is_weight)
        return {id(slot.original): slot for slot in constants if slot.memory not in written}

    theirs = unwritten(generation)
    pairs = ((slot, theirs[key]) for key, slot in unwritten(whole).items() if key in theirs and key != id(None))
    return {slot: partial(_instead, other) for slot, other in pairs if slot.shape == other.shape}


def _instead(other: Slot, tensor: Tensor) -> Tensor:
    return tensor if other.constant is None else other.constant.to(tensor, copy=True)
