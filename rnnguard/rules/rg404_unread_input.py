"""Most of the input has no path to any prediction.

## Why it hurts

The model goes through the whole sequence, and its result is taken where it has seen one step: at the start of a forward
recurrence, at the first token under a causal mask, or at the wrong end of states that were joined newest first. It can
learn only what that one step tells.

## Wrong

```python
x, y = torch.randn(4, 9, 8), torch.tensor([0, 1, 1, 0])
layer, head = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 2)
out = layer(x, nn.Transformer.generate_square_subsequent_mask(9))
F.cross_entropy(head(out[:, 0]), y).backward()
```

## Right

```python
x, y = torch.randn(4, 9, 8), torch.tensor([0, 1, 1, 0])
layer, head = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 2)
out = layer(x, nn.Transformer.generate_square_subsequent_mask(9))
F.cross_entropy(head(out[:, -1]), y).backward()
```

## Limits

Only an experiment on a training step finds this, so `lint` does not. An index that is the same in every step must drop
the steps. A memory that fades has a path, and a window at the end of the input is meant, so both are left alone. Where
more than the first step is read, but nothing of the second half, the rule gives advice. The first step of one of
torch's recurrent layers is RG103.
"""

from rnnguard.algebra.experiments import StepsUnread, Unread
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule(
    "RG404",
    "unread-input",
    __doc__,
    Mistake.FLOW,
    symptom_of=(Mistake.AXES, "no-recurrence", "padded-last-step", "attention-mask"),
    needs_a_run=True,
)

_LATER = "take the step that has seen all the others: the last of a forward recurrence or of causal attention"
_LAYOUT = "check the layer's `batch_first` too: with the wrong one, it goes through the samples and not the steps"
_WORDS = {
    Unread.ALL: ("the predictions do not depend on the input's steps", _LATER),
    Unread.BUT_THE_FIRST: ("the predictions depend on the input's first step alone", _LATER),
    Unread.BUT_THE_LAST: (
        "the predictions depend on the input's last step alone",
        "carry the state from step to step, and read a backward direction at the first step",
    ),
    Unread.LATER_HALF: ("the predictions do not depend on the second half of the input", _LATER),
}


@RULE.on(StepsUnread, Depth.REST)
def shown(event: StepsUnread) -> Diagnosis:
    message, help = _WORDS[event.which]
    note = f"{event.unread} of the {event.steps} steps that enter at {event.input_site} have no path to any prediction"
    label, help = "drops all that was computed from the others", f"{help}\n{_LAYOUT}"
    return Diagnosis(
        event.site, message, label, (note,), help, "advice" if event.which is Unread.LATER_HALF else "warning"
    )
