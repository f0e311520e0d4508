"""The input or the state does not match the weights' dtype or device.

## Why it hurts

NumPy makes float64 and int64 arrays, while a layer's weights are float32; and `torch.zeros(...)` makes a state on the
CPU, wherever the model is. PyTorch's error often comes from deep inside a matrix product.

## Wrong

```python
rnn = nn.RNN(1, 16)
out, _ = rnn(torch.randint(9, (7, 4, 1)))
```

## Right

```python
rnn = nn.RNN(1, 16)
out, _ = rnn(torch.randint(9, (7, 4, 1)).float())
```

## Limits

Under autocast, floating-point types may differ, and are not compared.
"""

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.values import values_in
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule
from rnnguard.rules.repairs import layers

RULE = Rule(
    "RG206",
    "dtype-device",
    __doc__,
    Mistake.SETTINGS,
    symptom_of=("input-features", "unbatched-input", "state-structure"),
)


@RULE.on(LayerCall, Depth.REST, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    layer = call.layer
    named = [("the input", value) for value in values_in(call.input)] + [part[:2] for part in call.state_parts]
    for name, value in named:
        is_input = name == "the input"
        if value.device and layer.device and value.device != layer.device:
            message = f"{name} is on {value.device}, but {layer.name} is on {layer.device}"
            help = f'move it with `.to("{layer.device}")`'
        elif _mismatched(value.dtype, layer.dtype, call.autocast):
            message = f"{name} is {value.dtype}, but the weights of {layer.name} are {layer.dtype or 'floating-point'}"
            help = f"convert it with `.to(torch.{layer.dtype or 'float32'})`"
        else:
            continue
        help += "" if is_input else ", or make it from the input with `x.new_zeros(...)`"
        fix = layers.input_as_float(call) if is_input else None
        return Diagnosis(call.site, message, help=help, argument=0 if is_input else 1, fix=fix)
    return None


def _mismatched(given: str | None, due: str | None, autocast: bool | None) -> bool:
    if given is None or given == due:
        return False
    if "float" not in given and "complex" not in given:
        return True
    return due is not None and autocast is False
