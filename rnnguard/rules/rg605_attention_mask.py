"""A mask is given, and does not hide what it is there to hide.

## Why it hurts

Attention then looks at the padding, or at nothing else. The conventions differ, so this is easily done: `True` hides a
step in `key_padding_mask` and `masked_fill`, and shows it in `scaled_dot_product_attention`. A mask of numbers is added
to the scores, so its ones and zeros hide nothing, and a score of 0 still gets weight.

## Wrong

```python
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)], batch_first=True)
embed, score, head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 1), nn.Linear(8, 2)
x = embed(tokens)
weights = score(x).squeeze(2).masked_fill(tokens != 0, -1e9).softmax(1)
F.cross_entropy(head((weights.unsqueeze(2) * x).sum(1)), torch.tensor([0, 1, 1, 0])).backward()
```

## Right

```python
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)], batch_first=True)
embed, score, head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 1), nn.Linear(8, 2)
x = embed(tokens)
weights = score(x).squeeze(2).masked_fill(tokens == 0, -1e9).softmax(1)
F.cross_entropy(head((weights.unsqueeze(2) * x).sum(1)), torch.tensor([0, 1, 1, 0])).backward()
```

## Limits

The mask must mark the batch's padding, or all but the padding, and be given to an attention call or applied to the
scores of a softmax. Attention with no such mask is RG602, unless a library's model that takes an `attention_mask` was
called without one. A causal mask that fails is RG401. A mask of the wrong shape, or
one that is transposed, is found in `nn.MultiheadAttention` and the Transformer layers.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.attention import AttentionCall
from rnnguard.algebra.axes import factors, holds, size_of, sole
from rnnguard.algebra.events import Event
from rnnguard.algebra.experiments import (
    Action,
    PaddingFault,
    PaddingReached,
)
from rnnguard.algebra.origins import Padding
from rnnguard.algebra.padding import MaskApplied
from rnnguard.algebra.sizes import Formula, Size, all_equal, any_differ, equal, multiply, show, show_shape
from rnnguard.algebra.specs.attention import AttentionInputs
from rnnguard.algebra.values import Value
from rnnguard.rules.padding_phrases import padding_notes
from rnnguard.rules.phrases import built, has_axes
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed


def _certainty(event: Event) -> Certainty:
    """A mask whose axes are those of the input has no rank of its own to be wrong about."""
    if isinstance(event, AttentionCall) and (sequences := list(event.sequences().values())):
        masks = (event.tensor(name) for each in event.spec.attentions for name in (each.mask, each.padding_mask))
        if all(any(holds(sequences[0].dims, axis) for axis in mask.dims[0]) for mask in masks if mask and mask.rank):
            return Certainty.FULL
    return unless_rank_is_assumed(event)


RULE = Rule(
    "RG605",
    "attention-mask",
    __doc__,
    Mistake.FLOW,
    symptom_of=(Mistake.AXES, "padded-last-step", "padding-leak"),
    certainty=_certainty,
)

_BY_HAND = 'fill the padded keys, and only those, before the softmax: `scores.masked_fill(is_padding, float("-inf"))`'
_IN_A_CALL = (
    "pass a boolean mask: `True` hides a key in `nn.MultiheadAttention` and the Transformer layers, and shows it in "
    "`scaled_dot_product_attention`; for one mask for each head, use `repeat_interleave`"
)


@RULE.on(PaddingReached, Depth.REST)
def forgotten(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.MASK_MISSING:
        return None
    message = f"`{event.lacks_mask}` is called without `attention_mask`, so its attention reads the padding"
    help = "pass the tokenizer's `attention_mask`, or `attention_mask=input_ids != pad_token_id`"
    return Diagnosis(event.site, message, "has no `attention_mask`", padding_notes(event), help, "warning")


@RULE.on(PaddingReached, Depth.REST)
def shown(event: PaddingReached) -> Diagnosis | None:
    if event.fault not in (PaddingFault.MASK_FAILS, PaddingFault.MASK_HIDES_CONTENT):
        return None
    is_call = event.culprit.action is Action.ATTENTION
    subject = f"the mask given to `{event.culprit.name}`" if is_call else "this mask"
    fault = "does not hide" if event.fault is PaddingFault.MASK_FAILS else "hides the content, and not"
    help = _IN_A_CALL if is_call else _BY_HAND
    label = "attention sees the padding"
    return Diagnosis(event.site, f"{subject} {fault} the padding", label, padding_notes(event), help, "warning")


@RULE.on(AttentionCall, Depth.SIZES)
def mask_shapes(call: AttentionCall) -> Iterator[Diagnosis]:
    for inputs in call.spec.attentions:
        if {inputs.query, inputs.key} <= call.sequences().keys():
            yield from filter(None, (_padding_mask(call, inputs), _step_mask(call, inputs)))


def _padding_mask(call: AttentionCall, inputs: AttentionInputs) -> Diagnosis | None:
    if not (mask := call.tensor(inputs.padding_mask)):
        return None
    time, batch = call.time_and_batch(inputs.key)
    due = size_of(batch), size_of(time)
    is_crossed = mask.rank == 2 and all(
        sole(dim) and holds([other], dim[0]) and not holds([own], dim[0])
        for dim, own, other in zip(mask.dims, (batch, time), (time, batch), strict=True)
    )
    if not is_crossed and (call.rejected is False or not any_differ(mask.shape, due)):
        return None
    help = "give it one row for each sample, with one entry for each key"
    if is_crossed or all_equal(mask.shape, due[::-1]):
        help = "transpose the mask with `.T`: it has the batch first in either layout"
        help += "" if call.layer.batch_first else "\nif the input has the batch first too, pass `batch_first=True`"
    return _mask(call, inputs.padding_mask, mask, f"(batch, time) = {show_shape(due)}", help)


def _step_mask(call: AttentionCall, inputs: AttentionInputs) -> Diagnosis | None:
    if not (mask := call.tensor(inputs.mask)):
        return None
    (queries, batch), (keys, _) = call.time_and_batch(inputs.query), call.time_and_batch(inputs.key)
    plane: tuple[Size, ...] = size_of(queries), size_of(keys)
    stack = multiply(size_of(batch), call.heads), *plane
    if call.rejected and any_differ(mask.shape, plane) and any_differ(mask.shape, stack):
        due = f"(time, time) = {show_shape(plane)}, or (batch * heads, time, time) = {show_shape(stack)}"
        help = f"size it from the time axis, as in `x.size({int(bool(call.layer.batch_first))})`"
        if all_equal(mask.shape, (size_of(batch), plane[1])):
            help = f"pass a mask of padding as `{inputs.padding_mask}`"
        return _mask(call, inputs.mask, mask, due, help)
    rows = factors(mask.dims[:1]) if mask.rank == 3 else []
    is_tiled = len(rows) == 2 and equal(rows[0].size, call.heads) and not rows[0].role
    # Only rows that came with the data can differ from sample to sample.
    if not is_tiled or not equal(rows[1].size, size_of(batch)):
        return None
    may_differ = isinstance(rows[1].size, Formula) and holds([batch], rows[1])  # the data is out of sight
    if not rows[1].order and not may_differ:
        return None
    help = f"repeat each sample's mask in place, with `.repeat_interleave({show(call.heads)}, dim=0)`"
    found = _mask(call, inputs.mask, mask, "all the heads of the first sample, then those of the next", help)
    message = f"most heads of {call.layer.name} get another sample's mask"
    return replace(found, message=message, severity="warning" if rows[1].order else "advice")


def _mask(call: AttentionCall, name: str, mask: Value, due: str, help: str) -> Diagnosis:
    return Diagnosis(
        call.site,
        f"`{name}` does not fit the input of {call.layer.name}",
        f"the mask {has_axes(mask)}",
        (f"it should hold {due}", built(call.layer, f"to expect {call.layer.expects}")),
        help,
        "warning",
        argument=call.position_of(name),
        layer=call.layer,
    )


@RULE.on(MaskApplied, Depth.REST)
def useless_mask(event: MaskApplied) -> Diagnosis | None:
    mask, due = event.mask, Padding.TRUE_AT_PADDING if event.hides else Padding.TRUE_AT_CONTENT
    if mask.origin not in (Padding.TRUE_AT_PADDING, Padding.TRUE_AT_CONTENT):
        return None
    help = f"use the boolean mask `tokens {'==' if event.hides else '!='} pad`"
    if mask.dtype == "float32":
        note = "a mask of numbers is added to the scores, so its ones and zeros hide nothing"
        return Diagnosis(event.site, f"{event.subject} does not hide the padding", "", (note,), help, "warning")
    if mask.dtype != "bool" or mask.origin is due:
        return None
    note = f"it hides the steps where the mask is `{event.hides}`, and those are the real ones"
    return Diagnosis(
        event.site, f"{event.subject} hides the content, and not the padding", "", (note,), help, "warning"
    )
