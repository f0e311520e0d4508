"""A loss that takes logits is given probabilities, or the reverse.

## Why it hurts

`cross_entropy` and `binary_cross_entropy_with_logits` apply the softmax or sigmoid themselves. A second one flattens
the scores, so the loss stalls well above zero and the gradients are small. `nll_loss`, `ctc_loss` and `kl_div` take
log-probabilities; given anything else, they go negative and no longer measure the fit.

## Wrong

```python
gru, head = nn.GRU(8, 16, batch_first=True), nn.Linear(16, 3)
out, _ = gru(torch.randn(4, 7, 8))
scores = head(out[:, -1]).softmax(1)
loss = F.cross_entropy(scores, torch.randint(3, (4,)))
```

## Right

```python
gru, head = nn.GRU(8, 16, batch_first=True), nn.Linear(16, 3)
out, _ = gru(torch.randn(4, 7, 8))
scores = head(out[:, -1])
loss = F.cross_entropy(scores, torch.randint(3, (4,)))
```

## Limits

The activation or linear layer must be the last arithmetic before the loss. `log_softmax` before `cross_entropy` is
harmless. An unreduced `nll_loss` is a way to pick entries, and is left alone. Where no gradient is taken, only a
reported number is wrong, and the rule gives advice.
"""

from rnnguard.algebra.axes import holds
from rnnguard.algebra.events import LossInput
from rnnguard.algebra.marks import Normalised, SigmoidTaken
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.site import Site
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG304", "loss-activation", __doc__, Mistake.FLOW, symptom_of=())

_WITH_LOGITS = "binary_cross_entropy_with_logits"
_TAKES = dict.fromkeys(("cross_entropy", _WITH_LOGITS), "logits") | {"binary_cross_entropy": "probabilities"}
_TAKES |= dict.fromkeys(("nll_loss", "ctc_loss", "kl_div"), "log-probabilities")
_GIVES = {ResultOf.LINEAR: "logits", ResultOf.SOFTMAX: "probabilities", ResultOf.SIGMOID: "probabilities"}


@RULE.on(LossInput, Depth.REST)
def check(loss: LossInput) -> Diagnosis | None:
    origin = loss.input.origin
    if not isinstance(origin, ResultOf):
        return None
    due, given = _TAKES.get(loss.name), _GIVES.get(origin)
    if not due or not given or due == given or (loss.name == "nll_loss" and not loss.is_reduced):
        return None
    if not (site := _place(loss)):
        return None
    source = f"from the {origin.name.lower()} at {site}"
    if origin is ResultOf.LINEAR:
        source = "straight from a linear layer"
    return Diagnosis(
        site,
        f"`{loss.name}` takes {due}, and is given {given}",
        f"gives {given}" if site != loss.site else "",
        (f"the loss at {loss.site} gets them {source}",),
        _help(loss.name, origin),
        "warning" if loss.is_trained else "advice",
        related=((loss.site, "the loss is taken here"),) if site != loss.site else (),
    )


def _place(loss: LossInput) -> Site | None:
    """The line to change; none for a softmax that may not run over the classes, which is RG103's."""
    if loss.input.origin is ResultOf.SIGMOID:
        return next((mark.site for mark in loss.input.all(SigmoidTaken)[-1:]), None)
    if loss.input.origin is ResultOf.SOFTMAX:
        classes = loss.input.dims[1:2] or loss.input.dims if loss.kind == "classes" else loss.input.dims[-1:]
        return next((mark.site for mark in loss.input.all(Normalised)[-1:] if holds(classes, mark.axis)), None)
    return loss.site


def _help(loss: str, origin: ResultOf) -> str:
    name = origin.name.lower()
    if _TAKES[loss] == "logits":
        return f"give the loss the scores from before the {name}, and apply that only to report probabilities"
    if _TAKES[loss] == "probabilities":
        return f"use `{_WITH_LOGITS}`, or `nn.BCEWithLogitsLoss`"
    if origin is not ResultOf.LINEAR:
        return f"use `log_softmax` instead of the {name}"
    return "use `cross_entropy` instead" if loss == "nll_loss" else "apply `log_softmax` over the classes first"
