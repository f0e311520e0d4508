"""Where two ways to compute one output part.

They may lay their values out and cut them up in any way, so only the numbers are compared. In double precision, a
number that both make is no coincidence. The call at fault is the first that makes new numbers, of those from which
there is a way to the output through nothing but new numbers.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Parting
from rnnguard.experiments.blame import trail
from rnnguard.experiments.places import module_of
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.runners.replay import DOUBLE, Replay, Step, quietly
from rnnguard.experiments.runners.rerun import Rerun
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import UnseenByModes

_MOST_NUMBERS = 1 << 24  # of one pass: 128 MB
_LEAST_TOLERANCE, _NOISE_MARGIN = 1e-11, 30
_MASK_MAGNITUDE = 1e4


def parting(whole: Rerun, output: str, other: Rerun, counterpart: str, noise: float) -> Parting | None:
    """`noise` is how far the two are apart where they agree, as a share. None if they cannot be replayed."""
    with suppress(Skip, TypeError):  # some devices have no double precision
        ours, _ = quietly(lambda: whole.recorded(output, {}))
        theirs, _ = quietly(lambda: other.recorded(counterpart, {}))
        with UnseenByModes():
            new = quietly(lambda: _new_values(ours, theirs, max(_LEAST_TOLERANCE, noise * _NOISE_MARGIN)))
        if ours.ends and (way := trail(theirs, theirs.ends, new.__contains__)):
            call, weighted = way.culprit, next((each for each in way.calls if each.has_weights), None)
            twin = weighted and next((each for each in ours.calls if _weights(each) == _weights(weighted)), None)
            names = {id(each): name for name, each in whole.model.named_parameters()}
            weight = next(filter(None, map(names.get, _weights(weighted))), None) if weighted else None
            is_users = twin and str(twin.site) != str(session.sites.user_site())  # a library's has the line of `verify`
            return Parting(call.site, _module_name(call, whole), weight, twin.site if twin and is_users else None)
    return None


def _weights(call: RecordedCall) -> list[int]:
    return [id(slot.original) for slot in call.inputs if slot.is_weight]


def _module_name(call: RecordedCall, whole: Rerun) -> str | None:
    running = module_of(call)
    path = next((path for path, each in whole.model.named_modules() if each is running), None)
    return f"`{path}` ({type(running).__name__})" if path else None


def _new_values(ours: Step, theirs: Step, tolerance: float) -> set[Slot]:
    known, made = _values(ours), _values(theirs)
    everything = _sorted([torch.zeros(1, dtype=torch.float64), *known.values()])
    new = {slot for slot, values in made.items() if not _counts(values, everything, tolerance).all()}
    # A line that makes as many numbers in both may also make right ones too often, as for the wrong positions.
    by_line = _by_line(ours)
    for line, slots in _by_line(theirs).items():
        before, after = [known[slot] for slot in by_line.get(line, ())], [made[slot] for slot in slots]
        if before and sum(map(len, before)) == sum(map(len, after)):
            lines = _sorted(before), _sorted(after)
            counts = ((slot, [_counts(made[slot], each, tolerance) for each in lines]) for slot in slots)
            new.update(slot for slot, (wanted, found) in counts if (found > wanted).any())
    return new & theirs.of_data  # either may cut or scale a weight in its own way


def _by_line(step: Step) -> dict[Hashable, list[Slot]]:
    lines: defaultdict[Hashable, list[Slot]] = defaultdict(list)
    for call in step.calls:
        for position, slot in call.results.items():
            lines[call.site, call.name, id(module_of(call)), *_weights(call), position].append(slot)
    return lines


def _values(step: Step) -> dict[Slot, Tensor]:
    if sum(slot.shape.numel() for slot in step.makers) > _MOST_NUMBERS:
        raise Skip("it makes too many numbers to keep")
    replay, values = Replay(step, {}, DOUBLE), {}
    for call in step.calls:
        replay.run(call)
        if call.name == "float" and call.first.dtype.is_floating_point:  # its rounding would make every number new
            replay.values[call.outputs[0]] = replay.value(call.first)
        for slot in call.outputs:
            value = replay.value(slot)
            flat = (torch.view_as_real(value.resolve_conj()) if value.is_complex() else value).flatten()
            values[slot] = flat[~(flat.abs() >= _MASK_MAGNITUDE) | flat.isnan()].nan_to_num(torch.pi).double().cpu()
        replay.release(call)
    return values


def _sorted(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat(list(parts)).sort().values


def _counts(values: Tensor, among: Tensor, tolerance: float) -> Tensor:
    """How often each is found in sorted numbers."""
    margin = tolerance * values.abs().max() if len(values) else 0
    return torch.searchsorted(among, values + margin, right=True) - torch.searchsorted(among, values - margin)
