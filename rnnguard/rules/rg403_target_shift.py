"""Next-token targets are shifted twice.

## Why it hurts

Each step is then trained on the token after next. The loss still falls, but generation takes that prediction for the
next token, and so leaves out every other one. Usually a dataset shifts the labels, and a model that shifts them itself,
as those of `transformers` do, shifts them again.

## Wrong

```python
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(20, 8), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 20)

    def forward(self, input_ids, labels):
        logits = self.head(self.gru(self.embed(input_ids))[0])
        return F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:])


tokens = torch.randint(20, (4, 12))
Model()(tokens[:, :-1], labels=tokens[:, 1:]).backward()
```

## Right

```python
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(20, 8), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 20)

    def forward(self, input_ids, labels):
        logits = self.head(self.gru(self.embed(input_ids))[0])
        return F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:])


tokens = torch.randint(20, (4, 12))
Model()(tokens, labels=tokens).backward()
```

## Limits

`lint` finds this only where the targets go into the model as `labels`. A run finds it by experiment.

The targets must be the input's token ids. A series of numbers may have any horizon, and a model may have further heads
that look further ahead. Ids that are cut two steps apart in one go are taken for a forecast, and get only a line in the
summary.
"""

from rnnguard.algebra.events import LabelsShifted
from rnnguard.algebra.experiments import StepSkipped
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG403", "target-shift", __doc__, Mistake.FLOW)

_MESSAGE = "each step is trained to predict the token after next"
_SHIFT_ONCE = "shift once: if the model or the loss shifts, give it the inputs themselves as `labels`"


@RULE.on(LabelsShifted, Depth.REST)
def in_source(event: LabelsShifted) -> Diagnosis:
    note, related = f"the model at {event.again} shifts them again", ((event.again, "they are shifted again here"),)
    return Diagnosis(event.site, _MESSAGE, "these labels are shifted", (note,), _SHIFT_ONCE, "warning", related=related)


@RULE.on(StepSkipped, Depth.REST)
def shown(event: StepSkipped) -> Diagnosis:
    notes = [f"changing the input from step {event.step} on moved no prediction of token {event.step + 1}"]
    if event.is_in_targets:
        notes.append("the targets are the inputs two steps later")
        help = _SHIFT_ONCE
    else:
        notes.append("the targets are the inputs one step later, and the model holds its input back by another step")
        help = "shift once: let each step's prediction see that step, or use the inputs themselves as targets"
    return Diagnosis(event.site, _MESSAGE, "its targets are shifted twice", tuple(notes), help, "warning")
