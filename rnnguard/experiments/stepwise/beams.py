"""Beam search: a hypothesis's score and its state must come from one history, and its rivals from one source."""

from collections.abc import Iterator
from itertools import islice, product

import torch
from torch import Tensor

from rnnguard.algebra.experiments import BeamsCrossed
from rnnguard.experiments.places import culprit
from rnnguard.experiments.recording.slots import RecordedCall, Skip
from rnnguard.experiments.runners.replay import SINGLE, Step
from rnnguard.experiments.stepwise.comparing import require_room
from rnnguard.experiments.stepwise.dependence import Dependence
from rnnguard.experiments.stepwise.flow import Flow, Input

_TILING = {"repeat", "tile", "cat"}
_MOST_TRIED, _MOST_SAMPLES = 8, 4  # hypotheses, and the samples that they are from


def beam_choice(calls: list[RecordedCall]) -> RecordedCall | None:
    """The last `topk` to whose input an earlier one at its line has added scores, beside those of a weight."""
    choices = [call for call in calls if call.name == "topk" and call.results]
    for choice in reversed(choices[-_MOST_TRIED:]):
        unweighted = [call for call in calls[: calls.index(choice)] if not call.has_weights]
        earlier = [call for call in Step(unweighted, choice.inputs).calls if call.name == "topk"]
        if any(call.site == choice.site for call in earlier) and choice.results[0].shape.numel() > 1:
            return choice
    return None


def crossed_beams(calls: list[RecordedCall], choice: RecordedCall) -> BeamsCrossed | None:
    flow = Flow(Step(calls, choice.outputs))
    require_room(flow.step)
    dependence, data = Dependence(flow, SINGLE), flow.data
    first_choice = next(at for at, call in enumerate(flow.step.calls) if call.name == "topk")
    later = [each for each in data if flow.step.calls.index(each.call) > first_choice]
    # What is fed once, and to other weights than the tokens are.
    sources = [each for each in data if all(len(each.reaches) > len(other.reaches) for other in later) and later]
    steps = [each for each in later if 1 in each.shape[:2]]
    have_moved = len(steps) < 2
    for scores, are_rivals in _tried(choice, dependence):
        cells = dependence.inputs_of(scores)
        rows = {int(cells[each].flatten().int().argmax()) for each in steps if each in cells}
        have_moved |= len(rows) > 1 and not are_rivals
        mixed = [each for each in data if each in cells and _has_two_rows(each, cells[each], each in later)]
        if not are_rivals and later and later[-1] in mixed:
            return None  # rows are mixed within one turn, as for guidance
        if any(each in sources for each in mixed):
            blamed = _tiling(flow, sources, first_choice) or _meeting(flow, later)
            return BeamsCrossed(blamed.site, culprit(blamed), choice.site, is_source=True)
        if mixed and not are_rivals:
            blamed = _meeting(flow, later)
            return BeamsCrossed(blamed.site, culprit(blamed), choice.site, is_source=False)
    if not have_moved:
        raise Skip("no beam changed its row in the first turns, so a state that stays behind would not show")
    return None


def _tried(choice: RecordedCall, dependence: Dependence) -> Iterator[tuple[Tensor, bool]]:
    """Some of the chosen scores, each alone; then all that competed with each other, for the first and last sample."""
    axis = choice.kwargs.get("dim", choice.args[2] if len(choice.args) > 2 else -1)
    with torch.enable_grad():
        chosen = dependence.value(choice.results[0]).movedim(axis, -1)
        chosen = chosen.reshape(-1, chosen.shape[-1])
        # The best hypothesis often keeps its row, so the worse ones show more.
        places = product(range(chosen.shape[1] - 1, -1, -1), range(0, len(chosen), -(-len(chosen) // _MOST_SAMPLES)))
        singles = [chosen[sample, rank] for rank, sample in islice(places, _MOST_TRIED)]
        given = dependence.value(choice.first).movedim(axis, -1)
        groups = given.reshape(-1, given.shape[-1])
        rivals = [groups[at] for at in {0, len(groups) - 1}]
    yield from ((each, False) for each in singles)
    yield from ((each, True) for each in rivals)


def _has_two_rows(given: Input, cells: Tensor, is_fed_back: bool) -> bool:
    """That differ, whichever axis the rows lie along."""
    counts = [int(cells.any(1 - axis).sum()) for axis in (0, 1)]
    symbols = given.symbols.cpu()
    if min(counts) == 1:  # one row, unless this is one step of many rows
        return is_fed_back and 1 in given.shape[:2] and len(symbols[cells].unique(dim=0)) > 1
    part = symbols[cells.any(1)][:, cells.any(0)]
    return all(len(part.unique(dim=axis).movedim(axis, 0)) > 1 for axis in (0, 1))


def _tiling(flow: Flow, sources: list[Input], before: int) -> RecordedCall | None:
    """`repeat` puts the copies of a row far apart, where beams lie side by side."""
    reached = {each.slot.memory for each in sources}
    for call in flow.step.calls[:before]:
        if any(slot.memory in reached for slot in call.inputs):
            reached.update(slot.memory for slot in call.outputs)
            if call.name in _TILING and len(set(call.inputs)) == 1:
                return call
    return None


def _meeting(flow: Flow, later: list[Input]) -> RecordedCall:
    """The first call of the last turn that takes both its token and something from the turns before."""
    calls = flow.step.calls
    start = calls.index(later[-1].call) if later else 0
    old = {each.slot.memory for each in later if each.call.site == later[-1].call.site and each is not later[-1]}
    for call in calls[:start]:
        old.update(slot.memory for slot in call.outputs if any(each.memory in old for each in call.inputs))
    return next((call for call in calls[start + 1 :] if any(slot.memory in old for slot in call.inputs)), calls[start])
