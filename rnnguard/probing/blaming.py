"""From an output that `verify` rejects to the first module and line at fault, as an event for the rules."""

from collections.abc import Mapping

from rnnguard.algebra.experiments import Fault, FutureLeak, Mixing, SampleMixing
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.probing.experiment import Experiment, Replacement
from rnnguard.probing.influence import future_leak, sample_mixing, step_axes
from rnnguard.probing.snapshots import Snapshot
from rnnguard.probing.subjects import Subject
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import RECURRENT


def blame_mixing(
    experiment: Experiment, subject: Subject, output: str, in_output: Mixing, changes: Mapping[int, Replacement]
) -> SampleMixing:
    for snapshot, reach in experiment.inner_reach(changes):
        reached = [mask for mask in reach.values() if mask.any()]
        # A loop over samples rightly makes tensors that hold only one, and sorting for a while is no fault.
        if len(reached) < 2 and not (reached and in_output.fault is Fault.SCATTERED):
            continue
        mixing = sample_mixing(reach, subject.batch_size, subject.steps)
        if mixing and (mixing.fault is not Fault.REORDERED or in_output.fault is Fault.REORDERED):
            return SampleMixing(*_place(experiment, subject, output, snapshot), in_output, mixing.fault)
    return SampleMixing(*_place(experiment, subject, output, None), in_output, None)


def blame_leak(
    experiment: Experiment, subject: Subject, output: str, leak: tuple[int, int], changes: Mapping[int, Replacement]
) -> FutureLeak:
    for snapshot, reach in experiment.inner_reach(changes):
        shape = snapshot.values.shape
        if snapshot.is_final_state:  # a packed output has no time axis to look at
            leaks = getattr(snapshot.module, "bidirectional", False)
        else:  # a matrix with a side of the right size is more likely one step's (batch, feature)
            readings = list(step_axes(shape, subject.batch_size, subject.steps or 0))
            leaks = len(shape) > 2 and future_leak(reach, readings) is not None
        if leaks:
            return FutureLeak(*_place(experiment, subject, output, snapshot), *leak, is_located=True)
    return FutureLeak(*_place(experiment, subject, output, None), *leak, is_located=False)


def _place(
    experiment: Experiment, subject: Subject, output: str, culprit: Snapshot | None
) -> tuple[Site, str, Layer | None, str, str, bool]:
    """The fields of an `Influence`."""
    module = culprit.module if culprit else experiment.model
    path = next(path for path, each in experiment.model.named_modules() if each is module)
    name = f"`{path}` ({type(module).__name__})" if path else f"`{type(module).__name__}`"
    acting = experiment.twins.get(id(module), module)
    layer = session.layers.settings(acting) if isinstance(acting, RECURRENT) else None
    return (
        culprit.site if culprit else session.sites.user_site(),
        name,
        layer,
        output,
        subject.layout_note(),
        not subject.is_assumed,
    )
