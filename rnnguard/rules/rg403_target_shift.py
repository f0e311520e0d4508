"""Next-token targets are shifted twice.

## Why it hurts

Each step is then trained on the token after next. The loss still falls, but generation takes that prediction for the
next token, and so leaves out every other one. Usually a dataset shifts the labels, and a model that shifts them itself,
as those of `transformers` do, shifts them again.

## Wrong

```python
tokens = torch.randint(20, (4, 12))
x, labels = tokens[:, :-1], tokens[:, 1:]
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 20)
logits = head(gru(embed(x))[0])
F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:]).backward()
```

## Right

```python
tokens = torch.randint(20, (4, 12))
x, labels = tokens, tokens
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 16, batch_first=True), nn.Linear(16, 20)
logits = head(gru(embed(x))[0])
F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:]).backward()
```

## Limits

Only an experiment on a training step finds this, so `lint` does not. The targets must be the input's token ids. A
series of numbers may have any horizon, and a model may have further heads that look further ahead. Ids that are cut two
steps apart in one go are taken for a forecast, and get only a line in the summary.
"""

from rnnguard.algebra.experiments import StepSkipped
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG403", "target-shift", __doc__, Mistake.FLOW, needs_a_run=True)


@RULE.on(StepSkipped, Depth.REST)
def shown(event: StepSkipped) -> Diagnosis:
    notes = [f"changing the input from step {event.step} on moved no prediction of token {event.step + 1}"]
    if event.is_in_targets:
        notes.append("the targets are the inputs two steps later")
        help = "shift once: if the model or the loss shifts, give it the inputs themselves as `labels`"
    else:
        notes.append("the targets are the inputs one step later, and the model holds its input back by another step")
        help = "shift once: let each step's prediction see that step, or use the inputs themselves as targets"
    message = "each step is trained to predict the token after next"
    return Diagnosis(event.site, message, "its targets are shifted twice", tuple(notes), help, "warning")
