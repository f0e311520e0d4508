"""The state of one batch starts the next, whose rows are unrelated.

## Why it hurts

Carrying the state on is right when each row continues the same row of the last batch, as in a long text. With shuffled
batches, every sample starts from the memory of a stranger. That is noise in training, and a prediction then depends on
what was asked before it.

## Wrong

```python
gru, h = nn.GRU(3, 8, batch_first=True), None
for x in DataLoader(torch.randn(8, 5, 3), batch_size=4, shuffle=True):
    out, h = gru(x, h)
    h = h.detach()
```

## Right

```python
gru = nn.GRU(3, 8, batch_first=True)
for x in DataLoader(torch.randn(8, 5, 3), batch_size=4, shuffle=True):
    out, h = gru(x)
```

## Limits

The batches must come from a shuffled `DataLoader`, or be picked with `torch.randperm`. A state that is scaled, masked
or overwritten on the way is left alone.
"""

from rnnguard.algebra.axes import order_of
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.marks import Start
from rnnguard.algebra.origins import ResultOf
from rnnguard.rules.phrases import how_known
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG208", "state-leak", __doc__, Mistake.FLOW)


@RULE.on(LayerCall, Depth.REST)
def check(call: LayerCall) -> Diagnosis | None:
    rows = call.time_and_batch[1]
    if call.rejected or not (now := order_of(rows)) or call.start is not Start.CARRIED or call.history.is_state_edited:
        return None
    for _, state in call.batched_states:
        if state.origin is ResultOf.FINAL_STATE and (before := order_of(state.dims[-2])) and before.draw != now.draw:
            return Diagnosis(
                call.site,
                f"{call.layer.name} starts from the state of an unrelated batch",
                "belongs to the samples of an earlier batch",
                (how_known(rows[0]), "each batch is drawn at random, so no row continues the one before it"),
                "start each batch afresh: pass no state, or make a new one inside the loop over the batches",
                "warning",
                argument=1,
                layer=call.layer,
            )
    return None
