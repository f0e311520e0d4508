"""A state is carried into a second `backward()` through a graph that has been freed.

## Why it hurts

A state kept from the last batch still belongs to that batch's graph. The next `backward()` runs into it, and PyTorch
suggests `retain_graph=True`, which makes every step slower than the last and then fails in another way.

## Wrong

```python
gru, h = nn.GRU(8, 16), None
for step in range(2):
    out, h = gru(torch.randn(7, 4, 8), h)
    out.sum().backward()
```

## Right

```python
gru, h = nn.GRU(8, 16), None
for step in range(2):
    out, h = gru(torch.randn(7, 4, 8), h)
    out.sum().backward()
    h = h.detach()
```

## Limits

Carrying an attached state is right as long as the graph is kept and the weights do not change, so a running program
gets this finding only when `backward()` fails.
"""

from rnnguard.algebra.events import Backward
from rnnguard.algebra.marks import Stale
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG207", "state-not-detached", __doc__, Mistake.FLOW, symptom_of=())


@RULE.on(Backward, Depth.FORM, independent=True)
def check(call: Backward) -> Diagnosis | None:
    stale = call.loss.all(Stale)
    if not stale or call.hit_freed_graph is False:
        return None
    first = stale[0]
    detach = "`state = tuple(s.detach() for s in state)`" if first.layer.kind == "LSTM" else "`h = h.detach()`"
    return Diagnosis(
        first.site,
        f"the state given to {first.layer.name} still belongs to an earlier step's graph",
        "carried over without `detach()`",
        (f"`backward()` at {first.freed_at} has been through that graph, so the next one cannot",),
        f"cut the state loose between steps with {detach}; `retain_graph=True` is not the cure",
        argument=1,
        layer=first.layer,
    )
