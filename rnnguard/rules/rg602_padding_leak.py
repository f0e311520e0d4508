"""Pooling, attention or a backward direction takes in padding.

## Why it hurts

A row's prediction then depends on how much padding it got, and so on the other rows of its batch. Many models learn to
live with that, which is why this is advice. They do worse on one sentence alone, or on batches of other lengths.

## Wrong

```python
lengths = torch.tensor([9, 3, 5, 2])
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in lengths], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 2)
out, _ = gru(embed(tokens))
pooled = out.mean(1)
F.cross_entropy(head(pooled), torch.tensor([0, 1, 1, 0])).backward()
```

## Right

```python
lengths = torch.tensor([9, 3, 5, 2])
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in lengths], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 2)
out, _ = gru(embed(tokens))
pooled = (out * (tokens != 0).unsqueeze(2)).sum(1) / lengths.unsqueeze(1)
F.cross_entropy(head(pooled), torch.tensor([0, 1, 1, 0])).backward()
```

## Limits

A sum or a convolution over padding that is exactly zero is left alone. A recurrence that runs through padding on
the left is reported, since its result depends on how much there is. Dividing a masked sum by the padded length
is not seen. Under padding on the left, added positions must start at each row's first real step, unless the batches
have a fixed width.
"""

from rnnguard.algebra.events import LossCall
from rnnguard.algebra.experiments import (
    Action,
    PaddingFault,
    PaddingReached,
)
from rnnguard.algebra.padding import Contact
from rnnguard.rules.padding_phrases import PACK, padding_met, padding_notes
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule(
    "RG602",
    "padding-leak",
    __doc__,
    Mistake.FLOW,
    is_advice=True,
    symptom_of=(Mistake.AXES, "future-leak", "padded-last-step", "row-order", "attention-mask"),
    needs_targets=False,
)

_SCORES = 'hide the padded steps before the softmax, as in `scores.masked_fill(is_padding, float("-inf"))`'
_HELP = {
    Action.RECURRENCE: "pack the input with `pack_padded_sequence`",
    Action.CELL: "keep the state of a row that has ended, with `torch.where`",
    Action.ATTENTION: "give it a mask that hides the padded keys, such as `key_padding_mask`",
    Action.SOFTMAX: _SCORES,
    Action.PRODUCT: _SCORES,
    Action.INDEX: "take only steps that come before each row's length",
}
_OTHERWISE = "leave the padded steps out: multiply by a mask and divide by the lengths, or before `max` fill in `-inf`"
_IN_SOURCE = {
    Contact.BACKWARD_DIRECTION: ("the backward direction of {} starts in the padding", PACK),
    Contact.POOLING: ("{} takes in padding", "leave the padded steps out with a mask, and divide by the lengths"),
    Contact.ATTENTION: ("{} takes in padding", _HELP[Action.ATTENTION]),
}


@RULE.on(PaddingReached, Depth.REST)
def counted(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.AMOUNT:
        return None
    message = f"the output of `{event.culprit.name}` depends on how much padding there is"
    help = "number the positions from each row's first real step, and divide by its own length"
    return Diagnosis(event.site, message, "", padding_notes(event), help)


@RULE.on(PaddingReached, Depth.REST)
def numbered(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.POSITIONS:
        return None
    message = "positions are counted from the padding on the left, so a row's result depends on its batch"
    help = "number them from each row's first real step, as in `position_ids = (mask.cumsum(1) - 1).clamp(min=0)`"
    return Diagnosis(event.site, message, "positions are added here", padding_notes(event), help)


@RULE.on(PaddingReached, Depth.REST)
def shown(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.TAKEN_IN:
        return None
    culprit = event.culprit
    message = f"`{culprit.name}` takes in padding"
    if culprit.is_bidirectional:
        message = f"the backward direction of `{culprit.name}` starts in the padding"
    help = _HELP.get(culprit.action, _OTHERWISE)
    if event.lacks_mask:
        help = f"give `{event.lacks_mask}` an `attention_mask`"
    elif event.is_left and culprit.action in (Action.RECURRENCE, Action.CELL):
        message = f"`{culprit.name}` runs through the padding first, so its result depends on how much there is"
        help = "pad on the right and pack, or make sure that training and inference pad alike"
    return Diagnosis(event.site, message, "padding first meets content here", padding_notes(event), help)


@RULE.on(LossCall, Depth.REST)
def taken_in(loss: LossCall) -> Diagnosis | None:
    return next(padding_met(loss.input, _IN_SOURCE), None)
