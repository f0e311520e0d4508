"""The last step of a bidirectional output is taken as a summary of the sequence.

## Why it hurts

At the last step, the backward direction has read one step only, so half of the features say almost nothing. Such a
model still learns, which is why this rule gives advice, and not a finding.

## Wrong

```python
gru, head = nn.GRU(8, 16, batch_first=True, bidirectional=True), nn.Linear(32, 3)
out, h_n = gru(torch.randn(4, 7, 8))
loss = F.cross_entropy(head(out[:, -1]), torch.randint(3, (4,)))
```

## Right

```python
gru, head = nn.GRU(8, 16, batch_first=True, bidirectional=True), nn.Linear(32, 3)
out, h_n = gru(torch.randn(4, 7, 8))
loss = F.cross_entropy(head(torch.cat([h_n[-2], h_n[-1]], dim=1)), torch.randint(3, (4,)))
```

## Limits

Taking only part of the last step's features is left alone.
"""

from collections.abc import Iterator

from rnnguard.algebra.events import LossCall
from rnnguard.algebra.marks import LastStep
from rnnguard.rules.phrases import built
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule(
    "RG402",
    "bidirectional-last-step",
    __doc__,
    Mistake.FLOW,
    is_advice=True,
    symptom_of=(Mistake.AXES, "future-leak", "padded-last-step", "padding-leak", "row-order"),
    needs_targets=False,
)


@RULE.on(LossCall, Depth.REST)
def check(loss: LossCall) -> Iterator[Diagnosis]:
    for last in loss.input.all(LastStep):
        yield Diagnosis(
            last.site,
            f"at the last step, the backward direction of {last.source.layer.name} has read only that step",
            notes=(built(last.source.layer, "with `bidirectional=True`"),),
            help="join the two final states instead: `torch.cat([h_n[-2], h_n[-1]], dim=1)`",
        )
