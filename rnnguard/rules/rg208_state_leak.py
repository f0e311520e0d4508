"""What one batch, document or episode leaves behind reaches the next, which is unrelated.

## Why it hurts

Carrying the state on is right when each row continues the same row of the last batch, as in a long text. With shuffled
batches, every sample starts from the memory of a stranger. That is noise in training, and a prediction then depends on
what was asked before it.

The same holds inside a row that packs several documents or episodes, if the state is not reset or attention is not
masked where one ends.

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
or overwritten on the way is left alone. Nothing in a run says that a row's segments must stay apart, so give
their ids to `rnnguard.verify(model, x, segments=ids)`.
"""

from rnnguard.algebra.axes import order_of
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.experiments import Action, SegmentsMet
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


_RESET = "reset all of the state before each segment's first step"
_MASK = "hide other segments' keys with a boolean mask or with `-inf`; a mask of zeros and ones is only added"
_HELP = {
    Action.RECURRENCE: f"{_RESET}; an LSTM has both `h` and `c`",
    Action.CELL: f"{_RESET}; an LSTM has both `h` and `c`",
    Action.ATTENTION: _MASK,
    Action.PRODUCT: _MASK,
    Action.SOFTMAX: _MASK,
    Action.CONVOLUTION: "convolve each segment by itself, or zero the part of each window that lies in another",
}


@RULE.on(SegmentsMet, Depth.REST)
def between_segments(event: SegmentsMet) -> Diagnosis:
    changed, other = (f"steps {a} to {b}" if a < b else f"step {a}" for a, b in (event.changed, event.other))
    shown = f"changing the segment at {changed} changed `{event.output}` at step {event.step}, in that at {other}"
    if event.step is None:
        shown = f"changing the segment at {changed}, or that at {other}, changed the same entries of `{event.output}`"
    help = _HELP.get(event.culprit.action) if event.culprit else None
    return Diagnosis(
        event.site,
        f"{event.module} lets one segment reach another",
        "segments first meet here" if event.culprit else "",
        (f"in sample {event.sample}, {shown}", event.layout),
        help or f"{_RESET}, and keep every mask, window and sum within one segment",
    )
