"""A layer or a Cell loop recurs along the batch axis.

## Why it hurts

`nn.RNN`, `nn.GRU` and `nn.LSTM` take (time, batch, feature) unless they are built with `batch_first=True`. Given the
other layout they raise nothing: state flows from one sample into the next, and no step ever sees the one before it.
`nn.MultiheadAttention` and the Transformer layers have the same default, and then let the samples attend to each other.

## Wrong

```python
batch_size, seq_len = 4, 7
x = torch.randn(batch_size, seq_len, 16)
lstm = nn.LSTM(16, 32)
out, _ = lstm(x)
```

## Right

```python
batch_size, seq_len = 4, 7
x = torch.randn(batch_size, seq_len, 16)
lstm = nn.LSTM(16, 32, batch_first=True)
out, _ = lstm(x)
```

## Limits

Something must show which axis is which: a declaration, a loader, padding, shifted targets, names or usage. The rows
of an unshuffled loader can be time steps, so they count only together with something else. Where a correct program
could look the same, as when a layer runs over a shuffled set, the rule gives advice. Once a call has shown the layer's
layout to be right, a later one that differs is put down to its data, such as an `unsqueeze` on the wrong side.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.attention import AttentionCall, DotProductAttention
from rnnguard.algebra.axes import (
    Axis,
    Dim,
    Layout,
    factors,
    holds,
    show_layout,
    size_of,
    sole,
)
from rnnguard.algebra.events import Event, LayerCall, LoopStep, LossCall, Metric, Misdescribed
from rnnguard.algebra.evidence.claims import Kind, Role, Strength
from rnnguard.algebra.evidence.usage import runs_along
from rnnguard.algebra.experiments import SampleMixing, SamplesMet
from rnnguard.algebra.history import History, Use
from rnnguard.algebra.marks import Pass, Reported, Start, Tokens
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Formula, equal, show
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.report.finding import Severity
from rnnguard.rules import earlier_calls
from rnnguard.rules.decided import layout_is_shown
from rnnguard.rules.mixing_phrases import mixing_diagnosis
from rnnguard.rules.phrases import built, evidence_for, has_axes, how_known, resize_state, severity_of
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, RunMisses
from rnnguard.rules.repairs import layouts
from rnnguard.rules.swaps import (
    FED_AGAIN,
    features_misplaced,
    is_fed_again,
    may_be_swapped,
    scored_by,
    severity_of_swap,
    swap_evidence,
)


def _certainty(event: Event) -> Certainty:
    """A run cannot follow a shift through lists and arrays, and without it only warns."""
    passes = event.passes()
    kinds = {claim.kind for each in passes for axis in (*each.time, *each.batch) for claim in axis.track.claims}
    is_only_shifted = {kind for kind in kinds if kind.severity == "error"} == {Kind.SHIFTED}
    return Certainty.WARNING if is_only_shifted else Certainty.FULL


RULE = Rule(
    "RG101",
    "batch-time-swap",
    __doc__,
    Mistake.LAYER_LAYOUT,
    repair_order=3,
    certainty=_certainty,
    needs_targets=False,
    run_misses=RunMisses.AT_UNKNOWN_LAYOUT,
    is_decided_by=layout_is_shown,
)


@RULE.on(LayerCall, Depth.LAYOUT)
def at_call(call: LayerCall) -> Iterator[Diagnosis]:
    for found in _swaps_at(call):
        found = replace(found, fix=layouts.other_layout(call))
        yield _remedied(found, Use(call.site, *call.time_and_batch), call.layer, call.padded, call.history)


def _remedied(found: Diagnosis, use: Use, layer: Layer, input: Value | None, history: History) -> Diagnosis:
    """With other help, where a change of `batch_first` would not be the cure."""
    if input and features_misplaced(input.dims, use.batch):
        note = "with the other `batch_first` it would still be wrong, since the steps seem to be on the last axis"
        move = "`.permute(1, 2, 0)`" if layer.batch_first else "`.permute(2, 0, 1)`"
        help = f"give it {layer.expects} with {move}, and build it with `input_size={show(size_of(use.batch))}`"
        return replace(
            found, notes=(*found.notes, note), help=f"{help}\nonly if it should step through the features: {found.help}"
        )
    if not history.shown_by and layouts.is_layout_relied_on(use, layer, history):
        note = "another call of this layer moves the axes of its own input"
        return replace(found, notes=(*found.notes, note), help=earlier_calls.TRANSPOSE)
    return earlier_calls.blamed_on_input(found, use, history)


def _swaps_at(call: LayerCall) -> Iterator[Diagnosis]:
    if not call.padded or not call.is_batched or call.layer.is_cell:
        return
    (time, batch), dims = call.time_and_batch, call.padded.dims
    if axis := swap_evidence(time, batch, call.start is not Start.BLANK):
        yield swapped(call.site, call.layer, dims, axis, severity_of_swap(axis, call.site, batch))
    if axis := is_fed_again(call):
        yield swapped(call.site, call.layer, dims, axis, "warning", FED_AGAIN)
    yield from _shown_by_state(call, dims)
    if factors([batch]) and not any(axis.evidence(Role.BATCH) for axis in batch) and not time[0].evidence(Role.TIME):
        yield from _shown_by_other_calls(call, dims)


def _shown_by_other_calls(call: LayerCall, dims: Layout) -> Iterator[Diagnosis]:
    """The program disagrees with itself."""
    time, batch = call.time_and_batch
    for lower in call.padded.all(Pass)[-1:] if call.padded else ():
        is_crossed = sole(time) and holds([lower.batch], time[0]) and holds([lower.time], batch[0])
        # A second pass across the first is meant where the axes were moved for it.
        if is_crossed and lower.layer.batch_first is (not call.layer.batch_first) and not lower.walked_at:
            why = f"it comes straight from {lower.layer.name} at {lower.site}, which expects {lower.layer.expects}"
            found = swapped(call.site, call.layer, dims, time[0], "warning", why)
            yield replace(found, help=f"give both layers the `batch_first` that suits the data of {lower.layer.name}")
    if call.history.is_exchanged(size_of(time), size_of(batch)) and (sole(time) or call.is_idle):
        why = f"every earlier call of this layer had {show(size_of(batch))} steps, and now that is the batch's size"
        found = swapped(call.site, call.layer, dims, time[0], "warning", why)
        yield replace(
            found, help="give it the layout of the earlier calls: transpose this data with `.transpose(0, 1)`"
        )


def _shown_by_state(call: LayerCall, dims: Layout) -> Iterator[Diagnosis]:
    """The state was sized for the axis that the layer takes for time."""
    time, batch = call.time_and_batch
    if not call.batched_states or any(axis.evidence(Role.TIME) for axis in time):
        return
    if any(axis.evidence(Role.BATCH) for axis in batch):
        return
    name, state = call.batched_states[0]
    why = f"{name} is sized for a batch of {show(size_of(time))}, the axis that the layer takes for time"
    # `batch_first=True` is a choice, so there the state is the likelier mistake; leaving it out is an oversight.
    if not time[0].evidence(Role.BATCH) and call.layer.batch_first:
        return
    if may_be_swapped(call, state):
        found = swapped(call.site, call.layer, dims, time[0], "error", why)
        otherwise = f"only if the input really is {call.layer.expects}, {resize_state(call)} instead"
        yield replace(found, help=f"{found.help}\n{otherwise}")
    elif sole(time) and factors([batch]) and holds(state.dims[1:2], time[0]) and not time[0].used_as:
        yield swapped(call.site, call.layer, dims, time[0], "warning", why)


@RULE.on(Misdescribed, Depth.LAYOUT)
def against_a_comment(event: Misdescribed) -> Diagnosis | None:
    source = event.source
    if len(source.layout) != 3 or source.walked_at or source.shows_layout:
        return None
    why = f"the comment at {event.comment} calls axis {int(bool(source.layer.batch_first))} the batch"
    return swapped(source.site, source.layer, source.layout, source.time[0], "advice", why)


@RULE.on(LoopStep, Depth.LAYOUT)
def in_loop(step: LoopStep) -> Diagnosis | None:
    walk = step.walk
    if step.steps:
        # The loop already walks time, yet each call is given the batch beside that axis as a sequence.
        claim = step.steps[0].evidence(Role.BATCH)
        is_swap = claim and walk.time[0].track.serial in claim.peers and step.input.rank == 3
        return swapped(step.site, walk.layer, step.input.dims, step.steps[0], severity_of(claim)) if is_swap else None
    axis = swap_evidence(walk.time, walk.batch, stateful=True)
    return _loop(walk, axis, severity_of_swap(axis, walk.site, walk.batch)) if axis else None


@RULE.on(Metric, Depth.LAYOUT)
@RULE.on(LossCall, Depth.LAYOUT)
def at_loss(loss: LossCall) -> Iterator[Diagnosis]:
    """The loss may have brought evidence that the call lacked."""
    for source in loss.input.all(Pass):
        if not source.walked_at and (len(source.layout) != 3 or source.layer.is_cell):
            continue
        # Rows of token ids are sentences, even in a fixed order, unless the targets say otherwise.
        never_carries = source.history.calls_at[source.site] > 1 and not source.history.has_carried
        are_sentences = source.input.has(Tokens) and never_carries
        at_least, scored = Strength.HINT if are_sentences else Strength.USAGE, scored_by(loss)
        if axis := swap_evidence(source.time, source.batch, source.start is not Start.BLANK, at_least, scored):
            severity = severity_of_swap(axis, source.site, source.batch, scored)
            if severity == "advice" and sole(source.batch) and (are_sentences or _is_no_field(axis, loss)):
                severity = "warning"
            if source.walked_at:
                yield _loop(source, axis, severity)
            else:
                found = swapped(source.site, source.layer, source.layout, axis, severity)
                found = replace(found, fix=layouts.other_layout_after(source))
                use = Use(source.site, source.time, source.batch)
                yield _remedied(found, use, source.layer, source.input, source.history)


def _is_no_field(axis: Axis, loss: LossCall) -> bool:
    """A convolution's rows are time only in a simulation, whose targets are values at each of its positions."""
    is_convolved = any(claim.kind is Kind.CONVOLUTION for claim in axis.track.claims)
    return is_convolved and (loss.kind != "pointwise" or loss.is_supposed)


