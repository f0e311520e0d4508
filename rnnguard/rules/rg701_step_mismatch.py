"""Step by step, with a cache or in chunks, the model computes something else than over a whole sequence.

## Why it hurts

A decoder is trained on whole sequences, and then generates with other code: a cache, a `step` method, or chunks of a
stream. If that code forgets an offset or keeps a mask, the weights get inputs that they never saw in training. The loss
is fine, and the samples are nonsense.

## Wrong

```python
embed, place = nn.Embedding(9, 8), nn.Embedding(12, 8)
gru, head = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 9)


def model(tokens, state=None, start=0):
    out, state = gru(embed(tokens) + place(torch.arange(tokens.size(1))), state)
    return head(out), state


text = torch.randint(9, (4, 13))
F.cross_entropy(model(text[:, :-1])[0].mT, text[:, 1:]).backward()
with torch.no_grad():
    token, state = text[:, :1], None
    for start in range(4):
        logits, state = model(token, state, start)
        token = logits.argmax(-1)
```

## Right

```python
embed, place = nn.Embedding(9, 8), nn.Embedding(12, 8)
gru, head = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 9)


def model(tokens, state=None, start=0):
    out, state = gru(embed(tokens) + place(start + torch.arange(tokens.size(1))), state)
    return head(out), state


text = torch.randint(9, (4, 13))
F.cross_entropy(model(text[:, :-1])[0].mT, text[:, 1:]).backward()
with torch.no_grad():
    token, state = text[:, :1], None
    for start in range(4):
        logits, state = model(token, state, start)
        token = logits.argmax(-1)
```

## Limits

`lint` cannot see this. The program must also compute a loss over whole sequences, with the same weights, at least two
rows, and more steps than the prompt has; `verify(same_as=...)` needs no loss. Only the first few turns of generation
are compared. Dropout, sampling, a sliding window of attention and weights that have changed since are not mistakes.
Where the same code differs even in the first turn, or has a rescaled table of positions, a setting is taken to have
changed, and only the summary says so. A model that routes its tokens to experts is not tried. Where the two ways are
different algorithms, the mistake may lie some lines from the one that is named.
"""

from rnnguard.algebra.experiments import Action, OutputsDiffer, StepsDiffer
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG701", "step-mismatch", __doc__, Mistake.FLOW, needs_a_run=True)

_CAUSAL = (
    "`is_causal=True` lines the first query up with the first key, so with a cache it hides the latest keys; pass it "
    "only when there are as many queries as keys"
)
_HELP = {
    Action.ATTENTION: "mask as in training: a prompt is causal, and a new token sees the whole cache",
    Action.LOOKUP: "count the positions from the sequence's first real token, the cached ones included",
    Action.CONVOLUTION: "give it the last inputs of the chunk before as its context, in their order",
    Action.RECURRENCE: "give it the same input as in training, and the state from the step before",
    Action.CELL: "give it the same input as in training, and the state from the step before",
}
_ELSE = "compare it with what training does: its formula, its positions, its mask, and what it keeps from earlier steps"


@RULE.on(StepsDiffer, Depth.REST)
def in_generation(event: StepsDiffer) -> Diagnosis:
    is_shared = event.whole_site.locate() == event.site.locate()
    return Diagnosis(
        event.site,
        f"at step {event.step}, generation computes something else than the whole-sequence pass",
        "the difference starts here",
        (
            f"for the same inputs, a prediction is off by {event.distance * 100:.2g}% of its size",
            "" if event.site.node else f"it starts inside `{event.culprit.name}`",
            f"`{event.weight.name}` at {event.weight_site} is the first layer whose result differs",
            "" if is_shared else f"the whole-sequence pass does this at {event.whole_site}",
        ),
        _CAUSAL if event.is_causal else _HELP.get(event.culprit.action, _ELSE),
        related=() if is_shared else ((event.whole_site, "the whole-sequence pass"),),
    )


@RULE.on(OutputsDiffer, Depth.REST)
def verified(event: OutputsDiffer) -> Diagnosis:
    parting, step = event.parting, event.step
    where = "" if step is None else f" at {event.differing} of {event.steps} steps"
    notes = [
        f"`{event.output}` differs{where}, by up to {event.distance:.2g}; its typical spread is {event.typical:.2g}"
    ]
    if parting and parting.module:
        notes.append(f"it starts in {parting.module}")
    if parting and parting.weight:
        applied = f"; the model applies it at {parting.whole_site}" if parting.whole_site else ""
        notes.append(f"`{parting.weight}` is the first weight with another result{applied}")
    help = "check what is carried from one step or chunk to the next: the state, the cache, the positions and the mask"
    if step == 0:
        help = "nothing is carried into the first step, so compare the two formulas, their masks and first states"
    return Diagnosis(
        event.site,
        "`same_as` computes something else than the model" + ("" if step is None else f", first at step {step}"),
        "the difference starts here" if parting else "",
        tuple(notes),
        help,
        related=((parting.whole_site, "the model applies that weight here"),) if parting else (),
    )
