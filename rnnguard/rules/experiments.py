"""How RG101, RG102, RG103 and RG401 judge what an experiment has shown."""

from rnnguard.algebra.experiments import Fault, FutureLeak, Influence, ReplayEvent, SampleMixing, SamplesMet
from rnnguard.report.finding import Finding
from rnnguard.rules import rg101_batch_time_swap, rg102_scrambled_reshape, rg103_wrong_axis, rg401_future_leak
from rnnguard.rules.registry import Depth, Diagnosis, verdicts


def finding_for(event: Influence | ReplayEvent) -> Finding:
    """An experiment shows one fact, so the checks after the first would only say it less exactly."""
    return next(verdicts(event)).finding()


@rg103_wrong_axis.RULE.on(SampleMixing, Depth.ORIGIN)
def reordered(event: SampleMixing) -> Diagnosis | None:
    if (event.at_site or event.in_output.fault) is not Fault.REORDERED:
        return None
    help = "after sorting by length, undo it with `order.argsort()`, or pack with `enforce_sorted=False`"
    return _mixing(event, "leaves the samples in another order", help, "reorders the batch")


@rg101_batch_time_swap.RULE.on(SampleMixing, Depth.AXES)
def swapped(event: SampleMixing) -> Diagnosis | None:
    if not event.at_site or not event.layer:
        return None
    help = f"build it with `batch_first={not event.layer.batch_first}`, or pass it `x.transpose(0, 1)`"
    if event.layer.is_cell:
        help = "loop over the time axis, and give the cell one step of every sample"
    return _mixing(event, "recurs along the batch axis, which mixes samples", help)


@rg102_scrambled_reshape.RULE.on(SampleMixing, Depth.LAYOUT)
def scrambled(event: SampleMixing) -> Diagnosis | None:
    if event.at_site is not Fault.SCATTERED:
        return None
    help = "move axes with `transpose` or `permute`; `view` and `reshape` only cut the same memory anew"
    return _mixing(event, "deals each sample out over other samples' rows", help)


@rg103_wrong_axis.RULE.on(SampleMixing, Depth.REST)
def mixed(event: SampleMixing) -> Diagnosis:
    return _mixing(event, "mixes samples", "apply this along the time or feature axis, not the batch axis")


@rg101_batch_time_swap.RULE.on(SamplesMet, Depth.AXES)
def met(event: SamplesMet) -> Diagnosis:
    message = f"`{event.culprit.name}` attends across the samples of a batch instead of their steps"
    help = "swap the first two axes of its input with `.transpose(0, 1)`, or set the layer's `batch_first` to suit it"
    if event.is_loop:
        message = "this loop carries its state from one sample to the next, instead of from step to step"
        help = "loop over the time axis, and give each turn one step of every sample"
    shown = f"changing either of two samples moved the same {event.moved} of {event.scored} predictions"
    notes = shown, f"the batch axis is known because {event.evidence}"
    return Diagnosis(event.site, message, "samples first mix here", notes, help, "warning")


@rg401_future_leak.RULE.on(FutureLeak, Depth.REST)
def leaked(event: FutureLeak) -> Diagnosis:
    shown = f"changing the input from step {event.changed_from} on changed `{event.output}` at step {event.reached}"
    help = "let each step see only itself and earlier steps: mask attention, and pad convolutions on the left"
    if event.layer and event.layer.bidirectional:
        help = "remove `bidirectional=True`, and halve the width of the layer after it"
    label = "the future first leaks here" if event.is_located else ""
    return Diagnosis(
        event.site, f"{event.module} lets a later step change an earlier one", label, (shown, event.layout), help
    )


def _mixing(event: SampleMixing, fault: str, help: str, label: str = "samples first mix here") -> Diagnosis:
    first, *others = event.in_output.samples
    shown = f"changing only sample {first} changed other samples' rows"
    if event.in_output.fault is Fault.SHARED:
        shown = f"changing only sample {first}, or only sample {others[0]}, changed the same entries"
    notes = f"{shown} of `{event.output}`", event.layout
    if not event.is_layout_known:
        help = f'if the input has time first, pass `inputs="time batch"` to see where it mixes then; if not, {help}'
    return Diagnosis(event.site, f"{event.module} {fault}", label if event.at_site else "", notes, help)
