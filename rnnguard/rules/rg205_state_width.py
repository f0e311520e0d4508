"""The state's last axis is not `hidden_size`, or `proj_size` for a projected h0.

## Why it hurts

Each direction has a state of its own, `hidden_size` wide. It is easily given the width of the input, of a
bidirectional output, or of an encoder with other settings.

## Wrong

```python
rnn = nn.RNN(8, 16)
out, _ = rnn(torch.randn(7, 4, 8), torch.zeros(1, 4, 8))
```

## Right

```python
rnn = nn.RNN(8, 16)
out, _ = rnn(torch.randn(7, 4, 8), torch.zeros(1, 4, 16))
```

## Limits

`rnnguard lint` needs to know the layer's settings, at least as symbols.
"""

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.sizes import differ, show
from rnnguard.rules.decided import state_fits
from rnnguard.rules.phrases import built, has_axes
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import states

RULE = Rule(
    "RG205",
    "state-width",
    __doc__,
    Mistake.SETTINGS,
    symptom_of=(
        "input-features",
        "unbatched-input",
        "state-batch-first",
        "state-layers",
        "state-batch-size",
        "state-structure",
    ),
    is_decided_by=state_fits,
)


@RULE.on(LayerCall, Depth.SIZES, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    for name, state, width in call.state_parts:
        if state.rank and differ(state.shape[-1], width):
            setting = "proj_size" if name == "h0" and call.layer.proj_size else "hidden_size"
            return Diagnosis(
                call.site,
                f"{name} is {show(state.shape[-1])} wide instead of {show(width)}",
                f"{name} {has_axes(state)}",
                (built(call.layer, f"with `{setting}={show(width)}`"),),
                f"make its last axis `{setting}`, or map it to that width with `nn.Linear`",
                argument=1,
                fix=states.hidden_size_wide(call),
            )
    return None
