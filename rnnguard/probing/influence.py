"""Which entries of a tensor a change reached, and what that says about its samples and steps.

The layout of a model's output is not known. It need not be: if samples stay apart, some axis separates the entries
that each of them reaches.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Fault, Mixing
from rnnguard.runtime.experiments.blame import along

# What rounding can do to a tensor, as a share of its spread. Where the model cannot be run in double precision, a
# float64 output may be a cast float32.
_ROUNDING_IN_DOUBLE, _ROUNDING, _ROUNDING_IN_HALF = 1e-10, 1e-5, 1e-2
_NOISE_MARGIN = 10  # over the most that two replays differed by
_MOST_NOISE = 0.01  # of a typical entry; a leak could hide under more
_MASK_MAGNITUDE = 1e4  # as in `masked_fill(mask, -1e9)`; says nothing of the other entries' scale

# For each sample that was changed, or each step from which on the input was: the entries that changed with it.
Reach = Mapping[int, Tensor]


class Baseline:
    """A tensor from the unchanged input, and how far it moves by rounding, or by chance in an unchanged replay."""

    def __init__(self, first: Tensor, replays: list[Tensor | None], is_double: bool) -> None:
        self.values = first
        self._tolerance: Tensor | None = None
        alike = [replay for replay in replays if replay is not None and replay.shape == first.shape]
        if first.is_floating_point() or first.is_complex():
            finite = first.nan_to_num(0, 0, 0).to(torch.promote_types(first.dtype, torch.float32))
            spread = (finite - finite.flatten()[0]).abs().max()  # unlike the magnitude, it ignores an offset
            ordinary = finite.abs()[(finite != 0) & (finite.abs() < _MASK_MAGNITUDE)]
            typical = ordinary.median().clamp(max=spread) if len(ordinary) else spread
            scale = (finite.abs() + typical).clamp(max=spread)  # a mask blows the spread up
            rounding = _ROUNDING_IN_HALF if first.element_size() < 4 else _ROUNDING
            noise = max(((finite - replay.nan_to_num(0, 0, 0)).abs().max() for replay in alike), default=0)
            self._tolerance = scale * (_ROUNDING_IN_DOUBLE if is_double else rounding)
            if _NOISE_MARGIN * noise <= _MOST_NOISE * typical:
                self._tolerance += _NOISE_MARGIN * noise
        self.is_repeatable = len(alike) == len(replays) and not any(self.changed(replay).any() for replay in alike)

    def changed(self, other: Tensor) -> Tensor:
        if self._tolerance is None:
            return self.values != other
        return ((self.values - other).abs() > self._tolerance) | (self.values.isnan() != other.isnan())


def sample_mixing(reach: Reach, batch: int, time: int | None) -> Mixing | None:
    reach = {sample: mask for sample, mask in reach.items() if mask.any()}
    if not reach or next(iter(reach.values())).numel() == 1:  # one number, such as a loss, sums up the batch
        return None
    for first, second in combinations(reach, 2):
        if (reach[first] & reach[second]).any():
            return Mixing(Fault.SHARED, (first, second))
    shape = next(iter(reach.values())).shape
    rows = separating_axes(reach)
    batch_sized = [axis for axis in rows if shape[axis] == batch]
    if any(all(indexes == {sample} for sample, indexes in rows[axis].items()) for axis in batch_sized):
        return None
    if any(all(len(indexes) == 1 for indexes in rows[axis].values()) for axis in batch_sized):
        moved = next(sample for sample, indexes in rows[batch_sized[0]].items() if indexes != {sample})
        return Mixing(Fault.REORDERED, (moved,))
    # What is left is a batch folded into a longer axis, as in (batch*time, vocab), unless the tensor poses as
    # (batch, ...) or (time, batch, ...) and a `view` has dealt the samples out along the wrong axis.
    folded = [axis for axis in rows if batch not in shape[: axis + 1] and not (shape[axis] == time and batch in shape)]
    return None if folded else Mixing(Fault.SCATTERED, tuple(reach)[:2])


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


def future_leak(reach: Reach, readings: list[StepAxis]) -> tuple[int, int] | None:
    """A step from which on the input changed, and an earlier step that changed too; None if any reading is causal."""
    leaks = []
    for reading in readings:
        earlier = {start: reading.reached(mask)[:start].nonzero() for start, mask in reach.items()}
        leak = next(((start, int(steps[-1])) for start, steps in earlier.items() if len(steps)), None)
        if leak is None:
            return None
        leaks.append(leak)
    return leaks[0] if leaks else None
