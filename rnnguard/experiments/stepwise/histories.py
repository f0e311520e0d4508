"""The inputs that one prediction of generation follows on. A row's history is what its state came from."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rnnguard.experiments.recording.slots import Skip
from rnnguard.experiments.stepwise.dependence import Dependence
from rnnguard.experiments.stepwise.flow import Input
from rnnguard.experiments.stepwise.whole_pass import Histories, Stream, WholePass

Cells = dict[Input, Tensor]


def histories_for(prediction: Tensor, dependence: Dependence, whole: WholePass) -> Iterator[Histories]:
    """The likeliest first. A model that sees only a few steps back may still count its positions from the start."""
    streams = whole.streams_for(dependence.flow.inputs)
    counted = {each: mask for each, mask in dependence.inputs_of(prediction).items() if each in streams}
    if any(min(int(mask.any(axis).sum()) for axis in (0, 1)) > 1 for mask in counted.values()):
        raise Skip("a prediction of generation depends on several rows")
    seen: list[Histories] = []
    for is_likeliest in (True, False):
        chosen = counted if is_likeliest else whole_rows(counted, whole.streams_for(dependence.fed_before(prediction)))
        for is_other_start in (False, True):
            found = {
                stream: _joined([(each, _steps(each, mask, dependence)) for each, mask in own], is_other_start)
                for stream in whole.streams
                if (own := [(each, mask) for each, mask in chosen.items() if streams[each] is stream])
            }
            if not any(_are_equal(found, other) for other in seen):
                seen.append(found)
                yield found


def whole_rows(counted: Cells, streams: dict[Input, Stream]) -> Cells:
    """All that was fed at the prediction's own index, up to the last step that it depends on."""
    cells: Cells = {}
    for stream in dict.fromkeys(map(streams.__getitem__, counted)):
        fed = [each for each in streams if streams[each] is stream]
        last = [each for each in fed if each in counted][-1]
        end = counted[last].nonzero()[-1]
        row = int(end[1 - _time_of(last, stream)])
        for each in fed[: fed.index(last) + 1]:
            mask, time = torch.zeros(each.shape[:2], dtype=torch.bool), _time_of(each, stream)
            steps = int(end[time]) + 1 if each is last else None
            mask.movedim(time, 1)[min(row, each.shape[1 - time] - 1), :steps] = True
            cells[each] = mask
    return cells


def _time_of(given: Input, stream: Stream) -> int:
    """Without an axis for them, it is one step of each row."""
    return stream.time if len(given.slot.shape) > 2 and len(stream.parts[0].slot.shape) > 2 else 1


def _steps(given: Input, mask: Tensor, dependence: Dependence) -> Tensor:
    grid = given.as_grid(dependence.given(given))
    return grid[mask.to(grid.device)]


def _joined(chunks: list[tuple[Input, Tensor]], is_other_start: bool) -> Tensor:
    """A convolution's chunk begins with its context: the end of the one before, or zeros."""
    history = chunks[0][1]
    for given, chunk in chunks[1:]:
        overlaps = range(min(len(chunk) - 1, len(history)), 0, -1) if given.has_time_last else ()
        overlap = next((steps for steps in overlaps if torch.equal(history[-steps:], chunk[:steps])), 0)
        history = torch.cat([history, chunk[overlap or (_zeros(chunk) if given.has_time_last else 0) :]])
    if chunks[0][0].ids is None:  # leading zeros are likelier a convolution's context than data
        return history if is_other_start else history[_zeros(history) :]
    # Padding may have a path to the prediction and still change nothing, as a vector of zeros does.
    return (
        history[int((history != history[0]).any(1).int().argmax()) :]
        if is_other_start and is_padded(history)
        else history
    )


def is_padded(history: Tensor) -> bool:
    return len(history) > 1 and (torch.equal(history[0], history[1]) or not history[0].any())


def _zeros(steps: Tensor) -> int:
    """At the start, unless there is nothing else."""
    return int(steps.any(1).int().argmax())


def _are_equal(first: Histories, second: Histories) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[stream], second[stream]) for stream in first)


def fits(histories: Histories) -> bool:
    return bool(histories) and all(len(each) <= stream.steps - stream.start for stream, each in histories.items())
