"""The state's first axis is not layers x directions.

## Why it hurts

A state holds one row for each layer and direction. Raising `num_layers`, turning on `bidirectional`, or handing an
encoder's state to a decoder with other settings breaks that, and PyTorch's error gives only two shapes.

## Wrong

```python
rnn = nn.RNN(8, 16, num_layers=2)
out, _ = rnn(torch.randn(7, 4, 8), torch.zeros(1, 4, 16))
```

## Right

```python
rnn = nn.RNN(8, 16, num_layers=2)
out, _ = rnn(torch.randn(7, 4, 8), torch.zeros(2, 4, 16))
```

## Limits

`rnnguard lint` needs to know the layer's settings, at least as symbols.
"""

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.sizes import differ, show
from rnnguard.rules.decided import state_fits
from rnnguard.rules.phrases import built, has_axes, state_shape
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import states

RULE = Rule(
    "RG202",
    "state-layers",
    __doc__,
    Mistake.SETTINGS,
    symptom_of=("input-features", "unbatched-input", "state-batch-first", "state-structure"),
    is_decided_by=state_fits,
)


@RULE.on(LayerCall, Depth.SIZES, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    layer = call.layer
    for name, state, _ in call.state_parts:
        ranks = (3,) if call.is_batched else (2, 3)
        if layer.is_cell or state.rank not in ranks or not differ(state.shape[0], layer.state_rows):
            continue
        rows = show(layer.state_rows)
        settings = f"`num_layers={show(layer.num_layers)}`{' and two directions' if layer.bidirectional else ''}"
        help = f"make its first axis `num_layers{' * 2' if layer.bidirectional else ''}`, here {rows}"
        if state.dims[0][0].used_as is Role.LAYERS and (sources := state.all(Pass)):
            help = (
                f"it is the state of {sources[-1].layer.name}: give both layers the same settings, or combine its rows"
            )
        elif state.shape[0] == 1 and state.marks:
            help = f"give each layer a copy with `.repeat({rows}{', 1' * (state.rank - 1)})`"
        return Diagnosis(
            call.site,
            f"the first axis of {name} is {show(state.shape[0])}, but {layer.name} needs {rows}",
            f"{name} {has_axes(state)}",
            (built(layer, f"with {settings}, so its state is {state_shape(call)}"),),
            help,
            argument=1,
            fix=states.one_row_for_each_layer(call),
        )
    return None
