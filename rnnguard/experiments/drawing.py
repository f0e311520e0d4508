"""Measuring the picture of a broken check. Each column takes one run, and none is made until a finding asks."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from typing import ParamSpec, Protocol

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Drawing
from rnnguard.experiments.movement import Reach, noticeable
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, quietly, reason_for
from rnnguard.report.picture import ALLOWED, FORBIDDEN, NONE, Picture
from rnnguard.runtime.torch_private import UnseenByModes

Arguments = ParamSpec("Arguments")

MOST_STEPS, MOST_SAMPLES, _MOST_PADDED_ROWS = 12, 8, 4


def _by_replays(measure: Callable[Arguments, Picture | None]) -> Callable[Arguments, Drawing]:
    """A finding stands without its picture, so one that cannot be measured is left out."""

    @wraps(measure)
    def later(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawing:
        @cache
        def draw() -> Picture | None:
            try:
                with UnseenByModes():  # such as the one that sets a default device
                    return measure(*args, **kwargs)
            except Exception as error:
                if not reason_for(error):
                    raise
            return None

        return draw

    return later


def grid(caption: str, rows: Iterable[int], columns: Iterable[int], found: Tensor, allowed: Tensor) -> Picture | None:
    """None if the fault lies outside what is drawn: it would seem to deny the finding."""
    found, allowed = found.cpu(), allowed.cpu()
    if not (found & ~allowed).any() and found.any(1).eq(allowed.any(1)).all():
        return None

    def marks(cells: Tensor) -> tuple[str, ...]:
        return tuple("".join((NONE, ALLOWED, FORBIDDEN)[cell] for cell in row) for row in cells.tolist())

    return Picture(caption, tuple(rows), tuple(columns), marks(found * (1 + ~allowed)), marks(allowed.long()))


def window(steps: int, around: int) -> range:
    """Neighbouring steps, since a convolution may look only one ahead."""
    first = 0 if around < MOST_STEPS - 1 else max(min(around - MOST_STEPS // 2, steps - MOST_STEPS), 0)
    return range(first, min(first + MOST_STEPS, steps))


def steps_grid(rows: Sequence[int], columns: range, found: Tensor, allowed: Tensor) -> Picture | None:
    caption = "the prediction at each step (down), and the steps of the input that it depends on (across)"
    return grid(caption, rows, columns, found, allowed)


def samples_grid(reach: Reach, batch: int, axis: int = 0) -> Picture | None:
    """`reach` has what each sample moved. The samples are looked for along `axis` first."""
    reach = dict(list(reach.items())[:MOST_SAMPLES])
    if not reach:
        return None
    samples, stacked = list(reach), torch.stack(list(reach.values())).cpu().float()
    shape = stacked.shape[1:]
    sized = sorted((at for at, size in enumerate(shape) if size == batch), key=lambda at: at != axis)
    readings = [stacked.movedim(at + 1, 1).reshape(len(samples), batch, -1) for at in sized[:1]]
    if not readings and shape and shape[0] % batch == 0:  # folded with the steps, one way or the other
        readings = [stacked.reshape(len(samples), batch, -1)]
        readings.append(stacked.reshape(len(samples), shape[0] // batch, batch, -1).transpose(1, 2).flatten(2))
    if not readings:
        return None
    # A sample moves its own predictions most.
    found = max((each.sum(2)[:, samples].T for each in readings), key=lambda each: float(each.trace())) > 0
    caption = "the predictions for each sample (down), and the samples that they depend on (across)"
    return grid(caption, samples, samples, found, torch.eye(len(samples), dtype=torch.bool, device="cpu"))


def _movement(replayer: Replayer, change: Change) -> Tensor:
    movement = quietly(lambda: replayer.movement(change))
    return movement * noticeable(movement, movement)


class Shifted(Protocol):
    """Targets that are steps of the input."""

    @property
    def numbers(self) -> Tensor: ...

    @property
    def shift(self) -> int: ...

    def change(self, steps: slice) -> Change: ...

    def by_step(self, of_predictions: Tensor, replayer: Replayer) -> Tensor: ...


@_by_replays
def of_future(replayer: Replayer, match: Shifted, start: int) -> Picture | None:
    columns = window(match.numbers.shape[1], start)
    is_scored = match.by_step(replayer.scored, replayer).bool().any(0)
    targets = [step for step in columns if is_scored[step]]
    moved = (_movement(replayer, match.change(slice(at, at + 1))) for at in columns)
    found = torch.stack([match.by_step(each, replayer).bool().any(0)[targets] for each in moved], 1)
    allowed = torch.tensor(columns) < torch.tensor(targets).unsqueeze(1)
    return steps_grid([step - match.shift for step in targets], columns, found, allowed)


@_by_replays
def of_samples(replayer: Replayer, change: Callable[[int], Change], batch: int) -> Picture | None:
    samples = range(min(batch, MOST_SAMPLES))
    return samples_grid({at: _movement(replayer, change(at)) for at in samples}, batch)


@_by_replays
def of_padding(replayer: Replayer, change: Callable[[Tensor], Change], hidden: Tensor) -> Picture | None:
    """`hidden` is (batch, time). A column stands for several steps where there are many."""

    def moved(rows: list[int], steps: slice, among: Tensor) -> Tensor:
        where = torch.zeros_like(hidden)
        where[rows, steps] = among[rows, steps]
        return _movement(replayer, change(where)).bool()

    by_length = list({int(padded): row for row, padded in enumerate(hidden.sum(1))}.items())
    rows = sorted(row for _, row in sorted(by_length, reverse=True)[:_MOST_PADDED_ROWS])
    owned = torch.stack([moved([row], slice(None), torch.ones_like(hidden)) for row in rows])
    owned &= owned.sum(0) == 1
    width = -(-hidden.shape[1] // MOST_STEPS)
    columns, found, allowed = range(0, hidden.shape[1], width), [], []
    for steps in (slice(first, first + width) for first in columns):
        has_padding = hidden[:, steps].any(1, keepdim=True)  # then only that is changed
        found.append((owned & moved(rows, steps, hidden | ~has_padding)).any(1))
        allowed.append(~has_padding[rows, 0])
    across = f"across, {width} to a column" if width > 1 else "across"
    caption = f"the predictions for some samples (down), and the steps that they depend on ({across})"
    return grid(caption, rows, columns, torch.stack(found, 1), torch.stack(allowed, 1))
