"""Padded steps are scored.

## Why it hurts

The model is trained to predict the padding. That is easy, so the loss looks better than it is, and changes with the
amount of padding in a batch. Many models still learn, which is why this is advice.

## Wrong

```python
rows = [torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)]
tokens = pad_sequence(rows, batch_first=True)
tags = pad_sequence([row % 4 + 1 for row in rows], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 5)
out, _ = gru(embed(tokens))
F.cross_entropy(head(out).transpose(1, 2), tags).backward()
```

## Right

```python
rows = [torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)]
tokens = pad_sequence(rows, batch_first=True)
tags = pad_sequence([row % 4 + 1 for row in rows], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 5)
out, _ = gru(embed(tokens))
F.cross_entropy(head(out).transpose(1, 2), tags, ignore_index=0).backward()
```

## Limits

The inputs must be padded too, and the targets at those steps must all be one value. A decoder that is given its own
predictions, and never the padded targets, is not seen.
"""

from collections.abc import Iterator

from rnnguard.algebra.events import LossCall
from rnnguard.algebra.experiments import (
    PaddingFault,
    PaddingReached,
)
from rnnguard.algebra.padding import Contact
from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.rules.padding_phrases import padding_met, padding_notes
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG603", "loss-on-padding", __doc__, Mistake.FLOW, is_advice=True, symptom_of=(Mistake.AXES, "row-order"))


@RULE.on(PaddingReached, Depth.REST)
def shown(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.SCORED:
        return None
    help = "score only the real steps, as in `loss(prediction[mask], target[mask])`"
    if (loss := LOSSES.get(event.culprit.name)) and loss.kind == "classes":
        help = "give the loss the targets' padding value as `ignore_index`"
    return Diagnosis(event.site, "this loss scores padded steps", "counts the padding", padding_notes(event), help)


@RULE.on(LossCall, Depth.REST)
def scored(loss: LossCall) -> Iterator[Diagnosis]:
    words = "{} scores padded steps", "score only the real steps, with `ignore_index` or a mask"
    return padding_met(loss.target, {Contact.LOSS: words})