def _as_evidenced(layout: Layout) -> Layout:
    return tuple(tuple(a._replace(used_as=None) if a.track.claim else a for a in dim) for dim in layout)


def swapped(site: Site, layer: Layer, layout: Layout, axis: Axis, severity: Severity, why: str = "") -> Diagnosis:
    fault = "time axis as the batch" if axis.evidence(Role.TIME) else "batch axis as time"
    setting = "with `batch_first=True`" if layer.batch_first else "without `batch_first`"
    change = "remove `batch_first=True`" if layer.batch_first else "pass `batch_first=True` where the layer is built"
    help = f"to keep this layout, {change}; or transpose the input with `.transpose(0, 1)`"
    if size_of(layout[0 if layer.batch_first else 1]) == 1:
        help = f"give it {layer.expects}: swap the first two axes with `.transpose(0, 1)`, or {change}"
    return Diagnosis(
        site,
        f"{layer.name} {'may be reading' if severity == 'advice' else 'reads'} the {fault}",
        f"has axes {show_layout(_as_evidenced(layout))}",
        (why or how_known(axis._replace(used_as=None)), built(layer, f"{setting}, so it expects {layer.expects}")),
        help,
        severity,
        argument=0,
        layer=layer,
        related=((layer.built, "the layer is built here"), *evidence_for(axis)),
    )


