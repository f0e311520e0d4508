"""The state's batch size differs from the input's.

## Why it hurts

A state built for the nominal batch size, or kept from an earlier batch, does not fit the short last batch of an epoch
or another size in evaluation. The program fails late, after training has seemed to work.

## Wrong

```python
gru = nn.GRU(8, 16, batch_first=True)
for x in DataLoader(torch.randn(10, 7, 8), batch_size=4):
    out, _ = gru(x, torch.zeros(1, 4, 16))
```

## Right

```python
gru = nn.GRU(8, 16, batch_first=True)
for x in DataLoader(torch.randn(10, 7, 8), batch_size=4):
    out, _ = gru(x, torch.zeros(1, x.size(0), 16))
```

## Limits

When the state is right and the input is the wrong way round, the finding is `batch-time-swap` instead.
"""

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.sizes import differ, show
from rnnguard.rules.phrases import has_axes, resize_state, state_shape
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import states
from rnnguard.rules.swaps import may_be_swapped

RULE = Rule("RG203", "state-batch-size", __doc__, Mistake.SHAPE, symptom_of=(Mistake.AXES, "state-layers"))


@RULE.on(LayerCall, Depth.SIZES)
def check(call: LayerCall) -> Diagnosis | None:
    for name, state in call.batched_states:
        if not differ(state.shape[-2], call.batch_size):
            continue
        help = resize_state(call)
        is_known = any(axis.evidence(Role.BATCH, Strength.USAGE) for axis in call.time_and_batch[1])
        if not call.layer.is_cell and may_be_swapped(call, state) and not is_known:
            turn = (
                "transpose it"
                if call.history.shown_by
                else f"build the layer with `batch_first={not call.layer.batch_first}`"
            )
            # Resizing the state of a swapped input would end the crash, and leave the model unable to learn.
            help = (
                f"the state fits the input's other axis, so first check that the input is {call.layer.expects}; "
                f"if it is not, {turn}\nonly if it is, {help}"
            )
        if state.has(Pass) and call.worked_before:
            help = "start a new state when the batch size changes, or pass `drop_last=True` to the loader"
        return Diagnosis(
            call.site,
            f"{name} is for a batch of {show(state.shape[-2])}, but the input holds {show(call.batch_size)}",
            f"{name} {has_axes(state)}",
            (
                f"this call needs {state_shape(call)}",
                "earlier calls fitted: the last batch of an epoch is often shorter" if call.worked_before else "",
            ),
            help,
            argument=1,
            fix=states.batch_of_the_input(call),
        )
    return None
