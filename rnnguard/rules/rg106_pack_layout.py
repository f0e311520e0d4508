"""Padding, packing and unpacking disagree on the layout, or the lengths do not fit.

## Why it hurts

`pad_sequence`, `pack_padded_sequence` and `pad_packed_sequence` each have their own `batch_first`, which is `False`
unless given, and none of them looks at the layer's. Leaving it out once swaps batch and time for all that follows.

## Wrong

```python
padded = pad_sequence([torch.randn(n, 4) for n in (9, 7, 5)], batch_first=True)
packed = pack_padded_sequence(padded, [9, 7, 5])
```

## Right

```python
padded = pad_sequence([torch.randn(n, 4) for n in (9, 7, 5)], batch_first=True)
packed = pack_padded_sequence(padded, [9, 7, 5], batch_first=True)
```

## Limits

Unpacking into the other layout is a fair way to transpose. It is reported only when the result is then misused.
Once a line has packed data of a known layout, a later call that differs is put down to its data.
"""

from dataclasses import replace

from rnnguard.algebra.axes import show_layout, size_of
from rnnguard.algebra.events import Backward, Event, LayerCall, LossCall, PackCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.history import Use
from rnnguard.algebra.marks import UnpackedOtherWay
from rnnguard.algebra.sizes import differ, equal, show
from rnnguard.rules import earlier_calls, rg101_batch_time_swap, rg103_wrong_axis, rg302_loss_order
from rnnguard.rules.phrases import has_axes, how_known, severity_of
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import layouts
from rnnguard.rules.swaps import swap_evidence

RULE = Rule("RG106", "pack-layout", __doc__, Mistake.PACKING, repair_order=1, needs_targets=False)


@RULE.on(PackCall, Depth.LAYOUT)
def layout(call: PackCall) -> Diagnosis | None:
    time, batch = call.time_and_batch
    counted = equal(call.count, size_of(time)) and differ(call.count, size_of(batch))
    axis = swap_evidence(time, batch, stateful=True)
    if not axis and (not counted or any(each.evidence(Role.BATCH) for each in batch)):
        return None
    count = "there is 1 length" if call.count == 1 else f"there are {show(call.count)} lengths"
    expects = "(batch, time, ...)" if call.batch_first else "(time, batch, ...)"
    found = Diagnosis(
        call.site,
        "`pack_padded_sequence` takes the batch axis for time",
        has_axes(call.input),
        (
            how_known(axis._replace(used_as=None)) if axis else count,
            f"{'with `batch_first=True`' if call.batch_first else 'without `batch_first`'} it expects {expects}",
        ),
        f"pass `batch_first={not call.batch_first}` here",
        "error" if counted or not axis else severity_of(axis.track.claim),
        argument=0,
    )
    use = Use(call.site, time, batch)
    if call.history.shown_by:
        return earlier_calls.blamed_on_input(found, use, call.history)
    # `batch_first=True` is a choice, and training may have borne it out in another run.
    if call.batch_first and (added_at := earlier_calls.added_axis(use)) and added_at.scope != call.site.scope:
        return earlier_calls.at_added_axis(found, use, added_at)
    return replace(found, fix=layouts.packed_the_other_way(call))


@RULE.on(PackCall, Depth.SIZES)
def lengths(call: PackCall) -> Diagnosis | None:
    steps, samples = map(size_of, call.time_and_batch)
    given = call.lengths or []
    if differ(call.count, samples):
        fault, help = f"{show(call.count)} lengths for {show(samples)} sequences", "give one length for each sequence"
    elif given and isinstance(steps, int) and max(given) > steps:
        fault = f"a length beyond the {steps} steps that there are"
        help = "shorten the lengths as the sequences were shortened, by truncation, stride or pooling"
    elif given and min(given) <= 0:
        fault, help = "an empty sequence", "drop empty sequences, or use `lengths.clamp(min=1)`"
    elif call.enforce_sorted and given != sorted(given, reverse=True):
        fault, help = "lengths that are not sorted, longest first", "pass `enforce_sorted=False`"
    else:
        return None
    message = f"`pack_padded_sequence` is given {fault}"
    return Diagnosis(call.site, message, notes=(f"its input {has_axes(call.input)}",), help=help, argument=1)


@RULE.on(LayerCall, Depth.ORIGIN)
def before_layer(call: LayerCall) -> Diagnosis | None:
    return _unpacked_other_way(call) if _marks(call) and any(rg101_batch_time_swap.at_call(call)) else None


@RULE.on(LossCall, Depth.ORIGIN)
def before_loss(loss: LossCall) -> Diagnosis | None:
    is_misused = _marks(loss) and (any(rg103_wrong_axis.at_loss(loss)) or rg302_loss_order.check(loss))
    return _unpacked_other_way(loss) if is_misused else None


@RULE.on(Backward, Depth.ORIGIN)
def before_backward(call: Backward) -> Diagnosis | None:
    return _unpacked_other_way(call) if _marks(call) and any(rg103_wrong_axis.at_backward(call)) else None


def _marks(event: Event) -> list[UnpackedOtherWay]:
    return [mark for value in event.values()[:1] for mark in value.all(UnpackedOtherWay)]


def _unpacked_other_way(event: Event) -> Diagnosis:
    unpacked = _marks(event)[-1]
    first = "the batch" if unpacked.packed.batch_first else "time"
    return Diagnosis(
        unpacked.site,
        "`pad_packed_sequence` unpacks into the other layout than was packed",
        f"gives axes {show_layout(unpacked.layout)}",
        (
            f"the sequence was packed with {first} first at {unpacked.packed.site}",
            f"on its way to {event.site}, the result is used as if it still had {first} first",
        ),
        f"pass `batch_first={unpacked.packed.batch_first}` here",
        related=((unpacked.packed.site, "it is packed here"), (event.site, "it is misread here")),
        fix=layouts.unpacked_as(unpacked.site, unpacked.packed.batch_first),
    )