def _loop(walk: Pass, axis: Axis, severity: Severity) -> Diagnosis:
    other = next((at for at, dim in enumerate(walk.layout) if walk.time[0] not in dim), 1)
    return Diagnosis(
        walk.site,
        f"the loop around {walk.layer.name} steps through the batch axis instead of time",
        f"is one entry of a tensor with axes {show_layout(_as_evidenced(walk.layout))}",
        (
            how_known(axis._replace(used_as=None)),
            f"the entry is taken at {walk.walked_at}, and the state is carried on",
        ),
        f"step along axis {other}, as in `for x_t in x.unbind({other})`",
        severity,
        argument=0,
        layer=walk.layer,
        related=((walk.walked_at, "the entry is taken here"), *evidence_for(axis)),
    )


@RULE.on(AttentionCall, Depth.LAYOUT)
def at_attention(call: AttentionCall) -> Iterator[Diagnosis]:
    for name, value in call.sequences().items():
        time, batch = call.time_and_batch(name)
        if not sole(batch) and not _is_looked_at(call, time):
            continue  # queries do not see each other, so they may be samples
        axis = swap_evidence(time, batch, stateful=name != call.spec.query)
        # What nothing shows to be samples may be a set, such as agents. The loss shows if any layer relates the steps.
        may_be_set = not any(each.evidence(Role.BATCH) for each in time)
        if axis and not (may_be_set and any(runs_along(each, axis) for each in value.all(Pass))):
            is_plain = sole(time) and sole(batch) and not may_be_set
            severity = severity_of_swap(axis, call.site, batch) if is_plain else "advice"
            found = swapped(call.site, call.layer, value.dims, axis, severity)
            yield earlier_calls.blamed_on_input(
                replace(found, argument=call.position_of(name)), Use(call.site, time, batch), call.history
            )
        elif why := _mask_disagrees(call, name, time, batch):
            found = swapped(call.site, call.layer, value.dims, time[0], "warning", why)
            yield replace(found, argument=call.position_of(name))


