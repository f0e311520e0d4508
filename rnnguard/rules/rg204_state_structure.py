"""The state is a tuple where a tensor is due or the reverse, has the wrong rank, or `(h, c)` is used as a tensor.

## Why it hurts

An LSTM takes and returns the pair `(h, c)`; an RNN or a GRU takes and returns one tensor. Changing the kind of layer
without changing the code around it gives errors that speak of tuples or of dimensions, and not of the state.

## Wrong

```python
lstm = nn.LSTM(8, 16)
out, _ = lstm(torch.randn(7, 4, 8), torch.zeros(1, 4, 16))
```

## Right

```python
lstm = nn.LSTM(8, 16)
out, _ = lstm(torch.randn(7, 4, 8), (torch.zeros(1, 4, 16), torch.zeros(1, 4, 16)))
```

## Limits

Using the returned pair as a tensor is Python's error and not PyTorch's, so a run sees it only when it ends the
script, the cell, the test or the `watch` block. `lint` sees it in the source.
"""

from rnnguard.algebra.events import Event, LayerCall, StateMisuse
from rnnguard.algebra.values import Other, Value
from rnnguard.rules.phrases import has_axes, state_shape
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed


def _certainty(event: Event) -> Certainty:
    is_unbatched = isinstance(event, LayerCall) and event.is_batched is False
    return unless_rank_is_assumed(event) if is_unbatched else Certainty.FULL


RULE = Rule("RG204", "state-structure", __doc__, Mistake.SHAPE, certainty=_certainty)


@RULE.on(LayerCall, Depth.FORM, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    layer, state = call.layer, call.state
    if state is None:
        return None
    if layer.kind != "LSTM" and not isinstance(state, Value):
        help = "pass `h0` alone: only an LSTM has a cell state"
        return Diagnosis(
            call.site, f"{layer.name} takes one tensor as its state, not {_kind(state)}", help=help, argument=1
        )
    is_pair = isinstance(state, tuple) and len(state) == 2 and not any(isinstance(part, Other) for part in state)
    if layer.kind == "LSTM" and not is_pair and not _may_be_stacked(call):
        message = f"{layer.name} takes the pair `(h0, c0)` as its state, not {_kind(state)}"
        help = "pass `(h0, torch.zeros_like(h0))`, or no state at all to start from zeros"
        return Diagnosis(call.site, message, help=help, argument=1)
    if call.is_batched is None:
        return None
    rank = layer.batched_rank - (not call.is_batched)
    for name, part, _ in call.state_parts:
        if part.rank != rank:
            help = "add the layers axis with `.unsqueeze(0)`" if part.rank == 2 and rank == 3 else "give it that shape"
            if not call.is_batched:
                help = "the input has no batch axis: add one with `.unsqueeze`, or take it out of the state too"
            return Diagnosis(
                call.site,
                f"{name} has {part.rank} {'axis' if part.rank == 1 else 'axes'} instead of {rank}",
                f"{name} {has_axes(part)}",
                (f"this call of {layer.name} needs {state_shape(call)}",),
                help,
                argument=1,
            )
    return None


def _may_be_stacked(call: LayerCall) -> bool:
    """For some inputs PyTorch takes h0 and c0 stacked into one tensor."""
    if call.rejected or not isinstance(call.state, Value):
        return False
    return call.state.shape[:1] == (2,) and call.state.rank > call.layer.batched_rank - (not call.is_batched)


def _kind(state: object) -> str:
    if isinstance(state, tuple):
        strays = [part.type_name for part in state if isinstance(part, Other)]
        return f"a tuple that holds a `{strays[0]}`" if strays else f"a tuple of {len(state)}"
    return f"a `{state.type_name}`" if isinstance(state, Other) else "one tensor"


@RULE.on(StateMisuse, Depth.FORM, independent=True)
def misuse(event: StateMisuse) -> Diagnosis:
    return Diagnosis(
        event.site,
        "the pair that a recurrent layer returns is used as a tensor",
        f"{event.use} needs a tensor",
        ("a layer returns `(output, state)`, and an LSTM's state is again a pair, `(h_n, c_n)`",),
        "unpack it, as in `output, (h_n, c_n) = lstm(x)`; to detach it, use `tuple(s.detach() for s in state)`",
    )
