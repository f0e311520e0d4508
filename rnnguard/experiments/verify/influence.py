"""Which entries of a tensor a change reached, and what that says about its samples and steps.

The layout of a model's output is not known. It need not be: if samples stay apart, some axis separates the entries
that each of them reaches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Mixing, MixingFault
from rnnguard.experiments.blame import along
from rnnguard.experiments.movement import Reach


def sample_mixing(reach: Reach, batch: int, time: int | None) -> Mixing | None:
    reach = {sample: mask for sample, mask in reach.items() if mask.any()}
    if not reach or next(iter(reach.values())).numel() == 1:  # one number, such as a loss, sums up the batch
        return None
    for first, second in combinations(reach, 2):
        if (reach[first] & reach[second]).any():
            return Mixing(MixingFault.SHARED, (first, second))
    shape = next(iter(reach.values())).shape
    rows = separating_axes(reach)
    batch_sized = [axis for axis in rows if shape[axis] == batch]
    if any(all(indexes == {sample} for sample, indexes in rows[axis].items()) for axis in batch_sized):
        return None
    if any(all(len(indexes) == 1 for indexes in rows[axis].values()) for axis in batch_sized):
        moved = next(sample for sample, indexes in rows[batch_sized[0]].items() if indexes != {sample})
        return Mixing(MixingFault.REORDERED, (moved,))
    # What is left is a batch folded into a longer axis, as in (batch*time, vocab), unless the tensor poses as
    # (batch, ...) or (time, batch, ...) and a `view` has dealt the samples out along the wrong axis.
    folded = [axis for axis in rows if batch not in shape[: axis + 1] and not (shape[axis] == time and batch in shape)]
    return None if folded else Mixing(MixingFault.SCATTERED, tuple(reach)[:2])


def separating_axes(reach: Reach) -> dict[int, dict[int, set[int]]]:
    """The axes along which no two samples share an index, each with every sample's indexes."""
    axes = {}
    for axis in range(next(iter(reach.values())).dim()):
        rows = {sample: set(along(mask, axis).nonzero().flatten().tolist()) for sample, mask in reach.items()}
        if sum(map(len, rows.values())) == len(set().union(*rows.values())):
            axes[axis] = rows
    return axes


@dataclass(frozen=True)
class StepAxis:
    """One way to read a tensor as steps."""

    axis: int
    folded_shape: tuple[int, int] | None = None  # (batch, time) or (time, batch), if the axis is their product
    time_position: int = 0

    def reached(self, mask: Tensor) -> Tensor:
        rows = along(mask, self.axis)
        return rows if self.folded_shape is None else along(rows.view(self.folded_shape), self.time_position)


def step_axes(shape: torch.Size, batch: int, time: int) -> Iterator[StepAxis]:
    for axis, size in enumerate(shape):
        if size == time:
            yield StepAxis(axis)
        elif size == batch * time:
            yield from (StepAxis(axis, (batch, time), 1), StepAxis(axis, (time, batch), 0))


def future_leak(reach: Reach, orientations: list[StepAxis]) -> tuple[int, int] | None:
    """A step from which on the input changed, and an earlier step that changed too; None if any reading is causal."""
    leaks = []
    for orientation in orientations:
        earlier = {start: orientation.reached(mask)[:start].nonzero() for start, mask in reach.items()}
        leak = next(((start, int(steps[-1])) for start, steps in earlier.items() if len(steps)), None)
        if leak is None:
            return None
        leaks.append(leak)
    return leaks[0] if leaks else None


StepReading = Callable[[Tensor], Tensor]  # lays a tensor out as (batch, time, the rest)


def step_readings(shape: torch.Size, batch: int, time: int, likeliest: tuple[int, int]) -> list[StepReading]:
    """The ways to find both samples and steps in a tensor. `likeliest` are their axes in the input."""

    def from_axes(axes: tuple[int, ...]) -> StepReading:
        return lambda tensor: tensor.movedim(axes, (0, 1)).reshape(batch, time, -1)

    def unfolding(axis: int, is_time_first: bool) -> StepReading:
        if is_time_first:
            return lambda tensor: tensor.movedim(axis, 0).reshape(time, batch, -1).transpose(0, 1)
        return lambda tensor: tensor.movedim(axis, 0).reshape(batch, time, -1)

    pairs = [axes for axes in permutations(range(len(shape)), 2) if (shape[axes[0]], shape[axes[1]]) == (batch, time)]
    orders = likeliest[0] > likeliest[1], likeliest[0] < likeliest[1]
    folded = [unfolding(0, order) for order in orders] if shape and shape[0] == batch * time else []
    return [*map(from_axes, sorted(pairs, key=lambda axes: axes != likeliest)), *folded]