def _mask_disagrees(call: AttentionCall, name: str, time: Dim, batch: Dim) -> str:
    """Without numbers, a mask shows which axis its author took for time. With them, RG605 says what does not fit."""
    steps, rows = size_of(time), size_of(batch)
    if not isinstance(rows, Formula) or equal(steps, rows):
        return ""
    for inputs in (each for each in call.spec.attentions if each.query == name):
        if (mask := call.tensor(inputs.mask)) and mask.shape == (rows, rows):
            return f"`{inputs.mask}` has a row and a column for each entry of the axis that it takes for the batch"
    return ""


@RULE.on(AttentionCall, Depth.LAYOUT, independent=True)
def across_another_layer(call: AttentionCall) -> Iterator[Diagnosis]:
    for name, value in call.sequences().items():
        time, batch = call.time_and_batch(name)
        is_shown = swap_evidence(time, batch, name != call.spec.query) and not value.has(Reported)
        if not is_shown and (lower := _crossed_layer(call, value, time, batch)):
            why = f"it comes straight from {lower.layer.name} at {lower.site}, which expects {lower.layer.expects}"
            found = swapped(call.site, call.layer, value.dims, time[0], "advice", why)
            yield replace(found, argument=call.position_of(name))


def _is_looked_at(call: AttentionCall, time: Dim) -> bool:
    keys = {inputs.key for inputs in call.spec.attentions} & call.sequences().keys()
    return any(holds([call.time_and_batch(key)[0]], time[0]) for key in keys)


def _crossed_layer(call: AttentionCall, value: Value, time: Dim, batch: Dim) -> Pass | None:
    for lower in value.all(Pass)[-1:] if sole(time) and sole(batch) else ():
        is_crossed = holds([lower.batch], time[0]) and holds([lower.time], batch[0])
        if is_crossed and lower.layer.batch_first is (not call.layer.batch_first):
            return lower
    return None


@RULE.on(DotProductAttention, Depth.LAYOUT)
def across_samples(call: DotProductAttention) -> Diagnosis | None:
    steps = sole(call.query.dims[-2])
    claim = steps and steps.evidence(Role.BATCH, Strength.NAMES)
    if not steps or not claim or not any(axis.role is Role.TIME for axis in factors(call.query.dims[:-2])):
        return None
    return Diagnosis(
        call.site,
        f"`{FUNCTION}` reads the batch axis as time",
        has_axes(call.query),
        (how_known(steps), "it attends along the last axis but one, and expects (batch, heads, time, feature)"),
        "move the time axis there, with `transpose` or `permute`",
        "warning" if claim.holds_anywhere else "advice",
        argument=0,
    )


@RULE.on(SampleMixing, Depth.AXES)
def shown_in_layer(event: SampleMixing) -> Diagnosis | None:
    if not event.at_site or not event.layer:
        return None
    help = f"build it with `batch_first={not event.layer.batch_first}`, or pass it `x.transpose(0, 1)`"
    if event.layer.is_cell:
        help = "loop over the time axis, and give the cell one step of every sample"
    return mixing_diagnosis(event, "recurs along the batch axis, which mixes samples", help)


@RULE.on(SamplesMet, Depth.AXES)
def shown_in_attention_or_loop(event: SamplesMet) -> Diagnosis:
    message = f"`{event.culprit.name}` attends across the samples of a batch instead of their steps"
    help = "swap the first two axes of its input with `.transpose(0, 1)`, or set the layer's `batch_first` to suit it"
    if event.is_loop:
        message = "this loop carries its state from one sample to the next, instead of from step to step"
        help = "loop over the time axis, and give each turn one step of every sample"
    shown = f"changing either of two samples moved the same {event.moved} of {event.scored} predictions"
    notes = shown, f"the batch axis is known because {event.evidence}"
    return Diagnosis(event.site, message, "samples first mix here", notes, help, "warning")
