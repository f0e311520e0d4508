"""The state's first axis is the batch.

## Why it hurts

`batch_first=True` applies to the input and the output only. The state is always (layers * directions, batch, hidden).
PyTorch raises, unless the batch size equals the number of layers: then each sample starts from another's state.

## Wrong

```python
gru = nn.GRU(8, 16, batch_first=True)
out, _ = gru(torch.randn(4, 7, 8), torch.zeros(4, 1, 16))
```

## Right

```python
gru = nn.GRU(8, 16, batch_first=True)
out, _ = gru(torch.randn(4, 7, 8), torch.zeros(1, 4, 16))
```

## Limits

When the two sizes are equal, something must show that the first axis is the batch.
"""

from rnnguard.algebra.axes import holds, sole
from rnnguard.algebra.events import Declaration, LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.sizes import differ, equal
from rnnguard.rules.decided import state_fits
from rnnguard.rules.phrases import has_axes, how_known, severity_of, state_shape
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import states

RULE = Rule("RG201", "state-batch-first", __doc__, Mistake.AXIS_ORDER, is_decided_by=state_fits)


@RULE.on(LayerCall, Depth.SIZES, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    if call.layer.is_cell:
        return None
    batch, rows = call.time_and_batch[1], call.layer.state_rows
    for name, state in call.batched_states:
        first, second = state.shape[:2]
        axis = sole(state.dims[0])
        known = axis and (axis.role is Role.BATCH or holds([batch], axis))
        known = known and not any(each.role is Role.BATCH or holds([batch], each) for each in state.dims[1])
        misfit = differ(first, rows) and differ(second, call.batch_size)
        if known or (misfit and equal(first, call.batch_size)):
            return Diagnosis(
                call.site,
                f"{name} has the batch first",
                f"{name} {has_axes(state)}",
                (f"a state is {state_shape(call)}, even with `batch_first=True`", how_known(axis) if axis else ""),
                "build it with the layers first, or exchange the axes with `.transpose(0, 1).contiguous()`",
                "error" if misfit or not axis else severity_of(axis.evidence(Role.BATCH)),
                argument=1,
                fix=states.layers_first(call),
            )
    return None


@RULE.on(Declaration, Depth.FORM, independent=True)
def declared(event: Declaration) -> Diagnosis | None:
    if event.violation is None or not event.value or event.roles[:2] != (Role.LAYERS, Role.BATCH) or not event.due:
        return None
    if not equal(event.value.shape[0], event.due[1]) or not differ(event.value.shape[1], event.due[1]):
        return None
    return Diagnosis(
        event.site,
        f"{event.subject} has the batch first",
        event.violation,
        (f"it is declared as `{event.text}`, and so far {event.bound}",),
        "build it with the layers first, even with `batch_first=True`",
    )
