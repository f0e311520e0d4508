"""Steps with different ids stay apart, as those of packed documents or of episodes must."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, SegmentsMet
from rnnguard.experiments import drawing
from rnnguard.experiments.blame import Trail, moved, survey, trail
from rnnguard.experiments.feeds import noise_at
from rnnguard.experiments.places import culprit
from rnnguard.experiments.recording.slots import Skip, Slot
from rnnguard.experiments.runners.replay import DOUBLE, Change, Replay, Step, quietly
from rnnguard.experiments.runners.rerun import Replacement, Rerun
from rnnguard.experiments.verify.blaming import place_of
from rnnguard.experiments.verify.influence import StepReading
from rnnguard.experiments.verify.perturbing import padded_ends, with_roles_kept
from rnnguard.experiments.verify.subjects import Subject
from rnnguard.report.errors import UsageError
from rnnguard.report.picture import Picture
from rnnguard.runtime.torch_private import UnseenByModes

_MOST_SEGMENTS = 8  # of each row


def numbered(segments: object, subject: Subject) -> Tensor:
    """As (batch, time): each step's segment, counted from 0 in its row; -1 for a negative id."""
    batch, time = subject.batch_size, subject.steps
    try:
        ids = torch.as_tensor(segments).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise UsageError("`segments` takes a tensor with an id for each step") from None
    is_time_first = (subject.time_axis or 0) < subject.batch_axis
    wanted = (time, batch) if is_time_first else (batch, time)
    if time is None or ids.shape not in (wanted, (time,)):
        raise UsageError(
            f"`segments` needs an id for each step, of shape {wanted}, and has {tuple(ids.shape)}. "
            f"{subject.layout_note()}".strip()
        )
    rows = (ids.T if is_time_first and ids.dim() == 2 else ids.expand(batch, time)).tolist()
    orders = [{id: at for at, id in enumerate(dict.fromkeys(each for each in row if each >= 0))} for row in rows]
    if all(len(order) < 2 for order in orders):
        raise UsageError("nothing is proved: no row of `segments` has two different ids")
    counted = [[order.get(id, -1) for id in row] for row, order in zip(rows, orders, strict=True)]
    return torch.tensor(counted, device="cpu")


class _Meeting(NamedTuple):
    row: int
    changed: int  # a segment
    other: int
    step: int | None = None  # the other's first that moved


@dataclass(frozen=True)
class _Way:
    """One way to change some steps, which are given as (batch, time)."""

    reach: Callable[[Tensor], Tensor | None]  # the entries of the output that move
    replayed: Callable[[list[Tensor]], tuple[Step, list[Change]]]


