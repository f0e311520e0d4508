"""A row's result is read at a padded step.

## Why it hurts

In a padded batch, the last step of a short row comes after a run of padding. By then the layer has forgotten most of
the row, and after unpacking that step holds only zeros. The final state of a layer that was not given a packed
sequence has the same fault. The model learns slowly or not at all, and its answer depends on the rest of the batch.

## Wrong

```python
lengths = torch.tensor([9, 3, 5, 2])
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in lengths], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 2)
out, _ = gru(embed(tokens))
last = out[:, -1]
F.cross_entropy(head(last), torch.tensor([0, 1, 1, 0])).backward()
```

## Right

```python
lengths = torch.tensor([9, 3, 5, 2])
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in lengths], batch_first=True)
embed, gru, head = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 2)
out, _ = gru(embed(tokens))
last = out[torch.arange(4), lengths - 1]
F.cross_entropy(head(last), torch.tensor([0, 1, 1, 0])).backward()
```

## Limits

Padding on the left is left to RG602. Where only the values suggest padding, or a loop over a Cell is at
fault, the rule gives advice. A final state that starts a decoder, or that of a bidirectional layer, is left to RG602.
"""

from collections.abc import Iterator

from rnnguard.algebra.events import LossCall
from rnnguard.algebra.experiments import (
    Action,
    PaddingFault,
    PaddingReached,
)
from rnnguard.algebra.padding import Contact
from rnnguard.rules.padding_phrases import PACK, padding_met, padding_notes, padding_severity
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule(
    "RG601",
    "padded-last-step",
    __doc__,
    Mistake.FLOW,
    symptom_of=(Mistake.AXES, "padding-leak", "row-order", "attention-mask"),
    needs_targets=False,
)

_OWN_LAST = "take each row's own last step, as in `out[torch.arange(len(lengths)), lengths - 1]` with the batch first"
_KEEP = "keep the state of a row that has ended, as in `h = torch.where((t < lengths)[:, None], new_h, h)`"
_IN_SOURCE = {
    Contact.LAST_STEP: ("this step is padding in every short row", _OWN_LAST),
    Contact.FINAL_STATE: ("the final state of {} comes after the padding of short rows", PACK),
}


@RULE.on(PaddingReached, Depth.REST)
def shown(event: PaddingReached) -> Diagnosis | None:
    name, severity = f"`{event.culprit.name}`", padding_severity(event)
    if event.fault is PaddingFault.PACKED:
        help = "pad on the right: packing keeps the first steps of each row" if event.is_left else ""
        words = "packing keeps padded steps", "holds padding", help or "give each row's length without its padding"
    elif event.fault is PaddingFault.READ_AFTER_UNPACKING:
        words = "this step is padding in every short row", "holds nothing of those rows", _OWN_LAST
    elif event.fault is not PaddingFault.READ:
        return None
    elif event.culprit.action is Action.INDEX:
        words = "this step is padding in every short row", "comes after a run of padding", _OWN_LAST
    elif event.culprit.action is Action.CELL:
        words, severity = (f"{name} goes on through the padding of short rows", "is given padding", _KEEP), "advice"
    else:
        words = f"the final state of {name} comes after the padding of short rows", "runs through the padding", PACK
    message, label, help = words
    return Diagnosis(event.site, message, label, padding_notes(event), help, severity)


@RULE.on(LossCall, Depth.REST)
def read_in_padding(loss: LossCall) -> Iterator[Diagnosis]:
    return padding_met(loss.input, _IN_SOURCE)
