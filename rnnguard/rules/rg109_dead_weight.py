"""A matrix takes part in every step, and its gradient is always exactly zero.

## Why it hurts

Part of the model is computed and never learns. A softmax over an axis of size 1 gives ones whatever its scores are.
`h_n[0]` of a recurrence with two layers leaves the upper one out, and `h_n[-1]` of a bidirectional one the forward
direction. The model trains, as a weaker one than was meant.

## Wrong

```python
x, y = torch.randn(4, 9, 3), torch.tensor([0, 1, 1, 0])
gru, head = nn.GRU(3, 16, num_layers=2, batch_first=True), nn.Linear(16, 2)
for step in range(3):
    _, h_n = gru(x)
    F.cross_entropy(head(h_n[0]), y).backward()
```

## Right

```python
x, y = torch.randn(4, 9, 3), torch.tensor([0, 1, 1, 0])
gru, head = nn.GRU(3, 16, num_layers=2, batch_first=True), nn.Linear(16, 2)
for step in range(3):
    _, h_n = gru(x)
    F.cross_entropy(head(h_n[-1]), y).backward()
```

## Limits

It takes three training steps, so `lint` does not find this. A softmax, a norm, rounding or a fixed index must be the
cause: a factor of zero, a mask or a hinge may stop a gradient only for a while. A matrix that is given zeros is left
alone, as is that of a recurrence which gets one step in a direction. So is a step in which no matrix has a gradient,
as with an empty batch, and a layer whose result is not used at all.
"""

from rnnguard.algebra.experiments import Action, WeightDead
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule(
    "RG109",
    "dead-weight",
    __doc__,
    Mistake.FLOW,
    is_advice=True,
    symptom_of=(Mistake.AXES, "no-recurrence", "unread-input", "attention-mask"),
    needs_a_run=True,
)

_HELP = {
    Action.SOFTMAX: "take the softmax along the axis that holds the alternatives; along one of size 1 it gives ones",
    Action.ATTENTION: "give it several keys; with one, the queries and keys do not matter",
    Action.INDEX: "take the part that this leaves out too, or build the model without it; a final state has one row "
    "for each layer and direction, with the top layer last",
}
_OTHERWISE = "leave this call out or give it a gradient, or else remove the layer"


@RULE.on(WeightDead, Depth.REST)
def shown(event: WeightDead) -> Diagnosis:
    return Diagnosis(
        event.site,
        f"no gradient gets back through this to {event.layer}, so that cannot learn",
        "the gradient ends here",
        (f"its weights are used at {event.layer_site}, and their gradient was exactly zero in {event.steps} steps",),
        _HELP.get(event.culprit.action, _OTHERWISE),
    )