class SegmentTrial:
    """On one output. Without `readings` it has no steps, and none of its entries may depend on two segments."""

    def __init__(
        self,
        experiment: Rerun,
        subjects: Mapping[int, Subject],
        numbers: Tensor,
        output: str,
        readings: list[StepReading],
    ) -> None:
        self._experiment, self._output, self._readings = experiment, output, readings
        self._subjects = {
            at: each for at, each in subjects.items() if each.shares_steps and each.steps == len(numbers.T)
        }
        self._position, self._subject = next(iter(self._subjects.items()))
        # Attention that may see nothing, as from padding, is often given everything.
        self._numbers = numbers.masked_fill(padded_ends(self._subject.rows(), experiment.model).cpu(), -1)
        self._others = {at: with_roles_kept(each.rows(), self._numbers) for at, each in self._subjects.items()}
        *leading, last = experiment.outputs[output].values.shape
        self._may_have_no_steps = len(leading) > 1 and last not in leading and last == len(numbers.T)  # but features
        self.has_reacted = False
        self.skipped: list[str] = []

    def leak(self) -> SegmentsMet | None:
        ways = [self._by_values()]
        try:
            ways += self._by_vectors()
        except Skip as reason:
            self.skipped.append(f"the steps that start and end segments, because {reason}")
        counted = range(min(int(self._numbers.max()) + 1, _MOST_SEGMENTS))
        for way in ways:
            reach = {at: mask for at in counted if (mask := way.reach(self._numbers == at)) is not None}
            self.has_reacted |= any(mask.any() for mask in reach.values())
            found = self._crossing(reach) if self._readings else self._sharing(way, reach)
            if found and not (self._may_have_no_steps and not self._sharing(way, reach)):
                return self._blamed(ways[::-1], *found)
        return None

    def _by_values(self) -> _Way:
        def replacement(where: Tensor) -> Replacement:
            pairs = ((at, each, each.rows()) for at, each in self._subjects.items())
            return {
                at: each.like_given(torch.where(where.unsqueeze(-1).to(rows.device), self._others[at], rows))
                for at, each, rows in pairs
            }

        return _Way(
            lambda where: self._experiment.changed(self._output, replacement(where)),
            lambda parts: self._experiment.recorded(self._output, dict(enumerate(map(replacement, parts)))),
        )

    def _by_vectors(self) -> list[_Way]:
        """For the steps that have kept their values."""
        rows = self._subject.rows()
        if not rows.is_floating_point():
            return [_at_lookups(self._experiment, self._output, self._position, self._subject)]
        if ((rows == self._others[self._position]).all(2).cpu() & (self._numbers >= 0)).any():
            raise Skip("their values may be what marks them")
        return []

    def _crossing(self, reach: dict[int, Tensor]) -> _Meeting | None:
        """None if any reading of the output is clean."""

        def astray(reading: StepReading) -> list[_Meeting]:
            meetings = []
            for changed, mask in reach.items():
                is_changed = self._numbers == changed
                is_other = ~is_changed & (self._numbers >= 0) & is_changed.any(1, keepdim=True)
                places = (reading(mask).any(2).cpu() & is_other).nonzero().tolist()
                meetings += [_Meeting(row, changed, int(self._numbers[row, step]), step) for row, step in places]
            return meetings

        fewest = min(self._readings, key=lambda reading: len(astray(reading)))
        self._readings = [fewest, *(each for each in self._readings if each is not fewest)]
        return next(iter(astray(fewest)), None)

    def _sharing(self, way: _Way, reach: dict[int, Tensor]) -> _Meeting | None:
        for first, second in combinations(reach, 2):
            if (shared := reach[first] & reach[second]).any():
                rows = (self._numbers == second).any(1).nonzero().flatten().tolist()
                masks = ((row, way.reach(self._part(row, first))) for row in rows)
                row = next((row for row, mask in masks if mask is not None and (mask & shared).any()), rows[0])
                return _Meeting(row, first, second)
        return None

    def _part(self, row: int, segment: int) -> Tensor:
        where = torch.zeros_like(self._numbers, dtype=torch.bool)
        where[row] = self._numbers[row] == segment
        return where

    def _trail(self, way: _Way, parts: list[Tensor]) -> Trail | None:
        with suppress(Skip):
            step, changes = quietly(lambda: way.replayed(parts))
            is_shared = quietly(lambda: survey(step, changes, lambda _, masks: bool((masks[0] & masks[1]).any())))
            return trail(step, step.ends, lambda slot: is_shared.get(slot, False))
        return None

    def _blamed(self, ways: list[_Way], row: int, changed: int, other: int, step: int | None) -> SegmentsMet:
        """`ways` start with the one that changes the most steps."""
        parts = [self._part(row, changed), self._part(row, other)]
        found, way = next(((found, way) for way in ways if (found := self._trail(way, parts))), (None, ways[0]))
        first, second = ((int(steps[0]), int(steps[-1])) for steps in (part[row].nonzero().flatten() for part in parts))
        return SegmentsMet(
            *place_of(self._experiment, self._subject, self._output, found),
            culprit(found.culprit) if found else None,
            row,
            first,
            second,
            step,
            draw=None if step is None else cache(partial(self._picture, way, row, step)),
        )

    def _picture(self, way: _Way, row: int, step: int) -> Picture | None:
        columns, found = drawing.window(len(self._numbers.T), step), []
        for column in columns:
            where = torch.zeros_like(self._numbers, dtype=torch.bool)
            where[row, column] = True
            if (mask := way.reach(where)) is None:
                return None
            found.append(self._readings[0](mask).any(2)[row].cpu())
        ids, rows = self._numbers[row], [each for each in columns if self._numbers[row, each] >= 0]
        return drawing.steps_grid(rows, columns, torch.stack(found, 1)[rows], ids[rows, None] == ids[list(columns)])


def _at_lookups(experiment: Rerun, output: str, position: int, subject: Subject) -> _Way:
    """A model may find its segments by their end tokens, so those must stay. The vectors that they look up need not."""
    rows = subject.rows()
    entries = torch.arange(rows.numel(), device=rows.device).view(rows.shape)
    step, (numbering,) = quietly(lambda: experiment.recorded(output, {0: {position: subject.like_given(entries)}}))
    if not step.ends:
        raise Skip("its output comes from code that cannot be replayed")
    steps_of: dict[Slot, Tensor] = {}  # for each vector of a lookup, the step that it is for
    for call in (each for each in step.calls if each.action is Action.LOOKUP):
        with suppress(Skip):
            ids, sources = (_end_of(Step(step.calls, [call.first]), change) for change in ({}, numbering))
            is_moved_only = ids.shape == sources.shape and 0 <= sources.min() <= sources.max() < rows.numel()
            if is_moved_only and torch.equal(rows.flatten()[sources].to(ids), ids):
                steps_of[call.results[0]] = sources.cpu() // rows.shape[2]
    if not steps_of:
        raise Skip("no embedding was seen to look them up")
    unchanged = _end_of(step, {})

    def change(where: Tensor) -> Change:
        return {slot: noise_at(where.flatten()[steps].unsqueeze(-1)) for slot, steps in steps_of.items()}

    def reach(where: Tensor) -> Tensor | None:
        with suppress(Skip):
            return moved(unchanged, [_end_of(step, change(where))], is_exact=True)[0]
        return None

    if reach(torch.ones(rows.shape[:2], dtype=torch.bool, device="cpu")) is None:
        raise Skip("the model cannot be replayed with other vectors, as where they choose its experts")

    return _Way(reach, lambda parts: (step, list(map(change, parts))))


def _end_of(step: Step, change: Change) -> Tensor:
    def run() -> Tensor:
        replay = Replay(step, change, DOUBLE)
        for call in step.calls:
            replay.run(call)
            replay.release(call)
        return replay.value(next(iter(step.ends)))

    try:
        with UnseenByModes():  # such as the one that sets a default device
            return quietly(run)
    except TypeError:
        raise Skip("the device has no double precision") from None
