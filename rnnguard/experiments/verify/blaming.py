"""From an output that `verify` rejects to the first module and line at fault, as an event for the rules."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from rnnguard.algebra.experiments import Action, FutureLeak, Mixing, MixingFault, SampleMixing
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.experiments.blame import Seen, Trail, survey, trail
from rnnguard.experiments.places import is_bidirectional, module_of
from rnnguard.experiments.recording.slots import Skip, Slot
from rnnguard.experiments.runners.replay import Step, quietly
from rnnguard.experiments.runners.rerun import Replacement, Rerun
from rnnguard.experiments.verify.influence import Reach, future_leak, sample_mixing, step_axes
from rnnguard.experiments.verify.subjects import Subject
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import RECURRENT


def blame_mixing(
    experiment: Rerun, subject: Subject, output: str, in_output: Mixing, changes: Mapping[int, Replacement]
) -> SampleMixing:
    def fault(reach: Reach) -> MixingFault | None:
        reached = [mask for mask in reach.values() if mask.any()]
        # A loop over samples rightly makes tensors that hold only one, and sorting for a while is no fault.
        if len(reached) < 2 and not (reached and in_output.fault is MixingFault.SCATTERED):
            return None
        mixing = sample_mixing(reach, subject.batch_size, subject.steps)
        counts = mixing and (mixing.fault is not MixingFault.REORDERED or in_output.fault is MixingFault.REORDERED)
        return mixing.fault if mixing and counts else None

    step, faults = _survey(experiment, output, changes, fault)
    way = trail(step, step.ends, faults.__contains__)
    way = way and way.only(lambda slot: faults[slot] is not None)
    return SampleMixing(*place_of(experiment, subject, output, way), in_output, faults[way.slots[0]] if way else None)


def blame_leak(
    experiment: Rerun, subject: Subject, output: str, leak: tuple[int, int], changes: Mapping[int, Replacement]
) -> FutureLeak:
    def leaks(reach: Reach) -> bool | None:
        """None for a matrix: with a side of the right size, it is as likely one step's (batch, feature)."""
        shape = next(iter(reach.values())).shape
        orientations = list(step_axes(shape, subject.batch_size, subject.steps or 0))
        return future_leak(reach, orientations) is not None if len(shape) > 2 and orientations else None

    step, leaking = _survey(experiment, output, changes, leaks)
    for slot, call in step.makers.items():
        if call.action is Action.RECURRENCE and slot in leaking:  # packed outputs and states have no time axis
            leaking[slot] = is_bidirectional(call) or (leaking[slot] if slot is call.results.get(0) else None)
    way = trail(step, step.ends, lambda slot: leaking.get(slot, False) is not False)
    way = way and way.only(lambda slot: bool(leaking[slot]))
    return FutureLeak(*place_of(experiment, subject, output, way), *leak, is_located=way is not None)


def _survey(
    experiment: Rerun, output: str, changes: Mapping[int, Replacement], judge: Callable[[Reach], Seen]
) -> tuple[Step, dict[Slot, Seen]]:
    """Nothing is seen where the calls cannot be replayed, as inside TorchScript."""
    step = Step([], [])
    with suppress(Skip):
        step, replaced = quietly(lambda: experiment.recorded(output, changes))
        return step, quietly(
            lambda: survey(step, replaced, lambda _, moved: judge(dict(zip(changes, moved, strict=True))))
        )
    return step, {}


def place_of(
    experiment: Rerun, subject: Subject, output: str, way: Trail | None
) -> tuple[Site, str, Layer | None, str, str, bool]:
    """The fields of an `Influence`."""
    running, modules = way and module_of(way.culprit), experiment.model.named_modules()
    path, module = next(((path, each) for path, each in modules if each is running), ("", experiment.model))
    name = f"`{path}` ({type(module).__name__})" if path else f"`{type(module).__name__}`"
    acting = experiment.twins.get(id(module), module)
    layer = session.layers.settings(acting) if isinstance(acting, RECURRENT) else None
    return (
        way.culprit.site if way else session.sites.user_site(),
        name,
        layer,
        output,
        subject.layout_note(),
        not subject.is_assumed,
    )
